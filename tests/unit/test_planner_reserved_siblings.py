"""The sibling thread of a reserved CPU is taken only when nothing else fits as well."""

from dataclasses import replace
from itertools import combinations

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from corepin import AllocationError, CPUSet, alignment, allocate, resize, satisfies
from corepin.api.pod import Device
from corepin.api.policy import Policy
from corepin.planner.accumulator import Assignment
from corepin.planner.capacity import NodeCapacity
from corepin.planner.plan import plan
from dev.machines import GIB, hybrid, server
from dev.manifests import container, pod
from tests.unit.planned_node import PlannedNode, classified_pod
from tests.unit.strategies import requests, subsets, topologies

cpus = CPUSet.parse
ONE_ZONE = server()  # The cores are 0,4 to 3,7.
TWO_ZONES = server(sockets=2, cores=2, memory=16 * GIB)  # The zones are 0-1,4-5 and 2-3,6-7.
TWO_CACHES = server(caches=2, cores=3)  # The caches are 0-2,6-8 and 3-5,9-11.
FOUR_ZONES = server(sockets=2, nodes=2, cores=2)  # The sockets are 0-3,8-11 and 4-7,12-15.
KEY = ("default/db", "app")


def assigned(machine, reserved, free, manifest, before=None, **changes):
    capacity = NodeCapacity.empty(machine, Policy.read("", {"reserved": {"cpus": str(reserved)}}))
    classified = classified_pod(manifest)
    containers = tuple(replace(spec, **changes) for spec in classified.pod.containers)
    pods = [classified_pod(manifest, containers=containers)]
    previous = {KEY: Assignment(before)} if before else {}
    assignment = plan(replace(capacity, free=free), pods, previous).assignments.get(KEY)
    return assignment and assignment.cpus


@pytest.mark.parametrize(
    ("machine", "reserved", "free", "size", "options", "expected"),
    [
        pytest.param(ONE_ZONE, "0", "1-7", 1, {}, "1", id="one CPU"),
        pytest.param(ONE_ZONE, "0", "1-7", 3, {}, "1-2,5", id="three CPUs"),
        pytest.param(ONE_ZONE, "0", "1-2,4-5,7", 1, {}, "2", id="another split core first"),
        pytest.param(ONE_ZONE, "0", "1-7", 7, {}, "1-7", id="nothing else fits"),
        pytest.param(ONE_ZONE, "0-1", "2-6", 4, {}, "2-4,6", id="only as many as needed"),
        pytest.param(TWO_ZONES, "0", "1-7", 1, {}, "1", id="the same zone first"),
        pytest.param(TWO_ZONES, "0", "1-7", 3, {}, "2-3,6", id="else another zone"),
        pytest.param(TWO_ZONES, "0", "1-2,4-5", 3, {}, "1,4-5", id="not a second zone"),
        pytest.param(TWO_CACHES, "0", "1,3,6-7", 3, {}, "1,6-7", id="not a second cache"),
        pytest.param(TWO_CACHES, "0", "1,3-7", 3, {}, "3-5", id="split cores in one cache"),
        pytest.param(FOUR_ZONES, "0", "1-4,8-12", 7, {}, "1-3,8-11", id="not a further zone"),
        pytest.param(hybrid(), "0", "1,8-15", 1, {}, "1", id="not a slower core"),
        pytest.param(ONE_ZONE, "0", "1-7", 4, {"cores": "spread"}, "1-4", id="not fewer cores"),
        pytest.param(TWO_ZONES, "0", "1-7", 6, {"numa": "distribute"}, "1-6", id="not uneven shares"),
    ],
)
def test_a_new_container(machine, reserved, free, size, options, expected):
    assert str(assigned(machine, reserved, cpus(free), pod("db", str(size), **options))) == expected


@pytest.mark.parametrize(
    ("machine", "reserved", "before", "size", "expected"),
    [
        pytest.param(ONE_ZONE, "0", "1,5", 3, "1-2,5", id="grows"),
        pytest.param(ONE_ZONE, "0", "1,4-5", 1, "1", id="shrinks"),
        pytest.param(ONE_ZONE, "0", "4", 1, "4", id="stays"),
        pytest.param(ONE_ZONE, "0", "4", 3, "1,4-5", id="keeps the sibling that it has"),
        pytest.param(ONE_ZONE, "0-1", "5", 2, "2,5", id="takes no second sibling"),
        pytest.param(TWO_ZONES, "0", "1,5", 3, "1,4-5", id="neither moves nor spans zones"),
    ],
)
def test_a_running_container(machine, reserved, before, size, expected):
    free = machine.cpus - cpus(reserved)
    assert str(assigned(machine, reserved, free, pod("db", str(size)), cpus(before))) == expected


