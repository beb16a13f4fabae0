"""Containers keep their CPUs through restarts, resizes, hotplug and changes of policy."""

from dataclasses import replace

import pytest

from corepin import CPUSet
from corepin.planner.accumulator import Assignment
from dev.machines import hybrid, server, without
from dev.manifests import container, pod
from tests.unit.planned_node import PlannedNode

cpus = CPUSet.parse
EIGHT = server(cores=8, threads=1)
TWO_NODES = server(sockets=2, threads=1)


def test_a_finished_init_container_frees_only_what_the_app_does_not_hold():
    # https://github.com/kubernetes/kubernetes/issues/105114
    node = PlannedNode(EIGHT).run(pod("db", "2", init=(container("init", "4"),)))
    assert (node.cpus("db", "init"), node.cpus("db"), str(node.plan.capacity.free)) == ("1-4", "1-2", "5-7")
    node.update("db", "init", finished=True)
    assert (node.cpus("db"), str(node.plan.capacity.free)) == ("1-2", "3-7")


def test_an_init_container_shares_with_later_containers_but_not_with_an_earlier_sidecar():
    init = (
        container("before", "7"),
        container("proxy", "2", restartPolicy="Always"),
        container("after", "5"),
    )
    node = PlannedNode(EIGHT).run(pod("db", "4", init=init))
    assert [str(placed.cpus) for _, placed in node.plan] == ["1-7", "5-6", "1-4,7", "1-4"]


def test_an_app_that_is_heard_of_later_reuses_its_init_containers_cpus():
    node = PlannedNode(EIGHT)
    node.assignments = {("default/db", "init"): Assignment(cpus("4-7"))}
    assert node.run(pod("db", "2", init=(container("init", "4"),))).cpus("db") == "4-5"


@pytest.mark.parametrize("memory", ["free", "bind"])
@pytest.mark.parametrize("assigned", [{}, {"app": "1-3"}, {"init": "4-7"}])
def test_a_pod_holds_no_more_than_its_largest_init_container(assigned, memory):
    node = PlannedNode(TWO_NODES)
    node.assignments = {("default/db", name): Assignment(cpus(own)) for name, own in assigned.items()}
    node.run(pod("db", "3", init=(container("init", "4"),), numa="single", memory=memory))
    assert (node.cpus("db", "init"), node.cpus("db"), str(node.plan.capacity.free)) == ("4-7", "4-6", "1-3")


def test_an_init_container_that_cannot_use_its_pods_cpus_runs_in_the_pool():
    node = PlannedNode(replace(EIGHT, isolated=cpus("6-7")))
    node.run(pod("db", "2", init=(container("init", "1"),), annotations={"app.corepin.dev/isolated": "true"}))
    init = node.placed("db", "init")
    assert (init.qos, init.unmet, node.cpus("db")) == ("LS", "", "6-7")


def test_an_init_container_with_a_hard_request_goes_first():
    kinds = {"init.corepin.dev/core-type": "efficiency", "app.corepin.dev/core-type": "performance"}
    node = PlannedNode(hybrid()).run(pod("db", "2", init=(container("init", "2"),), annotations=kinds))
    assert node.cpus("db", "init") == "8-9" and node.placed("db").deferred
    assert node.update("db", "init", finished=True).cpus("db") == "2-3"


def test_a_crashed_container_keeps_its_cpus_until_its_pod_ends():
    # https://github.com/kubernetes/kubernetes/pull/90377
    node = PlannedNode(EIGHT).run(pod("crashes", "4"), pod("waits", "4"))
    assert node.update("crashes", "app", finished=True, id="next").cpus("crashes") == "1-4"
    node.run(pod("crashes", "4") | {"status": {"phase": "Failed"}})
    assert node.assignments == {("default/waits", "app"): Assignment(cpus("1-4"))}


def test_a_pod_made_again_under_its_name_inherits_nothing():
    # https://github.com/kubernetes/kubernetes/issues/109562
    node = PlannedNode(EIGHT).run(pod("gone", "2"), pod("db", "2")).delete("gone")
    node.pods["db"] = replace(node.pods["db"], uid="new")
    assert node.replan().assignments == {("new", "app"): Assignment(cpus("1-2"))}


