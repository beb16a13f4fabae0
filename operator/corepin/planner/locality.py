"""Chooses a container's CPUs: near its devices and its pod's other containers, and where its memory fits."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from corepin.allocator import AllocationError, Request, allocate
from corepin.planner.accumulator import Accumulator, Assignment
from corepin.planner.beside_devices import Weights, beside, device_weights, rings
from corepin.planner.capacity import Memory
from corepin.planner.classes import ClassifiedPod, ContainerRequest
from corepin.planner.consolidation import consolidate
from corepin.planner.memory_fit import covers, fit_memory, memory_error
from corepin.planner.reserved_siblings import avoid_reserved_siblings
from corepin.topology import CPUSet, Topology


class PlacementError(Exception):
    """The container doesn't fit, for a reason that the allocator doesn't check."""


def choose_cpus(
    accumulator: Accumulator,
    classified: ClassifiedPod,
    request: ContainerRequest,
    cpu_request: Request,
    bind: bool,
    memory: Memory | None = None,
) -> Assignment:
    """Tries the narrowest scope first. Raises AllocationError or PlacementError.

    Locality is a preference. Only bound memory is a requirement.
    """
    topology, available = accumulator.topology, accumulator.available(classified, request)
    anywhere = allocate(topology, available, cpu_request)  # If this fails, every narrower scope fails too.
    anywhere = consolidate(accumulator, available, cpu_request, anywhere)
    memory, needs = memory or accumulator.memory_for(classified, request), request.container.memory
    weights = _weights(accumulator, classified, request)

    def with_memory(scope: CPUSet) -> Assignment | None:
        cpus = anywhere if anywhere <= scope else allocate(topology, available & scope, cpu_request)
        return fit_memory(topology, memory, needs, available & scope, cpu_request, cpus)

    def without_memory(scope: CPUSet) -> Assignment:
        return Assignment(
            anywhere if anywhere <= scope else allocate(topology, available & scope, cpu_request)
        )

    def improved(
        first: Assignment, choose: Callable[[CPUSet], Assignment | None], scope: CPUSet
    ) -> Assignment:
        keep = [accumulator.reusable(classified, request), *weights]
        best = avoid_reserved_siblings(
            accumulator, classified, request, cpu_request, first, lambda cpus: choose(cpus & scope), keep
        )
        return best if bind else Assignment(best.cpus)

    def beside_devices(scope: CPUSet) -> Assignment | None:
        drawbacks = partial(
            _drawbacks, topology, available, _still_to_join(accumulator, classified, request), memory, needs
        )
        choices = beside(topology, available & scope, cpu_request, weights, drawbacks)
        found = (
            fit_memory(topology, memory, needs, c, cpu_request, c) if bind else Assignment(c) for c in choices
        )
        return next(filter(None, found), None)

    if weights and (local := beside_devices(available)):
        return improved(local, beside_devices, available)
    devices = list(rings(topology, weights)) if weights else []
    for scope in (*(devices or _near_pod(accumulator, classified, request, available)), available):
        with suppress(AllocationError):
            if local := with_memory(scope):
                return improved(local, with_memory, scope)
            if scope in devices and not bind:  # Device locality matters more than memory locality.
                return improved(without_memory(scope), without_memory, scope)
    if bind:
        raise PlacementError(memory_error(memory, cpu_request, needs))
    return improved(Assignment(anywhere), without_memory, available)


def _weights(accumulator: Accumulator, classified: ClassifiedPod, request: ContainerRequest) -> Weights:
    """A container without devices joins the pod's other containers, and only then the pod's devices."""
    if not request.devices or not (weights := device_weights(accumulator.topology, request.devices)):
        return {}
    if not request.has_own_devices:
        used = accumulator.topology.nodes_of(accumulator.assigned_to(classified))
        weights.update({node.cpus: weights.total() for node in used})
    return weights


def _drawbacks(
    topology: Topology,
    available: CPUSet,
    joining: int,
    memory: Memory,
    needs: Mapping[str, int],
    cpus: CPUSet,
) -> tuple[bool, bool]:
    """Whether the zones of these CPUs lack room for the rest of the pod, and for the container's memory."""
    nodes = topology.nodes_of(cpus)
    room = sum(len(node.cpus & available) for node in nodes) - len(cpus)
    return room < joining, not covers(memory, [node.id for node in nodes], needs)


def _still_to_join(accumulator: Accumulator, classified: ClassifiedPod, request: ContainerRequest) -> int:
    return sum(
        other.cpus
        for other in classified.exclusive
        if other is not request and other.key not in accumulator.assignments
        if other.container.role != "init" and not other.has_own_devices
    )


def _near_pod(
    accumulator: Accumulator, classified: ClassifiedPod, request: ContainerRequest, available: CPUSet
) -> list[CPUSet]:
    """Returns the CPUs of each zone that the pod uses, or would use if it has no assignment yet."""
    if len(classified.exclusive) == 1:
        return []
    cpus = accumulator.assigned_to(classified) or _for_whole_pod(accumulator, classified, request, available)
    return [node.cpus for node in accumulator.topology.nodes_of(cpus)]


def _for_whole_pod(
    accumulator: Accumulator, classified: ClassifiedPod, request: ContainerRequest, available: CPUSet
) -> CPUSet:
    """Returns the CPUs that the pod's containers would get as one request, or none if that doesn't fit."""
    topology = accumulator.topology
    together = [other for other in classified.exclusive if other.container.role != "init"] or [request]
    needs = sum((Counter(other.container.memory) for other in together), Counter[str]())
    fill = accumulator.capacity.policy.spec.placement.fill or "pack"
    cpu_request = Request(sum(other.cpus for other in together), fill=fill)

    def with_memory(scope: CPUSet) -> Assignment | None:
        cpus = allocate(topology, scope, cpu_request)
        return fit_memory(topology, accumulator.memory.free, needs, scope, cpu_request, cpus)

    with suppress(AllocationError):
        if local := with_memory(available):
            return avoid_reserved_siblings(
                accumulator, classified, request, cpu_request, local, with_memory
            ).cpus
        return allocate(topology, available, cpu_request)
    return CPUSet()
