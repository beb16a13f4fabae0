"""Assigns exclusive CPUs to containers.

Valid assignments are kept, invalid ones are repaired, and then new containers are placed, oldest first.
A container that has started keeps a newly reserved CPU until another can replace it.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial

from corepin.allocator import AllocationError, Request, resize, satisfies
from corepin.api.annotations import KEYS
from corepin.api.base import NO_CPUS
from corepin.planner.accumulator import Accumulator, Assignment
from corepin.planner.classes import ClassifiedPod, ContainerRequest, Key
from corepin.planner.locality import PlacementError, choose_cpus, covers
from corepin.planner.reserved_siblings import avoid_reserved_siblings
from corepin.topology import CPUSet, Topology

AFTER_INIT = "it gets its CPUs once the init containers have finished"
_cpu_request = lru_cache(maxsize=256)(Request)


class _PodLimitError(PlacementError):
    """The node has enough CPUs, but the pod would get more CPUs than its effective request."""


def assign(
    accumulator: Accumulator, pods: Sequence[ClassifiedPod], previous: Mapping[Key, Assignment]
) -> dict[Key, str]:
    """Adds the assignments to the accumulator, and returns why each remaining container doesn't fit."""
    requests = [(classified, request) for classified in pods for request in classified.exclusive]
    invalid = [
        (classified, request)
        for classified, request in requests
        if request.key in previous and not _keep(accumulator, classified, request, previous)
    ]
    for position, (classified, request) in enumerate(invalid):
        kept_by_others = CPUSet.union(previous[later.key].cpus for _, later in invalid[position + 1 :])
        current = previous[request.key]
        _repair(
            accumulator,
            classified,
            request,
            current,
            kept_by_others,
            _reserved_for(accumulator, request, current),
        )
    for classified, request in requests if accumulator.taken & accumulator.capacity.reserved else ():
        _leave_reserved(accumulator, classified, request)
    queue = [*invalid, *requests]  # A container that lost its CPUs goes before the waiting containers.
    retried: set[str] = set()
    while True:
        unmet: dict[Key, str] = {}
        freed = NO_CPUS
        for classified, request in queue:
            if request.key in accumulator.assignments or request.key in unmet:
                continue
            try:
                place(accumulator, classified, request)
            except (AllocationError, PlacementError) as error:
                unmet[request.key] = _explain(accumulator, request, error)
                if isinstance(error, _PodLimitError) and classified.pod.uid not in retried:
                    retried.add(classified.pod.uid)
                    taken = accumulator.taken
                    unmet |= _place_init_first(accumulator, classified, previous)
                    freed |= taken - accumulator.taken
        if not freed:  # If CPUs were freed, a container that was skipped may fit now.
            return unmet


def core_type_of(topology: Topology, request: ContainerRequest) -> str | None:
    """Returns the requested core type, or None if the CPU is not hybrid or the name is unknown."""
    name = request.options.core_type
    known = name and topology.core_types and (name in KEYS["core-type"] or topology.cpus_of_type(name))
    return name if known else None


def cpu_request_of(accumulator: Accumulator, request: ContainerRequest) -> Request:
    options, defaults = request.options, accumulator.capacity.policy.spec.placement
    core_type = core_type_of(accumulator.topology, request)
    return _cpu_request(
        request.cpus, options.numa or defaults.numa, options.cores or defaults.cores, core_type
    )


def binds_memory(accumulator: Accumulator, request: ContainerRequest) -> bool:
    return (request.options.memory or accumulator.capacity.policy.spec.placement.memory) == "bind"


