"""Chooses a container's CPUs: near its devices and its pod's other containers, and where its memory fits."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from corepin.allocator import AllocationError, Request, Zone, allocate, least_numa
from corepin.api.quantity import format_units
from corepin.planner.accumulator import Accumulator, Assignment
from corepin.planner.beside_devices import Weights, beside, device_weights, rings
from corepin.planner.capacity import Memory
from corepin.planner.classes import ClassifiedPod, ContainerRequest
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
    memory, needs = memory or accumulator.memory_for(classified, request), request.container.memory
    weights = _weights(accumulator, classified, request)
    devices = list(rings(topology, weights)) if weights else []

    def with_memory(scope: CPUSet) -> Assignment | None:
        cpus = anywhere if anywhere <= scope else allocate(topology, available & scope, cpu_request)
        return _with_memory(topology, memory, needs, available & scope, cpu_request, cpus)

    def without_memory(scope: CPUSet) -> Assignment:
        return Assignment(
            anywhere if anywhere <= scope else allocate(topology, available & scope, cpu_request)
        )

    def drawbacks(cpus: CPUSet) -> tuple[bool, bool]:
        nodes = topology.nodes_of(cpus)
        room = sum(len(node.cpus & available) for node in nodes) - len(cpus)
        return room < _still_to_join(accumulator, classified, request), not covers(
            memory, [n.id for n in nodes], needs
        )

    def beside_devices(scope: CPUSet) -> Assignment | None:
        for cpus in beside(topology, available & scope, cpu_request, weights, drawbacks):
            if (
                found := _with_memory(topology, memory, needs, cpus, cpu_request, cpus)
                if bind
                else Assignment(cpus)
            ):
                return found
        return None

    def improved(
        first: Assignment, choose: Callable[[CPUSet], Assignment | None], scope: CPUSet
    ) -> Assignment:
        keep = [accumulator.reusable(classified, request), *weights]
        best = avoid_reserved_siblings(
            accumulator, classified, request, cpu_request, first, lambda cpus: choose(cpus & scope), keep
        )
        return best if bind else Assignment(best.cpus)

    if weights and (local := beside_devices(available)):
        return improved(local, beside_devices, available)
    for scope in (*(devices or _near_pod(accumulator, classified, request, available)), available):
        with suppress(AllocationError):
            if local := with_memory(scope):
                return improved(local, with_memory, scope)
            if scope in devices and not bind:  # Device locality matters more than memory locality.
                return improved(without_memory(scope), without_memory, scope)
    if bind:
        raise PlacementError(_memory_error(memory, cpu_request, needs))
    return improved(Assignment(anywhere), without_memory, available)


def covers(memory: Memory, zones: Iterable[int], needs: Mapping[str, int]) -> bool:
    """Whether every zone has memory and their sum covers `needs`. It is true if sysfs gives no sizes."""
    members = [memory.get(zone) or {} for zone in zones]
    enough = (sum(zone.get(name, 0) for zone in members) >= amount for name, amount in needs.items())
    return not memory or (all(members) and all(enough))


def _with_memory(
    topology: Topology,
    memory: Memory,
    needs: Mapping[str, int],
    available: CPUSet,
    cpu_request: Request,
    cpus: CPUSet,
) -> Assignment | None:
    """Returns `cpus` if the memory fits in their zones, else CPUs from the fewest zones that fit both."""
    if covers(memory, ids := [node.id for node in topology.nodes_of(cpus)], needs):
        return Assignment(cpus, CPUSet.of(ids))
    usable = available & topology.cpus_of_type(cpu_request.core_type) if cpu_request.core_type else available
    if cpu_request.cores == "whole":
        usable = CPUSet.union(core for core in topology.cores if core <= usable)
    if cpu_request.cache == "single":
        usable = CPUSet.union(part for cache in topology.caches if len(part := usable & cache) >= len(cpus))
    zones = [
        Zone(node.id, {"cpu": len(node.cpus & usable), **memory.get(node.id, {})}, node.distances)
        for node in topology.nodes
        if node.cpus  # A zone without CPUs is GPU or expander memory, which we never choose.
    ]
    fit = least_numa(zones, {"cpu": cpu_request.cpus, "memory": 0, **needs})
    if not fit or (cpu_request.numa == "single" and len(fit.zones) > 1):
        return None
    inside = CPUSet.union(node.cpus for node in topology.nodes if node.id in fit.zones)
    with suppress(AllocationError):  # The sizes of the whole cores may not add up to the request.
        return Assignment(allocate(topology, available & inside, cpu_request), CPUSet.of(fit.zones))
    return None


def _weights(accumulator: Accumulator, classified: ClassifiedPod, request: ContainerRequest) -> Weights:
    """A container without devices joins the pod's other containers, and only then the pod's devices."""
    if not request.devices or not (weights := device_weights(accumulator.topology, request.devices)):
        return {}
    if not request.has_own_devices:
        used = accumulator.topology.nodes_of(accumulator.assigned_to(classified))
        weights.update({node.cpus: weights.total() for node in used})
    return weights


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
        return _with_memory(topology, accumulator.memory.free, needs, scope, cpu_request, cpus)

    with suppress(AllocationError):
        if local := with_memory(available):
            return avoid_reserved_siblings(
                accumulator, classified, request, cpu_request, local, with_memory
            ).cpus
        return allocate(topology, available, cpu_request)
    return CPUSet()


def _memory_error(memory: Memory, cpu_request: Request, needs: Mapping[str, int]) -> str:
    def amounts(of: Mapping[str, int]) -> str:
        sizes = ((name, of.get(name, 0)) for name in needs or ["memory"])
        # Sizes are rounded down to whole MiB, because they are hard to read in KiB.
        return " and ".join(
            f"{format_units(size - size % 2**20 or size, True)} {name}" for name, size in sizes
        )

    largest = sorted(memory, key=lambda zone: -memory[zone]["memory"])[:4]
    free = ", ".join(f"{amounts(memory[zone])} on node {zone}" for zone in largest)
    where = "one NUMA node" if cpu_request.numa == "single" else "the NUMA nodes"
    return f"cannot bind {amounts(needs)} to {where} with {cpu_request.cpus} free CPUs (free: {free})"