@pytest.mark.parametrize(("size", "assigned"), [(4, "1-2"), (6, "3,5")])
def test_a_restart_changes_nothing(size, assigned):
    # https://github.com/kubernetes/kubernetes/issues/140989
    node = PlannedNode(server(cores=size, threads=1))
    node.assignments = {("default/db", "app"): Assignment(cpus(assigned))}
    assert node.run(pod("db", "2")).cpus("db") == assigned
    assert len(node.plan.capacity.free) == size - 3


def test_of_two_containers_found_on_one_cpu_the_older_keeps_it():
    node = PlannedNode(EIGHT)
    node.assignments = {
        ("default/old", "app"): Assignment(cpus("3-4")),
        ("default/new", "app"): Assignment(cpus("4-5")),
    }
    node.run(pod("old", "2"), pod("new", "2"))
    assert (node.cpus("old"), node.cpus("new")) == ("3-4", "1,5")


def test_a_resize_grows_to_a_superset_and_shrinks_to_a_subset():
    # https://github.com/kubernetes/kubernetes/issues/127262
    node = PlannedNode(EIGHT).run(pod("gone", "3"), pod("db", "2")).delete("gone")
    assert [node.run(pod("db", size)).cpus("db") for size in "231"] == ["4-5", "1,4-5", "1"]


@pytest.mark.parametrize("size", ["8", "2500m"])
def test_a_resize_that_cannot_be_pinned_runs_as_ls_and_leaks_nothing(size):
    node = PlannedNode(EIGHT).run(pod("db", "2")).run(pod("db", size))
    assert (node.placed("db").qos, node.cpus("db"), node.assignments) == ("LS", "0-7", {})


def test_an_offline_cpu_is_replaced_and_nobody_else_moves():
    # https://github.com/kubernetes/kubernetes/issues/67500
    node = PlannedNode(EIGHT).run(pod("hit", "3"), pod("spared", "2"), pod("ls", "1m"))
    node.become(without(EIGHT, cpus("2")))
    assert [node.cpus(name) for name in node.pods] == ["1,3,6", "4-5", "0,7"]
    node.become(EIGHT)
    assert [node.cpus(name) for name in node.pods] == ["1,3,6", "4-5", "0,2,7"]


def test_repairing_one_container_does_not_take_what_the_next_can_keep():
    node = PlannedNode(EIGHT).run(pod("a", "2"), pod("b", "2")).become(without(EIGHT, cpus("1,4")))
    assert (node.cpus("a"), node.cpus("b")) == ("2,5", "3,6")


def test_a_container_that_lost_all_its_cpus_goes_before_an_older_one_that_waits():
    node = PlannedNode(EIGHT).run(pod("gone", "5"), pod("waits", "5"), pod("hit", "2"))
    del node.pods["gone"]
    assert node.become(without(EIGHT, cpus("6-7"))).cpus("hit") == "1-2"


def test_a_container_that_must_change_nodes_takes_its_memory_along():
    node = PlannedNode(TWO_NODES).run(pod("db", "3", numa="single", memory="bind"))
    placed = node.become(without(TWO_NODES, cpus("3"))).placed("db")
    assert (str(placed.cpus), str(placed.mems)) == ("4-6", "1")


def test_bound_memory_follows_a_container_that_grows():
    node = PlannedNode(TWO_NODES).run(pod("db", "3", memory="bind")).run(pod("db", "4", memory="bind"))
    assert (node.cpus("db"), str(node.placed("db").mems)) == ("1-4", "0-1")


def test_a_new_reservation_moves_only_those_on_it():
    node = PlannedNode(EIGHT).run(pod("hit", "2"), pod("spared", "2")).adopt(reserved={"count": 2})
    assert (node.cpus("hit"), node.cpus("spared")) == ("2,5", "3-4")


def test_new_placement_defaults_move_nobody():
    node = PlannedNode(server(sockets=2, cores=2)).run(pod("db", "5"))
    before = node.assignments
    assert (
        node.adopt(placement={"numa": "single", "cores": "whole", "memory": "bind"}).assignments
        == before
        != {}
    )
