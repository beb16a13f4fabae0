"""What `top` says about the use of CPUs."""

from collections.abc import Iterable

from corepin.api.base import Model
from corepin.cli.reports.usage import ContainerUsage, NodeUsage, Unmeasured


class Top(Model):
    nodes: list[NodeUsage]
    containers: list[ContainerUsage]  # The worst is first.
    containers_omitted: int
    unmeasured: list[Unmeasured]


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
