"""Checks whether a pod fits on a node, by running the same planner as the node's agent."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from corepin.allocator import Fit, Zone, alignment, least_numa
from corepin.planner.beside_devices import cpus_beside
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import ClassifiedPod
from corepin.planner.plan import Placement, Plan, plan
from corepin.scheduler.published import FreeDevices
from corepin.topology import CPUSet

NO_ZONES = sys.maxsize  # This compares as worse than any real number of zones.


class FitResult(NamedTuple):
    """The default value means that the node accepts the pod and gives it no exclusive CPUs."""

    refusal: str = ""
    zones: int = NO_ZONES  # The number of zones that the pod's CPUs and devices span.
    distant: bool = False  # If true, the machine has a closer set of as many zones.
    slack: int = 0  # The number of CPUs that stay free in those zones.

    @property
    def pinned(self) -> bool:
        return self.zones != NO_ZONES


def needs_check(classified: ClassifiedPod) -> bool:
    """Whether some node could refuse the pod. A container in a pool can still require a core type."""
    return bool(classified.exclusive) or _is_hard(classified)


def unenforced_fit(classified: ClassifiedPod, reason: str) -> FitResult:
    """Returns the result for a node where no agent is known to enforce placements."""
    return _refuse(classified, reason) if _is_hard(classified) else FitResult()


def check_fit(capacity: NodeCapacity, devices: FreeDevices, classified: ClassifiedPod) -> FitResult:
    result = fit_in_plan(plan(capacity, [classified], {}), classified)
    if result.pinned and devices and (fit := _with_devices(capacity, devices, classified)):
        zones, distant = max((result.zones, result.distant), (len(fit.zones), not fit.optimal))
        return result._replace(zones=zones, distant=distant)
    return result


def fit_in_plan(planned: Plan, classified: ClassifiedPod) -> FitResult:
    """Returns the result for one of the plan's pods."""
    placements = planned.placements[classified.pod.uid]
    if reason := _unmet(placements):
        return _refuse(classified, reason)
    if not (cpus := CPUSet.union([placement.held for placement in placements if placement.pinned])):
        return FitResult()
    topology, free = planned.capacity.topology, planned.capacity.free
    devices = [device for placement in placements for device in placement.request.devices]
    aligned = alignment(topology, cpus | cpus_beside(topology, devices) if devices else cpus)
    slack = sum([len(node.cpus & free) for node in topology.nodes_of(cpus)])
    return FitResult("", aligned.zones, not aligned.optimal_distance, slack)


def _unmet(placements: Sequence[Placement]) -> str:
    for placement in placements:
        if placement.unmet and not placement.deferred:
            return placement.unmet + f" for container {placement.request.container.name}" * (
                len(placements) > 1
            )
    return ""


def _with_devices(capacity: NodeCapacity, devices: FreeDevices, classified: ClassifiedPod) -> Fit | None:
    """Returns the best possible zones. The kubelet chooses the devices, so the real ones may be worse."""
    together = [request for request in classified.exclusive if request.container.role != "init"]
    asked = sum((Counter(request.container.devices) for request in together), Counter[str]())
    if not (wanted := {name: count for name, count in asked.items() if name in devices}):
        return None
    zones = (
        Zone(
            node.id,
            {
                "cpu": len(node.cpus & capacity.free),
                **{name: devices[name].get(node.id, 0) for name in wanted},
            },
            node.distances,
        )
        for node in capacity.topology.nodes
    )
    return least_numa(zones, {"cpu": sum(request.cpus for request in together), **wanted})


def _is_hard(classified: ClassifiedPod) -> bool:
    return any(request.hard for request in classified.requests)


def _refuse(classified: ClassifiedPod, reason: str) -> FitResult:
    return FitResult() if classified.pod.critical else FitResult(reason)
