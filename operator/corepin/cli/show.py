"""`corepin show`."""

import click

from corepin.cli.completion import node_names
from corepin.cli.options import cluster_options, output_option
from corepin.cli.terminal import Failure, echo, echo_object
lazy from corepin.api.node_topology import node_topology
lazy from corepin.cli.inputs.cluster import open_cluster
lazy from corepin.cli.reports.capacity import capacity
lazy from corepin.cli.views.capacity import draw_capacity
lazy from corepin.cli.views.node import draw_node, draw_state


@click.command()
@click.argument("node", required=False, shell_complete=node_names)
@output_option
@cluster_options
def show(node: str | None, output: str | None, **cluster_flags: str | None) -> None:
    """Show who holds which CPU.

    Draws NODE, or without one sums up the cluster's free and fragmented capacity.
    """
    with open_cluster(**cluster_flags) as cluster:
        node = node and node.removeprefix("node/")
        statuses = {node: cluster.status(node)} if node else cluster.statuses()
        stale = cluster.stale(statuses)
    if node and output:
        echo_object(node_topology(node, statuses[node]), output)
    elif node:
        echo([*draw_node(node, statuses[node]), *draw_state(statuses[node], stale.get(node, ""))])
    elif output:
        echo_object(capacity(statuses, stale).dump(), output)
    elif statuses:
        echo(draw_capacity(capacity(statuses, stale)))
    else:
        raise Failure("no node has published its topology; `corepin doctor` says why")
