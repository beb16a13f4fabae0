"""Finds the NUMA zones that hold a container's memory and hugepages."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from corepin.allocator import AllocationError, Request, Zone, allocate, least_numa
from corepin.api.quantity import format_units
from corepin.planner.accumulator import Assignment
from corepin.planner.capacity import Memory
from corepin.topology import CPUSet, Topology


def covers(memory: Memory, zones: Iterable[int], needs: Mapping[str, int]) -> bool:
    """Whether every zone has memory and their sum covers `needs`. It is true if sysfs gives no sizes."""
    members = [memory.get(zone) or {} for zone in zones]
    enough = (sum(zone.get(name, 0) for zone in members) >= amount for name, amount in needs.items())
    return not memory or (all(members) and all(enough))


def fit_memory(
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


def memory_error(memory: Memory, cpu_request: Request, needs: Mapping[str, int]) -> str:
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
