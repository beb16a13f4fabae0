"""How many CPUs the pools must keep: what their containers request, and the policy's minimum."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import ceil
from typing import NamedTuple

from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import ANY_TYPE, ClassifiedPod
from corepin.topology import CPUSet


class Floor(NamedTuple):
    core_type: str  # With ANY_TYPE, this is about the whole shared pool.
    cpus: CPUSet
    requested: int  # thousandths of a CPU
    minimum: int = 0

    @property
    def needed(self) -> int:
        return max(ceil(self.requested / 1000), self.minimum)

    @property
    def name(self) -> str:
        return f"the {self.core_type} part of the shared pool" if self.core_type else "the shared pool"

    @property
    def cause(self) -> str:
        if self.minimum * 1000 > self.requested:
            return f"pinning.minShared is {self.minimum}"
        return f"its containers request {self.requested / 1000:g}"


def pool_requests(capacity: NodeCapacity, pods: Iterable[ClassifiedPod]) -> Mapping[str, int]:
    """Adds these pods to `capacity.requests`."""
    total = defaultdict(int, capacity.requests)
    for classified in pods:
        if classified.qos != "SYSTEM" or not capacity.reserves_for(classified.pod.namespace):
            for core_type, millis in classified.pool_requests:
                total[core_type] += millis
    return dict(total)


def floors(capacity: NodeCapacity) -> list[Floor]:
    """Returns a floor for each requested core type that the machine has, and then the whole pool's."""
    topology, requests, pinning = capacity.topology, capacity.requests, capacity.policy.spec.pinning
    names = sorted(requests.keys() - {ANY_TYPE}) if topology.core_types else ()
    types = {name: cpus for name in names if (cpus := topology.cpus_of_type(name))}
    # A tier can hold several core types, and a core type has two names.
    parts = (
        Floor(name, capacity.shared & cpus, sum(requests[other] for other in types if types[other] <= cpus))
        for name, cpus in sorted(types.items(), key=lambda item: len(item[1]))
    )
    minimum = pinning.min_shared if pinning else 1
    return [*parts, Floor(ANY_TYPE, capacity.shared, requests.get(ANY_TYPE, 0), minimum)]
