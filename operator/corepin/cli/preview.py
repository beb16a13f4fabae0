"""`corepin preview`."""

import click

from corepin.cli.completion import node_names
from corepin.cli.options import cluster_options, output_option
from corepin.cli.terminal import Failure, echo, echo_object
lazy from corepin.cli.inputs.cluster import open_cluster
lazy from corepin.cli.inputs.live_targets import live_target, live_targets
lazy from corepin.cli.inputs.manifests import Manifests
lazy from corepin.cli.reports.preview import Preview, preview_node
lazy from corepin.cli.views.preview import draw_preview


@click.command()
@click.argument("nodes", nargs=-1, shell_complete=node_names, metavar="[NODE]...")
@click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    type=click.Path(readable=False),
    help="CPUPolicies to try: a YAML or JSON file, a folder of them, or - for standard input.",
)
@output_option
@cluster_options
def preview(
    nodes: tuple[str, ...], files: tuple[str, ...], output: str | None, **cluster_flags: str | None
) -> None:
    """Say what enforcing, or a policy, would change. Changes nothing.

    For every node, or each NODE, lists the containers that would be pinned, moved, released or refused,
    and what the pools would become. It works on a publish-only install.
    """
    found = Manifests.read(files)
    if files and not found.policies:
        raise Failure("the files hold no CPUPolicy")
    if found.has_workloads:
        raise Failure("the files hold pods, which `corepin plan` places; preview takes only CPUPolicies")
    with open_cluster(**cluster_flags) as cluster:
        names = (node.removeprefix("node/") for node in nodes)
        if not (statuses := {name: cluster.status(name) for name in names} or cluster.statuses()):
            raise Failure(
                "no node has published its topology; install the chart, with publishOnly=true at first"
            )
        stale = cluster.stale(statuses)
        named = (live_target(cluster, name, status, for_new_policy=True) for name, status in statuses.items())
        targets = named if nodes else live_targets(cluster, statuses)
        report = Preview(nodes=[preview_node(t, found.policies, stale.get(t.name)) for t in targets])
    if output:
        echo_object(report.dump(), output)
    else:
        echo(draw_preview(report))
