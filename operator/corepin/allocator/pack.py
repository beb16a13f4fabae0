"""`numa=pack`: the fewest nodes, the closest, the fewest sockets, flaws and caches, the tightest fit.

A pool is the free CPUs of one choice. Each step keeps the pools that are best by one measure. Nodes,
sockets and caches where the container holds CPUs already cost nothing.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations, islice, pairwise
from math import inf

from corepin.allocator.distances import Nodes
from corepin.allocator.layout import Layout, around, touched
from corepin.allocator.pickers import Picker, WholePicker
from corepin.allocator.search import Room, Search

CHOICES = 256  # the most pools that one step hands to the next


def pack(layout: Layout, picker: Picker, free: int, count: int, single: bool = False) -> int:
    """`count` of the usable CPUs in `free`, or 0 if they can't be had."""
    if (fewest_flaws := picker.flaws(free, count)) == inf:
        return 0
    if pools := _without_search(layout, picker, free, count):
        if layout.nodes_span_sockets:
            pools = _fewest_sockets(layout, picker, pools, count)
    elif single:
        return 0
    else:
        pools = _fewest_sockets(layout, picker, _closest_nodes(layout, picker, free, count), count)
    return picker.take(_best(layout, picker, pools, count, fewest_flaws), count)


def _without_search(layout: Layout, picker: Picker, free: int, count: int) -> list[int]:
    """The usual case: the nodes that the container is on will do or, if it is new, some one node."""
    if picker.held:
        pools = [free & around(layout.nodes, picker.held)]
    else:
        pools = [pool for node in layout.nodes if (pool := free & node).bit_count() >= count]
    return [pool for pool in pools if picker.serves(pool, count)]


def _closest_nodes(layout: Layout, picker: Picker, free: int, count: int) -> list[int]:
    required = layout.nodes_of(picker.held) if picker.held else ()
    pools = [free & cpus for cpus in layout.nodes]
    sizes = [pool.bit_count() for pool in pools]
    roomiest = sorted(range(len(pools)), key=sizes.__getitem__, reverse=True)
    if not required and picker.serves(pool := _only_choice([pools[n] for n in roomiest], count), count):
        return [pool]

    def serves(nodes: Nodes) -> bool:
        return picker.serves(free & layout.cpus_of(nodes), count)

    rooms = {n: room(picker, pools[n], sizes[n]) for n in roomiest if sizes[n] or n in required}
    found = Search(layout.distances, rooms, room(picker, 0, count), required, serves, ties=True).fewest()
    families = defaultdict(list)
    for node in rooms:
        if node not in required:
            families[layout.distances.family[node]].append(pools[node])
    variants = (
        pool
        for nodes in found
        for pool in _with_twins(families.values(), free & layout.cpus_of(nodes), count)
        if picker.serves(pool, count)
    )
    return list(islice(variants, CHOICES))


def _only_choice(roomiest: list[int], count: int) -> int:
    """The first few pools that hold the count, if the next can't stand in for the last of them; else 0."""
    chosen = 0
    for last, following in pairwise([*roomiest, 0]):
        if (chosen | last).bit_count() >= count:
            return chosen | last if (chosen | following).bit_count() < count else 0
        chosen |= last
    return 0


def room(picker: Picker, pool: int, amount: int) -> Room:
    """Where whole cores differ in size, more threads are not enough to make one node the better."""
    if isinstance(picker, WholePicker) and len(picker.cores.sizes) > 1:
        return amount, *picker.cores.census(pool).values()
    return (amount,)


def _with_twins(families: Iterable[list[int]], pool: int, count: int) -> list[int]:
    """The pool, and those that trading its nodes for twins gives: as close, and maybe better inside."""
    variants = [pool]
    for twins in families:
        if 0 < (taken := pool & (family := sum(twins))) < family:
            choices = islice(combinations(twins, touched(twins, taken)), CHOICES)
            trades = [taken ^ trade for trade in map(sum, choices) if trade != taken]
            traded = [
                new for old in variants for trade in trades if (new := old ^ trade).bit_count() >= count
            ]
            variants = (variants + traded)[:CHOICES]
    return variants


def _fewest_sockets(layout: Layout, picker: Picker, pools: list[int], count: int) -> list[int]:
    if layout.nodes_span_sockets:
        pools = [part for pool in pools for part in _by_socket(layout, picker, pool, count)]
    sockets = [touched(layout.sockets, pool | picker.held) for pool in pools]
    fewest = min(sockets)
    return [pool for pool, number in zip(pools, sockets, strict=True) if number == fewest][:CHOICES]


def _by_socket(layout: Layout, picker: Picker, pool: int, count: int) -> list[int]:
    """The parts of the pool that serve with the fewest sockets."""
    home = pool & around(layout.sockets, picker.held)
    parts = sorted(filter(None, (pool & ~home & s for s in layout.sockets)), key=int.bit_count, reverse=True)
    for size in range(len(parts)):
        if (home + sum(parts[:size])).bit_count() >= count:
            choices = (home + sum(choice) for choice in islice(combinations(parts, size), CHOICES))
            if enough := [choice for choice in choices if picker.serves_as_well(choice, pool, count)]:
                return enough
    return [pool]


def _best(layout: Layout, picker: Picker, pools: list[int], count: int, fewest_flaws: float) -> int:
    """The fewest flaws, then the fewest caches. Tightest first, so the first that can't be beaten wins."""
    ideal = (fewest_flaws, bisect_left(layout.cache_capacity, count))
    best, winner = (inf, 0), 0
    for pool in sorted(pools, key=int.bit_count):
        if ((flaws := picker.flaws(pool, count)), ideal[1]) < best:
            caches, part = _fewest_caches(layout, picker, pool, count, flaws)
            if (flaws, caches) < best:
                best, winner = (flaws, caches), part
            if best <= ideal:
                break
    return winner


def _fewest_caches(layout: Layout, picker: Picker, pool: int, count: int, flaws: float) -> tuple[int, int]:
    """Takes the richest caches until one more will do, and then the tightest that does."""
    chosen = pool & around(layout.caches, picker.held)
    if chosen and picker.flaws(chosen, count) <= flaws:
        return 0, chosen
    others, prime = pool ^ chosen, picker.prime(pool)
    parts = sorted([part for cache in layout.caches if (part := others & cache)], key=int.bit_count)
    richest = sorted(parts, key=lambda part: ((part & prime).bit_count(), part.bit_count()), reverse=True)
    for caches, rich in enumerate(richest, 1):
        short = count - chosen.bit_count()
        for part in parts[bisect_left(parts, short, key=int.bit_count) :]:
            if not part & chosen and picker.flaws(chosen | part, count) <= flaws:
                return caches, chosen | part
        chosen |= rich
    return len(parts), pool
