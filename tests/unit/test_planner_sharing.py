"""Who may be pinned, what the pools keep, and when a running container moves."""

from dataclasses import replace

import pytest

from corepin import CPUSet
from corepin.api.manifest import read_pod
from corepin.planner.plan import notices
from corepin.planner.repack import better_places
from corepin.planner.shortages import shortages
from corepin.planner.status import capacity_of, report
from dev.machines import hybrid, server, without
from dev.manifests import container, pod
from tests.unit.planned_node import PlannedNode

EIGHT = server(cores=8, threads=1)
TWO_ZONES = server(sockets=2, cores=8, threads=1)
STRICT = {"count": 4, "strict": True}


def shared(name, cpu, **options):
    return pod(name, container(cpu=cpu, limit=""), **options)


def started(node, *manifests):
    for manifest in manifests:
        name = manifest["metadata"]["name"]
        node.run(manifest).update(name, "app", id=name, running=True)
    return node


def problems(node, node_reserves=16):
    return dict(shortages(node.capacity, node.plan, node_reserves))


@pytest.mark.parametrize(
    ("pinning", "options", "qos", "warned"),
    [
        ({"pods": "labelled"}, {}, "LS", False),
        ({"pods": "labelled"}, {"numa": "single"}, "LS", True),
        ({"pods": "labelled"}, {"qos": "LSR"}, "LSR", False),
        ({"namespaces": ["db"]}, {}, "LS", False),
        ({"namespaces": ["db"]}, {"qos": "LSE"}, "LS", True),
        ({"namespaces": ["db"]}, {"namespace": "db"}, "LSE", False),
        ({"namespaces": ["db"], "pods": "labelled"}, {"namespace": "db"}, "LS", False),
    ],
)
def test_who_is_pinned(pinning, options, qos, warned):
    node = PlannedNode(EIGHT, pinning=pinning).run(pod("one", "2", **options))
    placed = node.placed("one")
    assert (placed.qos, placed.unmet, len(placed.cpus)) == (qos, "", 8 if qos == "LS" else 2)
    found = notices(EIGHT, node.capacity.policy, node.plan.pods[0])
    assert [notice.reason for notice in found] == ["NotPinned"] * warned


@pytest.mark.parametrize(
    ("policy", "others", "most", "cause"),
    [
        ({"pinning": {"minShared": 4}}, [], 12, "with 3, and pinning.minShared is 4"),
        ({"reserved": STRICT}, [shared("web", "4600m")], 7, "with 4, and its containers request 4.6"),
        ({"pinning": {"pods": "labelled"}}, [pod("plain", "3")], 13, "with 2, and its containers request 3"),
        ({}, [pod("vm", "3", spec={"runtimeClassName": "kata"})], 13, "with 2, and its containers request 3"),
        ({"reserved": STRICT}, [shared("dns", "3", qos="SYSTEM", namespace="kube-system")], 11, "empty"),
        ({"reserved": STRICT}, [shared("done", "9") | {"status": {"phase": "Failed"}}], 11, "empty"),
        ({"reserved": STRICT}, [pod("waits", "20")], 11, "empty"),
    ],
)
def test_a_grant_leaves_the_pool_what_it_needs(policy, others, most, cause):
    node = PlannedNode(TWO_ZONES, **policy).run(*others, pod("db", str(most + 1), qos="LSE"))
    assert node.placed("db").unmet.endswith(f"that would leave the shared pool {cause}")
    assert capacity_of(report(node.plan)).requests == node.plan.capacity.requests
    assert node.run(pod("db", str(most), qos="LSE")).placed("db").pinned and not problems(node)


def test_an_init_container_in_the_pool_counts_only_beyond_its_pods_own_cpus():
    init = container("init", "6500m")
    node = PlannedNode(EIGHT).run(pod("db", "6", init=(init,)), shared("web", "1500m"))
    assert node.placed("db").pinned and not problems(node)


@pytest.mark.parametrize("names", [("performance", "performance"), ("performance", "core")])
def test_a_grant_steers_clear_of_the_core_type_that_the_pool_needs(names):
    node = PlannedNode(hybrid()).run(
        *(shared(f"fast-{n}", "3", core_type=name) for n, name in enumerate(names))
    )
    assert len(node.run(pod("anywhere", "7")).placed("anywhere").cpus) == 7
    assert len(node.placed("fast-0").cpus) >= 6
    unmet = node.run(pod("picky", "3", core_type="performance")).placed("picky").unmet
    assert "part of the shared pool with 5, and its containers request 6" in unmet


def test_a_container_grows_around_the_core_type_that_the_pool_needs():
    node = started(PlannedNode(hybrid()), pod("db", "2"), shared("fast", "6", core_type="performance"))
    before = node.placed("db").cpus
    after = node.update("db", "app", request=4000, limit=4000).placed("db").cpus
    assert before < after and len(after) == 4 and len(node.placed("fast").cpus) == 6


