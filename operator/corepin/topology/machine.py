"""A machine's online CPUs and the ways in which they are grouped."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from corepin.topology import sysfs
from corepin.topology.core_types import TIERS, CoreType, read_core_types
from corepin.topology.cpuset import CPUSet
from corepin.topology.numa import NumaNode, read_nodes
from corepin.topology.sysfs import DiscoveryError


@dataclass(frozen=True)
class Topology:
    """Cores, sockets, caches and NUMA nodes each partition `cpus`. They may nest in any way."""

    cpus: CPUSet
    cores: tuple[CPUSet, ...]
    sockets: tuple[CPUSet, ...]
    caches: tuple[CPUSet, ...]  # These are the last-level caches.
    nodes: tuple[NumaNode, ...]  # They are sorted by id, and include the nodes without CPUs.
    core_types: tuple[CoreType, ...] = ()  # The fastest is first. Only a hybrid CPU has any.
    isolated: CPUSet = field(default_factory=CPUSet)
    offline: CPUSet = field(default_factory=CPUSet)  # These CPUs are present but not online.

    @classmethod
    def discover(cls, root: str | os.PathLike[str] = "/") -> Topology:
        """Reads the machine whose sysfs is at ROOT/sys. Raises DiscoveryError."""
        host = os.fspath(root).rstrip("/")
        folder = f"{host}/{sysfs.CPUS}"
        if not (online := sysfs.read_cpus(f"{folder}/online")):
            raise DiscoveryError(f"{root} is not a host's root: {sysfs.CPUS}/online is missing or empty")
        sockets = _partition(online, partial(_socket, folder, online))
        return cls(
            cpus=online,
            cores=_partition(online, partial(_siblings, folder, "thread")),
            sockets=sockets,
            caches=_partition(online, lambda cpu: _last_cache(folder, cpu) or _socket(folder, online, cpu)),
            nodes=read_nodes(host, online, sockets),
            core_types=read_core_types(host, online),
            isolated=sysfs.read_cpus(f"{folder}/isolated") & online,
            offline=sysfs.read_cpus(f"{folder}/present") - online,
        )

    def cpus_of_type(self, core_type: str) -> CPUSet:
        """Returns the CPUs of a tier or a named type. If the CPU is not hybrid, a tier matches all CPUs."""
        if core_type in TIERS and not self.core_types:
            return self.cpus
        return CPUSet.union(kind.cpus for kind in self.core_types if core_type in (kind.name, kind.tier))

    def nodes_of(self, cpus: CPUSet) -> list[NumaNode]:
        return [node for node in self.nodes if node.cpus.mask & cpus.mask]

    def derived[T](self, build: Callable[[Topology], T]) -> T:
        """Returns `build(self)`, and caches it for the lifetime of this Topology."""
        if build not in self._derived:
            self._derived[build] = build(self)
        value: T = self._derived[build]
        return value

    @cached_property
    def _derived(self) -> dict[object, Any]:
        return {}


def _partition(online: CPUSet, group_of: Callable[[int], CPUSet]) -> tuple[CPUSet, ...]:
    """Reads each group from its first CPU. The ids in sysfs can't be used: they repeat, or are all -1."""
    groups, left = [], online.mask
    while left:
        first = left & -left
        groups.append(CPUSet(group_of(first.bit_length() - 1).mask & left | first))
        left ^= groups[-1].mask
    return tuple(groups)


def _siblings(folder: str, kind: str, cpu: int) -> CPUSet:
    path = f"{folder}/cpu{cpu}/topology/{kind}_siblings"
    return sysfs.read_list_or_mask(f"{path}_list", path)


def _socket(folder: str, online: CPUSet, cpu: int) -> CPUSet:
    return _siblings(folder, "core", cpu) or online  # `core_siblings` lists the package's CPUs.


def _last_cache(folder: str, cpu: int) -> CPUSet:
    """Returns the CPUs that share this CPU's last data cache. Its index and level can vary by CPU."""
    caches = f"{folder}/cpu{cpu}/cache"
    levels = [
        (sysfs.read_number(f"{caches}/{index}/level"), f"{caches}/{index}")
        for index in sysfs.entries(caches, r"(index\d+)")
        if sysfs.read(f"{caches}/{index}/type") != "Instruction"
    ]
    if not levels:
        return CPUSet()
    _, last = max(levels)
    return sysfs.read_list_or_mask(f"{last}/shared_cpu_list", f"{last}/shared_cpu_map")
