"""The allocator against trying every subset, on small uneven machines."""

from dataclasses import replace
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from corepin import AllocationError, CPUSet, Request, alignment, allocate, resize, satisfies
from corepin.allocator.layout import Layout
from tests.unit.strategies import requests, subsets, topologies

MOST_FREE = 11


@st.composite
def situations(draw, **shape):
    machine = draw(topologies(max_cores=8, **shape))
    free = machine.cpus - (draw(subsets(machine.cpus)) & draw(subsets(machine.cpus)))
    free = CPUSet.of(list(free)[:MOST_FREE])
    return machine, free, draw(requests(len(free) + 1))


def touched(groups, cpus):
    return sum(bool(group & cpus) for group in groups)


def split(machine, cpus):
    return sum(bool(core & cpus) and not core <= cpus for core in machine.cores)


def distance(nodes):
    return sum(a.distances[b.id] for a in nodes for b in nodes)


def rank(machine, cpus):
    nodes = machine.nodes_of(cpus)
    sockets, caches = touched(machine.sockets, cpus), touched(machine.caches, cpus)
    return len(nodes), distance(nodes), sockets, split(machine, cpus), caches


def is_valid(machine, cpus, request):
    return (
        len(cpus) == request.cpus
        and cpus <= (machine.cpus_of_type(request.core_type) if request.core_type else machine.cpus)
        and not (request.cores == "whole" and split(machine, cpus))
        and not (request.numa == "single" and len(machine.nodes_of(cpus)) > 1)
        and not (request.cache == "single" and touched(machine.caches, cpus) > 1)
    )


def valid_sets(machine, free, request):
    every = map(CPUSet.of, combinations(free, request.cpus))
    return [cpus for cpus in every if is_valid(machine, cpus, request)]


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except AllocationError as error:
        assert str(error).startswith("cannot allocate")
        return None


@settings(max_examples=200)
@given(situations())
def test_refuses_only_what_cannot_fit(situation):
    valid, cpus = valid_sets(*situation), attempt(allocate, *situation)
    assert cpus in valid if valid else cpus is None


@settings(max_examples=200)
@given(situations(hybrid=False, threads=(2, 1)), st.sampled_from(["pack", "whole"]))
def test_pack_is_the_optimum(situation, cores):
    machine, free, request = situation
    request = replace(request, numa="pack", cores=cores, core_type=None)
    if valid := valid_sets(machine, free, request):
        assert rank(machine, allocate(machine, free, request)) == min(rank(machine, cpus) for cpus in valid)


@given(situations(hybrid=False, threads=(4,)), st.sampled_from(["pack", "whole"]))
def test_pack_on_wide_cores_is_the_optimum_up_to_caches(situation, cores):
    machine, free, request = situation
    request = replace(request, numa="pack", cores=cores, core_type=None)
    if valid := valid_sets(machine, free, request):
        best = min(rank(machine, cpus) for cpus in valid)
        assert rank(machine, allocate(machine, free, request))[:-1] == best[:-1]


@given(situations(hybrid=False))
def test_spread_uses_every_core_that_it_can_on_the_best_nodes(situation):
    machine, free, request = situation
    request = replace(request, numa="pack", cores="spread", core_type=None, cache="pack")
    if valid := valid_sets(machine, free, request):
        cpus = allocate(machine, free, request)
        near = free & CPUSet.union(node.cpus for node in machine.nodes_of(cpus))
        assert rank(machine, cpus)[:2] == min(rank(machine, other)[:2] for other in valid)
        assert touched(machine.cores, cpus) == min(len(cpus), touched(machine.cores, near))


@given(situations(hybrid=False))
def test_distribute_takes_the_fewest_nodes_then_even_shares_then_the_closest(situation):
    machine, free, request = situation
    request = replace(request, numa="distribute", cores="pack", core_type=None, cache="pack")

    def shares(cpus):
        return [len(cpus & node.cpus) for node in machine.nodes_of(cpus)]

    def evenness(cpus):
        return len(shares(cpus)), max(shares(cpus)), distance(machine.nodes_of(cpus))

    valid = filter(None, valid_sets(machine, free, request))
    if even := [cpus for cpus in valid if min(shares(cpus)) >= len(cpus) // len(shares(cpus))]:
        cpus = allocate(machine, free, request)
        assert cpus in even
        assert evenness(cpus) == min(map(evenness, even))


@given(situations(hybrid=False, threads=(2, 1)), st.sampled_from(["pack", "single"]))
def test_balance_takes_the_emptiest_of_the_best_nodes(situation, numa):
    machine, free, request = situation
    request = Request(request.cpus, numa, fill="balance")

    def room(cpus):
        return sum(len(node.cpus & free) for node in machine.nodes_of(cpus))

    if (valid := valid_sets(machine, free, request)) and not machine.derived(Layout).nodes_span_sockets:
        best = min(rank(machine, cpus) for cpus in valid)
        emptiest = max(room(cpus) for cpus in valid if rank(machine, cpus) == best)
        assert room(allocate(machine, free, request)) == emptiest


@settings(max_examples=200)
@given(situations(), st.data())
def test_resize_gives_a_subset_or_superset_whenever_one_is_valid(situation, data):
    machine, cpus, request = situation
    held = data.draw(subsets(cpus))
    valid = valid_sets(machine, cpus, request)
    nested = [other for other in valid if other <= held or held <= other]
    resized = attempt(resize, machine, cpus - held, held, request)
    assert resized in (nested or valid) if valid else resized is None
    assert satisfies(machine, held, request) == is_valid(machine, held, request)


@given(situations())
def test_alignment_counts_what_is_there(situation):
    machine, cpus, _ = situation
    found, (zones, apart, _, split_cores, caches) = alignment(machine, cpus), rank(machine, cpus)
    assert (found.zones, found.split_cores, found.caches) == (zones, split_cores, caches)
    assert found.fewest_zones <= zones and found.fewest_caches <= caches
    closest = min(map(distance, combinations(machine.nodes_of(machine.cpus), zones)))
    assert found.optimal_distance == (apart == closest)