def test_the_devices_zone_matters_more():
    chosen = assigned(TWO_ZONES, "0", cpus("1-7"), pod("db", "3"), attached=(Device("gpu", "a", (0,)),))
    assert str(chosen) == "1,4-5"


@pytest.mark.parametrize("memory", ["free", "bind"])
def test_the_memorys_zone_matters_more(memory):
    machine = replace(TWO_ZONES, nodes=(TWO_ZONES.nodes[0], replace(TWO_ZONES.nodes[1], memory=GIB)))
    assert (
        PlannedNode(machine).run(pod("db", container(cpu="3", memory="8Gi"), memory=memory)).cpus("db")
        == "1,4-5"
    )


def test_a_pod_goes_to_the_zone_where_no_container_needs_the_sibling():
    node = PlannedNode(TWO_ZONES).run(pod("db", "2", container("log", "1")))
    assert (node.cpus("db"), node.cpus("db", "log")) == ("2,6", "3")


def test_an_init_container_that_is_larger_than_its_app_avoids_the_sibling():
    node = PlannedNode(ONE_ZONE).run(pod("db", "2", init=(container("init", "3"),)))
    assert (node.cpus("db"), node.cpus("db", "init")) == ("1,5", "1-2,5")


@pytest.mark.parametrize(("size", "expected"), [("4", ("1", "2-3,6-7")), ("6", ("4", "1-3,5-7"))])
def test_the_whole_cores_that_the_pod_needs_stay_whole(size, expected):
    manifest = pod("db", "1", container("poll", size), annotations={"poll.corepin.dev/cores": "whole"})
    node = PlannedNode(ONE_ZONE).run_with_gpus(manifest, app=[0])  # Its device puts the app first.
    assert (node.cpus("db"), node.cpus("db", "poll")) == expected


def siblings(machine, reserved):
    return CPUSet.union(core for core in machine.cores if core & reserved) - reserved


@settings(max_examples=300)
@given(topologies(max_cores=8, threads=(2, 4)), requests(7, core_types=[None]), st.data())
def test_the_planner_is_never_worse_than_the_allocator(machine, request, data):
    assume(request.cpus)
    reserved = CPUSet.of(data.draw(st.sets(st.sampled_from(list(machine.cpus)), min_size=1, max_size=2)))
    assume(free := machine.cpus - reserved)
    before = data.draw(st.just(CPUSet()) | subsets(free))
    request = replace(request, fill="pack")
    manifest = pod("db", str(request.cpus), numa=request.numa, cores=request.cores, cache=request.cache)
    chosen = assigned(machine, reserved, free, manifest, before)
    try:
        plain = resize(machine, free - before, before, request)
    except AllocationError:
        assert chosen is None
        return
    assert satisfies(machine, chosen, request) and chosen <= free
    assert len(chosen & before) >= len(plain & before)
    if before and not plain & before:  # The planner places this container like a new one.
        plain = allocate(machine, free, request)
    ours, theirs = alignment(machine, chosen), alignment(machine, plain)
    assert ours.zones <= theirs.zones and ours.caches <= theirs.caches
    avoided = siblings(machine, reserved)
    assert chosen == plain or len(chosen & avoided) < len(plain & avoided)


@settings(max_examples=300)
@given(st.sampled_from([ONE_ZONE, TWO_ZONES, TWO_CACHES]), st.sampled_from([1, 3, 5]), st.data())
def test_no_equally_local_set_avoids_a_sibling_that_is_taken(machine, size, data):
    reserved = CPUSet.of([data.draw(st.sampled_from(list(machine.cpus)))])
    sibling = siblings(machine, reserved)
    free = data.draw(subsets(machine.cpus - reserved)) | sibling
    assume(len(free) >= size)
    chosen = assigned(machine, reserved, free, pod("db", str(size)))
    assert len(chosen) == size
    if chosen & sibling:
        ours = alignment(machine, chosen)
        for other in combinations(free - sibling, size):
            theirs = alignment(machine, CPUSet.of(other))
            assert theirs.zones > ours.zones or theirs.caches > ours.caches
