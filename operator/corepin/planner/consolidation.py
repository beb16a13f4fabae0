"""Under `pinning.repack`, sends new containers to the zones and caches that have the most already.

A large container can move only to a zone that has emptied, and a zone empties one container at a time. The
tightest fit would put small containers into the gaps beside large ones, and so keep every zone in use.
"""

from contextlib import suppress

from corepin.allocator import AllocationError, Request, alignment, allocate, is_as_good
from corepin.planner.accumulator import Accumulator
from corepin.topology import CPUSet


def consolidate(accumulator: Accumulator, available: CPUSet, request: Request, first: CPUSet) -> CPUSet:
    """Returns a choice that is as well aligned as `first`, in the busiest zone that has one."""
    topology, pinning = accumulator.topology, accumulator.capacity.policy.spec.pinning
    if not (pinning and pinning.repack) or request.fill == "balance":
        return first
    # Reserved CPUs never come free, so they count like a container.
    held = [accumulator.capacity.reserved.mask, *(cpus.mask for cpus, _ in accumulator.assignments.values())]

    def containers_in(group: int) -> int:
        return len([cpus for cpus in held if cpus & group])

    def busiest_first(groups: list[CPUSet]) -> list[CPUSet]:
        large_enough = (group for group in groups if len(group & available) >= request.cpus)
        return sorted(large_enough, key=lambda g: (-containers_in(g.mask), len(g & available)))

    for zone in busiest_first([node.cpus for node in topology.nodes]):
        for scope in (*busiest_first([cache for cache in topology.caches if cache < zone]), zone):
            with suppress(AllocationError):
                cpus = allocate(topology, available & scope, request)
                splits_more = alignment(topology, cpus).split_cores > alignment(topology, first).split_cores
                if not splits_more and is_as_good(topology, request, cpus, first):
                    return cpus
    return first
