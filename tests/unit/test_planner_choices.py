"""`placement.fill: balance`, `cache: single` and `smt: idle`, alone and with every other policy."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corepin import CPUSet
from corepin.planner.status import capacity_of, report
from dev.machines import server, without
from dev.manifests import container, pod
from tests.unit.planned_node import PlannedNode
from tests.unit.strategies import topologies

cpus = CPUSet.parse
TWO_CACHES = server(caches=2)  # The caches are 0-3,8-11 and 4-7,12-15.
BALANCE = {"placement": {"fill": "balance"}}


def counts(node, groups):
    taken = CPUSet.union(assignment.cpus for assignment in node.assignments.values())
    return [len(group & taken) for group in groups]


@pytest.mark.parametrize("containers", [["4"], [container("a", "2"), container("b", "2")]])
def test_balance_spreads_replicas_over_zones_and_caches(containers):
    machine = server(sockets=2, caches=2, cores=8)
    replicas = [pod(f"replica-{n}", *containers) for n in range(4)]
    assert counts(PlannedNode(machine).run(*replicas), machine.caches[2:]) == [0, 0]
    assert counts(PlannedNode(machine, **BALANCE).run(*replicas), machine.caches) == [4, 4, 4, 4]


def test_balance_distributes_over_the_emptiest_zones():
    machine = server(sockets=4, cores=8, threads=1)
    node = PlannedNode(machine, **BALANCE).run(pod("small", "2"), pod("wide", "10", numa="distribute"))
    assert counts(node, machine.sockets) == [0, 2, 5, 5]


def test_balance_chooses_between_the_zones_of_a_pods_devices():
    machine = server(sockets=2)
    node = PlannedNode(machine, **BALANCE)
    for name in "ab":
        node.run_with_gpus(pod(name, "2"), app=[0, 1])
    assert counts(node, machine.sockets) == [2, 2]


def test_one_cache_is_a_hard_demand_that_names_what_is_missing():
    node = PlannedNode(TWO_CACHES).run(pod("a", "4"), pod("b", "5"), pod("db", "4", cache="single"))
    assert node.placed("db").refused
    assert node.placed("db").unmet.startswith(
        "cannot allocate 4 CPUs with cache=single: no single last-level cache has more than 3 CPUs"
    )


def test_a_container_that_outgrows_its_cache_moves_to_one_that_holds_it():
    node = PlannedNode(TWO_CACHES).run(pod("a", "2"), pod("db", "4", cache="single"))
    assert node.placed("db").cpus <= TWO_CACHES.caches[0]
    assert node.update("db", "app", request=8000, limit=8000).placed("db").cpus == TWO_CACHES.caches[1]


@pytest.mark.parametrize("qos", ["LSE", "LSR"])
def test_idle_threads_are_held_and_belong_to_no_pool(qos):
    node = PlannedNode(server()).run(pod("db", "4", smt="idle", qos=qos))
    placement, left = node.placed("db"), node.plan.capacity
    assert (placement.cpus, placement.idle) == (cpus("1-2"), cpus("5-6"))
    assert not placement.idle & (left.shared | left.best_effort | left.free)
    status = report(node.plan)
    assert [(a.cpus, a.idle) for a in status.assignments] == [(cpus("1-2,5-6"), cpus("5-6"))]
    assert capacity_of(status).best_effort == left.best_effort


def test_idle_threads_need_whole_cores():
    placement = PlannedNode(server()).run(pod("db", "3", smt="idle", cores="spread")).placed("db")
    assert placement.refused and placement.unmet.endswith("smt=idle needs whole cores")


def test_without_smt_there_is_nothing_to_leave_idle():
    placement = PlannedNode(server(threads=1)).run(pod("db", "3", smt="idle")).placed("db")
    assert (placement.cpus, placement.idle) == (cpus("1-3"), cpus(""))


def test_a_core_that_loses_its_idle_thread_is_replaced_whole():
    node = PlannedNode(server()).run(pod("db", "4", smt="idle")).become(without(server(), cpus("6")))
    assert (node.placed("db").cpus, node.placed("db").idle) == (cpus("1,3"), cpus("5,7"))


OPTIONS = {
    "numa": ["pack", "single", "distribute"],
    "cores": ["pack", "whole", "spread"],
    "cache": ["pack", "single"],
    "smt": ["use", "idle"],
    "memory": ["free", "bind"],
}


@given(topologies(), st.sampled_from(["pack", "balance"]), st.data())
def test_the_choices_hold_together_and_through_resizes(machine, fill, data):
    node, sizes = PlannedNode(machine, placement={"fill": fill}), st.integers(1, 6)
    zones = st.lists(st.sampled_from([zone.id for zone in machine.nodes]), max_size=2)
    for name in "abc":
        options = {key: data.draw(st.sampled_from(values)) for key, values in OPTIONS.items()}
        node.run_with_gpus(pod(name, str(data.draw(sizes)), **options), app=data.draw(zones))
    for name in "abc":
        size = data.draw(sizes) * 1000
        for _, placement in node.update(name, "app", request=size, limit=size).plan:
            options, held = placement.request.options, placement.held
            if not placement.pinned:
                assert placement.unmet.startswith("cannot ")
                continue
            assert len(held) == placement.request.cpus
            assert options.cache != "single" or any(held <= cache for cache in machine.caches)
            assert options.numa != "single" or len(machine.nodes_of(held)) == 1
            for core in (core for core in machine.cores if core & held and options.smt == "idle"):
                assert core <= held and len(core & placement.cpus) == 1
