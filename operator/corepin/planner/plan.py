"""The planner: computes where every container runs from a node's capacity, pods and previous assignments.

The agent, `corepin plan` and the scheduler extender all call it.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from corepin.api.annotations import QoSClass, bad_value
from corepin.api.base import GROUP, NO_CPUS
from corepin.api.policy import Policy
from corepin.planner.accumulator import Accumulator, Assignment, idle_threads
from corepin.planner.assignments import AFTER_INIT, assign
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import EXCLUSIVE, ClassifiedPod, ContainerRequest, Key, Notice, has_ended
from corepin.planner.eligibility import exclusion_notices, under
from corepin.planner.floors import pool_requests
from corepin.planner.placing import binds_memory, core_type_of, cpu_request_of
from corepin.planner.suppression import narrow
from corepin.planner.tuning import tuning_notices
from corepin.topology import CPUSet, Topology
from corepin.topology.core_types import TIERS

MAX_NOTICES = 8  # Each notice becomes an Event, and a pod can have thousands of bad annotations.


class Placement(NamedTuple):
    request: ContainerRequest
    qos: QoSClass  # The class that the container runs in. It is LS while the container waits.
    cpus: CPUSet  # The container runs on these.
    mems: CPUSet = NO_CPUS
    unmet: str = ""  # Why the request doesn't fit, or "" if it fits.
    refused: bool = False  # If true, CreateContainer fails instead of using the shared pool.
    idle: CPUSet = NO_CPUS  # Under `smt: idle` it holds these too, and nothing runs there.

    @property
    def held(self) -> CPUSet:
        return self.cpus | self.idle

    @property
    def pinned(self) -> bool:
        return self.qos in EXCLUSIVE

    @property
    def deferred(self) -> bool:
        """Whether the container gets its CPUs as soon as its pod's init containers have finished."""
        return self.unmet.startswith(AFTER_INIT)

    @property
    def held_back(self) -> bool:
        """Whether the container is kept from starting. A running container never is."""
        return self.refused and not self.request.container.running


@dataclass(frozen=True, slots=True)
class Plan:
    capacity: NodeCapacity  # The capacity that is left after the assignments.
    pods: list[ClassifiedPod]  # The oldest pod is first.
    assignments: Mapping[Key, Assignment]  # Pass these as `previous` to the next plan.
    best_effort: CPUSet  # The BE pool after suppression.
    # The keys are pod UIDs, and each list is in start order.
    placements: Mapping[str, list[Placement]] = field(default_factory=dict)
    best_effort_size: int | None = None
    can_refuse: bool = True

    def __iter__(self) -> Iterator[tuple[ClassifiedPod, Placement]]:
        return (
            (classified, placement)
            for classified in self.pods
            for placement in self.placements.get(classified.pod.uid, ())
        )


def plan(
    capacity: NodeCapacity,
    pods: Iterable[ClassifiedPod],
    previous: Mapping[Key, Assignment],
    best_effort_size: int | None = None,
    before: Plan | None = None,
    can_refuse: bool = True,
) -> Plan:
    """Places every container, and keeps each previous assignment that is still valid.

    Pods of the same age stay in the given order. The plan `before` only saves time: if the pools are
    unchanged, its placements in them are reused. `can_refuse` is false without NRI, because nothing else can
    keep a container from starting.
    """
    ordered = oldest_first(pods)
    if capacity.policy.spec.pinning:
        ordered = [under(capacity.policy, classified) for classified in ordered]
    accumulator = Accumulator(capacity, pool_requests(capacity, ordered))
    unmet = assign(accumulator, ordered, previous)
    left = accumulator.left()
    pools = _Pools(left, best_effort_size)

    def place(classified: ClassifiedPod, request: ContainerRequest) -> Placement:
        if request.cpus and (assignment := accumulator.assignments.get(request.key)):
            if idle := idle_threads(capacity.topology, request, assignment.cpus):
                return Placement(request, request.qos, assignment.cpus - idle, assignment.mems, idle=idle)
            return Placement(request, request.qos, *assignment)
        qos = pools.class_of(classified, request)
        core_type = request.options.core_type and core_type_of(capacity.topology, request)
        cpus, reason = pools.cpus(qos, core_type), unmet.get(request.key, "")
        if not cpus:
            cpus = pools.cpus(qos, None)
            reason = reason or f"the {qos} pool, CPUs {cpus}, has no {core_type} cores"
        if not reason or has_ended(classified.pod, request.container):
            return Placement(request, qos, cpus)
        refused = can_refuse and _is_hard_request(accumulator, classified, request)
        return Placement(request, qos, cpus, NO_CPUS, reason, refused)

    inputs = (left, best_effort_size, can_refuse)
    same_inputs = before and (before.capacity, before.best_effort_size, before.can_refuse) == inputs
    known, placements = before.placements if before and same_inputs else {}, {}
    for classified in ordered:
        old = None if classified.exclusive else known.get(classified.pod.uid)
        unchanged = (
            old and classified.requests and old[0].request is classified.requests[0] and not old[0].pinned
        )
        placements[classified.pod.uid] = (
            old if old and unchanged else [place(classified, request) for request in classified.requests]
        )
    return Plan(
        left,
        ordered,
        accumulator.assignments,
        pools.cpus("BE", None),
        placements,
        best_effort_size,
        can_refuse,
    )


