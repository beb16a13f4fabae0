"""The options that commands share, spelt as kubectl spells them."""

from collections.abc import Callable
from pathlib import Path

import click

from corepin.startup import quick_start

output_option = click.option(
    "-o", "--output", type=click.Choice(["json", "yaml"]), help="Print an object instead of text."
)
host_root_option = click.option(
    "--host-root",
    type=click.Path(path_type=Path),
    help="The folder that holds the machine's sys/, or an archive from `doctor --save-sysfs`.  [default: /]",
)


def cluster_options[Command: Callable[..., None]](command: Command) -> Command:
    """Every command takes -n, as with kubectl, even where all that it reads is cluster-scoped."""
    command = quick_start()(command)
    for option in (
        click.option("-n", "--namespace", help="The namespace of pods that name none."),
        click.option("--context", help="The kubeconfig's context to use."),
        click.option("--kubeconfig", type=click.Path(), help="Instead of KUBECONFIG or ~/.kube/config."),
    ):
        command = option(command)
    return command
