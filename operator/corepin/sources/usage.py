"""The kernel's counters of CPU time, and the rates between two readings of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from corepin.host.cgroups import Layout
from corepin.host.open_files import OpenFiles


class Ticks(NamedTuple):
    busy: int
    idle: int


class Counters(NamedTuple):
    seconds: float  # of CPU time
    throttled: int  # periods


def read_cpus(host_root: Path) -> dict[int, Ticks]:
    """Returns the counters of each online CPU, or none if the file can't be read."""
    cpus = {}
    try:
        for line in (host_root / "proc/stat").read_bytes().splitlines():
            if line.startswith(b"cpu") and line[3:4].isdigit():
                # The guest columns that follow these are counted in `user` already.
                cpu, user, nice, system, idle, iowait, irq, softirq, steal = map(int, line[3:].split()[:9])
                cpus[cpu] = Ticks(user + nice + system + irq + softirq + steal, idle + iowait)
    except OSError, ValueError:
        return {}
    return cpus


def busy_shares(before: Mapping[int, Ticks], after: Mapping[int, Ticks]) -> dict[int, float]:
    """Leaves out the CPUs whose counters did not move or were reset. It needs no clock."""
    shares = {}
    for cpu in before.keys() & after.keys():
        busy, idle = after[cpu].busy - before[cpu].busy, after[cpu].idle - before[cpu].idle
        if busy >= 0 and busy + idle > 0:
            shares[cpu] = min(busy / (busy + idle), 1)  # iowait can go down a little.
    return shares


def read_cgroup(open_files: OpenFiles, layout: Layout, cgroup: str) -> Counters | None:
    words = (open_files.read(layout.file(cgroup, "cpu.stat")) or b"").split()
    stat = dict(zip(words[::2], words[1::2], strict=False))
    try:
        if layout.version == 2:
            seconds = int(stat[b"usage_usec"]) / 1e6
        else:
            seconds = int(open_files.read(layout.file(cgroup, "cpuacct.usage")) or b"") / 1e9
        return Counters(seconds, int(stat.get(b"nr_throttled", 0)))
    except KeyError, ValueError:
        return None


def since(before: Counters | None, after: Counters | None) -> Counters | None:
    """Returns None for a cgroup that is new, gone or was recreated."""
    if not (before and after) or after.seconds < before.seconds or after.throttled < before.throttled:
        return None
    return Counters(after.seconds - before.seconds, after.throttled - before.throttled)
