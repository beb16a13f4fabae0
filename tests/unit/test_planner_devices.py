"""A pod is placed as a whole, by all of its devices. The property tests compare with trying every subset."""

from collections import Counter
from dataclasses import replace
from itertools import combinations, permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corepin import CPUSet
from corepin.api.manifest import read_pod
from corepin.api.pod import Device
from corepin.api.policy import Policy
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import classify
from corepin.planner.plan import plan
from corepin.planner.repack import better_places
from corepin.topology import NumaNode
from dev.machines import GIB, server
from dev.manifests import container, pod
from tests.unit.planned_node import PlannedNode
from tests.unit.strategies import subsets, topologies

FOUR_ZONES = server(sockets=2, nodes=2, threads=1, memory=16 * GIB)  # CPUs 0-3, 4-7, 8-11 and 12-15


def with_gpu_memory(machine, beside, zone=250, memory=16 * GIB):
    nodes = [
        replace(n, distances={**n.distances, zone: 80 if n.id == beside else 120}) for n in machine.nodes
    ]
    gpu = NumaNode(zone, CPUSet(), {n.id: n.distances[zone] for n in nodes} | {zone: 10}, memory)
    return replace(machine, nodes=(*nodes, gpu))


def by_zone(machine, cpus):
    return {node.id: len(node.cpus & cpus) for node in machine.nodes_of(cpus)}


@st.composite
def nodes(draw):
    """Returns the capacity of a partly used machine, and the ids of its zones with CPUs."""
    machine = draw(topologies(max_cores=8, threads=(2, 1), hybrid=False))
    empty = NodeCapacity.empty(machine, Policy())
    free = empty.free - (draw(subsets(machine.cpus)) & draw(subsets(machine.cpus)))
    return replace(empty, free=CPUSet.of(list(free)[:11])), [n.id for n in machine.nodes if n.cpus]


def placed(capacity, containers, **options):
    """`containers` maps names to a CPU count and the zones of GPUs. Returns the assignments by name."""
    manifest = pod("p", *(container(name, str(cpus)) for name, (cpus, _) in containers.items()), **options)
    gpus = {
        c: [Device("gpu", f"{c}{n}", (z,)) for n, z in enumerate(zones)]
        for c, (_, zones) in containers.items()
    }
    planned = plan(capacity, [classify(read_pod(manifest).with_devices(gpus))], {})
    return {name: assignment for (_, name), assignment in planned.assignments.items()}


def every_set(capacity, count, cores):
    whole = [core for core in capacity.topology.cores if core <= capacity.free]
    for cpus in map(CPUSet.of, combinations(capacity.free, count)):
        if cores != "whole" or cpus == CPUSet.union(core for core in whole if core & cpus):
            yield cpus


@settings(max_examples=200)
@given(nodes(), st.data(), st.sampled_from(["pack", "single"]), st.sampled_from(["pack", "whole", "spread"]))
def test_a_container_takes_the_fewest_of_its_devices_zones_and_those_with_the_most(node, data, numa, cores):
    (capacity, ids), count = node, data.draw(st.integers(1, 6))
    gpus = Counter(data.draw(st.lists(st.sampled_from(ids), min_size=1, max_size=5)))

    def rank(cpus):
        zones = by_zone(capacity.topology, cpus)
        return not zones.keys() <= gpus.keys(), len(zones), -sum(gpus[zone] for zone in zones)

    valid = [cpus for cpus in every_set(capacity, count, cores) if numa == "pack" or rank(cpus)[1] == 1]
    got = placed(capacity, {"app": (count, list(gpus.elements()))}, numa=numa, cores=cores).get("app")
    assert got.cpus in valid if valid else got is None
    if valid and not (best := min(map(rank, valid)))[0]:
        assert rank(got.cpus) == best


@settings(max_examples=200)
@given(nodes(), st.data(), st.sampled_from(["pack", "spread"]))
def test_distribute_covers_the_devices_zones_as_evenly_as_they_allow(node, data, cores):
    (capacity, ids), count = node, data.draw(st.integers(1, 8))
    gpus = data.draw(st.lists(st.sampled_from(ids), min_size=1, max_size=5))

    def rank(cpus):
        shares = [by_zone(capacity.topology, cpus).get(zone, 0) for zone in set(gpus)]
        return -sum(shares), sorted(shares, reverse=True)

    valid = list(every_set(capacity, count, cores))
    got = placed(capacity, {"app": (count, gpus)}, numa="distribute", cores=cores).get("app")
    assert rank(got.cpus) == min(map(rank, valid)) if valid else got is None


@given(nodes(), st.data(), st.sampled_from(["pack", "single", "distribute"]))
def test_the_order_of_a_pods_containers_makes_no_difference(node, data, numa):
    capacity, ids = node
    one = st.tuples(st.integers(1, 3), st.lists(st.sampled_from(ids), max_size=2))
    containers = [(name, data.draw(one)) for name in "abc"]
    first, *others = (placed(capacity, dict(order), numa=numa) for order in permutations(containers))
    assert all(other == first for other in others)


@settings(max_examples=200)
@given(nodes(), st.data())
def test_a_container_without_a_device_joins_the_one_that_has_some(node, data):
    capacity, ids = node
    gpus = list(data.draw(st.sets(st.sampled_from(ids), min_size=1, max_size=3)))
    helper, model = data.draw(st.integers(1, 3)), data.draw(st.integers(1, 3))
    got = placed(capacity, {"helper": (helper, []), "model": (model, gpus)})
    together = every_set(capacity, helper + model, "pack")
    if any(
        len(zones := by_zone(capacity.topology, cpus)) == 1 and zones.keys() <= {*gpus} for cpus in together
    ):
        [zone] = by_zone(capacity.topology, got["helper"].cpus | got["model"].cpus)
        assert zone in gpus


