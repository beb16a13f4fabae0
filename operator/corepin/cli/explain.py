"""`corepin explain`."""

import click

from corepin.cli.completion import pod_names
from corepin.cli.options import cluster_options, output_option
from corepin.cli.terminal import echo, echo_object
lazy from corepin.cli.inputs.cluster import open_cluster
lazy from corepin.cli.inputs.workloads import find_pods
lazy from corepin.cli.reports.explanation import WorkloadExplanation, explain_pod, explain_workload
lazy from corepin.cli.reports.pod_usage import measure_pods
lazy from corepin.cli.views.explanation import draw_explanation, draw_workload
lazy from corepin.cli.views.usage import draw_pod_usage


@click.command()
@click.argument("pod", shell_complete=pod_names)
@click.option("--no-usage", is_flag=True, help="Don't spend a second on measuring its use of CPUs.")
@output_option
@cluster_options
def explain(pod: str, no_usage: bool, output: str | None, **cluster_flags: str | None) -> None:
    """Say why a pod has the CPUs that it has.

    Gives its class and where that came from, and for each container its CPUs and how well they are
    aligned, or why it waits and what would let it fit. Then it shows what `top` would. POD is NAME,
    NAMESPACE/NAME, or KIND/NAME with a kind such as pod, deploy or sts.
    """
    with open_cluster(**cluster_flags) as cluster:
        found = find_pods(cluster, pod)
        report = explain_workload(cluster, found) if found.workload else explain_pod(cluster, found.pods[0])
        if isinstance(report, WorkloadExplanation):
            lines, pods = draw_workload(report), report.pods
        else:
            lines, pods = draw_explanation(report), [report]
        if not output:
            echo(lines)  # The user can read this while the pods are measured.
        running = [explained for explained in pods if explained.agent_pod and not no_usage]
        usage = measure_pods(cluster, running) if running else None
    if output:
        echo_object(report.dump() | ({"usage": usage.dump()} if usage else {}), output)
    elif usage:
        echo(draw_pod_usage(usage))
