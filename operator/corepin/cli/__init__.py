"""The command line. Each command imports what it needs only when it runs, so that `--help` is quick."""

import click

from corepin.cli.run import run


@click.group()
def main() -> None:
    """Topology-aware CPU pinning for Kubernetes nodes."""


main.add_command(run)
