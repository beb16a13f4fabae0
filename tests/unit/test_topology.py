"""Discovery, on sysfs trees that are odd in the ways that real ones are."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings

from corepin import CPUSet, Topology
from corepin.topology import DiscoveryError
from dev.machines import GIB, hybrid, server, without, write, write_sysfs
from tests.unit.strategies import topologies

CPU, NODE = "sys/devices/system/cpu", "sys/devices/system/node"
TWO_SOCKETS = server(sockets=2, cores=2)  # cores 0,4 and 1,5 on node 0; 2,6 and 3,7 on node 1


@pytest.fixture
def discover(tmp_path):
    """Writes a machine, then rewrites the files that match each pattern, or with None removes them."""

    def discover(changes, machine=TWO_SOCKETS):
        write_sysfs(tmp_path, machine)
        for pattern, value in changes.items():
            for path in list(tmp_path.glob(pattern)) if "*" in pattern else [tmp_path / pattern]:
                if value is None:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
                else:
                    write(path, value(path.read_text()) if callable(value) else value)
        return Topology.discover(tmp_path)

    return discover


def lists(groups):
    return [str(group) for group in groups]


def zones(machine):
    return {node.id: str(node.cpus) for node in machine.nodes}


def types(machine):
    return [(kind.name, str(kind.cpus), kind.tier) for kind in machine.core_types]


def cache(cpu, index, level, kind, cpus):
    folder = f"{CPU}/cpu{cpu}/cache/index{index}"
    return {f"{folder}/level": level, f"{folder}/type": kind, f"{folder}/shared_cpu_list": cpus}


@settings(max_examples=25)
@given(topologies(max_cores=6))
def test_any_uneven_machine_is_read_as_it_is(machine):
    with tempfile.TemporaryDirectory() as root:
        write_sysfs(Path(root), machine)
        assert Topology.discover(root) == machine


def each_cpu(file, value):
    return {f"{CPU}/cpu{cpu}/{file}": value(cpu) for cpu in range(8)}


HARMLESS = {
    "values end in a NUL": {"sys/**/*list": lambda text: f"{text}\0", f"{NODE}/online": "0-1\n\0"},
    "values end in two newlines": {"sys/**/*list": lambda text: text},
    "an empty list is (null)": {f"{CPU}/isolated": "      (null)"},
    "an empty list is a NUL": {f"{CPU}/isolated": "\0"},
    "other folders start with cpu": {f"{CPU}/cpufreq/boost": 1, f"{CPU}/cpuidle/current_driver": "none"},
    "other files lie among the nodes": {f"{NODE}/online": None, f"{NODE}/has_cpu": "0-1"},
    "only some CPUs have an online file": {f"{CPU}/cpu1/online": 1},
    "possible CPUs are absent": {f"{CPU}/possible": "0-127", f"{CPU}/offline": "8-127"},
    "lists name absent CPUs": {"sys/**/*list": lambda text: f"{text.strip()},100-103"},
    # https://github.com/google/cadvisor/issues/2798
    "core ids repeat": each_cpu("topology/core_id", lambda cpu: cpu % 2),
    "package ids are -1": each_cpu("topology/physical_package_id", lambda cpu: -1),
    "package ids are sparse": each_cpu("topology/physical_package_id", lambda cpu: (36, 8442)[cpu % 4 // 2]),
    "each core is a die": each_cpu("topology/die_id", lambda cpu: cpu % 4),
    "cache ids collide": each_cpu("cache/index3/id", lambda cpu: 16),
    "no cache information, so sockets stand in": {f"{CPU}/cpu*/cache": None},
    "other PMUs start with cpu": {"sys/devices/cpu/cpus": "0-3", "sys/devices/cpum_cf/cpus": "4-7"},
    "a PMU has no cpus file": {"sys/devices/cpu_core/cpus": "0-7", "sys/devices/cpu_atom/type": 8},
    "only frequencies differ": each_cpu("cpufreq/cpuinfo_max_freq", lambda cpu: 5_000_000 >> cpu % 2),
    "a PCI device has no node": {"sys/bus/pci/devices/10000:00:02.0/numa_node": -1},
}


@pytest.mark.parametrize("changes", HARMLESS.values(), ids=HARMLESS)
def test_oddities_that_change_nothing(discover, changes):
    assert discover(changes) == TWO_SOCKETS


def test_sets_given_only_as_masks_with_a_short_first_word(discover):
    machine = server(sockets=2, cores=17, threads=1)
    masks = {f"{NODE}/node0/cpumap": "0,0001ffff", f"{NODE}/node1/cpumap": "3,fffe0000"}
    masks |= {f"{CPU}/cpu17/cache/index3/shared_cpu_map": "0,fffe0000"}
    found = discover({f"{NODE}/*/cpulist": None, f"{CPU}/cpu17/cache/*/*list": None} | masks, machine)
    assert zones(found) == {0: "0-16", 1: "17-33"}
    assert lists(found.caches) == ["0-16", "17-31", "32-33"]


def test_an_offline_cpu_0_that_the_lists_still_name(discover):
    found = discover({f"{CPU}/online": "1-7", f"{CPU}/cpu0/topology": None, f"{CPU}/isolated": "0-1"})
    assert lists(found.cores) == ["1,5", "2,6", "3,7", "4"]
    assert lists([found.offline, found.isolated, found.nodes[0].cpus]) == ["0", "1", "1,4-5"]


def test_sparse_cpu_ids_with_no_cpu_0(discover):
    machine = replace(without(server(cores=16, threads=1), CPUSet.parse("0-5,8-9,12-13")), offline=CPUSet())
    assert str(discover({}, machine).cpus) == "6-7,10-11,14-15"


def test_one_numa_node_over_two_sockets_keeps_each_core_with_its_twin(discover):
    # https://github.com/google/cadvisor/issues/2798
    found = discover({f"{NODE}/online": 0, f"{NODE}/node0/cpulist": "0-7", f"{NODE}/node1": None})
    assert (lists(found.cores), lists(found.sockets)) == (
        ["0,4", "1,5", "2,6", "3,7"],
        ["0-1,4-5", "2-3,6-7"],
    )


def test_a_raspberry_pi_without_numa_is_one_node_with_all_the_memory(discover):
    # https://github.com/google/cadvisor/issues/2743
    pages = "sys/kernel/mm/hugepages/hugepages-64kB/nr_hugepages"
    found = discover({NODE: None, "proc/meminfo": "MemTotal:  4194304 kB", pages: 2}, server(threads=1))
    [node] = found.nodes
    assert (lists(found.sockets), zones(found), node.distances) == (["0-3"], {0: "0-3"}, {0: 10})
    assert (node.memory, node.hugepages) == (4 * GIB, {"hugepages-64Ki": 128 * 1024})


def test_cpus_without_a_topology_folder_are_cores_of_one_socket(discover):
    found = discover({f"{CPU}/cpu*/topology": None}, server(cores=2, threads=1))
    assert (lists(found.cores), lists(found.sockets)) == (["0", "1"], ["0-1"])


def test_the_last_cache_is_the_highest_data_cache_whatever_its_index(discover):
    indexes = (
        cache(0, 0, 2, "Data", "0-1") | cache(0, 1, 1, "Data", "0") | cache(0, 3, 2, "Instruction", "0-3")
    )
    assert lists(discover(indexes, server(threads=1)).caches) == ["0-1", "2-3"]


def test_cpus_without_an_l3_are_grouped_by_their_l2(discover):
    changes = {f"{CPU}/cpu*/cache/*/*list": "0-13", f"{CPU}/cpu14/cache": None} | cache(
        14, 2, 2, "Unified", "14-15"
    )
    assert lists(discover(changes, hybrid()).caches) == ["0-13", "14-15"]


def test_one_cache_over_two_nodes(discover):
    found = discover({f"{CPU}/cpu*/cache/*/*list": "0-7"})
    assert (lists(found.caches), len(found.nodes)) == (["0-7"], 2)


def test_intel_core_types_take_their_names_from_sysfs(discover):
    found = discover(
        {"sys/devices/cpu_atom/cpus": "8-13", "sys/devices/cpu_lowpower/cpus": "14-15"}, hybrid()
    )
    assert types(found) == [
        ("core", "0-7", "performance"),
        ("atom", "8-13", "efficiency"),
        ("lowpower", "14-15", "efficiency"),
    ]
    assert lists(map(found.cpus_of_type, ["efficiency", "atom", "big"])) == ["8-15", "8-13", ""]


def test_with_all_efficiency_cores_offline_the_cpu_is_not_hybrid(discover):
    found = discover({f"{CPU}/online": "0-7"}, hybrid())
    assert (types(found), str(found.cpus_of_type("efficiency"))) == ([], "0-7")


@pytest.mark.parametrize(
    ("capacities", "expected"),
    [
        ([718, 731, 997, 1024], [("big", "2-3", "performance"), ("little", "0-1", "efficiency")]),
        (
            [1024, 280, 855, 280],
            [("big", "0", "performance"), ("mid", "2", "performance"), ("little", "1,3", "efficiency")],
        ),
        ([100, 100, 100, 116], [("big", "3", "performance"), ("little", "0-2", "efficiency")]),
        ([100, 100, 100, 115], []),
        ([700, 800, 900, 1024], []),
        ([1024, 280, "", 280], []),
    ],
)
def test_arm_core_types_split_where_capacities_are_over_15_percent_apart(discover, capacities, expected):
    changes = {f"{CPU}/cpu{cpu}/cpu_capacity": capacity for cpu, capacity in enumerate(capacities)}
    assert types(discover(changes, server(threads=1))) == expected


@pytest.mark.parametrize("online", ["2,10", None])
def test_sparse_node_ids_sort_as_numbers_and_key_the_distances(discover, online):
    # https://github.com/kubernetes/kubernetes/pull/113788
    node_2 = {f"{NODE}/node2/cpulist": "0-3", f"{NODE}/node2/distance": "10 21"}
    node_10 = {f"{NODE}/node10/cpulist": "4-7", f"{NODE}/node10/distance": "22 10"}
    found = discover({f"{NODE}/node*": None, f"{NODE}/online": online} | node_2 | node_10)
    assert [(node.id, node.distances) for node in found.nodes] == [
        (2, {2: 10, 10: 21}),
        (10, {2: 22, 10: 10}),
    ]


@pytest.mark.parametrize("row", [None, "10 32 32"])
def test_a_missing_or_overlong_distance_row_takes_the_kernels_defaults(discover, row):
    assert discover({f"{NODE}/node0/distance": row}).nodes[0].distances == {0: 10, 1: 20}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({f"{NODE}/online": 1, f"{NODE}/node0": None}, {1: "0-7"}),
        ({f"{NODE}/node1/cpulist": "2"}, {0: "0-1,4-5", 1: "2-3,6-7"}),
        ({f"{NODE}/*/cpulist": "0-7"}, {0: "0-7", 1: ""}),
    ],
    ids=["node 0 is offline", "CPUs in no node join their socket's", "CPUs in every node"],
)
def test_each_cpu_ends_up_in_exactly_one_node(discover, changes, expected):
    assert zones(discover(changes)) == expected


def test_nodes_without_cpus_memory_or_hugepages(discover):
    # https://github.com/kubernetes-sigs/node-feature-discovery/issues/1286
    found = discover(
        {
            f"{NODE}/online": "0-2",
            f"{NODE}/node0/hugepages/hugepages-2048kB/nr_hugepages": 512,
            f"{NODE}/node0/hugepages/hugepages-1048576kB/nr_hugepages": 0,
            f"{NODE}/node1/meminfo": "Node 1 MemTotal:  0 kB",
            f"{NODE}/node2/cpulist": "",
        }
    )
    assert [(len(node.cpus), node.memory, node.hugepages) for node in found.nodes] == [
        (4, 64 * GIB, {"hugepages-2Mi": GIB}),
        (4, 0, {}),
        (0, None, {}),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sys": None}, "is not a host's root"),
        ({f"{CPU}/online": "0-99999999999"}, "cpu/online: CPU 99999999999 is past"),
        ({f"{CPU}/cpu0/cache/index3/level": "three"}, "level does not hold a number"),
    ],
)
def test_a_tree_that_is_no_sysfs_gets_one_clear_line(discover, changes, message):
    with pytest.raises(DiscoveryError, match=message):
        discover(changes)
