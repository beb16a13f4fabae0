"""Decides which cpusets are pins, when the agent starts to enforce. Nothing here does I/O.

The cgroups overrule the checkpoint, which may be old or lost. The checkpoint breaks ties.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from corepin.allocator import first_threads, siblings_of
from corepin.api.base import NO_CPUS
from corepin.planner.accumulator import Assignment
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import ContainerRequest, Key
from corepin.topology import CPUSet, Topology


class Observation(NamedTuple):
    """The cgroup of a running container that asks for exclusive CPUs."""

    request: ContainerRequest
    cpus: CPUSet
    mems: CPUSet = NO_CPUS
    has_quota: bool = False
    like_a_pool: bool = False  # A pool container of another pod has the same cpuset.


def adopt(
    capacity: NodeCapacity, observations: Collection[Observation], checkpoint: Mapping[Key, Assignment]
) -> dict[Key, Assignment]:
    """`observations` are oldest first. Returns the assignments to plan from."""

    def is_remembered(seen: Observation) -> bool:
        return seen.request.key in checkpoint and checkpoint[seen.request.key].cpus == seen.cpus

    observations = [_with_idle_threads(capacity.topology, seen) for seen in observations]
    adopted: dict[Key, Assignment] = {}
    taken, by_pod = NO_CPUS, dict[str, CPUSet]()
    # A pool can have just the size that a waiting container asks for, so the likeliest pins go first.
    for seen in sorted(
        observations, key=lambda seen: (not is_remembered(seen), seen.like_a_pool, seen.has_quota)
    ):
        key, before = seen.request.key, checkpoint.get(seen.request.key)
        others = taken - by_pod.get(key[0], NO_CPUS)
        if not seen.cpus or capacity.shared <= taken | seen.cpus:
            continue
        is_new_pin = _looks_pinned(capacity, seen, before) and not _is_the_pool(capacity, seen, checkpoint)
        if not (is_remembered(seen) or is_new_pin):
            continue
        if cpus := seen.cpus - others:
            wants_binding = (seen.request.options.memory or capacity.policy.spec.placement.memory) == "bind"
            binds = bool(before.mems) if before else wants_binding
            adopted[key] = Assignment(cpus, seen.mems if binds else NO_CPUS)
            taken, by_pod[key[0]] = taken | cpus, by_pod.get(key[0], NO_CPUS) | cpus
    # A container that is restarting, or whose cpuset was reset, keeps its CPUs unless another pod has them.
    kept = {key: old for key, old in checkpoint.items() if not old.cpus & taken - by_pod.get(key[0], NO_CPUS)}
    return kept | adopted


def _with_idle_threads(topology: Topology, seen: Observation) -> Observation:
    """A cpuset shows only the threads that a container runs on."""
    if seen.request.options.smt == "idle" and first_threads(topology, seen.cpus) == seen.cpus:
        return seen._replace(cpus=seen.cpus | siblings_of(topology, seen.cpus))
    return seen


def _is_the_pool(capacity: NodeCapacity, seen: Observation, checkpoint: Mapping[Key, Assignment]) -> bool:
    """A pin has reserved CPUs only until they can be replaced, while the pool usually has them."""
    if not seen.cpus & capacity.reserved:
        return False
    pins = CPUSet.union(assignment.cpus for assignment in checkpoint.values())
    return seen.like_a_pool or capacity.shared <= seen.cpus | pins


def _looks_pinned(capacity: NodeCapacity, seen: Observation, before: Assignment | None) -> bool:
    if seen.like_a_pool and seen.has_quota:
        return False
    if len(seen.cpus) == seen.request.cpus:
        return True
    # A pin of another size was resized or lost a CPU. The checkpoint, if it has the pin, knows better.
    return not (before or seen.cpus & capacity.reserved or len(seen.cpus) > 2 * seen.request.cpus)
