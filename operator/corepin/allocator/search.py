"""The one search for the closest NUMA nodes that have room: branch and bound, with a fixed budget."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from math import inf
from operator import add, gt, le, sub

from corepin.allocator.distances import Distances, Nodes

STEPS = 50_000  # looks at a node: a count and not a time, so that the answer never depends on load

Room = tuple[int, ...]  # an amount of each resource


def least_cost(distances: Distances, size: int) -> int:
    """The cost of the closest set of this size, whatever its room."""
    seats = dict.fromkeys(range(len(distances.local)), (1,))
    return distances.cost(Search(distances, seats, need=(size,)).fewest()[0]) if size else 0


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
        smallest = max(len(self.required), 1)
        for amounts, wanted in zip(zip(*self.rooms.values(), strict=True), self.need, strict=False):
            smallest = max(smallest, 1 + bisect_left([*accumulate(sorted(amounts, reverse=True))], wanted))
        for size in range(smallest, len(self.rooms) + 1):
            if found := self.closest(size):
                return found
        return [self._trimmed()] if self._will_do(self.rooms) else []

    def closest(self, size: int) -> list[Nodes]:
        """The closest sets of this size; once the steps run out, the closest seen."""
        self._found, self._cost = [], inf
        cost, prices, need = 0, self.distances.local, self.need
        for node in self.required:
            cost, prices, need = self._after(node, cost, prices, need)
        if missing := size - len(self.required):
            rest = [node for node in self.rooms if node not in self.required]
            self._extend(self.required, missing, rest, cost, prices, need)
        elif max(need, default=0) <= 0:
            self._record(self.required, cost)
        return self._found

    def _extend(
        self, chosen: Nodes, missing: int, rest: list[int], cost: int, prices: list[int], need: Room
    ) -> None:
        """Adds `missing` nodes of `rest` to `chosen`. A node's price is what it would add to the cost."""
        nearest = self.distances.nearest[missing - 1]
        while self.steps > 0 and len(rest) >= missing:
            self.steps -= len(rest)
            if not (rest := self._roomy_enough(rest, missing, need)):
                return
            if len(rest) == missing:
                # One resource may have dropped the very nodes that another was counting on.
                if len(need) == 1 or self._roomy_enough(rest, missing, need):
                    self._record((*chosen, *rest), self.distances.cost([*chosen, *rest]))
                return
            at_best = [prices[node] + nearest[node] for node in rest]
            ranked = sorted(at_best)
            bound = cost + sum(ranked[:missing])
            if bound > self._cost or (bound == self._cost and self._loses_tie(chosen, missing, rest)):
                return
            node = rest.pop(at_best.index(ranked[0]))
            if missing == 1:
                self._record((*chosen, node), cost + prices[node])
            else:
                self._extend((*chosen, node), missing - 1, rest[:], *self._after(node, cost, prices, need))
            rest = self._without_lesser_twins(node, rest)

    def _after(self, node: int, cost: int, prices: list[int], need: Room) -> tuple[int, list[int], Room]:
        trips, room = self.distances.round_trips[node], self.rooms[node]
        return cost + prices[node], list(map(add, prices, trips)), tuple(map(sub, need, room))

    def _roomy_enough(self, rest: list[int], missing: int, need: Room) -> list[int]:
        """Drops the nodes that fall short even with the roomiest others; all, if too few would be left."""
        rooms = self.rooms
        for resource, wanted in enumerate(need):
            if wanted > 0:
                amounts = sorted([rooms[node][resource] for node in rest], reverse=True)
                if (least := wanted - sum(amounts[: missing - 1])) > amounts[missing - 1]:
                    return []
                if least > amounts[-1]:
                    rest = [node for node in rest if rooms[node][resource] >= least]
        return rest

    def _without_lesser_twins(self, node: int, rest: list[int]) -> list[int]:
        family, rooms = self.distances.family, self.rooms
        own, room = family[node], rooms[node]
        return [n for n in rest if family[n] != own or (rooms[n] != room and any(map(gt, rooms[n], room)))]

    def _loses_tie(self, chosen: Nodes, missing: int, rest: list[int]) -> bool:
        return not self.ties and tuple(sorted([*chosen, *sorted(rest)[:missing]])) >= self._found[0]

    def _record(self, nodes: Nodes, cost: int) -> None:
        self.steps -= len(nodes)
        if cost > self._cost or not self.accept(nodes := tuple(sorted(nodes))):
            return
        if cost < self._cost:
            self._found, self._cost = [nodes], cost
        elif self.ties:
            self._found.append(nodes)
        else:
            self._found = [min(nodes, *self._found)]

    def _will_do(self, nodes: Collection[int]) -> bool:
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
