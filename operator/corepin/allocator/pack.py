"""`numa=pack`: the fewest nodes, the closest, the fewest sockets, flaws and caches, the tightest fit.

A pool is the free CPUs of one choice. Each step keeps the pools that are best by one measure. Nodes,
sockets and caches where the container holds CPUs already cost nothing.
"""

from bisect import bisect_left
from collections import Counter
from itertools import combinations, islice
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
    required = layout.nodes_of(picker.held)
    pools = {node: free & cpus for node, cpus in enumerate(layout.nodes) if (free | picker.held) & cpus}
    roomiest = sorted(pools, key=lambda node: -pools[node].bit_count())
    rooms = {node: room(picker, pools[node], pools[node].bit_count()) for node in roomiest}

    def serves(nodes: Nodes) -> bool:
        return picker.serves(free & layout.cpus_of(nodes), count)

    found = Search(layout.distances, rooms, room(picker, 0, count), required, serves, ties=True).fewest()
    others = {node: pools[node] for node in roomiest if node not in required}
    variants = (
        pool
        for nodes in found
        for pool in _with_twins(layout, others, nodes, free & layout.cpus_of(nodes), count)
        if picker.serves(pool, count)
    )
    return list(islice(variants, CHOICES))


def room(picker: Picker, pool: int, amount: int) -> Room:
    """Where whole cores differ in size, more threads are not enough to make one node the better."""
    if isinstance(picker, WholePicker) and len(picker.cores.sizes) > 1:
        return amount, *picker.cores.census(pool).values()
    return (amount,)


def _with_twins(layout: Layout, pools: dict[int, int], nodes: Nodes, pool: int, count: int) -> list[int]:
    """The pool, and those that trading its nodes for twins gives: as close, and maybe better inside."""
    family, variants = layout.distances.family, [pool]
    for first, number in Counter(family[node] for node in nodes if node in pools).items():
        twins = [cpus for node, cpus in pools.items() if family[node] == first]
        if len(twins) > number:
            trades = [sum(trade) for trade in islice(combinations(twins, number), CHOICES)]
            others = ~sum(twins)
            traded = (variant & others | trade for variant in variants for trade in trades)
            variants = list(islice((new for new in traded if new.bit_count() >= count), CHOICES))
    return list(dict.fromkeys([pool, *variants]))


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
