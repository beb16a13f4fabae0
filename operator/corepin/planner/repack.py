"""Finds better places for running containers that span more NUMA zones or caches than they need."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from corepin.allocator import AllocationError, alignment
from corepin.planner.accumulator import Accumulator, Assignment
from corepin.planner.beside_devices import cpus_beside
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import ClassifiedPod, Key
from corepin.planner.locality import PlacementError
from corepin.planner.placing import cpu_request_of, place
from corepin.planner.plan import Placement, Plan, plan
from corepin.planner.tuning import allows, asked
from corepin.topology import CPUSet, Topology


def better_places(empty: NodeCapacity, planned: Plan, staying: Collection[Key] = ()) -> dict[Key, Assignment]:
    """`planned` was made from `empty`. Each move is possible by itself. None is for a key in `staying`."""
    if not (spread := [found for found in _spread_out(planned) if found[1].request.key not in staying]):
        return {}
    accumulator, found = Accumulator(empty, planned.capacity.requests), {}
    for _, placement in planned:
        if placement.pinned:
            accumulator.take(placement.request, planned.assignments[placement.request.key])
    for classified, placement in spread:
        request, current = placement.request, planned.assignments[placement.request.key]
        accumulator.release(classified, [request])
        with suppress(AllocationError, PlacementError):
            place(accumulator, classified, request)
            new = accumulator.assignments[request.key]
            accumulator.release(classified, [request])
            is_deliberate = cpu_request_of(accumulator, request).numa == "distribute"
            near = cpus_beside(empty.topology, request.devices)
            stays_near = len(new.cpus & near) >= len(current.cpus & near)
            if (
                stays_near
                and not (is_deliberate or new.mems)
                and _is_better(empty.topology, new.cpus, current.cpus)
            ):
                found[request.key] = new
        accumulator.take(request, current)
    return found


def repacked(empty: NodeCapacity, planned: Plan, moved: frozenset[Key]) -> tuple[Plan, frozenset[Key]]:
    """Makes all the moves that the agent would make, one at a time. `moved` are those of earlier moves."""
    while places := better_places(empty, planned, moved):
        moved |= {key := next(iter(places))}
        assignments = {**planned.assignments, key: places[key]}
        planned = plan(empty, planned.pods, assignments, can_refuse=planned.can_refuse)
    return planned, moved


def _spread_out(planned: Plan) -> Iterator[tuple[ClassifiedPod, Placement]]:
    """Bound memory would have to be copied, and a tuned container has usually pinned its own threads."""
    topology, policy = planned.capacity.topology, planned.capacity.policy.spec
    for classified in planned.pods:
        if not classified.exclusive or classified.max_cpus or classified.pod.terminating:
            continue
        for placement in planned.placements.get(classified.pod.uid, ()):
            request = placement.request
            is_tuned = placement.qos == "LSE" and asked(request.options)
            if placement.mems or (is_tuned and allows(policy, classified.pod.namespace)):
                continue
            if request.container.claims and not request.container.attached:
                continue  # Its devices are unknown, so a move could take it away from them.
            if (
                placement.pinned
                and request.container.running
                and alignment(topology, placement.held).is_spread
            ):
                yield classified, placement


def _is_better(topology: Topology, new: CPUSet, old: CPUSet) -> bool:
    """A container moves only once, so a small gain isn't worth it. Nor is a place with more slow cores."""
    after, before = alignment(topology, new), alignment(topology, old)
    faster = CPUSet()
    for core_type in topology.core_types:
        faster |= core_type.cpus
        if len(new & faster) < len(old & faster):
            return False
    has_fewest_caches = after.caches == after.fewest_caches
    return after.zones == after.fewest_zones and (after.zones < before.zones or has_fewest_caches)
