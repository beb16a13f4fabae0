from dataclasses import replace

import pytest

from corepin.api.policy import Policy
from corepin.kube import nrt
from corepin.kube.node import Node
from corepin.planner.capacity import NodeCapacity
from corepin.planner.device_status import ResourceInfo
from corepin.planner.plan import plan
from corepin.planner.status import report
from corepin.topology import CPUSet, NumaNode
from dev.machines import GIB, server


def zones(policy, ids, without_cpus=(), devices=frozendict()):
    machine = server(sockets=len(ids))
    cpus = dict(zip(ids, machine.sockets, strict=True)) | dict.fromkeys(without_cpus, CPUSet())
    nodes = tuple(NumaNode(n, cpus[n], {to: 10 + 10 * (to != n) for to in cpus}, GIB) for n in sorted(cpus))
    status = report(plan(NodeCapacity.empty(replace(machine, nodes=nodes), Policy()), [], {}), devices)
    return nrt.document(Node("n", "u", {}, 0), status, policy, "container", [])["zones"]


@pytest.mark.parametrize(
    ("pods", "digest"),
    [
        ("ns3/n2 ns1/n1 ns1/n2 ns2/n1 ns3/n1", "b92008c14168b3a6"),
        ("", "ef46db3751d8e999"),
        ("default/a", "73ac1f6debaedf3d"),
    ],
)
def test_the_fingerprint_is_the_schedulers(pods, digest):
    assert nrt.fingerprint(name.split("/") for name in pods.split()) == f"pfp0v001{digest}"


def test_zones_that_the_scheduler_cannot_take_are_left_out():
    """https://github.com/kubernetes/kubernetes/issues/135541"""
    listed = zones("best-effort", [0, 2, 64], without_cpus=[1, *range(3, 34)])
    assert [zone["name"] for zone in listed] == ["node-0", "node-1", "node-2"]
    assert [cost["name"] for cost in listed[0]["costs"]] == ["node-0", "node-1", "node-2"]


def test_ids_are_positions_where_the_scheduler_uses_them_so():
    assert [zone["name"] for zone in zones("best-effort", [0, 8])] == ["node-0", "node-8"]
    assert [zone["name"] for zone in zones("single-numa-node", [0, 8])] == [f"node-{n}" for n in range(9)]


def test_every_zone_lists_every_resource():
    listed = zones("none", [0, 1], devices={1: {"example.com/gpu": ResourceInfo(2, 2, 1)}})
    assert [
        {resource["name"]: resource["available"] for resource in zone["resources"]} for zone in listed
    ] == [
        {"cpu": "7", "memory": "1Gi", "example.com/gpu": "0"},
        {"cpu": "8", "memory": "1Gi", "example.com/gpu": "1"},
    ]


def test_an_object_whose_zones_another_exporter_applied_is_not_ours():
    metadata = {"labels": nrt.LABELS, "managedFields": [{"manager": "corepin", "fieldsV1": {"f:zones": {}}}]}
    assert nrt.is_ours({"metadata": metadata})
    metadata["managedFields"][0]["manager"] = "nfd-topology-updater"
    assert not nrt.is_ours({"metadata": metadata})
