"""`corepin show`."""

import click

from corepin.cli.completion import node_names
from corepin.cli.options import cluster_options, output_option
from corepin.cli.terminal import Failure, echo, echo_object
lazy from corepin.api.node_topology import node_topology
lazy from corepin.cli.inputs.cluster import Cluster, open_cluster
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
        if node:
            _show_node(cluster, node.removeprefix("node/"), output)
        else:
            _show_capacity(cluster, output)


def _show_node(cluster: Cluster, node: str, output: str | None) -> None:
    status = cluster.status(node)
    if output:
        echo_object(node_topology(node, status), output)
    else:
        echo([*draw_node(node, status), *draw_state(status, cluster.stale({node: status}).get(node, ""))])


def _show_capacity(cluster: Cluster, output: str | None) -> None:
    report = capacity(cluster.each_status(), cluster.ready_agents())
    if output:
        echo_object(report.dump(), output)
    elif report.nodes:
        echo(draw_capacity(report))
    else:
        raise Failure("no node has published its topology; `corepin doctor` says why")
