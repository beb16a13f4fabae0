"""The one search for the closest NUMA nodes that have room: branch and bound, with a fixed budget.

Nodes are positions in a distance matrix. A room is what a node offers of each resource.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import inf
from operator import add, le, sub

STEPS = 50_000  # looks at a node: a count and not a time, so that the answer never depends on load
UNKNOWN_DISTANCE = 255

Nodes = tuple[int, ...]
Room = tuple[int, ...]


class Distances:
    def __init__(self, rows: Mapping[int, Mapping[int, int]]) -> None:
        """Takes each node's distances by id, and numbers the nodes in the order given."""
        there = [[row.get(other, UNKNOWN_DISTANCE) for other in rows] for row in rows.values()]
        backs = zip(*there, strict=True)
        self.round_trips = [list(map(add, row, back)) for row, back in zip(there, backs, strict=True)]
        others = [sorted(row[:node] + row[node + 1 :]) for node, row in enumerate(self.round_trips)]
        # nearest[n][node] is the least that the round trips from the node to n others can add up to.
        self.nearest = list(zip(*(accumulate(row, initial=0) for row in others), strict=True))
        self.family = self._families(others)
        self._least: dict[int, float] = {}

    def _families(self, others: list[list[int]]) -> list[int]:
        """Names each node's first twin. Twins can trade places without changing any distance."""
        firsts: dict[tuple[int, ...], list[int]] = defaultdict(list)
        family = []
        for node, row in enumerate(others):
            similar = firsts[tuple(row)]
            family.append(next((first for first in similar if self._are_twins(first, node)), node))
            if family[node] == node:
                similar.append(node)
        return family

    def _are_twins(self, a: int, b: int) -> bool:
        row = self.round_trips[a].copy()
        row[a], row[b] = row[b], row[a]
        return row == self.round_trips[b]

    def cost(self, nodes: Sequence[int]) -> int:
        """Orders sets of one size as their mean distance does."""
        return sum(self.round_trips[a][b] for a in nodes for b in nodes)

    def is_optimal(self, nodes: Sequence[int]) -> bool:
        """Whether no other set of this size is closer."""
        if (size := len(nodes)) not in self._least:
            search = Search(self, dict.fromkeys(range(len(self.family)), ()), need=())
            self._least[size] = min(map(self.cost, search.closest(size)), default=inf)
        return self.cost(nodes) <= self._least[size]


@dataclass(slots=True)
class Search:
    """Finds sets that include `required`, whose rooms add up to `need`, and that `accept` takes.

    Of equally close sets it finds the lowest, or with `ties` all. Either way it skips a set if one of its
    nodes has a twin with as much room that comes earlier in `rooms` and is left out.
    """

    distances: Distances
    rooms: Mapping[int, Room]
    need: Room
    required: Nodes = ()
    accept: Callable[[Nodes], object] = lambda nodes: True
    ties: bool = False
    steps: int = STEPS
    _found: list[Nodes] = field(default_factory=list)
    _cost: float = inf

    def fewest(self) -> list[Nodes]:
        """The closest of the smallest sets. Empty only if all the nodes together won't do."""
        if not self._will_do(self.rooms):
            return []
        for size in range(max(len(self.required), 1), len(self.rooms) + 1):
            if found := self.closest(size):
                return found
        return [self._trimmed()]

    def closest(self, size: int) -> list[Nodes]:
        """The closest sets of this size; once the steps run out, the closest seen."""
        self._found, self._cost = [], inf
        trips, need = self.distances.round_trips, self.need
        prices = [row[node] for node, row in enumerate(trips)]
        for node in self.required:
            prices, need = self._after(node, prices, need)
        rest = [node for node in self.rooms if node not in self.required]
        self._extend(self.required, size - len(self.required), rest, 0, prices, need)
        return self._found

    def _extend(
        self, chosen: Nodes, missing: int, rest: list[int], cost: int, prices: list[int], need: Room
    ) -> None:
        """Adds `missing` nodes of `rest` to `chosen`. A node's price is what it would add to the cost."""
        if not missing:
            if max(need, default=0) <= 0:
                self._record(tuple(sorted(chosen)), cost)
            return
        while self.steps > 0 and len(rest := self._roomy_enough(rest, missing, need)) >= missing:
            nearest = self.distances.nearest[missing - 1]
            at_best = [prices[node] + nearest[node] for node in rest]
            bound = cost + sum(sorted(at_best)[:missing])
            if bound > self._cost or (bound == self._cost and self._loses_tie(chosen, missing, rest)):
                return
            node = rest.pop(at_best.index(min(at_best)))
            after = self._after(node, prices, need)
            self._extend((*chosen, node), missing - 1, rest.copy(), cost + prices[node], *after)
            rest = self._without_lesser_twins(node, rest)

    def _after(self, node: int, prices: list[int], need: Room) -> tuple[list[int], Room]:
        trips = self.distances.round_trips[node]
        return list(map(add, map(add, prices, trips), trips)), tuple(map(sub, need, self.rooms[node]))

    def _roomy_enough(self, rest: list[int], missing: int, need: Room) -> list[int]:
        """Drops the nodes that fall short even together with the roomiest others."""
        self.steps -= len(rest)
        rooms = self.rooms
        for resource, amount in enumerate(need):
            if amount > 0 and len(rest) >= missing:
                amounts = sorted([rooms[node][resource] for node in rest], reverse=True)
                if (least := amount - sum(amounts[: missing - 1])) > amounts[missing - 1]:
                    return []
                if least > amounts[-1]:
                    rest = [node for node in rest if rooms[node][resource] >= least]
        return rest

    def _without_lesser_twins(self, node: int, rest: list[int]) -> list[int]:
        family, rooms = self.distances.family, self.rooms
        return [n for n in rest if family[n] != family[node] or not all(map(le, rooms[n], rooms[node]))]

    def _loses_tie(self, chosen: Nodes, missing: int, rest: list[int]) -> bool:
        return not self.ties and tuple(sorted([*chosen, *sorted(rest)[:missing]])) >= self._found[0]

    def _record(self, nodes: Nodes, cost: int) -> None:
        if cost > self._cost or not self._accepts(nodes):
            return
        if cost < self._cost:
            self._found, self._cost = [nodes], cost
        elif self.ties:
            self._found.append(nodes)
        else:
            self._found = [min(nodes, *self._found)]

    def _accepts(self, nodes: Nodes) -> bool:
        self.steps -= len(nodes)
        return bool(self.accept(nodes))

    def _will_do(self, nodes: Iterable[int]) -> bool:
        totals = map(sum, zip(*(self.rooms[node] for node in nodes), strict=True))
        return bool(nodes) and all(map(le, self.need, totals)) and bool(self.accept(tuple(nodes)))

    def _trimmed(self) -> Nodes:
        """The answer when the steps ran out first: all nodes, less each that can be spared, least first."""

        def share(node: int) -> float:
            return sum(
                has / wanted for has, wanted in zip(self.rooms[node], self.need, strict=True) if wanted
            )

        nodes = set(self.rooms)
        for node in sorted(nodes.difference(self.required), key=share):
            if self._will_do(nodes - {node}):
                nodes.remove(node)
        return tuple(sorted(nodes))
