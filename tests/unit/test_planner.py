"""Who runs where: the pools, the reservation, and what happens when a container doesn't fit."""

from dataclasses import replace

import pytest

from corepin import CPUSet
from corepin.api.policy import Policy, PolicyError
from corepin.planner.accumulator import Assignment
from corepin.planner.capacity import NodeCapacity
from corepin.planner.plan import current_plan, plan
from dev.machines import hybrid, server, without
from dev.manifests import container, pod
from tests.unit.planned_node import PlannedNode, classified_pod

cpus = CPUSet.parse
EIGHT = server(cores=8, threads=1)
ISOLATING = replace(EIGHT, isolated=cpus("6-7"))


def test_each_class_runs_on_its_own_pool():
    node = PlannedNode(ISOLATING, reserved={"cpus": "0"}).run(
        pod("lse", "2"),
        pod("lsr", "1", qos="LSR"),
        pod("ls", "500m"),
        pod("be"),
        pod("system", "2", qos="SYSTEM", namespace="kube-system"),
    )
    assert [(placed.qos, str(placed.cpus)) for _, placed in node.plan] == [
        ("LSE", "1-2"),
        ("LSR", "3"),
        ("LS", "0,4-5"),
        ("BE", "0,3-5"),
        ("SYSTEM", "0"),
    ]


@pytest.mark.parametrize(
    ("policy", "namespace", "expected"),
    [
        ({"reserved": {"count": 2}, "systemNamespaces": ["infra"]}, "infra", ("SYSTEM", "0-1")),
        ({"reserved": {"count": 2}}, "default", ("LS", "0-7")),
        ({"reserved": {"count": 0}}, "kube-system", ("LS", "0-7")),
        ({}, "kube-system", ("LS", "0-7")),
    ],
)
def test_system_needs_its_namespace_and_a_reservation_in_the_policy(policy, namespace, expected):
    node = PlannedNode(EIGHT, **policy).run(pod("dns", "1", qos="SYSTEM", namespace=namespace))
    assert (node.placed("dns").qos, node.cpus("dns")) == expected


@pytest.mark.parametrize(
    ("machine", "reserved", "node_reserves", "expected"),
    [
        (server(), {}, 0, "0"),
        (server(), {}, 3, "0-1,4"),
        (replace(server(), isolated=cpus("0,4")), {}, 2, "1,5"),
        (server(), {"count": 2}, 3, "0,4"),
        (server(), {"cpus": "3,7"}, 3, "3,7"),
        (without(server(), cpus("7")), {"cpus": "3,7"}, 0, "3"),
        (server(cores=1, threads=1), {}, 0, "0"),
    ],
)
def test_reserved_cpus(machine, reserved, node_reserves, expected):
    capacity = NodeCapacity.empty(machine, Policy.read("", {"reserved": reserved}), node_reserves)
    assert str(capacity.reserved) == expected
    assert capacity.free == machine.cpus - capacity.reserved and capacity.reserved <= capacity.shared


@pytest.mark.parametrize(
    ("reserved", "message"),
    [
        ({"cpus": "0,48"}, "reserves CPUs 48, which this node lacks"),
        ({"count": 9}, "reserves all"),
        ({"cpus": "0-7"}, "reserves all"),
        ({"cpus": "0-5", "strict": True}, "leaves no CPU to share"),
    ],
)
def test_a_reservation_that_is_wrong_for_the_node(reserved, message):
    with pytest.raises(PolicyError, match=f"CPUPolicy test {message}"):
        PlannedNode(ISOLATING, reserved=reserved)


def test_a_strict_reservation_is_in_neither_pool():
    # https://github.com/kubernetes/kubernetes/issues/103910
    node = PlannedNode(server(cores=16), reserved={"cpus": "0-4", "strict": True}).run(
        pod("ls", "1m"), pod("be")
    )
    assert node.cpus("ls") == node.cpus("be") == "5-31"


@pytest.mark.parametrize("reserved", [{"count": 0}, {"count": 1, "strict": True}])
def test_an_assignment_that_would_empty_the_pool_does_not_fit(reserved):
    node = PlannedNode(EIGHT, reserved=reserved).run(
        pod("most", str(7 - reserved["count"])), pod("last", "1")
    )
    assert node.placed("most").pinned and node.cpus("last") == "7"
    assert "would leave the shared pool empty" in node.placed("last").unmet


def test_nobody_is_put_on_cpus_that_the_host_keeps_pods_off():
    capacity = NodeCapacity.empty(EIGHT, Policy.read("", {"reserved": {"count": 2}}), fenced=cpus("0,2"))
    pods = [pod("db", "2"), pod("be"), pod("dns", "1", qos="SYSTEM", namespace="kube-system")]
    assert [str(placed.cpus) for _, placed in plan(capacity, map(classified_pod, pods), {})] == [
        "3-4",
        "1,5-7",
        "1",
    ]


def test_one_named_container_is_pinned_beside_a_burstable_sidecar():
    # https://github.com/kubernetes/kubernetes/issues/106149
    mysql = pod("mysql", "10", container("exporter", "100m", limit="2"), qos="LSE")
    node = PlannedNode(server(cores=16, threads=1)).run(mysql)
    assert (node.cpus("mysql"), node.cpus("mysql", "exporter")) == ("1-10", "0,11-15")


