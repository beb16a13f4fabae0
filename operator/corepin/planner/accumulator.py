"""The state of a plan while it is built: the assignments so far, and what is still free."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from corepin.allocator import Request, allocate, first_threads, siblings_of
from corepin.api.base import NO_CPUS
from corepin.planner.beside_devices import memory_zones
from corepin.planner.capacity import Memory, NodeCapacity
from corepin.planner.classes import ClassifiedPod, ContainerRequest, Key
from corepin.planner.floors import Floor, floors
from corepin.planner.memory import ZoneMemory
from corepin.topology import CPUSet, Topology


class Assignment(NamedTuple):
    cpus: CPUSet
    # The NUMA zones that the memory is bound to. It is empty if the memory is not bound.
    mems: CPUSet = NO_CPUS


class Accumulator:
    """Owns the assignments of one plan, the CPUs that they take, and each zone's free memory."""

    def __init__(self, capacity: NodeCapacity, pool_requests: Mapping[str, int] = frozendict()) -> None:
        self.capacity, self.topology = replace(capacity, requests=pool_requests), capacity.topology
        self.assignments: dict[Key, Assignment] = {}
        self.memory = ZoneMemory(capacity)
        self.taken = NO_CPUS
        self._lse = self._withheld = NO_CPUS

    @cached_property
    def reserved_siblings(self) -> CPUSet:
        return siblings_of(self.topology, self.capacity.reserved)

    @cached_property
    def _floors(self) -> list[Floor]:
        return floors(self.capacity)

    @cached_property
    def _last_resort(self) -> CPUSet:
        """The pools run here when containers that were pinned before a strict reservation hold all else."""
        return self.capacity.reserved - self.capacity.fenced - self.topology.isolated

    def available(self, classified: ClassifiedPod, request: ContainerRequest) -> CPUSet:
        """Returns the free and reusable CPUs: the isolated ones if it asks for those, else the others."""
        cpus = (self.capacity.free - self.taken - self._withheld) | self.reusable(classified, request)
        return cpus & self.topology.isolated if request.options.isolated else cpus - self.topology.isolated

    def reusable(self, classified: ClassifiedPod, request: ContainerRequest) -> CPUSet:
        """Returns the pod's CPUs whose containers never run at the same time as this container."""
        if not classified.max_cpus:
            return NO_CPUS
        reusable, busy = NO_CPUS, NO_CPUS
        for other in classified.exclusive:
            if other is request or other.key not in self.assignments:
                continue
            if _never_run_together(request, other):
                reusable |= self.assignments[other.key].cpus
            else:
                busy |= self.assignments[other.key].cpus
        return reusable - busy

    def memory_for(self, classified: ClassifiedPod, request: ContainerRequest) -> Memory:
        """Returns the free memory. An init container can also use the memory of later containers."""
        if request.container.role != "init":
            return self.memory.free
        return self.memory.without(o.key for o in classified.exclusive if _never_run_together(request, o))

    def host_zones(self, request: ContainerRequest, assignment: Assignment) -> CPUSet:
        """Returns the zones that the container's own pages come from, if its memory is bound."""
        return assignment.mems - memory_zones(self.topology, request.container.attached)

    def assigned_to(self, classified: ClassifiedPod) -> CPUSet:
        return CPUSet.union(
            self.assignments[request.key].cpus
            for request in classified.exclusive
            if request.key in self.assignments
        )

    def exceeds_pod(self, classified: ClassifiedPod, cpus: CPUSet) -> bool:
        """Whether these CPUs would give the pod more CPUs than its effective request."""
        return bool(classified.max_cpus) and len(self.assigned_to(classified) | cpus) > classified.max_cpus

    def leaves_no_pool(self, cpus: CPUSet, has_started: bool = True) -> bool:
        taken = self.taken | cpus
        return self.capacity.shared <= taken and (not has_started or self._last_resort <= taken)

    def starved(self, cpus: CPUSet, instead_of: CPUSet = NO_CPUS, promised: CPUSet = NO_CPUS) -> Floor | None:
        """Returns a part of the pool that would be too small, with the CPUs that it would have left.

        A container may always exchange CPUs within a part, and may replace those that went offline.
        """
        for floor in self._floors:
            part = floor.cpus - self.taken - promised
            if len(left := part - cpus) < floor.needed:
                lost = len(instead_of - self.topology.cpus) if left else 0
                if len(part & cpus) > len(part & instead_of) + lost:
                    return floor._replace(cpus=left)
        return None

    def needed_by_core_types(self, promised: CPUSet = NO_CPUS) -> CPUSet:
        """Returns free CPUs to leave alone. Any choice among the rest leaves each core type enough."""
        needed = NO_CPUS
        for floor in self._floors[:-1]:
            part = floor.cpus - self.taken - promised
            free, spare = (part & self.capacity.free) - needed, len(part) - floor.needed
            if spare < len(free):
                needed |= free - allocate(self.topology, free, Request(spare)) if spare > 0 else free
        return needed

    @contextmanager
    def withholding(self, cpus: CPUSet) -> Iterator[None]:
        self._withheld = cpus
        try:
            yield
        finally:
            self._withheld = NO_CPUS

    def take(self, request: ContainerRequest, assignment: Assignment) -> None:
        cpus, mems = assignment
        if mems and request.container.attached:
            # A GPU's memory is online only while its driver is loaded, and cgroup v1 refuses an empty zone.
            own = memory_zones(self.topology, request.container.attached)
            mems -= own
            assignment = Assignment(cpus, mems | CPUSet.of(zone for zone in own if zone in self.memory.free))
        self.assignments[request.key] = assignment
        self.taken |= cpus
        self._lse |= cpus if request.qos != "LSR" else idle_threads(self.topology, request, cpus)
        # An init container frees its memory before later containers start, so it is not charged.
        if request.container.role != "init":
            self.memory.charge(request, cpus, mems)

    def release(self, classified: ClassifiedPod, requests: Iterable[ContainerRequest]) -> None:
        """Removes the assignments of some of a pod's containers."""
        before = self.assigned_to(classified)
        for request in requests:
            self.assignments.pop(request.key, None)
            self.memory.refund(request.key)
        freed = before - self.assigned_to(classified)
        self.taken -= freed
        self._lse -= freed

    def left(self) -> NodeCapacity:
        capacity = self.capacity
        shared = capacity.shared - self.taken or self._last_resort - self.taken
        return replace(
            capacity,
            reserved=capacity.reserved - self.taken,
            free=capacity.free - self.taken,
            shared=shared,
            best_effort=(capacity.best_effort - self._lse) | shared,
            memory=self.memory.free,
            mapped_pages=frozendict(),
        )


def idle_threads(topology: Topology, request: ContainerRequest, cpus: CPUSet) -> CPUSet:
    """Returns the CPUs that the container holds and doesn't run on."""
    return cpus - first_threads(topology, cpus) if request.options.smt == "idle" else NO_CPUS


def _never_run_together(one: ContainerRequest, other: ContainerRequest) -> bool:
    """Whether the earlier one is an init container, which finishes before the later one starts."""
    return (one if one.position < other.position else other).container.role == "init"
