"""CPUs land beside a container's memory and the rest of its pod."""

from dataclasses import replace

import pytest

from corepin import CPUSet
from corepin.topology import NumaNode
from dev.machines import GIB, server
from dev.manifests import container, pod
from tests.unit.planned_node import PlannedNode

FOUR_NODES = server(sockets=2, nodes=2, threads=1, memory=16 * GIB)  # CPUs 0-3, 4-7, 8-11 and 12-15


def changed(node_id, **changes):
    nodes = (replace(node, **changes) if node.id == node_id else node for node in FOUR_NODES.nodes)
    return replace(FOUR_NODES, nodes=tuple(nodes))


def where(node, name, container="app"):
    return node.cpus(name, container), str(node.placed(name, container).mems)


def test_cpus_go_where_the_memory_request_still_fits():
    node = PlannedNode(FOUR_NODES).run(*(pod(name, container(cpu="1", memory="10Gi")) for name in "ab"))
    assert [where(node, name) for name in "ab"] == [("1", ""), ("4", "")]


def test_cpus_go_where_the_hugepages_are():
    dpdk = container(cpu="2")
    dpdk["resources"]["limits"]["hugepages-1Gi"] = "2Gi"
    node = PlannedNode(changed(2, hugepages={"hugepages-1Gi": 4 * GIB})).run(pod("dpdk", dpdk, memory="bind"))
    assert where(node, "dpdk") == ("8-9", "2")


def test_memory_that_outgrows_a_node_is_bound_to_the_closest_too():
    node = PlannedNode(changed(1, memory=GIB)).run(
        pod("db", container(cpu="2", memory="20Gi"), memory="bind")
    )
    assert where(node, "db") == ("8-9", "2-3")


@pytest.mark.parametrize(("memory", "options"), [("65Gi", {}), ("17Gi", {"numa": "single"})])
def test_memory_that_fits_nowhere_matters_only_if_it_is_to_be_bound(memory, options):
    hungry = container(cpu="2", memory=memory)
    node = PlannedNode(FOUR_NODES).run(
        pod("bound", hungry, memory="bind", **options), pod("free", hungry, **options)
    )
    assert node.placed("bound").unmet.startswith(f"cannot bind {memory} memory to")
    assert "16Gi memory on node 0" in node.placed("bound").unmet
    assert where(node, "free") == ("1-2", "")


def test_memory_is_never_bound_to_a_node_that_has_none():
    # https://github.com/kubernetes-sigs/scheduler-plugins/issues/626
    node = PlannedNode(changed(1, memory=0)).run(pod("db", "7", memory="bind"))
    assert where(node, "db") == ("8-14", "2-3")


def test_memory_is_not_bound_to_a_gpus_node():
    machine = server(memory=GIB)
    machine = replace(machine, nodes=(*machine.nodes, NumaNode(250, CPUSet(), {0: 80}, 64 * GIB)))
    assert (
        PlannedNode(machine)
        .run(pod("db", container(cpu="2", memory="2Gi"), memory="bind"))
        .placed("db")
        .refused
    )


def test_an_init_container_may_use_the_memory_that_the_app_needs_after_it():
    init, app = (container(name, "2", memory="12Gi") for name in ("init", "app"))
    node = PlannedNode(server(memory=16 * GIB)).run(pod("db", app, init=(init,), memory="bind"))
    assert where(node, "db", "init") == where(node, "db") == ("1,5", "0")


def test_a_pods_containers_go_to_a_node_that_holds_them_all():
    node = PlannedNode(FOUR_NODES).run(pod("db", "2", container("log", "2")))
    assert (node.cpus("db"), node.cpus("db", "log")) == ("4-5", "6-7")