@given(nodes(), st.data(), st.sampled_from(["pack", "single", "distribute"]))
def test_bound_memory_is_the_zones_of_the_cpus_and_the_devices_own(node, data, numa):
    capacity, ids = node
    machine = with_gpu_memory(capacity.topology, beside := data.draw(st.sampled_from(ids)))
    capacity = replace(NodeCapacity.empty(machine, Policy()), free=capacity.free)
    count = data.draw(st.integers(1, 4))
    if got := placed(capacity, {"app": (count, [250])}, memory="bind", numa=numa).get("app"):
        assert set(got.mems) == {250, *by_zone(machine, got.cpus)}
    if by_zone(machine, capacity.free).get(beside, 0) >= count:
        assert by_zone(machine, got.cpus) == {beside: count}


@pytest.mark.parametrize(
    ("size", "memory", "expected"),
    [("2", "1Gi", "12-13"), ("2", "20Gi", "12-13"), ("6", "1Gi", "8-9,12-15")],
    ids=["in its zone", "even if the memory fits better elsewhere", "and the rest in the closest"],
)
def test_cpus_go_beside_the_device(size, memory, expected):
    node = PlannedNode(FOUR_ZONES).run_with_gpus(pod("gpu", container(cpu=size, memory=memory)), app=[3])
    assert node.cpus("gpu") == expected


def test_a_container_larger_than_its_devices_zone_still_fills_it():
    machine = server(sockets=4, cores=8, threads=1)
    node = PlannedNode(machine).run_with_gpus(pod("gpu", "10"), app=[2])
    assert by_zone(machine, node.placed("gpu").cpus)[2] == 8


def test_a_container_that_spills_leaves_its_neighbours_zone_to_it():
    manifest = pod("pair", container("large", "6"), container("small", "4"))
    node = PlannedNode(FOUR_ZONES).run_with_gpus(manifest, large=[3], small=[2])
    assert node.cpus("pair", "small") == "8-11"


def test_a_pinned_helper_goes_beside_the_device_of_a_container_in_the_pool():
    manifest = pod("p", container("helper", "2"), container("model", "500m"))
    assert PlannedNode(FOUR_ZONES).run_with_gpus(manifest, model=[2]).cpus("p", "helper") == "8-9"


def test_whole_cores_are_distributed_by_the_core():
    machine = server(sockets=4)
    node = PlannedNode(machine).run_with_gpus(
        pod("p", "8", numa="distribute", cores="whole"), app=[1, 2, 2, 3]
    )
    assert by_zone(machine, node.placed("p").cpus) == {1: 2, 2: 4, 3: 2}


@pytest.mark.parametrize(("numa", "grown"), [("distribute", {1: 3, 3: 3}), ("pack", {1: 4, 3: 2})])
def test_a_resize_stays_beside_the_devices(numa, grown):
    node = PlannedNode(FOUR_ZONES).run_with_gpus(pod("p", "2", numa=numa), app=[1, 1, 3])
    small = node.placed("p").cpus
    large = node.update("p", "app", request=6000, limit=6000).placed("p").cpus
    assert small <= large and by_zone(FOUR_ZONES, large) == grown
    shrunk = node.update("p", "app", request=2000, limit=2000).placed("p").cpus
    assert shrunk <= large and by_zone(FOUR_ZONES, shrunk) == by_zone(FOUR_ZONES, small)


def test_a_running_container_gains_its_gpus_memory_without_moving():
    node = PlannedNode(with_gpu_memory(FOUR_ZONES, beside=3)).run(pod("cuda", "2", memory="bind"))
    placement = node.update("cuda", "app", attached=(Device("gpu", "a", (250,)),)).placed("cuda")
    assert (str(placement.cpus), str(placement.mems)) == ("1-2", "0,250")


def test_a_gpus_memory_is_neither_counted_as_the_containers_nor_bound_while_it_is_offline():
    hungry = pod("cuda", container(cpu="2", memory="20Gi"), memory="bind", numa="single")
    assert PlannedNode(with_gpu_memory(FOUR_ZONES, 3)).run_with_gpus(hungry, app=[250]).placed("cuda").refused
    node = PlannedNode(with_gpu_memory(FOUR_ZONES, 3, memory=0))
    assert str(node.run_with_gpus(pod("cuda", "2", memory="bind"), app=[250]).placed("cuda").mems) == "3"


def test_a_container_stays_when_its_gpus_memory_goes_offline():
    node = PlannedNode(with_gpu_memory(FOUR_ZONES, 3)).run_with_gpus(pod("first", "2"), app=[3])
    node.run_with_gpus(pod("cuda", "2", memory="bind"), app=[250]).delete("first")
    placement = node.become(with_gpu_memory(FOUR_ZONES, 3, memory=0)).placed("cuda")
    assert (str(placement.cpus), str(placement.mems)) == ("14-15", "3")


def test_a_zone_that_the_machine_lacks_is_ignored():
    assert PlannedNode(FOUR_ZONES).run_with_gpus(pod("p", "2"), app=[9]).cpus("p") == "1-2"


def test_repack_takes_no_container_away_from_its_devices():
    node = PlannedNode(FOUR_ZONES, pinning={"repack": True}).run(pod("a", "3"), pod("b", "4"))
    node.run(pod("c", "2")).run_with_gpus(pod("d", "2"), app=[3]).run_with_gpus(pod("gpu", "4"), app=[2, 3])
    node.update("gpu", "app", running=True).delete("b")
    assert len(by_zone(FOUR_ZONES, node.placed("gpu").cpus)) == 2
    assert not better_places(node.capacity, node.plan)
    assert better_places(node.capacity, node.update("gpu", "app", attached=()).plan)
