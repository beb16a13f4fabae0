"""What `top` and `explain` say about the use of CPUs."""

from collections.abc import Iterable

from corepin.api.base import Model
from corepin.cli.inputs.cluster import Cluster
from corepin.cli.inputs.sampler import Sampler
from corepin.cli.reports.usage import ContainerUsage, NodeUsage, Unmeasured


class Top(Model):
    nodes: list[NodeUsage]
    containers: list[ContainerUsage]  # The worst is first.
    containers_omitted: int
    unmeasured: list[Unmeasured]


class PodUsage(Model):
    seconds: float = 0
    containers: list[ContainerUsage]
    unmeasured: str | None = None  # why there are no figures


def collect(results: Iterable[NodeUsage | Unmeasured], namespace: str | None, limit: int) -> Top:
    """Keeps only the `limit` worst containers as it goes, or all if that is 0."""
    nodes, unmeasured, worst, found = [], [], list[ContainerUsage](), 0
    for result in results:
        if isinstance(result, Unmeasured):
            unmeasured.append(result)
            continue
        node = result.within(namespace)
        nodes.append(node.model_copy(update={"containers": []}))
        worst += node.containers
        found += len(node.containers)
        if limit:
            worst = sorted(worst, key=lambda container: container.rank)[:limit]
    worst.sort(key=lambda container: container.rank)
    return Top(nodes=nodes, containers=worst, containers_omitted=found - len(worst), unmeasured=unmeasured)


def measure_pod(
    cluster: Cluster, node: str, agent_pod: str | None, namespace: str, name: str, seconds: float = 1
) -> PodUsage:
    """Takes `seconds`, unless the agent can't be reached. That is no error, and the result says why."""
    (result,) = Sampler(cluster, {node: agent_pod}).sample(seconds)
    if isinstance(result, Unmeasured):
        return PodUsage(containers=[], unmeasured=f"{node}: {result.cause}")
    containers = [c for c in result.containers if (c.namespace, c.pod) == (namespace, name)]
    missing = None if containers else "none of its containers ran on the same CPUs for the whole time"
    return PodUsage(seconds=result.seconds, containers=containers, unmeasured=missing)
