"""NUMA nodes: their CPUs, memory and distances."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from corepin.topology import sysfs
from corepin.topology.cpuset import CPUSet

LOCAL_DISTANCE, REMOTE_DISTANCE = 10, 20  # The kernel uses these if the firmware gives no distances.


@dataclass(frozen=True, slots=True)
class NumaNode:
    id: int
    cpus: CPUSet
    distances: Mapping[int, int]  # The keys are NUMA node ids.
    memory: int | None = None  # This is in bytes and includes hugepages. It is None if sysfs has no size.
    # Bytes, by resource name such as hugepages-2Mi.
    hugepages: Mapping[str, int] = field(default_factory=dict)


def read_nodes(root: str, online: CPUSet, sockets: tuple[CPUSet, ...]) -> tuple[NumaNode, ...]:
    """Returns the NUMA nodes sorted by id. Each online CPU is in exactly one."""
    folder = f"{root}/{sysfs.NODES}"
    ids = list(sysfs.read_cpus(f"{folder}/online")) or sorted(map(int, sysfs.entries(folder, r"node(\d+)")))
    if not ids:
        memory, hugepages = _memory(f"{root}/proc"), _hugepages(f"{root}/sys/kernel/mm")
        return (NumaNode(0, online, {0: LOCAL_DISTANCE}, memory, hugepages),)
    nodes, unassigned = [], online
    for node in ids:
        path = f"{folder}/node{node}"
        # Buggy firmware lists a CPU in several nodes; the first keeps it.
        cpus = sysfs.read_list_or_mask(f"{path}/cpulist", f"{path}/cpumap") & unassigned
        unassigned -= cpus
        nodes.append(NumaNode(node, cpus, _distances(path, node, ids), _memory(path), _hugepages(path)))
    for socket in sockets:
        if unlisted := socket & unassigned:
            best = max(nodes, key=lambda node: (len(node.cpus & socket), bool(node.cpus)))
            nodes[nodes.index(best)] = replace(best, cpus=best.cpus | unlisted)
    return tuple(nodes)


def _distances(path: str, node: int, ids: list[int]) -> dict[int, int]:
    # The row has one entry per online node, in order.
    row = re.findall(r"[0-9]+", sysfs.read(f"{path}/distance"))
    if len(row) == len(ids):
        return dict(zip(ids, map(int, row), strict=True))
    return {other: LOCAL_DISTANCE if other == node else REMOTE_DISTANCE for other in ids}


def _memory(folder: str) -> int | None:
    total = re.search(r"MemTotal:\s*([0-9]+) kB", sysfs.read(f"{folder}/meminfo"))
    return int(total[1]) * 1024 if total else None


def mapped_hugepages(root: str, nodes: Iterable[NumaNode]) -> dict[int, dict[str, int]]:
    """Returns the bytes that the kernel has handed out, by NUMA node and resource. Zeros are left out."""
    mapped: dict[int, dict[str, int]] = {}
    for node in filter(lambda node: node.hugepages, nodes):
        folder = f"{root}/{sysfs.NODES}/node{node.id}"
        for name, pool, size in _pools(folder if os.path.isdir(folder) else f"{root}/sys/kernel/mm"):
            total, free = (sysfs.read(f"{pool}/{count}_hugepages") for count in ("nr", "free"))
            if total.isdecimal() and free.isdecimal() and int(total) > int(free):
                mapped.setdefault(node.id, {})[name] = (int(total) - int(free)) * size
    return mapped


def _hugepages(folder: str) -> dict[str, int]:
    totals = ((name, sysfs.read_number(f"{pool}/nr_hugepages") * size) for name, pool, size in _pools(folder))
    return {name: total for name, total in totals if total}


def _pools(folder: str) -> Iterator[tuple[str, str, int]]:
    """Yields each hugepage size's resource name, folder and size in bytes."""
    for kib in sorted(map(int, sysfs.entries(f"{folder}/hugepages", r"hugepages-(\d+)kB"))):
        unit, shift = next(pair for pair in (("Gi", 20), ("Mi", 10), ("Ki", 0)) if kib % 2 ** pair[1] == 0)
        yield f"hugepages-{kib >> shift}{unit}", f"{folder}/hugepages/hugepages-{kib}kB", kib * 1024
