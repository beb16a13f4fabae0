"""`numa=distribute`: even shares from the fewest nodes that can give them."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from corepin.allocator.distances import Nodes
from corepin.allocator.layout import Layout
from corepin.allocator.pack import amounts_of, pack
from corepin.allocator.pickers import Picker, WholePicker
from corepin.allocator.search import STEPS, Search
from corepin.topology import CPUSet


def distribute(layout: Layout, picker: Picker, free: int, count: int) -> int:
    """Returns `count` CPUs of `free`, or 0 if they don't fit. It packs if no even split exists."""
    if len(layout.nodes_of(picker.assigned)) <= 1 and (
        cpus := pack(layout, picker, free, count, single=True)
    ):
        return cpus
    shares = _Split(layout, picker, free, count).shares() if free.bit_count() >= count else {}
    if not shares:
        return pack(layout, picker, free, count)
    return sum(pack(layout, picker, free & layout.nodes[n], share) for n, share in shares.items() if share)


@dataclass
class _Split:
    """Splits a request over NUMA nodes. A node's share includes the CPUs already assigned there.

    Shares are compared in units. A unit is a CPU, or a whole core under `cores=whole`.
    """

    layout: Layout
    picker: Picker
    free: int
    count: int

    def __post_init__(self) -> None:
        assigned, nodes = self.picker.assigned, self.layout.nodes
        self.unit = self.picker.cores.widest if isinstance(self.picker, WholePicker) else 1
        self.units = (self.count + assigned.bit_count()) // self.unit
        self.required = self.layout.nodes_of(assigned)
        self.node_units = [((self.free | assigned) & node).bit_count() // self.unit for node in nodes]

    def shares(self) -> dict[int, int]:
        """Returns how many more CPUs each node gives. It is empty if no even split exists."""
        steps = STEPS
        for size, least, most in self._bounds():
            search = self._search(least, most, steps)
            if found := search.closest(size):
                nodes = max(found, key=lambda nodes: sum([self.node_units[node] for node in nodes]))
                return self._choose_shares(nodes, least, most)
            steps = search.steps
        return {}

    def _bounds(self) -> Iterator[tuple[int, int, int]]:
        """Yields each feasible number of nodes, with the smallest and the largest share of one node."""
        largest = sorted(
            range(len(self.node_units)), key=lambda n: (n not in self.required, -self.node_units[n])
        )
        for size in range(max(len(self.required), 2), min(len(largest), self.units) + 1):
            capacities, least = [self.node_units[node] for node in largest[:size]], self.units // size
            if min(capacities) >= least and sum(capacities) >= self.units:
                yield size, least, _lowest_cap(capacities, self.units, least)

    def _search(self, least: int, most: int, steps: int) -> Search:
        capped = {node: min(units, most) for node, units in enumerate(self.node_units) if units >= least}
        # The search takes the first of several twins.
        room = self.node_units if self.picker.balance else capped
        capacities = {
            node: amounts_of(self.picker, self.free & self.layout.nodes[node], capped[node])
            for node in sorted(capped, key=lambda node: -room[node])
        }
        need = amounts_of(self.picker, 0, self.units)
        return Search(
            self.layout.distances,
            capacities,
            need,
            self.required,
            accept=lambda nodes: self._choose_shares(nodes, least, most),
            ties=self.picker.balance,
            steps=steps,
        )

    def _possible_shares(self, node: int, least: int, most: int) -> list[int]:
        """Returns the numbers of CPUs that the node can add while its share stays within the bounds."""
        cpus = self.layout.nodes[node]
        pool, assigned_here = self.free & cpus, (self.picker.assigned & cpus).bit_count()
        possible = self.picker.cores.totals(pool) if self.unit > 1 else (2 << pool.bit_count()) - 1
        low, high = max(least * self.unit - assigned_here, 0), max((most + 1) * self.unit - assigned_here, 1)
        return [share for share in range(low, high) if possible >> share & 1]

    def _choose_shares(self, nodes: Nodes, least: int, most: int) -> dict[int, int]:
        """Chooses the most even shares that add up to the count. The result is empty if none do."""
        largest = sorted(nodes, key=lambda node: -self.node_units[node])
        options = [self._possible_shares(node, least, most) for node in largest]
        totals = [1]  # totals[n] has a bit for each sum that the first n nodes can give.
        for choices in options:
            totals.append(CPUSet.union(CPUSet(totals[-1] << share) for share in choices).mask)
        if not totals[-1] >> self.count & 1:
            return {}
        shares, left = {}, self.count
        for n in reversed(range(len(nodes))):
            workable = [share for share in options[n] if share <= left and totals[n] >> left - share & 1]
            _, shares[largest[n]] = min((abs(share * (n + 1) - left), share) for share in workable)
            left -= shares[largest[n]]
        return shares


def _lowest_cap(capacities: list[int], units: int, least: int) -> int:
    """Returns the lowest cap on a share at which the capacities still add up to `units`."""
    return bisect_left(range(units + 1), units, least, key=lambda cap: sum([min(cap, r) for r in capacities]))
