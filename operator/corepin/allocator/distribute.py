"""`numa=distribute`: even shares from the fewest nodes that can give them."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from corepin.allocator.distances import Nodes
from corepin.allocator.layout import Layout
from corepin.allocator.pack import pack, room
from corepin.allocator.pickers import Picker, WholePicker
from corepin.allocator.search import STEPS, Search
from corepin.topology import CPUSet


def distribute(layout: Layout, picker: Picker, free: int, count: int) -> int:
    """`count` of the usable CPUs in `free`, or 0 if they can't be had. Packs where no even split exists."""
    if len(layout.nodes_of(picker.held)) <= 1 and (cpus := pack(layout, picker, free, count, single=True)):
        return cpus
    shares = _Split(layout, picker, free, count).shares() if free.bit_count() >= count else {}
    if not shares:
        return pack(layout, picker, free, count)
    return sum(pack(layout, picker, free & layout.nodes[n], share) for n, share in shares.items() if share)


@dataclass
class _Split:
    """Shares count what the container holds already, and are compared in units: CPUs, or whole cores."""

    layout: Layout
    picker: Picker
    free: int
    count: int

    def __post_init__(self) -> None:
        held, nodes = self.picker.held, self.layout.nodes
        self.unit = self.picker.cores.widest if isinstance(self.picker, WholePicker) else 1
        self.units = (self.count + held.bit_count()) // self.unit
        self.required = self.layout.nodes_of(held)
        self.room = [((self.free | held) & node).bit_count() // self.unit for node in nodes]

    def shares(self) -> dict[int, int]:
        """How many more CPUs each node gives; empty if no even split exists."""
        steps = STEPS
        for size, least, most in self._bounds():
            search = self._search(least, most, steps)
            if found := search.closest(size):
                return self._deal(found[0], least, most)
            steps = search.steps
        return {}

    def _bounds(self) -> Iterator[tuple[int, int, int]]:
        """Each number of nodes that can work, with the least and the most that a node then gives."""
        roomiest = sorted(range(len(self.room)), key=lambda n: (n not in self.required, -self.room[n]))
        for size in range(max(len(self.required), 2), min(len(roomiest), self.units) + 1):
            rooms, least = [self.room[node] for node in roomiest[:size]], self.units // size
            if min(rooms) >= least and sum(rooms) >= self.units:
                yield size, least, _level(rooms, self.units, least)

    def _search(self, least: int, most: int, steps: int) -> Search:
        capped = {node: min(units, most) for node, units in enumerate(self.room) if units >= least}
        rooms = {
            node: room(self.picker, self.free & self.layout.nodes[node], capped[node])
            for node in sorted(capped, key=lambda node: -capped[node])
        }
        need = room(self.picker, 0, self.units)
        return Search(
            self.layout.distances,
            rooms,
            need,
            self.required,
            accept=lambda nodes: self._deal(nodes, least, most),
            steps=steps,
        )

    def _offers(self, node: int, least: int, most: int) -> list[int]:
        """The numbers of CPUs that the node can add and end up with a share within the bounds."""
        cpus = self.layout.nodes[node]
        pool, has = self.free & cpus, (self.picker.held & cpus).bit_count()
        possible = self.picker.cores.totals(pool) if self.unit > 1 else (2 << pool.bit_count()) - 1
        low, high = max(least * self.unit - has, 0), max((most + 1) * self.unit - has, 1)
        return [offer for offer in range(low, high) if possible >> offer & 1]

    def _deal(self, nodes: Nodes, least: int, most: int) -> dict[int, int]:
        """One offer of each node, adding up to the count and as even as they come; empty if none do."""
        roomiest = sorted(nodes, key=lambda node: -self.room[node])
        offers = [self._offers(node, least, most) for node in roomiest]
        totals = [1]  # totals[n] has a bit for each sum that the first n nodes can make
        for choices in offers:
            totals.append(CPUSet.union(CPUSet(totals[-1] << offer) for offer in choices).mask)
        if not totals[-1] >> self.count & 1:
            return {}
        shares, left = {}, self.count
        for n in reversed(range(len(nodes))):
            workable = [offer for offer in offers[n] if offer <= left and totals[n] >> left - offer & 1]
            _, shares[roomiest[n]] = min((abs(offer * (n + 1) - left), offer) for offer in workable)
            left -= shares[roomiest[n]]
        return shares


def _level(rooms: list[int], units: int, least: int) -> int:
    """The lowest cap on a share at which the rooms still give `units`."""
    return bisect_left(range(units + 1), units, least, key=lambda cap: sum([min(cap, r) for r in rooms]))
