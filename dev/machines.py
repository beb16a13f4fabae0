"""Synthetic machine topologies, and the sysfs tree that a kernel would show for them."""

from dataclasses import replace
from itertools import cycle
from pathlib import Path

from corepin.host.masks import format_mask
from corepin.host.tunables import DEFAULT_AFFINITY, INTERRUPTS, WORKQUEUE_MASK
from corepin.topology import CoreType, CPUSet, NumaNode, Topology, sysfs

GIB = 2**30


def server(
    sockets: int = 1,
    nodes: int = 1,
    caches: int = 1,
    cores: int = 4,
    threads: int = 2,
    memory: int = 64 * GIB,
) -> Topology:
    """Builds a server with `nodes` NUMA nodes per socket, `caches` per NUMA node and `cores` per cache.

    `memory` is per NUMA node. With two threads per core, sibling ids differ by half the CPU count.
    """
    total = sockets * nodes * caches * cores
    all_cores = [CPUSet.of(range(core, total * threads, total)) for core in range(total)]

    def groups(size: int) -> tuple[CPUSet, ...]:
        return tuple(CPUSet.union(all_cores[start : start + size]) for start in range(0, total, size))

    def distances(node: int) -> dict[int, int]:
        others = range(sockets * nodes)
        return {
            other: 10 if other == node else 12 if other // nodes == node // nodes else 32 for other in others
        }

    return Topology(
        cpus=CPUSet.union(all_cores),
        cores=tuple(all_cores),
        sockets=groups(nodes * caches * cores),
        caches=groups(cores),
        nodes=tuple(NumaNode(n, cpus, distances(n), memory) for n, cpus in enumerate(groups(caches * cores))),
    )


def hybrid() -> Topology:
    """Builds a machine with four two-thread performance cores (0-7) and eight efficiency cores (8-15)."""
    performance, efficiency = CPUSet.parse("0-7"), CPUSet.parse("8-15")
    return replace(
        server(cores=16, threads=1, memory=32 * GIB),
        cores=(
            *(CPUSet.of((cpu, cpu + 1)) for cpu in range(0, 8, 2)),
            *(CPUSet.of([cpu]) for cpu in efficiency),
        ),
        core_types=(CoreType("core", performance, "performance"), CoreType("atom", efficiency, "efficiency")),
    )


def with_hugepages(topology: Topology, name: str, size: int) -> Topology:
    """Gives each NUMA node this many bytes of hugepages."""
    return replace(topology, nodes=tuple(replace(node, hugepages={name: size}) for node in topology.nodes))


def without(topology: Topology, offline: CPUSet) -> Topology:
    """Returns the same machine with these CPUs offline."""

    def remaining(groups: tuple[CPUSet, ...]) -> tuple[CPUSet, ...]:
        return tuple(sorted(filter(None, (group - offline for group in groups)), key=min))

    types = tuple(replace(kind, cpus=cpus) for kind in topology.core_types if (cpus := kind.cpus - offline))
    return Topology(
        cpus=topology.cpus - offline,
        cores=remaining(topology.cores),
        sockets=remaining(topology.sockets),
        caches=remaining(topology.caches),
        nodes=tuple(replace(node, cpus=node.cpus - offline) for node in topology.nodes),
        core_types=types if len(types) > 1 else (),
        isolated=topology.isolated - offline,
        offline=topology.offline | topology.cpus & offline,
    )


def write(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{value}\n")


def write_sysfs(root: Path, topology: Topology) -> None:
    cpus, nodes = root / sysfs.CPUS, root / sysfs.NODES
    for file, groups in (
        ("topology/thread_siblings_list", topology.cores),
        ("topology/core_siblings_list", topology.sockets),
        ("cache/index3/shared_cpu_list", topology.caches),
    ):
        for group in groups:
            for cpu in group:
                write(cpus / f"cpu{cpu}" / file, group)
    for cpu in topology.cpus:
        write(cpus / f"cpu{cpu}/cache/index3/level", 3)
        write(cpus / f"cpu{cpu}/cache/index3/type", "Unified")
    for kind in topology.core_types:
        write(root / f"sys/devices/cpu_{kind.name}/cpus", kind.cpus)
    for node in topology.nodes:
        folder = nodes / f"node{node.id}"
        write(folder / "cpulist", node.cpus)
        write(folder / "distance", " ".join(str(node.distances[other.id]) for other in topology.nodes))
        if node.memory is not None:
            write(folder / "meminfo", f"Node {node.id} MemTotal: {node.memory // 1024} kB")
        for name, size in node.hugepages.items():
            kib = {"hugepages-2Mi": 2**11, "hugepages-1Gi": 2**20}[name]
            write(folder / f"hugepages/hugepages-{kib}kB/nr_hugepages", size // 1024 // kib)
    write(nodes / "online", CPUSet.of(node.id for node in topology.nodes))
    write(cpus / "isolated", topology.isolated)
    write(cpus / "present", topology.cpus | topology.offline)
    write(cpus / "online", topology.cpus)


def write_tunables(root: Path, topology: Topology, interrupts: int = 0) -> None:
    """Writes the files for tuning. The interrupts' devices take turns on the NUMA nodes."""
    everywhere = format_mask(topology.cpus, like="")
    write(root / DEFAULT_AFFINITY, everywhere)
    write(root / WORKQUEUE_MASK, everywhere)
    for number, node in zip(range(interrupts), cycle(topology.nodes), strict=False):
        write_interrupt(root, number, topology.cpus if number % 3 else node.cpus, node.id)
    for cpu in topology.cpus:
        folder = root / sysfs.CPUS / f"cpu{cpu}"
        write(folder / "power/pm_qos_resume_latency_us", 0)
        write(folder / "cpufreq/related_cpus", cpu)
        write(folder / "cpufreq/scaling_available_governors", "performance powersave")
        write(folder / "cpufreq/scaling_governor", "powersave")


def write_interrupt(root: Path, number: int, cpus: CPUSet, zone: int = -1) -> Path:
    """Returns the file with the interrupt's affinity. The folder appears with all its files at once."""
    staged = root / "new-interrupt"
    write(staged / "node", zone)
    write(staged / "smp_affinity_list", cpus)
    (staged / f"eth0-{number}").mkdir()
    return staged.rename(root / INTERRUPTS / str(number)) / "smp_affinity_list"
