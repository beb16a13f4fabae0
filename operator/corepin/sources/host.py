"""Polls the topology, the kubelet's files and the cgroups above the pods, since none of them sends events."""

import os
import re
import time
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from corepin.api.base import NO_CPUS
from corepin.features import partitions
from corepin.host import files
from corepin.host.cgroups import Cgroups, Layout, ancestors
from corepin.sources.kubelet import Config, CPUManager, read_config, read_cpu_manager
from corepin.sources.machine import Machine
from corepin.topology import CPUSet, Topology
from corepin.topology.numa import mapped_hugepages

CAP_SYS_ADMIN = 21
HUGEPAGES_SECONDS = 10  # A database maps its pages bit by bit, and each new count is a write of the status.


class HostState(NamedTuple):
    topology: Topology
    topology_error: str
    cpu_manager: CPUManager
    kubelet: Config | None
    cgroup_version: int | None
    cgroup_error: str  # It says why no cpuset can be written.
    fenced: CPUSet  # Pods can't run on these CPUs.
    no_partitions: str  # It says why this node can have no cpuset partitions.


class HostSource:
    """Owns `state`, which is the same object until something changes, and `mapped_pages`.

    It keeps no cgroup file open, so an agent that stands down doesn't keep the cgroups mounted.
    """

    def __init__(self, host_root: Path, cgroups: Cgroups) -> None:
        """Raises DiscoveryError."""
        self._root, self._cgroups, self._machine = host_root, cgroups, Machine(host_root)
        self._is_sys_admin = _has_capability(CAP_SYS_ADMIN)
        self.state = self._read()
        self.read_hugepages()

    def read_hugepages(self) -> None:
        self.mapped_pages = mapped_hugepages(str(self._root).rstrip("/"), self.state.topology.nodes)
        self._pages_due = time.monotonic() + HUGEPAGES_SECONDS

    def poll(self) -> None:
        self._machine.poll()
        if has_changed := (state := self._read()) != self.state:
            self.state = state
        if has_changed or time.monotonic() >= self._pages_due:
            self.read_hugepages()

    def _read(self) -> HostState:
        layout, topology = self._cgroups.layout, self._machine.topology
        return HostState(
            topology,
            self._machine.error,
            read_cpu_manager(self._root),
            read_config(self._root),
            layout.version if layout.kubepods else None,
            self._cgroup_error(layout),
            fenced(layout, topology.cpus),
            self._no_partitions(layout),
        )

    def _cgroup_error(self, layout: Layout) -> str:
        cgroups = chain(layout.kubepods, self._cgroups.pods.values())
        if not any(os.access(layout.file(cgroup, "cpuset.cpus"), os.F_OK) for cgroup in cgroups):
            return f"there is no kubepods cgroup with the cpuset controller under {layout.root}"
        return "" if os.access(layout.folder(layout.kubepods[0]), os.W_OK) else f"{layout.root} is read-only"

    def _no_partitions(self, layout: Layout) -> str:
        if layout.version == 1:
            return "cgroup v1 has no cpuset partitions"
        for top in layout.kubepods:
            if not os.access(layout.file(top, partitions.EXCLUSIVE_FILE), os.F_OK):
                return "this kernel has no remote cpuset partitions, which work from Linux 6.11"
            for cgroup in (*ancestors(top), top):
                if _is_partition(layout, cgroup):
                    return f"{cgroup} is a cpuset partition already, and corepin leaves it as it is"
        return "" if self._is_sys_admin else "the agent lacks CAP_SYS_ADMIN; set agent.sysAdmin in the chart"


def fenced(layout: Layout, cpus: CPUSet) -> CPUSet:
    """Returns the CPUs that someone has put out of every pod's reach."""
    reach = CPUSet.union(
        _reach(layout, top, cpus) - _in_host_partitions(layout, top, cpus) for top in layout.kubepods
    )
    return cpus - reach if reach else NO_CPUS


def _reach(layout: Layout, cgroup: str, cpus: CPUSet) -> CPUSet:
    """On v2 a cgroup gets the CPUs that it and its parent both list, or else all of the parent's."""
    for level in ("", *ancestors(cgroup), cgroup) if layout.version == 2 else (cgroup,):
        cpus = cpus & layout.cpuset(level) or cpus
    return cpus


def _in_host_partitions(layout: Layout, top: str, cpus: CPUSet) -> CPUSet:
    """kubepods' effective cpuset lacks our own partitions too, so a host cgroup must list the CPUs."""
    if not layout.host or not (effective := layout.cpuset(top, "cpuset.cpus.effective")):
        return NO_CPUS
    if not (missing := cpus - effective - layout.cpuset(top, partitions.EXCLUSIVE_FILE)):
        return NO_CPUS
    return missing & CPUSet.union(
        layout.cpuset(cgroup, partitions.EXCLUSIVE_FILE)
        or (layout.cpuset(cgroup) if _is_partition(layout, cgroup) else NO_CPUS)
        for cgroup in layout.host
    )


def _is_partition(layout: Layout, cgroup: str) -> bool:
    return (files.read(layout.file(cgroup, partitions.FILE)) or b"").strip() in (b"root", b"isolated")


def _has_capability(number: int) -> bool:
    found = re.search(rb"CapEff:\s*(\w+)", files.read("/proc/self/status") or b"")
    return bool(found and int(found[1], 16) >> number & 1)
