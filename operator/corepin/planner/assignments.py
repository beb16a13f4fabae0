"""Assigns exclusive CPUs to containers.

Valid assignments are kept, invalid ones are repaired, and then new containers are placed, oldest first.
A container that has started keeps a newly reserved CPU until another can replace it.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby

from corepin.allocator import AllocationError, satisfies
from corepin.api.base import NO_CPUS
from corepin.planner.accumulator import Accumulator, Assignment
from corepin.planner.beside_devices import cpus_beside
from corepin.planner.classes import ClassifiedPod, ContainerRequest, Key
from corepin.planner.locality import PlacementError
from corepin.planner.memory_fit import covers
from corepin.planner.placing import PodLimitError, cached_request, core_type_of, place
from corepin.planner.repair import repair
from corepin.topology import CPUSet

AFTER_INIT = "it gets its CPUs once the init containers have finished"
type _PodRequest = tuple[ClassifiedPod, ContainerRequest]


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
        reserved = _reserved_for(accumulator, request, current)
        repair(accumulator, classified, request, current, kept_by_others, reserved)
    for classified, request in requests if accumulator.taken & accumulator.capacity.reserved else ():
        _leave_reserved(accumulator, classified, request)
    accumulator.memory.count_others_pages(pods)
    retried: set[str] = set()
    while True:
        unmet: dict[Key, str] = {}
        freed = NO_CPUS
        # A container that lost its CPUs goes before the waiting containers.
        for classified, request in chain(_queue(accumulator, invalid), _queue(accumulator, requests)):
            if request.key in accumulator.assignments or request.key in unmet:
                continue
            try:
                place(accumulator, classified, request)
            except (AllocationError, PlacementError) as error:
                unmet[request.key] = _explain(accumulator, request, error)
                if isinstance(error, PodLimitError) and classified.pod.uid not in retried:
                    retried.add(classified.pod.uid)
                    taken = accumulator.taken
                    unmet |= _place_init_first(accumulator, classified, previous)
                    freed |= taken - accumulator.taken
        if not freed:  # If CPUs were freed, a container that was skipped may fit now.
            return unmet


def _queue(accumulator: Accumulator, requests: list[_PodRequest]) -> Iterator[_PodRequest]:
    """Within a pod, a container that can't stay beside its devices must not take another's place there."""

    def order(item: _PodRequest) -> tuple[bool, bool, bool]:
        classified, request = item
        near = cpus_beside(accumulator.topology, request.devices)
        spills = len(near & accumulator.available(classified, request)) < request.cpus
        return request.container.role == "init", not request.has_own_devices, spills

    unassigned = [item for item in requests if item[1].key not in accumulator.assignments]
    for _, items in groupby(unassigned, key=lambda item: item[0].pod.uid):
        waiting = list(items)
        yield from sorted(waiting, key=order) if len(waiting) > 1 and waiting[0][1].devices else waiting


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
    cpu_request = cached_request(
        request.cpus,
        options.numa or "pack",
        options.cores or "pack",
        core_type_of(accumulator.topology, request),
        options.cache,
    )
    available = accumulator.available(classified, request)
    valid = (
        (
            current.cpus <= available
            or current.cpus <= available | _reserved_for(accumulator, request, current)
        )
        and satisfies(accumulator.topology, current.cpus, cpu_request)
        and not accumulator.leaves_no_pool(current.cpus, has_started=bool(request.container.id))
        and not (classified.max_cpus and accumulator.exceeds_pod(classified, current.cpus))
        and (
            covers(
                accumulator.capacity.memory,
                accumulator.host_zones(request, current),
                request.container.memory,
            )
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
    repair(accumulator, classified, request, current)
    if request.key not in accumulator.assignments:
        try:
            place(accumulator, classified, request)
        except AllocationError, PlacementError:
            accumulator.take(request, current)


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


def _explain(accumulator: Accumulator, request: ContainerRequest, error: Exception) -> str:
    """Returns why the container waits.

    The reason is empty for an init container that runs in the shared pool instead. If that container waited,
    its pod would never start.
    """
    if isinstance(error, PodLimitError):
        if request.container.role == "app":
            return f"{AFTER_INIT}; until then {error}"
        return "" if request.container.role == "init" and not request.hard else str(error)
    causes = [str(error)]
    if request.options.smt == "idle":
        causes.append("smt=idle needs whole cores")
    if request.options.isolated:
        causes.append(
            f"it asks for isolated CPUs, of which this node has {len(accumulator.topology.isolated)}"
        )
    return "; ".join(causes)
