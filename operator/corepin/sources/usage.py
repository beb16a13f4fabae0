"""The kernel's counters of CPU time, and the rates between two readings of them."""

from collections.abc import Mapping
from operator import sub
from pathlib import Path
from typing import NamedTuple

from corepin.host import files
from corepin.host.cgroups import Layout
from corepin.host.files import Files


class Ticks(NamedTuple):
    busy: int
    idle: int
    interrupts: int = 0  # This and the next are part of `busy`.
    stolen: int = 0


class Counters(NamedTuple):
    seconds: float  # of CPU time
    throttled: int  # periods
    periods: int = 0  # in which it ran under a quota
    throttled_seconds: float = 0


def read_cpus(host_root: Path) -> dict[int, Ticks]:
    """Returns the counters of each online CPU, or none if the file can't be read."""
    cpus = {}
    try:
        for line in (host_root / "proc/stat").read_bytes().splitlines():
            if line.startswith(b"cpu") and line[3:4].isdigit():
                # The guest columns that follow these are counted in `user` already.
                cpu, user, nice, system, idle, iowait, irq, softirq, steal = map(int, line[3:].split()[:9])
                busy = user + nice + system + irq + softirq + steal
                cpus[cpu] = Ticks(busy, idle + iowait, irq + softirq, steal)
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


def read_cgroup(reader: Files, layout: Layout, cgroup: str) -> Counters | None:
    words = (reader.read(layout.file(cgroup, "cpu.stat")) or b"").split()
    stat = dict(zip(words[::2], words[1::2], strict=False))
    try:
        if layout.version == 2:
            seconds, throttled = int(stat[b"usage_usec"]) / 1e6, int(stat.get(b"throttled_usec", 0)) / 1e6
        else:
            seconds = int(reader.read(layout.file(cgroup, "cpuacct.usage")) or b"") / 1e9
            throttled = int(stat.get(b"throttled_time", 0)) / 1e9
        return Counters(
            seconds, int(stat.get(b"nr_throttled", 0)), int(stat.get(b"nr_periods", 0)), throttled
        )
    except KeyError, ValueError:
        return None


def read_wait(layout: Layout, cgroup: str) -> float | None:
    """Returns for how many seconds some task was ready and did not run, or None without PSI.

    cgroup v1 has no such file, but a hybrid host also puts containers in its v2 hierarchy.
    """
    hierarchy = layout.root if layout.version == 2 else f"{layout.root}/unified"
    some = (files.read(f"{hierarchy}/{cgroup}/cpu.pressure") or b"").partition(b"\n")[0]
    total = some.partition(b"total=")[2].strip()
    return int(total) / 1e6 if total.isdigit() else None


def since(before: Counters | None, after: Counters | None) -> Counters | None:
    """Returns None for a cgroup that is new, gone or was recreated."""
    if not (before and after) or after.seconds < before.seconds or after.throttled < before.throttled:
        return None
    return Counters._make(map(sub, after, before))
