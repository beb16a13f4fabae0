"""`numa=pack`: chooses the fewest and closest NUMA nodes, then the fewest sockets, split cores and caches.

A pool is the free CPUs of one candidate. Each step keeps the pools that are best by one measure, and the
tightest fit breaks ties, or the emptiest under `fill=balance`. Nodes, sockets and caches where the container
already has CPUs cost nothing.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations, islice, pairwise
from math import inf

from corepin.allocator.distances import Nodes
from corepin.allocator.layout import Layout, around, touched
from corepin.allocator.pickers import Picker, WholePicker
from corepin.allocator.search import Amounts, Search

CHOICES = 256  # One step passes at most this many pools to the next.


def pack(layout: Layout, picker: Picker, free: int, count: int, single: bool = False) -> int:
    """Returns `count` CPUs of `free`, or 0 if they don't fit."""
    if (least_penalty := picker.penalty(free, count)) == inf:
        return 0
    if pools := _without_search(layout, picker, free, count):
        if layout.nodes_span_sockets:
            pools = _fewest_sockets(layout, picker, pools, count)
    elif single:
        return 0
    else:
        pools = _fewest_sockets(layout, picker, _closest_nodes(layout, picker, free, count), count)
    return picker.take(_best(layout, picker, pools, count, least_penalty), count)


def _without_search(layout: Layout, picker: Picker, free: int, count: int) -> list[int]:
    """Handles the usual case: the request fits in the container's current nodes, or in one node if new."""
    if picker.assigned:
        pools = [free & around(layout.nodes, picker.assigned)]
    else:
        pools = [pool for node in layout.nodes if (pool := free & node).bit_count() >= count]
    return [pool for pool in pools if picker.serves(pool, count)]


def _closest_nodes(layout: Layout, picker: Picker, free: int, count: int) -> list[int]:
    required = layout.nodes_of(picker.assigned) if picker.assigned else ()
    pools = [free & cpus for cpus in layout.nodes]
    sizes = [pool.bit_count() for pool in pools]
    largest = sorted(range(len(pools)), key=sizes.__getitem__, reverse=True)
    if not required and picker.serves(pool := _only_choice([pools[n] for n in largest], count), count):
        return [pool]

    def serves(nodes: Nodes) -> bool:
        return picker.serves(free & layout.cpus_of(nodes), count)

    capacities = {n: amounts_of(picker, pools[n], sizes[n]) for n in largest if sizes[n] or n in required}
    found = Search(
        layout.distances, capacities, amounts_of(picker, 0, count), required, serves, ties=True
    ).fewest()
    families = defaultdict(list)
    for node in capacities:
        if node not in required:
            families[layout.distances.family[node]].append(pools[node])
    variants = (
        pool
        for nodes in found
        for pool in _with_twins(families.values(), free & layout.cpus_of(nodes), count)
        if picker.serves(pool, count)
    )
    return list(islice(variants, CHOICES))


def _only_choice(largest: list[int], count: int) -> int:
    """Returns the fewest largest pools that cover the count, or 0 if another choice of as many could."""
    chosen = 0
    for last, following in pairwise([*largest, 0]):
        if (chosen | last).bit_count() >= count:
            return chosen | last if (chosen | following).bit_count() < count else 0
        chosen |= last
    return 0


def amounts_of(picker: Picker, pool: int, amount: int) -> Amounts:
    """Returns a node's amounts for the search. Whole cores of different sizes count as separate resources."""
    if isinstance(picker, WholePicker) and len(picker.cores.sizes) > 1:
        return amount, *picker.cores.count_by_size(pool).values()
    return (amount,)


def _with_twins(families: Iterable[list[int]], pool: int, count: int) -> list[int]:
    """Returns the pool and its variants with nodes swapped for twins, which are equally close."""
    variants = [pool]
    for twins in families:
        if 0 < (taken := pool & (family := sum(twins))) < family:
            choices = islice(combinations(twins, touched(twins, taken)), CHOICES)
            swaps = [taken ^ swap for swap in map(sum, choices) if swap != taken]
            swapped = [new for old in variants for swap in swaps if (new := old ^ swap).bit_count() >= count]
            variants = (variants + swapped)[:CHOICES]
    return variants


def _fewest_sockets(layout: Layout, picker: Picker, pools: list[int], count: int) -> list[int]:
    if layout.nodes_span_sockets:
        pools = [part for pool in pools for part in _by_socket(layout, picker, pool, count)]
    sockets = [touched(layout.sockets, pool | picker.assigned) for pool in pools]
    fewest = min(sockets)
    return [pool for pool, number in zip(pools, sockets, strict=True) if number == fewest][:CHOICES]


def _by_socket(layout: Layout, picker: Picker, pool: int, count: int) -> list[int]:
    """Returns the parts of the pool that fit the count in the fewest sockets."""
    current = pool & around(layout.sockets, picker.assigned)
    parts = sorted(
        filter(None, (pool & ~current & s for s in layout.sockets)), key=int.bit_count, reverse=True
    )
    for size in range(len(parts)):
        if (current + sum(parts[:size])).bit_count() >= count:
            choices = (current + sum(choice) for choice in islice(combinations(parts, size), CHOICES))
            if enough := [choice for choice in choices if picker.serves_as_well(choice, pool, count)]:
                return enough
    return [pool]


def _best(layout: Layout, picker: Picker, pools: list[int], count: int, least_penalty: float) -> int:
    """Returns the CPUs with the lowest penalty, then the fewest caches."""
    ideal = (least_penalty, bisect_left(layout.cache_capacity, count))
    best, winner = (inf, 0), 0
    for pool in sorted(pools, key=int.bit_count, reverse=picker.balance):
        if ((penalty := picker.penalty(pool, count)), ideal[1]) < best:
            caches, part = _fewest_caches(layout, picker, pool, count, penalty)
            if (penalty, caches) < best:
                best, winner = (penalty, caches), part
            if best <= ideal:
                break
    return winner


def _fewest_caches(layout: Layout, picker: Picker, pool: int, count: int, penalty: float) -> tuple[int, int]:
    """Adds the caches with the most preferred CPUs until one more is enough, and then that one."""
    chosen = pool & around(layout.caches, picker.assigned)
    if chosen and picker.penalty(chosen, count) <= penalty:
        return 0, chosen
    others, preferred = pool ^ chosen, picker.preferred(pool)
    parts = sorted([part for cache in layout.caches if (part := others & cache)], key=int.bit_count)
    best_first = sorted(
        parts, key=lambda part: ((part & preferred).bit_count(), part.bit_count()), reverse=True
    )
    for caches, next_best in enumerate(best_first, 1):
        short = count - chosen.bit_count()
        enough = parts[bisect_left(parts, short, key=int.bit_count) :]
        for part in sorted(enough, key=int.bit_count, reverse=True) if picker.balance else enough:
            if not part & chosen and picker.penalty(chosen | part, count) <= penalty:
                return caches, chosen | part
        chosen |= next_best
    return len(parts), pool
