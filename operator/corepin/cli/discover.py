"""`corepin discover`."""

from pathlib import Path

import click

from corepin.cli.options import host_root_option, output_option
from corepin.cli.terminal import echo, echo_object
lazy from corepin.api.node_topology import node_topology
lazy from corepin.cli.inputs.host import read_host
lazy from corepin.cli.views.node import draw_node


@click.command()
@host_root_option
@output_option
def discover(host_root: Path | None, output: str | None) -> None:
    """Draw this machine's CPUs. Needs no cluster.

    With -o, print the NodeTopology that an agent would publish here with no pods and no policy.
    """
    name, status = read_host(host_root)
    if output:
        echo_object(node_topology(name, status), output)
    else:
        echo(draw_node(name, status))
