"""`corepin explain`."""

lazy from urllib.parse import quote

import click

from corepin.cli.completion import pod_names
from corepin.cli.options import cluster_options, output_option
from corepin.cli.terminal import Failure, echo, echo_object
lazy from corepin.cli.inputs.cluster import open_cluster
lazy from corepin.cli.reports.explanation import explain_pod
lazy from corepin.cli.views.explanation import draw_explanation


@click.command()
@click.argument("pod", shell_complete=pod_names)
@output_option
@cluster_options
def explain(pod: str, output: str | None, **cluster_flags: str | None) -> None:
    """Say why a pod has the CPUs that it has.

    Gives its class and where that came from, and for each container its CPUs and how well they are
    aligned, or why it waits and what would let it fit. POD is NAME or NAMESPACE/NAME.
    """
    with open_cluster(**cluster_flags) as cluster:
        namespace, _, name = pod.removeprefix("pod/").removeprefix("pods/").rpartition("/")
        namespace = namespace or cluster.namespace
        if not (found := cluster.find(f"/api/v1/namespaces/{quote(namespace, safe='')}/pods", name)):
            raise Failure(f'no pod "{name}" in the namespace "{namespace}"')
        report = explain_pod(cluster, found)
    if output:
        echo_object(report.dump(), output)
    else:
        echo(draw_explanation(report))
