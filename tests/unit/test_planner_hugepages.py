"""Hugepages are counted as the kernel takes them."""

from dataclasses import replace

import pytest

from corepin.planner.status import capacity_of, mapped_pages_of, report
from corepin.topology.numa import mapped_hugepages
from dev.machines import GIB, server, with_hugepages, write, write_sysfs
from dev.manifests import container, pod
from tests.unit.planned_node import PlannedNode

PAGES = "hugepages-1Gi"
MACHINE = with_hugepages(server(sockets=2, cores=8, threads=1), PAGES, 4 * GIB)


def asking(name, pages, cpu="2", **options):
    app = container(cpu=cpu)
    app["resources"]["limits"][PAGES] = f"{pages}Gi"
    return pod(name, app, **options)


def bound(name, pages):
    return asking(name, pages, memory="bind", numa="single")


def mapping(node, *pages):
    node.mapped_pages = {zone: {PAGES: count * GIB} for zone, count in enumerate(pages) if count}
    return node.replan()


def free(node):
    return [amounts[PAGES] // GIB for amounts in node.plan.capacity.memory.values()]


def test_pages_that_the_host_has_mapped_are_not_promised():
    node = mapping(PlannedNode(MACHINE), 3, 0).run(bound("a", 2))
    assert (str(node.placed("a").mems), free(node)) == ("1", [1, 2])
    assert "1Gi hugepages-1Gi on node 0" in node.run(bound("b", 3)).placed("b").unmet


def test_a_pinned_containers_pages_count_once():
    node = PlannedNode(MACHINE).run(bound("a", 2)).update("a", "app", running=True)
    assert free(node) == free(mapping(node, 2, 0)) == [2, 4]
    assert str(node.run(bound("b", 2)).placed("b").mems) == "0"


@pytest.mark.parametrize("is_running", [False, True])
def test_pages_stay_promised_until_their_container_maps_them(is_running):
    node = mapping(PlannedNode(MACHINE).run(asking("switch", 2, cpu="500m")), 2, 0).run(bound("a", 2))
    assert str(node.update("a", "app", running=is_running).placed("a").mems) == "0"
    assert str(node.run(bound("b", 2)).placed("b").mems) == "1"


def test_a_running_container_keeps_its_place_when_others_take_its_pages():
    node = PlannedNode(MACHINE).run(bound("a", 4), asking("switch", 4, cpu="500m"))
    before = node.update("a", "app", running=True).placed("a")
    assert mapping(node, 4, 0).placed("a") == before
    assert node.update("a", "app", request=3000, limit=3000).placed("a").mems == before.mems


def test_a_container_that_ran_before_it_was_pinned_may_hold_the_pages_itself():
    node = mapping(PlannedNode(MACHINE).run(asking("switch", 4, cpu="500m")), 4, 4).run(bound("a", 4))
    assert node.placed("a").unmet
    assert node.update("a", "app", running=True).placed("a").pinned
    assert node.run(bound("b", 4)).update("b", "app", running=True).placed("b").unmet


def test_mapped_pages_in_a_zone_of_unknown_size_fail_no_plan():
    machine = replace(MACHINE, nodes=(MACHINE.nodes[0], replace(MACHINE.nodes[1], memory=None)))
    node = mapping(PlannedNode(machine), 4, 4).run(bound("a", 4))
    assert str(node.update("a", "app", running=True).placed("a").mems) == "0"


@pytest.mark.parametrize("memory", ["bind", "free"])
def test_pages_come_from_the_zone_of_the_cpus_first_and_then_from_others(memory):
    node = PlannedNode(MACHINE).run_with_gpus(asking("a", 6, memory=memory), app=[1])
    assert (node.cpus("a"), free(node)) == ("8-9", [2, 0])


def test_the_status_has_what_is_free_and_what_is_mapped():
    node = mapping(PlannedNode(MACHINE), 3, 0)
    status = report(node.plan, mapped=node.mapped_pages)
    assert capacity_of(status).memory[0][PAGES] == GIB
    assert mapped_pages_of(status) == node.mapped_pages


def test_mapped_pages_are_read_from_sysfs(tmp_path):
    write_sysfs(tmp_path, MACHINE)
    write(tmp_path / "sys/devices/system/node/node1/hugepages/hugepages-1048576kB/free_hugepages", 1)
    assert mapped_hugepages(str(tmp_path), MACHINE.nodes) == {1: {PAGES: 3 * GIB}}
