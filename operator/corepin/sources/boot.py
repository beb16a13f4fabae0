"""Reads the kernel's boot arguments that keep its own work off CPUs. Only a reboot changes them."""

import re

from corepin.api.base import NO_CPUS
from corepin.api.node_topology import TuningSupport
from corepin.host import files
from corepin.host.cgroups import parse_cpuset
from corepin.topology import CPUSet, Topology, sysfs

_GROUPS = re.compile(r"(.+):([0-9]{1,5})/([1-9][0-9]{0,4})")


def read_support(root: str, topology: Topology, mounted: bool) -> TuningSupport:
    words = sysfs.read(f"{root}/proc/cmdline").partition(" -- ")[0].split()
    arguments = [
        (name.replace("-", "_"), value.strip('"')) for name, _, value in (w.partition("=") for w in words)
    ]
    present = topology.cpus | topology.offline
    # sysfs has the CPUs that the kernel accepted. They are rcu_nocbs as well.
    nohz_full = parse_cpuset(files.read(f"{root}/{sysfs.CPUS}/nohz_full"))
    rcu_nocbs = CPUSet.union(_cpus(value, present) for name, value in arguments if name == "rcu_nocbs")
    managed_irq = CPUSet.union(
        _cpus(value, present) for name, value in arguments if name == "isolcpus" and "managed_irq" in value
    )
    return TuningSupport(
        mounted=mounted, nohz_full=nohz_full, rcu_nocbs=rcu_nocbs | nohz_full, managed_irq=managed_irq
    )


def _cpus(value: str, present: CPUSet) -> CPUSet:
    """A list may have flags, `all`, `N` for the last CPU, and `0-15:2/4` for two of every four CPUs."""
    cpus = NO_CPUS
    for part in value.replace("all", "0-N").replace("N", str(max(present))).split(","):
        span, used, size = match.groups() if (match := _GROUPS.fullmatch(part)) else (part, "1", "1")
        members = enumerate(parse_cpuset(span.encode()))
        cpus |= CPUSet.of(cpu for position, cpu in members if position % int(size) < int(used))
    return cpus & present