def current_plan(
    capacity: NodeCapacity, pods: Iterable[ClassifiedPod], previous: Mapping[Key, Assignment]
) -> Plan:
    """Returns a plan of the existing assignments only, for a node where the agent changes nothing."""
    accumulator, ordered = Accumulator(capacity), oldest_first(pods)
    placements: dict[str, list[Placement]] = {}
    for request in (
        request for classified in ordered for request in classified.requests if request.key in previous
    ):
        assignment = previous[request.key]
        accumulator.take(request, assignment)
        placement = Placement(
            request, "LSR" if request.qos == "LSR" else "LSE", assignment.cpus, assignment.mems
        )
        placements.setdefault(request.key[0], []).append(placement)
    accumulator.memory.count_others_pages(ordered)
    left = accumulator.left()
    return Plan(left, ordered, accumulator.assignments, left.best_effort, placements)


def notices(topology: Topology, policy: Policy, classified: ClassifiedPod) -> list[Notice]:
    """Returns the pod's problems on this machine, under this policy."""
    classified = under(policy, classified)
    allowed = (*TIERS, *(kind.name for kind in topology.core_types))
    ignored = {
        request.options.core_type for request in classified.requests if not core_type_of(topology, request)
    }
    found = [
        *classified.notices,
        *exclusion_notices(policy, classified),
        *(
            Notice("BadAnnotation", bad_value(f"{GROUP}/core-type", name, allowed))
            for name in sorted(filter(None, ignored))
            if name not in allowed
        ),
        *tuning_notices(policy, classified),
    ]
    return found[:MAX_NOTICES]


def oldest_first(pods: Iterable[ClassifiedPod]) -> list[ClassifiedPod]:
    """Keeps the last pod with each UID, because a static pod and its mirror pod have the same UID."""
    unique = {classified.pod.uid: classified for classified in pods}
    return sorted(
        unique.values(), key=lambda classified: (not classified.pod.created, classified.pod.created)
    )


def by_name(pods: Iterable[ClassifiedPod]) -> list[ClassifiedPod]:
    """A takeover or a new policy plans pods of the same age in this order, which a preview can foresee."""
    return sorted(pods, key=lambda classified: (classified.pod.namespace, classified.pod.name))


def _is_hard_request(accumulator: Accumulator, classified: ClassifiedPod, request: ContainerRequest) -> bool:
    cpu_request = cpu_request_of(accumulator, request)
    exact = cpu_request.numa == "single" or cpu_request.cores == "whole" or binds_memory(accumulator, request)
    hard = classified.label or exact or cpu_request.core_type or request.is_exact
    return bool(hard) and not classified.pod.critical


class _Pools:
    """Owns one plan's cache of the pools' CPUs, by class and core type."""

    def __init__(self, capacity: NodeCapacity, best_effort_size: int | None) -> None:
        self._capacity, self._best_effort_size = capacity, best_effort_size
        self._system = capacity.reserved - capacity.fenced
        self._cache: dict[tuple[QoSClass, str | None], CPUSet] = {}

    def class_of(self, classified: ClassifiedPod, request: ContainerRequest) -> QoSClass:
        if request.qos != "SYSTEM":
            return "BE" if request.qos == "BE" else "LS"
        return "SYSTEM" if self._capacity.reserves_for(classified.pod.namespace) else "LS"

    def cpus(self, qos: QoSClass, core_type: str | None) -> CPUSet:
        if (cpus := self._cache.get((qos, core_type))) is None:
            capacity = self._capacity
            cpus = (
                capacity.best_effort if qos == "BE" else self._system if qos == "SYSTEM" else capacity.shared
            )
            if core_type:
                cpus &= capacity.topology.cpus_of_type(core_type)
            if qos == "BE" and self._best_effort_size is not None:
                cpus = narrow(capacity, cpus, self._best_effort_size)
            self._cache[qos, core_type] = cpus
        return cpus
