"""`cache=single`: places a request within each last-level cache, and keeps the best result."""

from collections.abc import Callable
from itertools import accumulate

from corepin.allocator.layout import Layout, touched
from corepin.allocator.pickers import Picker


def in_one_cache(layout: Layout, picker: Picker, free: int, count: int, place: Callable[[int], int]) -> int:
    """Returns `count` CPUs of `free`, or 0 if they don't fit. `place` chooses them from one pool."""
    pools = (picker.usable(free & cache) for cache in layout.caches if not picker.assigned & ~cache)
    enough = [pool for pool in pools if picker.serves(pool, count)]
    slower = list(accumulate(reversed(layout.core_types[1:])))
    best, winner = list[float](), 0
    for pool in sorted(enough, key=int.bit_count, reverse=picker.balance):
        if not (cpus := place(pool)):
            continue
        nodes = layout.nodes_of(cpus)
        costs = [
            *((cpus & slow).bit_count() for slow in reversed(slower)),
            len(nodes) - 1,
            layout.distances.cost(nodes) if len(nodes) > 1 else 0,
            touched(layout.sockets, cpus) - 1,
            picker.penalty(cpus, count),
        ]
        if not winner or costs < best:
            best, winner = costs, cpus
        if not any(best):
            break
    return winner
