"""How well a set of CPUs is aligned with the machine."""

from bisect import bisect_left
from typing import NamedTuple

from corepin.allocator.layout import Layout, touched
from corepin.topology import CPUSet, Topology


class Alignment(NamedTuple):
    zones: int  # NUMA nodes spanned
    fewest_zones: int  # that an empty machine would need for as many CPUs
    caches: int  # last-level caches spanned
    fewest_caches: int
    split_cores: int  # of which the set has some threads but not all
    optimal_distance: bool  # no set of as many nodes with CPUs is closer


def alignment(topology: Topology, cpus: CPUSet) -> Alignment:
    """Measures the CPUs that are online."""
    layout, mask = topology.derived(Layout), cpus.mask & topology.cpus.mask
    nodes, count = layout.nodes_of(mask), mask.bit_count()
    return Alignment(
        zones=len(nodes),
        fewest_zones=bisect_left(layout.node_capacity, count),
        caches=touched(layout.caches, mask),
        fewest_caches=bisect_left(layout.cache_capacity, count),
        split_cores=layout.cores.one_each(mask ^ layout.cores.whole(mask)).bit_count(),
        optimal_distance=layout.are_closest(nodes),
    )
