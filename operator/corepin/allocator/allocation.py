"""Allocates and resizes CPU sets: checks hard requirements, chooses the core type and keeps assigned CPUs."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate

from corepin.allocator.caches import in_one_cache
from corepin.allocator.cores import Cores, lowest
from corepin.allocator.distribute import distribute
from corepin.allocator.errors import AllocationError
from corepin.allocator.layout import Layout, touched
from corepin.allocator.pack import pack
from corepin.allocator.pickers import PICKERS, Picker
from corepin.allocator.request import Request
from corepin.topology import CPUSet, Topology


def allocate(topology: Topology, available: CPUSet, request: Request) -> CPUSet:
    """Returns the best CPUs for the request, or raises AllocationError. Ignores CPUs that aren't online."""
    cpus = _add(topology.derived(Layout), available.mask & _allowed(topology, request), 0, request)
    if request.cpus and not cpus:
        raise AllocationError(topology, available, request)
    return CPUSet(cpus)


def satisfies(topology: Topology, cpus: CPUSet, request: Request) -> bool:
    """Whether the CPUs are online, match the count and meet the request's hard requirements."""
    layout, mask = topology.derived(Layout), cpus.mask
    return (
        mask.bit_count() == request.cpus
        and mask & _allowed(topology, request) == mask
        and (request.cores != "whole" or layout.cores.whole(mask) == mask)
        and _is_compact(layout, mask, request)
    )


def resize(topology: Topology, available: CPUSet, held: CPUSet, request: Request) -> CPUSet:
    """Returns `held` if it satisfies the request, else a subset or a superset, else a new allocation.

    Raises AllocationError.
    """
    if satisfies(topology, held, request):
        return held
    layout, allowed = topology.derived(Layout), _allowed(topology, request)
    kept, free = held.mask & allowed, available.mask & allowed & ~held.mask
    cpus = kept and (_add(layout, kept, 0, request) or _grow(layout, free, kept, request))
    return CPUSet(cpus) if cpus else allocate(topology, available | held, request)


def _allowed(topology: Topology, request: Request) -> int:
    return (topology.cpus if request.core_type is None else topology.cpus_of_type(request.core_type)).mask


def _is_compact(layout: Layout, cpus: int, request: Request) -> bool:
    return (request.numa != "single" or touched(layout.nodes, cpus) <= 1) and (
        request.cache != "single" or touched(layout.caches, cpus) <= 1
    )


def _grow(layout: Layout, free: int, kept: int, request: Request) -> int:
    for base in _bases(layout.cores, free, kept, request):
        if not _is_compact(layout, base, request):
            continue
        if base.bit_count() > request.cpus:
            cpus = _add(layout, base, 0, request)
        else:
            cpus = _add(layout, free & ~base, base, request)
        if cpus:
            return cpus
    return 0


def _bases(cores: Cores, free: int, kept: int, request: Request) -> Iterator[int]:
    """Yields the sets to grow from, best first: the kept CPUs plus the free threads of their cores."""
    siblings = free & cores.around(kept)
    if request.cores == "spread":
        yield kept
    elif request.cores == "pack":
        for part in cores.parts(siblings):
            kept |= lowest(part, request.cpus - kept.bit_count())
        yield kept
    else:
        yield (base := cores.whole(kept | siblings))
        # A core with an offline thread counts as whole, but it can leave a remainder that no free core fills.
        for core in cores.parts(base)[: cores.widest]:
            yield (base := base ^ core)


def _add(layout: Layout, free: int, assigned: int, request: Request) -> int:
    """Returns `assigned` plus the CPUs of `free` that complete the request, or 0 if it doesn't fit."""
    if not (count := request.cpus - assigned.bit_count()):
        return assigned
    if request.cache == "single" and request.cpus > layout.cache_capacity[1]:
        return 0
    picker = PICKERS[request.cores](layout.cores, assigned, request.fill == "balance")
    place = _place_on_hybrid if layout.core_types else _place
    cpus = place(layout, picker, picker.usable(free), count, request)
    if cpus and request.cache == "single" and touched(layout.caches, cpus | assigned) > 1:
        cpus = in_one_cache(
            layout, picker, free, count, partial(place, layout, picker, count=count, request=request)
        )
    return cpus and cpus | assigned


def _place(layout: Layout, picker: Picker, free: int, count: int, request: Request) -> int:
    if request.numa == "distribute":
        return distribute(layout, picker, free, count)
    return pack(layout, picker, free, count, single=request.numa == "single")


def _place_on_hybrid(layout: Layout, picker: Picker, free: int, count: int, request: Request) -> int:
    """Uses one core type if possible, starting with the container's own. Else uses the fastest mix."""
    for kind in sorted(layout.core_types, key=lambda kind: not kind & picker.assigned):
        if cpus := _place(layout, picker, free & kind, count, request):
            return cpus
    faster = 0
    for mix in (*accumulate(layout.core_types[:-1]), free):
        if faster and (cpus := _place(layout, picker, free & mix, count, request)):
            if request.cores == "spread":
                return cpus
            shares = ((cpus & node, free & mix & node) for node in layout.nodes if cpus & node)
            return sum(_fastest(layout, picker, share, pool, faster) for share, pool in shares)
        faster = mix
    return 0


def _fastest(layout: Layout, picker: Picker, share: int, pool: int, faster: int) -> int:
    """Chooses one NUMA node's share again, so that as much of it as possible is on the faster CPUs."""
    count, fast = share.bit_count(), picker.usable(pool & faster)
    # A core that spans two NUMA nodes can't be replaced within one of them.
    if picker.usable(share) != share:
        return share
    if fast.bit_count() >= count:
        return pack(layout, picker, fast, count) or share
    slow = pack(layout, picker, pool & ~faster, count - fast.bit_count())
    return fast | slow if slow else share
