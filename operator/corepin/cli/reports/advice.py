"""What `advise` says about a cluster."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import get_args

from corepin.api.base import Model
from corepin.cli.reports import pin_advice, pool_advice
from corepin.cli.reports.suggestion import Problem, Suggestion
from corepin.cli.reports.usage import NodeUsage, Unmeasured
from corepin.cli.terminal import count, some

LEAST_SECONDS = 4


class Advice(Model):
    seconds: float  # the shortest time for which a node was measured
    nodes: int
    containers: int
    wasted_cpus: int
    beyond_request: int  # Containers that wait, and use more than they request.
    suggestions: list[Suggestion]  # For each problem, the worst is first.
    omitted: dict[Problem, int]
    too_little_data: list[Unmeasured]
    unmeasured: list[Unmeasured]


def advise_on(
    results: Iterable[NodeUsage | Unmeasured], namespace: str | None = None, limit: int = 0
) -> Advice:
    """Keeps only the `limit` worst suggestions for each problem as it goes, or all if that is 0."""
    worst, found = defaultdict[Problem, list[Suggestion]](list), Counter[Problem]()
    gaps, unmeasured, seconds = list[Unmeasured](), list[Unmeasured](), list[float]()
    judged = beyond_request = wasted = 0
    for result in results:
        if isinstance(result, Unmeasured):
            unmeasured.append(result)
            continue
        node = result.within(namespace)
        seconds.append(node.seconds)
        gaps += (Unmeasured(node=node.name, cause=cause) for cause in _gaps(node))
        for container in node.containers if node.seconds >= LEAST_SECONDS else ():
            judged += 1
            beyond_request += pool_advice.waits_beyond_its_request(node, container)
            for suggestion in (pin_advice if container.pin else pool_advice).suggest(node, container):
                found[suggestion.problem] += 1
                wasted += suggestion.wasted_cpus or 0
                insort(kept := worst[suggestion.problem], suggestion, key=_rank)
                del kept[limit or len(kept) :]
    return Advice(
        seconds=min(seconds, default=0),
        nodes=len(seconds),
        containers=judged,
        wasted_cpus=wasted,
        beyond_request=beyond_request,
        suggestions=[suggestion for problem in get_args(Problem) for suggestion in worst[problem]],
        omitted=found - Counter({problem: len(kept) for problem, kept in worst.items()}),
        too_little_data=gaps,
        unmeasured=unmeasured,
    )


def _rank(suggestion: Suggestion) -> tuple[int, tuple[bool, float, float]]:
    return -(suggestion.wasted_cpus or 0), suggestion.measured.rank


def _gaps(node: NodeUsage) -> Iterator[str]:
    if node.seconds < LEAST_SECONDS:
        yield f"it was measured too briefly to advise; use a --duration of {LEAST_SECONDS + 1}s or more"
        return
    if node.too_new:
        yield f"{some(node.too_new)} started or got other CPUs meanwhile"
    if any(container.wait is None for container in node.containers):
        yield "its kernel doesn't report waits for a CPU; that takes PSI (psi=1) and a cgroup v2 hierarchy"
    if any(container.pin and container.pin.device_interrupts is None for container in node.containers):
        yield "its agent cannot read /proc/interrupts; check the chart's host paths"
    if node.omitted:
        yield f"it has {count(node.omitted, 'container')} more than an agent measures"
