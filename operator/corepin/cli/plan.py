"""`corepin plan`."""

import sys
from pathlib import Path

import click

from corepin.cli.completion import node_names
from corepin.cli.options import cluster_options, host_root_option, output_option
from corepin.cli.terminal import ANSWER_IS_NO, Failure, echo, echo_object, some
lazy from corepin.api.policy import PolicyError
lazy from corepin.cli.inputs.cluster import open_cluster
lazy from corepin.cli.inputs.host import read_host
lazy from corepin.cli.inputs.live_targets import live_target
lazy from corepin.cli.inputs.manifests import Manifests
lazy from corepin.cli.inputs.status import troubles
lazy from corepin.cli.inputs.target import Target
lazy from corepin.cli.reports.what_if import what_if
lazy from corepin.cli.views.what_if import draw_what_if
lazy from corepin.planner.device_status import inventory_of, with_listed_devices


@click.command()
@click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    required=True,
    type=click.Path(readable=False),
    help="A YAML or JSON file, a folder of them, or - for standard input.",
)
@click.argument("more_files", nargs=-1, type=click.Path(readable=False), metavar="[FILE]...")
@click.option("--node", shell_complete=node_names, help="A node among the files, or else in the cluster.")
@host_root_option
@output_option
@cluster_options
def plan(
    files: tuple[str, ...],
    more_files: tuple[str, ...],
    node: str | None,
    host_root: Path | None,
    output: str | None,
    **cluster_flags: str | None,
) -> None:
    """Say where pods would go. Changes nothing.

    The files hold Pods, workloads, Lists, CPUPolicies and DRA objects. The pods go onto --node,
    --host-root, a saved NodeTopology among the files, or else this machine. Exits with 3 if something
    doesn't fit, would not be pinned because the agent stands down, or can't be planned.
    """
    if node is not None and host_root:
        raise click.UsageError("give --node or --host-root, not both")
    found = Manifests.read([*files, *more_files])
    ignored = found.skipped.warnings()
    if not found.has_workloads and not found.policies:
        raise Failure("; ".join(["the files hold no Pod, workload or CPUPolicy", *ignored]))

    namespace, stale = cluster_flags["namespace"] or "default", {}
    if node is not None and node not in found.nodes:
        with open_cluster(**cluster_flags) as cluster:
            target = live_target(cluster, node, cluster.status(node), for_new_policy=bool(found.policies))
            namespace, stale = cluster.namespace, cluster.stale({node: target.status})
            found.dra.complete(cluster, found.pods(namespace))
    elif host_root or not found.nodes:
        target = Target(*read_host(host_root))
    elif node is not None or len(found.nodes) == 1:
        name = node or next(iter(found.nodes))
        target = Target(name, found.nodes[name])
    else:
        raise click.UsageError(f"the files hold the nodes {some(found.nodes)}; choose one with --node")

    inventory = dict(found.dra.inventory(target.name, host_root) or inventory_of(target.status))
    pods = [with_listed_devices(pod, target.status) for pod in found.pods(namespace)]
    pods = list(found.dra.attach(pods, inventory))
    try:
        report = what_if(target, pods, found.policies, list(found.skipped.may_not_fit), inventory)
    except PolicyError as error:
        raise Failure(error) from None
    report.warnings.extend(
        [*stale.values(), *troubles(target.status), *found.dra.warnings, *found.misplaced, *ignored]
    )
    if output:
        echo_object(report.dump(), output)
    else:
        echo(draw_what_if(report))
    sys.exit(0 if report.fits else ANSWER_IS_NO)