def test_later_pods_and_a_higher_minimum_unpin_nobody_and_are_reported():
    node = started(PlannedNode(EIGHT), pod("db", "5"))
    assert node.run(shared("web", "4500m")).cpus("db") == "1-5"
    assert problems(node)["PoolOverbooked"].startswith(
        "the shared pool has 3 CPUs, but its containers request 4.5"
    )
    assert len(node.become(without(EIGHT, CPUSet.of([5]))).placed("db").cpus) == 5
    assert len(node.update("db", "app", request=4000, limit=4000).placed("db").cpus) == 4
    assert node.delete("web").adopt(pinning={"minShared": 6}).placed("db").pinned
    assert "minShared is 6; lower it to 3" in problems(node)["PoolOverbooked"]


@pytest.mark.parametrize(
    ("strict", "held_back", "reported"), [(True, 3, True), (True, 4, False), (False, 0, False)]
)
def test_a_strict_reservation_that_the_scheduler_does_not_know_is_reported(strict, held_back, reported):
    node = PlannedNode(TWO_ZONES, reserved={"count": 4, "strict": strict})
    assert list(problems(node, held_back)) == ["ReservationTooLarge"] * reported


def test_an_overbooked_reserved_pool_is_reported():
    node = PlannedNode(EIGHT, reserved={"count": 1}).run(
        shared("dns", "1500m", qos="SYSTEM", namespace="kube-system")
    )
    assert problems(node)["PoolOverbooked"].startswith("SYSTEM containers request 1.5, and have 1 CPU")


def test_a_running_container_keeps_a_reserved_cpu_until_it_can_be_replaced():
    node = started(
        PlannedNode(TWO_ZONES), pod("left", "7"), pod("poller", "7", numa="single"), pod("one", "1")
    )
    node.run(shared("dns", "100m", qos="SYSTEM", namespace="kube-system")).adopt(reserved={"cpus": "0,8"})
    assert (node.cpus("poller"), node.cpus("dns")) == ("8-14", "0")
    assert "default/poller keeps the reserved CPUs 8" in problems(node)["ReservationPending"]
    node.run(pod("younger", "1")).delete("one")
    assert (node.cpus("poller"), node.cpus("dns")) == ("9-15", "0,8") and not problems(node)


def test_the_pools_stay_on_strictly_reserved_cpus_while_all_others_are_pinned():
    node = started(PlannedNode(EIGHT), pod("db", "7"), shared("web", "100m"))
    node.adopt(reserved={"count": 1, "strict": True})
    assert (node.cpus("db"), node.cpus("web")) == ("1-7", "0") and "ReservationPending" in problems(node)
    assert node.delete("db").cpus("web") == "1-7"


@pytest.mark.parametrize(
    ("options", "moves"),
    [
        ({}, True),
        ({"interrupts": "away"}, False),
        ({"memory": "bind"}, False),
        ({"numa": "distribute"}, False),
    ],
)
def test_a_split_container_has_a_better_place_once_one_is_free(options, moves):
    node = PlannedNode(TWO_ZONES, tuning={"enabled": True})
    started(node, pod("old-a", "5"), pod("old-b", "6"), pod("surge", "4", **options))
    assert len(TWO_ZONES.nodes_of(node.placed("surge").cpus)) == 2
    assert not better_places(node.capacity, node.plan)
    places = better_places(node.capacity, node.delete("old-b").plan)
    assert {key[0]: str(place.cpus) for key, place in places.items()} == (
        {"default/surge": "8-11"} if moves else {}
    )
    assert not better_places(node.capacity, node.plan, staying=places)


def test_a_container_is_not_repacked_onto_slower_cores():
    machine = replace(hybrid(), caches=tuple(map(CPUSet.parse, ("0-3", "4-7", "8-15"))))
    node = started(PlannedNode(machine), pod("small", "2"), pod("other", "2"), pod("db", "3"))
    assert node.placed("db").cpus <= CPUSet.parse("0-7") and not node.placed("db").cpus <= machine.caches[0]
    assert not node.placed("db").cpus <= machine.caches[1] and not better_places(node.capacity, node.plan)


def test_a_released_container_runs_in_the_pool_and_its_neighbour_stays():
    node = PlannedNode(EIGHT).run(manifest := pod("db", container(cpu="2"), container("other", "1")))
    other = node.cpus("db", "other")
    node.pods["db"] = replace(read_pod(manifest), released=("app",))
    assert (node.replan().placed("db").qos, node.cpus("db", "other")) == ("LS", other)


@pytest.mark.parametrize(("repack", "zone"), [(False, 1), (True, 0)])
def test_under_repack_a_small_container_joins_the_other_small_ones_and_not_a_large_one(repack, zone):
    machine = server(sockets=2, cores=8)
    node = PlannedNode(machine, pinning={"repack": repack}).run(
        pod("a", "2"), pod("b", "2"), pod("large", "14")
    )
    assert node.run(pod("c", "2")).placed("c").cpus <= machine.nodes[zone].cpus
