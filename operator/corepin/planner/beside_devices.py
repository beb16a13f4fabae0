"""Chooses CPUs in the NUMA zones of a container's devices."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import combinations, groupby, islice

from corepin.allocator import AllocationError, Request, alignment, allocate, resize
from corepin.allocator.distances import UNKNOWN_DISTANCE
from corepin.api.base import NO_CPUS
from corepin.api.pod import Device
from corepin.topology import CPUSet, Topology

CHOICES = 256  # At most this many sets of zones of one size are tried.
Weights = Mapping[CPUSet, int]  # The number of devices beside each zone. A zone is given by its CPUs.


def device_weights(topology: Topology, devices: Iterable[Device]) -> Counter[CPUSet]:
    """A device in a zone without CPUs, such as a GPU's own memory, counts for the closest zones with CPUs."""
    closest = topology.derived(_closest_cpus)
    return Counter(cpus for device in devices for cpus in closest(device.zones))


def cpus_beside(topology: Topology, devices: Iterable[Device]) -> CPUSet:
    return CPUSet.union(device_weights(topology, devices))


def rings(topology: Topology, weights: Weights) -> Iterator[CPUSet]:
    """Yields the CPUs of the devices' zones, then the CPUs within each larger distance of them."""
    distances = _distances(topology, {node.id for node in topology.nodes if node.cpus in weights})
    for limit in sorted(set(distances.values())):
        yield CPUSet.union(cpus for cpus, distance in distances.items() if distance <= limit)


def memory_zones(topology: Topology, devices: Iterable[Device]) -> CPUSet:
    """Returns the zones that are the devices' own memory. CUDA doesn't start if `cpuset.mems` lacks them."""
    zones = {zone for device in devices for zone in device.zones}
    return CPUSet.of(n.id for n in topology.nodes if n.id in zones and not n.cpus)


def beside(
    topology: Topology,
    free: CPUSet,
    request: Request,
    weights: Weights,
    drawbacks: Callable[[CPUSet], tuple[bool, ...]] = lambda cpus: (),
) -> Iterator[CPUSet]:
    """Yields choices that have CPUs beside the devices, best first. `drawbacks` ranks those that tie."""
    with suppress(AllocationError):
        if _distributes(request):
            yield _even_shares(topology, free, NO_CPUS, request, weights)
        yield from _fewest_zones(topology, free, request, weights, drawbacks)
        # What the devices' zones lack comes from the closest others, unless that takes more zones.
        cpus = resize(topology, free, near := free & CPUSet.union(weights), request)
        fewest = len(topology.nodes_of(allocate(topology, free, request)))
        if cpus & near and len(topology.nodes_of(cpus)) <= fewest:
            yield cpus


def resize_beside(
    topology: Topology, free: CPUSet, held: CPUSet, request: Request, devices: Iterable[Device]
) -> CPUSet:
    """Like `resize`, but it keeps and adds the CPUs beside the devices first."""
    if len(held) != request.cpus and (weights := device_weights(topology, devices)):
        with suppress(AllocationError):
            if len(held) > request.cpus:
                cpus = next(beside(topology, held, request, weights), NO_CPUS)
            elif _distributes(request):
                cpus = _even_shares(topology, free, held, request, weights)
            else:
                cpus = resize(topology, free & CPUSet.union(weights), held, request)
            if cpus and (cpus <= held or held <= cpus):
                return cpus
    return resize(topology, free, held, request)


def _distributes(request: Request) -> bool:
    return request.numa == "distribute" and request.cache != "single"


def _closest_cpus(topology: Topology) -> Callable[[tuple[int, ...]], list[CPUSet]]:
    @cache
    def closest(zones: tuple[int, ...]) -> list[CPUSet]:
        known = {node.id for node in topology.nodes}.intersection(zones)
        distances = _distances(topology, known) if known else {}
        return [cpus for cpus, distance in distances.items() if distance == min(distances.values())]

    return closest


def _distances(topology: Topology, zones: set[int]) -> dict[CPUSet, int]:
    return {
        node.cpus: 0 if node.id in zones else min(node.distances.get(z, UNKNOWN_DISTANCE) for z in zones)
        for node in topology.nodes
        if node.cpus
    }


def _fewest_zones(
    topology: Topology,
    free: CPUSet,
    request: Request,
    weights: Weights,
    drawbacks: Callable[[CPUSet], tuple[bool, ...]],
) -> Iterator[CPUSet]:
    """Yields choices within the devices' zones: in the fewest zones, and then beside the most devices."""

    def weight(zones: tuple[CPUSet, ...]) -> int:
        return sum(weights[zone] for zone in zones)

    def costs(cpus: CPUSet) -> tuple[tuple[bool, ...] | int, ...]:
        nodes, aligned = topology.nodes_of(cpus), alignment(topology, cpus)
        distance = sum(a.distances.get(b.id, UNKNOWN_DISTANCE) for a in nodes for b in nodes)
        room = sum(len(node.cpus & free) for node in nodes) * (-1 if request.fill == "balance" else 1)
        return drawbacks(cpus), distance, aligned.split_cores, aligned.caches, room, min(cpus)

    usable = [zone for zone in weights if zone & free]
    usable.sort(key=lambda zone: (-weights[zone], -len(zone & free), min(zone)))
    for size in [1] if request.numa == "single" else range(1, len(usable) + 1):
        choices = sorted(islice(combinations(usable, size), CHOICES), key=weight, reverse=True)
        for _, equals in groupby(choices, key=weight):
            found = []
            for zones in equals:
                if len(pool := free & CPUSet.union(zones)) >= request.cpus:
                    with suppress(AllocationError):
                        found.append(allocate(topology, pool, request))
            yield from sorted(found, key=costs) if len(found) > 1 else found


def _even_shares(
    topology: Topology, free: CPUSet, held: CPUSet, request: Request, weights: Weights
) -> CPUSet:
    """Gives each of the devices' zones an even share, as far as it has room. Raises AllocationError."""
    usable, unit = free | held, 1
    if request.core_type:
        usable &= topology.cpus_of_type(request.core_type)
    if request.cores == "whole":
        cores = [core for core in topology.cores if core <= usable]
        usable, unit = CPUSet.union(cores), max(map(len, cores), default=1)
    zones = sorted((z for z in weights if z & usable), key=lambda z: (not z & held, -weights[z], min(z)))
    # The smallest zones take their shares first, so that the larger ones make up for them.
    zones = sorted(zones[: max(request.cpus // unit, 1)], key=lambda z: (len(z & usable), weights[z]))
    taken = NO_CPUS
    for position, zone in enumerate(zones):
        share = (request.cpus - len(taken)) // unit // (len(zones) - position) * unit
        for count in range(min(share, len(zone & usable)), 0, -1):  # Whole cores may not add up to the share.
            with suppress(AllocationError):
                taken |= resize(topology, free & zone, held & zone, replace(request, cpus=count))
                break
    return resize(topology, usable - taken, taken, replace(request, numa="pack"))
