"""`corepin crds`."""

import click

lazy from corepin.api.crds import definitions, to_yaml


@click.command()
def crds() -> None:
    """Print the CRDs, for `kubectl apply -f -`."""
    click.echo(to_yaml(*definitions()), nl=False)
