"""What `explain` says about its pods' use of their CPUs."""

from collections.abc import Sequence

from corepin.api.base import Model
from corepin.cli.inputs.cluster import Cluster
from corepin.cli.inputs.sampler import Sampler
from corepin.cli.reports.explanation import Explanation
from corepin.cli.reports.top import collect
from corepin.cli.reports.usage import ContainerUsage, Unmeasured

SECONDS = 1


class PodUsage(Model):
    seconds: float
    containers: list[ContainerUsage]  # A container that started or moved meanwhile is missing.
    unmeasured: list[Unmeasured]


def measure_pods(cluster: Cluster, pods: Sequence[Explanation]) -> PodUsage:
    """An agent that can't be reached is no error, and the result says why."""
    top = collect(
        Sampler(cluster, {pod.node: pod.agent_pod for pod in pods if pod.node}).sample(SECONDS), None, 0
    )
    names = {(pod.namespace, pod.pod) for pod in pods}
    return PodUsage(
        seconds=min((node.seconds for node in top.nodes), default=0),
        containers=[
            container for container in top.containers if (container.namespace, container.pod) in names
        ],
        unmeasured=top.unmeasured,
    )
