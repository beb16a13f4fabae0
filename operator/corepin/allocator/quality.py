"""How well a set of CPUs is aligned with the machine."""

from bisect import bisect_left
from itertools import accumulate
from operator import le
from typing import NamedTuple

from corepin.allocator.layout import Layout, touched
from corepin.allocator.request import Request
from corepin.topology import CPUSet, Topology


class Alignment(NamedTuple):
    zones: int  # The number of NUMA nodes that the set spans.
    fewest_zones: int  # The number that an empty machine would need for as many CPUs.
    caches: int  # The number of last-level caches that the set spans.
    fewest_caches: int
    split_cores: int  # The number of cores that are only partly in the set.
    optimal_distance: bool  # If true, no other set of as many NUMA nodes with CPUs is closer.

    @property
    def is_spread(self) -> bool:
        return self.zones > self.fewest_zones or self.caches > self.fewest_caches


def alignment(topology: Topology, cpus: CPUSet) -> Alignment:
    """Measures the CPUs that are online."""
    layout, mask = topology.derived(Layout), cpus.mask & topology.cpus.mask
    nodes, count = layout.nodes_of(mask), mask.bit_count()
    return Alignment(
        zones=len(nodes),
        fewest_zones=bisect_left(layout.node_capacity, count),
        caches=touched(layout.caches, mask),
        fewest_caches=bisect_left(layout.cache_capacity, count),
        split_cores=layout.cores.one_per_core(mask ^ layout.cores.whole(mask)).bit_count(),
        optimal_distance=layout.are_closest(nodes),
    )


def siblings_of(topology: Topology, cpus: CPUSet) -> CPUSet:
    """Returns the other threads of the cores that these CPUs are on."""
    return CPUSet(topology.derived(Layout).cores.around(cpus.mask) & ~cpus.mask)


def first_threads(topology: Topology, cpus: CPUSet) -> CPUSet:
    """Returns each core's lowest thread among these CPUs."""
    return CPUSet(topology.derived(Layout).cores.one_per_core(cpus.mask))


def is_as_good(topology: Topology, request: Request, cpus: CPUSet, baseline: CPUSet) -> bool:
    """Whether `cpus` are as local, as fast and as well spread as `baseline`. Split cores don't count."""
    layout = topology.derived(Layout)
    return all(map(le, _costs(layout, request, cpus.mask), _costs(layout, request, baseline.mask)))


def _costs(layout: Layout, request: Request, cpus: int) -> list[int]:
    """Returns the measures that `is_as_good` compares. For each, lower is better."""
    nodes = layout.nodes_of(cpus)
    costs = [len(nodes), touched(layout.sockets, cpus), touched(layout.caches, cpus)]
    costs.append(layout.distances.cost(nodes) if len(nodes) > 1 else 0)
    costs += [(cpus & slower).bit_count() for slower in accumulate(reversed(layout.core_types))]
    if request.cores == "spread":
        costs.append(-layout.cores.one_per_core(cpus).bit_count())
    if request.numa == "distribute":
        shares = [(cpus & layout.nodes[node]).bit_count() for node in nodes]
        costs.append(max(shares) - min(shares))
    return costs