def _keep(
    accumulator: Accumulator,
    classified: ClassifiedPod,
    request: ContainerRequest,
    previous: Mapping[Key, Assignment],
) -> bool:
    """Keeps the previous assignment if it is still valid.

    Only the pod's annotations are checked, so a change of the policy's defaults moves no container.
    """
    options, current = request.options, previous[request.key]
    cpu_request = _cpu_request(
        request.cpus,
        options.numa or "pack",
        options.cores or "pack",
        core_type_of(accumulator.topology, request),
    )
    valid = (
        current.cpus
        <= accumulator.available(classified, request) | _reserved_for(accumulator, request, current)
        and satisfies(accumulator.topology, current.cpus, cpu_request)
        and not accumulator.leaves_no_pool(current.cpus)
        and bool(request.container.id or accumulator.capacity.shared - accumulator.taken - current.cpus)
        and not (classified.max_cpus and accumulator.exceeds_pod(classified, current.cpus))
        and (
            covers(accumulator.capacity.memory, current.mems, request.container.memory)
            if current.mems
            else options.memory != "bind"
        )
    )
    if valid:
        accumulator.take(request, current)
    return valid


def _reserved_for(accumulator: Accumulator, request: ContainerRequest, current: Assignment) -> CPUSet:
    """Returns the reserved CPUs that the container may keep for now."""
    capacity = accumulator.capacity
    if not (request.container.id and (held := current.cpus & capacity.reserved)):
        return NO_CPUS
    return held - capacity.fenced - accumulator.taken


def _leave_reserved(accumulator: Accumulator, classified: ClassifiedPod, request: ContainerRequest) -> None:
    current = accumulator.assignments.get(request.key)
    if not (current and current.cpus & accumulator.capacity.reserved):
        return
    accumulator.release(classified, [request])
    _repair(accumulator, classified, request, current)
    if request.key not in accumulator.assignments:
        try:
            place(accumulator, classified, request)
        except AllocationError, PlacementError:
            accumulator.take(request, current)


def _repair(
    accumulator: Accumulator,
    classified: ClassifiedPod,
    request: ContainerRequest,
    current: Assignment,
    kept_by_others: CPUSet = NO_CPUS,
    reserved: CPUSet = NO_CPUS,
) -> None:
    """Repairs an assignment after a resize or the loss of a CPU.

    If the container can keep none of its CPUs, it stays unassigned and is placed like a new container.
    """
    cpu_request = cpu_request_of(accumulator, request)
    bound = current.mems or request.options.memory == "bind"
    available = accumulator.available(classified, request) | reserved
    reusable = accumulator.reusable(classified, request) & available

    def resized(free: CPUSet, base: CPUSet, scope: CPUSet) -> Assignment | None:
        cpus = resize(accumulator.topology, free & scope, base & scope, cpu_request)
        mems = current.mems | _zones(accumulator, cpus) if bound else NO_CPUS
        valid = (
            cpus & current.cpus
            and not (accumulator.leaves_no_pool(cpus) or accumulator.exceeds_pod(classified, cpus))
            and not accumulator.starved(cpus, current.cpus, kept_by_others)
            and (
                not bound
                or covers(accumulator.memory_for(classified, request), mems, request.container.memory)
            )
        )
        return Assignment(cpus, mems) if valid else None

    kept, others = current.cpus & available, available - current.cpus - kept_by_others
    choices = [(others, kept)]
    if reusable:  # These choices reuse more of the pod's other CPUs, to stay within its effective request.
        choices += [(kept, kept & reusable), (reusable, kept), (others, kept | reusable)]
    if needed := accumulator.needed_by_core_types(kept | kept_by_others):
        choices.append((others - needed, kept))
    for free, base in choices:
        choose = partial(resized, free, base)
        with suppress(AllocationError):
            if first := choose(available):
                best = avoid_reserved_siblings(
                    accumulator, classified, request, cpu_request, first, choose, keep=(kept, reusable)
                )
                accumulator.take(request, best)
                return


def place(accumulator: Accumulator, classified: ClassifiedPod, request: ContainerRequest) -> None:
    """Raises AllocationError or PlacementError."""
    chosen = _choose(accumulator, classified, request)
    if (floor := accumulator.starved(chosen.cpus)) and floor.core_type:
        with (
            suppress(AllocationError, PlacementError),
            accumulator.withholding(accumulator.needed_by_core_types()),
        ):
            chosen = _choose(accumulator, classified, request)
            floor = accumulator.starved(chosen.cpus)
    if floor:
        left = f"with {len(floor.cpus)}, and {floor.cause}" if floor.cpus or floor.needed > 1 else "empty"
        raise PlacementError(f"cannot allocate CPUs {chosen.cpus}: that would leave {floor.name} {left}")
    accumulator.take(request, chosen)


