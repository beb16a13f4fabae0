"""What would let a waiting container fit, found by asking the planner again with one thing changed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from corepin.api.base import GROUP
from corepin.api.node_topology import Status
from corepin.cli.inputs.status import agent_stopped
from corepin.cli.terminal import count, some
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import ClassifiedPod, ContainerRequest
from corepin.planner.plan import plan
from corepin.planner.status import capacity_of
from corepin.topology import CPUSet

_RELAXATIONS: dict[str, dict[str, Any]] = {
    f"set {GROUP}/numa to pack": {"numa": "pack"},
    f"set {GROUP}/cores to pack": {"cores": "pack"},
    f"set {GROUP}/memory to free": {"memory": "free"},
    f"remove {GROUP}/core-type": {"core_type": None},
    f"remove {GROUP}/isolated": {"isolated": False},
}


def remedies(status: Status, classified: ClassifiedPod, request: ContainerRequest) -> Iterator[str]:
    """Yields changes that would let the request fit. Each change is enough by itself."""
    capacity = capacity_of(status)
    for advice, options in _RELAXATIONS.items():
        relaxed = request.options._replace(**options)
        if relaxed != request.options and _fits(capacity, classified, replace(request, options=relaxed)):
            yield advice
    fewer = range(min(request.cpus - 1, len(capacity.free)), 0, -1)
    if most := next((cpus for cpus in fewer if _fits(capacity, classified, replace(request, cpus=cpus))), 0):
        yield f"ask for {count(most, 'CPU')}"
    if blockers := list(_blockers(status, capacity, classified, request)):
        yield f"end {'one of the pods' if blockers[1:] else 'the pod'} {some(blockers)}"
    if request.cpus and not request.options.core_type:
        yield f"set {GROUP}/pin to false, to stay in the shared pool"


def fitting_nodes(statuses: Mapping[str, Status], classified: ClassifiedPod) -> list[str]:
    return [
        name
        for name, status in sorted(statuses.items())
        if status.holds("Enforcing")
        and not agent_stopped(status)
        and not any(p.unmet and not p.deferred for _, p in plan(capacity_of(status), [classified], {}))
    ]


def _blockers(
    status: Status, capacity: NodeCapacity, classified: ClassifiedPod, request: ContainerRequest
) -> Iterator[str]:
    """Yields each pod whose end would free enough CPUs, smallest first."""
    cpus_by_pod: dict[str, CPUSet] = {}
    for assignment in status.assignments:
        if assignment.uid != classified.pod.uid:
            name = f"{assignment.namespace}/{assignment.pod}"
            cpus_by_pod[name] = cpus_by_pod.get(name, CPUSet()) | assignment.cpus
    for name, cpus in sorted(cpus_by_pod.items(), key=lambda item: len(item[1])):
        pooled = cpus - status.isolated
        freed = replace(
            capacity,
            free=capacity.free | cpus,
            shared=capacity.shared | pooled,
            best_effort=capacity.best_effort | pooled,
        )
        if _fits(freed, classified, request):
            yield name


def _fits(capacity: NodeCapacity, classified: ClassifiedPod, request: ContainerRequest) -> bool:
    alone = replace(classified, requests=(request,), exclusive=(request,) * bool(request.cpus), max_cpus=0)
    return not any(placement.unmet for _, placement in plan(capacity, [alone], {}))
