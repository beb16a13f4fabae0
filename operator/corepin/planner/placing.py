"""Gives one container new CPUs, within what its pod requests and what the pools can spare."""

from contextlib import suppress
from functools import lru_cache

from corepin.allocator import AllocationError, Request
from corepin.api.annotations import KEYS
from corepin.api.base import NO_CPUS
from corepin.planner.accumulator import Accumulator, Assignment
from corepin.planner.beside_devices import resize_beside
from corepin.planner.classes import ClassifiedPod, ContainerRequest
from corepin.planner.locality import PlacementError, choose_cpus
from corepin.planner.memory_fit import covers
from corepin.planner.reserved_siblings import avoid_reserved_siblings
from corepin.topology import CPUSet, Topology

cached_request = lru_cache(maxsize=256)(Request)


class PodLimitError(PlacementError):
    """The node has enough CPUs, but the pod would get more CPUs than its effective request."""


def core_type_of(topology: Topology, request: ContainerRequest) -> str | None:
    """Returns the requested core type, or None if the CPU is not hybrid or the name is unknown."""
    name = request.options.core_type
    known = name and topology.core_types and (name in KEYS["core-type"] or topology.cpus_of_type(name))
    return name if known else None


def cpu_request_of(accumulator: Accumulator, request: ContainerRequest) -> Request:
    options, defaults = request.options, accumulator.capacity.policy.spec.placement
    core_type = core_type_of(accumulator.topology, request)
    numa, cores = options.numa or defaults.numa, options.cores or defaults.cores
    return cached_request(request.cpus, numa, cores, core_type, options.cache, defaults.fill or "pack")


def binds_memory(accumulator: Accumulator, request: ContainerRequest) -> bool:
    return (request.options.memory or accumulator.capacity.policy.spec.placement.memory) == "bind"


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
    try:
        chosen = chosen or choose_cpus(accumulator, classified, request, cpu_request, bind)
    except PlacementError:
        # A container that ran before it was pinned may itself have taken the hugepages that are missing.
        if not (request.container.running and (own := accumulator.memory.unexplained(request))):
            raise
        chosen = choose_cpus(accumulator, classified, request, cpu_request, bind, own)
    if classified.max_cpus and accumulator.exceeds_pod(classified, chosen.cpus):
        raise PodLimitError(f"the pod would hold more CPUs than the {classified.max_cpus} that it requests")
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
        cpus = resize_beside(
            accumulator.topology, scope - reusable, scope & reusable, cpu_request, request.devices
        )
        mems = zones_of(accumulator, cpus) if bind else NO_CPUS
        fits = not bind or covers(accumulator.memory_for(classified, request), mems, request.container.memory)
        return Assignment(cpus, mems) if fits else None

    if not (first := choose(available)):
        return None
    return avoid_reserved_siblings(
        accumulator, classified, request, cpu_request, first, choose, keep=[reusable]
    )


def zones_of(accumulator: Accumulator, cpus: CPUSet) -> CPUSet:
    return CPUSet.of(node.id for node in accumulator.topology.nodes_of(cpus))