def _choose(accumulator: Accumulator, classified: ClassifiedPod, request: ContainerRequest) -> Assignment:
    cpu_request, bind = cpu_request_of(accumulator, request), binds_memory(accumulator, request)
    chosen = _reuse(accumulator, classified, request, cpu_request, bind) if classified.max_cpus else None
    chosen = chosen or choose_cpus(accumulator, classified, request, cpu_request, bind)
    if classified.max_cpus and accumulator.exceeds_pod(classified, chosen.cpus):
        raise _PodLimitError(f"the pod would hold more CPUs than the {classified.max_cpus} that it requests")
    return chosen


def _reuse(
    accumulator: Accumulator,
    classified: ClassifiedPod,
    request: ContainerRequest,
    cpu_request: Request,
    bind: bool,
) -> Assignment | None:
    """Reuses the CPUs of the pod's containers that never run at the same time as this container."""
    available = accumulator.available(classified, request)
    if not (reusable := accumulator.reusable(classified, request) & available):
        return None

    def choose(scope: CPUSet) -> Assignment | None:
        cpus = resize(accumulator.topology, scope - reusable, scope & reusable, cpu_request)
        mems = _zones(accumulator, cpus) if bind else NO_CPUS
        fits = not bind or covers(accumulator.memory_for(classified, request), mems, request.container.memory)
        return Assignment(cpus, mems) if fits else None

    if not (first := choose(available)):
        return None
    return avoid_reserved_siblings(
        accumulator, classified, request, cpu_request, first, choose, keep=[reusable]
    )


def _place_init_first(
    accumulator: Accumulator, classified: ClassifiedPod, previous: Mapping[Key, Assignment]
) -> dict[Key, str]:
    """Places a pod again with its init containers first, so that the other containers reuse their CPUs.

    Running containers keep their CPUs. The result is kept if every container fits. It is also kept if it lets
    an init container with a hard request start, because the pod would otherwise never run.
    """
    before = {
        request.key: accumulator.assignments[request.key]
        for request in classified.exclusive
        if request.key in accumulator.assignments
    }
    accumulator.release(
        classified, [request for request in classified.exclusive if not request.container.running]
    )
    unmet = {}
    for request in sorted(classified.exclusive, key=_init_first_order):
        stays = request.container.running and request.key in previous
        if request.key not in accumulator.assignments and not (
            stays and _keep(accumulator, classified, request, previous)
        ):
            try:
                place(accumulator, classified, request)
            except (AllocationError, PlacementError) as error:
                unmet[request.key] = _explain(accumulator, request, error)
    needed = {
        request.key for request in classified.exclusive if request.container.role == "init" and request.hard
    }
    if not unmet or (needed <= accumulator.assignments.keys() and not needed <= before.keys()):
        return unmet
    accumulator.release(classified, classified.exclusive)
    for request in classified.exclusive:
        if request.key in before:
            accumulator.take(request, before[request.key])
    return {}


def _init_first_order(request: ContainerRequest) -> tuple[bool, bool, bool, int]:
    container = request.container
    return not container.running, not request.hard, container.role != "init", -request.cpus


def _zones(accumulator: Accumulator, cpus: CPUSet) -> CPUSet:
    return CPUSet.of(node.id for node in accumulator.topology.nodes_of(cpus))


def _explain(accumulator: Accumulator, request: ContainerRequest, error: Exception) -> str:
    """Returns why the container waits.

    The reason is empty for an init container that runs in the shared pool instead. If that container waited,
    its pod would never start.
    """
    if isinstance(error, _PodLimitError):
        if request.container.role == "app":
            return f"{AFTER_INIT}; until then {error}"
        return "" if request.container.role == "init" and not request.hard else str(error)
    if not request.options.isolated:
        return str(error)
    return f"{error}; it asks for isolated CPUs, of which this node has {len(accumulator.topology.isolated)}"