def test_daemons_on_efficiency_cores_and_the_app_on_performance_cores():
    # https://github.com/kubernetes/kubernetes/issues/106157
    node = PlannedNode(hybrid()).run(
        pod("main", "2"),
        pod("frugal", "2", core_type="atom"),
        pod("daemon", "100m", core_type="efficiency"),
        pod("batch", core_type="performance"),
    )
    assert [node.cpus(name) for name in node.pods] == ["2-3", "8-9", "10-15", "0-1,4-7"]


@pytest.mark.parametrize("core_type", ["efficiency", "atom"])
def test_a_core_type_is_ignored_where_all_cores_are_alike(core_type):
    node = PlannedNode(EIGHT).run(
        pod("small", "2", core_type=core_type), pod("big", "9", core_type=core_type)
    )
    assert node.cpus("small") == "1-2" and not node.placed("big").refused


def test_a_shared_container_whose_core_type_is_all_taken():
    node = PlannedNode(hybrid()).run(pod("all", "8", core_type="atom"))
    node.run(pod("daemon", "1m", core_type="atom"))
    placed = node.placed("daemon")
    assert (placed.unmet, placed.refused) == ("the LS pool, CPUs 0-7, has no atom cores", True)
    assert node.cpus("daemon") == "0-7"
    ended = pod("daemon", "1m", core_type="atom") | {"status": {"phase": "Succeeded"}}
    assert not node.run(ended).placed("daemon").unmet


def test_isolated_cpus_go_only_to_those_who_ask():
    node = PlannedNode(ISOLATING).run(
        pod("a", "6"), pod("b", "1", isolated="true"), pod("c", "2", isolated="true")
    )
    assert not node.placed("a").pinned and node.cpus("b") == "6"
    assert node.placed("c").unmet.endswith("it asks for isolated CPUs, of which this node has 2")


@pytest.mark.parametrize(
    ("options", "refused"),
    [
        ({}, False),
        ({"numa": "distribute", "cores": "spread"}, False),
        ({"core_type": "typo"}, False),
        ({"qos": "LSE"}, True),
        ({"qos": "LSR"}, True),
        ({"numa": "single"}, True),
        ({"cores": "whole"}, True),
        ({"core_type": "performance"}, True),
        ({"memory": "bind"}, True),
        ({"isolated": "true"}, True),
        ({"qos": "LSE", "spec": {"priorityClassName": "system-node-critical"}}, False),
        ({"qos": "LSE", "annotations": {"kubernetes.io/config.mirror": "static"}}, False),
    ],
    ids=str,
)
def test_what_does_not_fit_runs_as_ls_and_only_a_hard_request_is_refused(options, refused):
    placed = PlannedNode(hybrid()).run(pod("big", "16", **options)).placed("big")
    assert (placed.qos, str(placed.cpus), placed.refused) == (
        "LS",
        "0-7" if "performance" in options.values() else "0-15",
        refused,
    )
    assert placed.unmet.startswith("cannot allocate 16 CPUs")


def test_once_nothing_can_be_refused_not_even_what_was_planned_before_is():
    node = PlannedNode(hybrid()).run(
        pod("hog", "8", core_type="efficiency"),
        pod("big", "16", qos="LSE"),
        pod("pooled", "100m", core_type="efficiency"),
    )
    after = plan(node.capacity, node.plan.pods, node.assignments, before=node.plan, can_refuse=False)
    assert [placement.refused for _, placement in node.plan if placement.unmet] == [True, True]
    assert [placement.refused for _, placement in after if placement.unmet] == [False, False]


def test_the_policys_placement_is_for_pods_that_do_not_say():
    node = PlannedNode(server(), placement={"cores": "whole"}).run(pod("a", "1"), pod("b", "1", cores="pack"))
    assert node.placed("a").refused and node.placed("b").pinned


def test_waiting_containers_are_pinned_oldest_first_and_a_pod_with_no_age_is_the_newest():
    ages = {"unheard-of": "", "young": "2026-01-02T00:00:00Z", "old": "2026-01-01T00:00:00Z"}
    pods = [classified_pod(pod(name, "4"), created=created) for name, created in ages.items()]
    assert list(plan(NodeCapacity.empty(EIGHT, Policy()), pods, {}).assignments) == [("default/old", "app")]


def test_a_waiting_container_neither_evicts_nor_blocks_a_younger_one():
    node = PlannedNode(EIGHT).run(pod("first", "4"), pod("waits", "6"), pod("young", "2"))
    assert node.delete("first").cpus("young") == "5-6" and not node.placed("waits").pinned
    assert node.delete("young").cpus("waits") == "1-6"


def test_a_static_pod_and_its_mirror_count_once():
    mirror = classified_pod(pod("etcd", "2", annotations={"kubernetes.io/config.mirror": "hash"}))
    assignments = {("hash", "app"): Assignment(cpus("1-2"))}
    planned = plan(
        NodeCapacity.empty(EIGHT, Policy()),
        [classified_pod(pod("etcd", "2"), uid="hash"), mirror],
        assignments,
    )
    assert (planned.assignments, str(planned.capacity.free)) == (assignments, "3-7")


def test_an_account_of_what_others_pinned_places_nobody():
    assignments = {("default/theirs", "app"): Assignment(cpus("0,5"))}
    pods = map(classified_pod, [pod("theirs", "2"), pod("unpinned", "2"), pod("be")])
    account = current_plan(NodeCapacity.empty(EIGHT, Policy()), pods, assignments)
    assert [(owner.pod.name, str(placed.cpus)) for owner, placed in account] == [("theirs", "0,5")]
    assert str(account.capacity.shared) == "1-4,6-7"
