"""Hypothesis strategies for machines that are uneven in every way that real ones can be."""

from itertools import pairwise

from hypothesis import strategies as st

from corepin import CPUSet, Request, Topology
from corepin.topology import CoreType, NumaNode
from dev.machines import GIB, without


def subsets(cpus):
    return st.integers(0, 2 ** len(cpus) - 1).map(
        lambda bits: CPUSet.of(cpu for n, cpu in enumerate(cpus) if bits >> n & 1)
    )


@st.composite
def _groups(draw, cores, most):
    """Runs of neighbouring cores. Each level is cut on its own, so levels nest either way or overlap."""
    cuts = draw(st.sets(st.integers(0, len(cores)), max_size=most - 1)) | {0, len(cores)}
    return tuple(CPUSet.union(cores[start:end]) for start, end in pairwise(sorted(cuts)))


@st.composite
def _cores(draw, sizes):
    """Sparse ids, with siblings either side by side or far apart."""
    threads = [(core, thread) for core, size in enumerate(sizes) for thread in range(size)]
    if draw(st.booleans()):
        threads.sort(key=lambda pair: pair[::-1])
    gap_at, gap = draw(st.integers(0, len(threads))), draw(st.sampled_from([0, 3, 70]))
    ids = {pair: n + gap * (n >= gap_at) for n, pair in enumerate(threads)}
    return [CPUSet.of(ids[core, thread] for thread in range(size)) for core, size in enumerate(sizes)]


@st.composite
def _nodes(draw, cores):
    """Sparse ids in any order, perhaps a node without CPUs, and distances that need not be symmetric."""
    groups = [*draw(_groups(cores, 6)), *[CPUSet()] * draw(st.integers(0, 1))]
    ids = draw(st.permutations(range(len(groups) + 2)))[: len(groups)]
    remote = st.sampled_from(draw(st.sampled_from([[20], [12, 32], [11, 12, 21, 32]])))
    nodes = [
        NumaNode(node, cpus, {other: 10 if other == node else draw(remote) for other in ids}, 16 * GIB)
        for node, cpus in zip(ids, groups, strict=True)
    ]
    return tuple(sorted(nodes, key=lambda node: node.id))


@st.composite
def topologies(draw, max_cores=12, threads=(2, 1, 4), hybrid=True):
    """At least two online CPUs, none isolated."""
    count, width = draw(st.integers(2, max_cores)), draw(st.sampled_from(threads))
    slow = draw(st.integers(1, count - 1)) if hybrid and draw(st.booleans()) else 0
    cores = draw(_cores([width] * (count - slow) + [1] * slow))
    cpus, atoms = CPUSet.union(cores), CPUSet.union(cores[count - slow :])
    types = (CoreType("core", cpus - atoms, "performance"), CoreType("atom", atoms, "efficiency"))
    machine = Topology(
        cpus=cpus,
        cores=tuple(cores),
        sockets=draw(_groups(cores, 3)),
        caches=draw(_groups(cores, 5)),
        nodes=draw(_nodes(cores)),
        core_types=types if slow else (),
    )
    offline = draw(st.sets(st.sampled_from(list(cpus)), max_size=min(3, len(cpus) - 2)))
    return without(machine, CPUSet.of(offline))


def requests(most, core_types=(None, None, "performance", "efficiency", "atom")):
    return st.builds(
        Request,
        cpus=st.integers(0, most),
        numa=st.sampled_from(["pack", "distribute", "single"]),
        cores=st.sampled_from(["pack", "whole", "spread"]),
        core_type=st.sampled_from(core_types),
        cache=st.sampled_from(["pack", "pack", "single"]),
        fill=st.sampled_from(["pack", "balance"]),
    )


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=3,
)
