"""A plan as a NodeTopology's status, and back. The planner's stateful test also plans on what comes back."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corepin import CPUSet
from corepin.api.node_topology import Status
from corepin.api.policy import Policy
from corepin.planner.capacity import NodeCapacity
from corepin.planner.device_status import ResourceInfo
from corepin.planner.plan import plan
from corepin.planner.status import capacity_of, report
from corepin.topology import NumaNode
from dev.machines import GIB, hybrid, server
from dev.manifests import container, pod
from tests.unit.planned_node import PlannedNode, classified_pod
from tests.unit.strategies import subsets, topologies


def resources(zone):
    return {
        resource.name: (resource.capacity, resource.allocatable, resource.available)
        for resource in zone.resources
    }


def test_a_hybrid_node_with_one_pinned_pod():
    status = report(
        PlannedNode(hybrid()).run(pod("db-0", container("db", "2", "1Gi"), namespace="shop")).plan
    )
    dumped = status.dump()
    assert dumped["cores"] == ["0-1", "2-3", "4-5", "6-7", *map(str, range(8, 16))]
    assert dumped["coreTypes"][0] == {"name": "core", "cpus": "0-7", "tier": "performance"}
    assert dumped["attributes"] == [
        {"name": "cpu_atom", "value": "8-15"},
        {"name": "cpu_core", "value": "0-7"},
    ]
    assert dumped["zones"][0]["costs"] == [{"name": "node-0", "value": 10}]
    assert dumped["pools"] == {"reserved": "0", "shared": "0-1,4-15", "bestEffort": "0-1,4-15"}
    assert dumped["assignments"] == [
        {
            "namespace": "shop",
            "pod": "db-0",
            "uid": "shop/db-0",
            "container": "db",
            "qosClass": "LSE",
            "cpus": "2-3",
        }
    ]
    assert dumped["summary"] == {
        "cpus": 16,
        "sockets": 1,
        "zones": 1,
        "coreTypes": "core:8,atom:8",
        "free": 13,
        "pinned": 2,
    }
    assert resources(status.zones[0]) == {
        "cpu": ("16", "15", "13"),
        "memory": ("32Gi", "32Gi", "31Gi"),
        "corepin.dev/cpu-core": ("8", "7", "5"),
        "corepin.dev/cpu-atom": ("8", "8", "8"),
    }


def test_zones_with_and_without_cpus_hugepages_and_devices():
    # https://github.com/kubernetes-sigs/node-feature-discovery/issues/1286
    machine = server(memory=8 * GIB)
    nodes = (
        replace(machine.nodes[0], hugepages={"hugepages-1Gi": 2 * GIB}),
        NumaNode(250, CPUSet(), {}, GIB),
    )
    status = report(
        PlannedNode(replace(machine, nodes=nodes)).plan, {250: {"example.com/gpu": ResourceInfo(2, 2, 1)}}
    )
    assert (status.core_types, status.attributes) == ([], [])
    assert {zone.name: resources(zone) for zone in status.zones} == {
        "node-0": {"cpu": ("8", "7", "7"), "memory": ("8Gi", "6Gi", "6Gi"), "hugepages-1Gi": ("2Gi",) * 3},
        "node-250": {"memory": ("1Gi",) * 3, "hugepages-1Gi": ("0",) * 3, "example.com/gpu": ("2", "2", "1")},
    }


def test_a_cpu_that_an_init_container_borrows_is_listed_once():
    node = PlannedNode(server(threads=1)).run(pod("db", "3", init=(container("init", "1"),)))
    assert [(entry.container, str(entry.cpus)) for entry in report(node.plan).assignments] == [
        ("init", "1"),
        ("app", "2-3"),
    ]


@pytest.mark.parametrize("running", [False, True])
def test_a_waiting_container_is_refused_only_until_it_runs(running):
    node = PlannedNode(server()).run(pod("db", "9", qos="LSE")).update("db", "app", running=running)
    [waiting] = report(node.plan).waiting
    assert (waiting.pod, waiting.refused) == ("db", not running) and "only 7 CPUs free" in waiting.reason


@given(topologies(), st.data())
def test_a_status_describes_exactly_the_capacity_that_is_left_in_any_order(machine, data):
    spare = subsets(CPUSet.of(list(machine.cpus)[1:]))
    machine, fenced = replace(machine, isolated=data.draw(spare)), data.draw(spare) & data.draw(spare)
    pods = [
        pod("lse", "2", memory="bind"),
        pod("lsr", "1", qos="LSR"),
        pod("dpdk", "1", qos="LSR", isolated="true"),
    ]
    planned = plan(
        NodeCapacity.empty(machine, Policy.read("p", {"priority": 1}), fenced=fenced),
        map(classified_pod, pods),
        {},
        1,
    )
    published = json.loads(json.dumps(report(planned).dump()))
    published["zones"].reverse()
    for zone in published["zones"]:
        zone["costs"].reverse()
    assert capacity_of(Status.model_validate(published)) == planned.capacity


def test_a_long_queue_is_cut_to_its_oldest_and_counted():
    steps = tuple(container(f"step-{n}", "99") for n in range(99))
    mirror = {"kubernetes.io/config.mirror": "x" * 200_000}
    pods = [pod("static", "2", annotations=mirror), *(pod(f"{n:0>253}", "99", init=steps) for n in range(20))]
    planned = plan(NodeCapacity.empty(server(), Policy()), map(classified_pod, pods), {})
    status = report(planned)
    assert len(json.dumps(status.dump())) < 150_000
    queue = [(owner.pod.name, placed.request.container.name) for owner, placed in planned if placed.unmet]
    assert [(entry.pod, entry.container) for entry in status.waiting] == queue[: len(status.waiting)] != []
    assert len(status.waiting) + status.waiting_omitted == 2000
    assert "waitingOmitted" not in report(PlannedNode(server()).run(pod("waits", "99")).plan).dump()
