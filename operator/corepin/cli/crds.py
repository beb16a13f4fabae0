"""`corepin crds`."""

import click


@click.command()
def crds() -> None:
    """Print the CRDs, for `kubectl apply -f -`."""
    from corepin.api.crds import definitions, to_yaml

    click.echo(to_yaml(*definitions()), nl=False)
