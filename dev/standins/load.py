"""Keeps a simulated node's CPU counters running as if its pods were busy."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Thread

from dev.simulation import SimulatedNode

PERIOD = 0.1
INTERRUPT_SECONDS = 10e-6  # the time that each one takes


@dataclass
class Load:
    """Owns a simulated node's counters, and writes them to its files.

    A container is named POD/CONTAINER, or POD if it is called app.
    """

    node: SimulatedNode
    usage: dict[str, float] = field(default_factory=dict)  # It maps a container to its usage in CPUs.
    throttled: set[str] = field(default_factory=set)
    waiting: dict[str, float] | None = None  # It has shares of the time. With None, the kernel has no PSI.
    host: dict[int, float] = field(default_factory=dict)  # It has the host's own share of some CPUs.
    interrupts: dict[int, float] = field(default_factory=dict)  # Each second, a NIC sends a CPU this many.
    # Keys are the name of a counter, and a CPU or a cgroup.
    _counts: dict[tuple[str, int | str], float] = field(default_factory=lambda: defaultdict(float))

    def __post_init__(self) -> None:
        (self.node.root / "proc").mkdir(exist_ok=True)

    def advance(self, seconds: float) -> None:
        node, counts = self.node, self._counts
        busy, cgroups = defaultdict(float, self.host), set[str]()
        for name, amount in list(self.usage.items()):
            key = name.split("/")
            if key[0] not in node.pods:
                continue
            cpus, cgroup = node.cpus(*key), node.cgroup(*key)
            for cpu in cpus:
                busy[cpu] += amount / len(cpus)
            counts["periods", cgroup] += seconds / PERIOD
            counts["throttled", cgroup] += seconds / PERIOD * (name in self.throttled)
            counts["waited", cgroup] += seconds * (self.waiting or {}).get(name, 0)
            for charged in (cgroup, str(Path(cgroup).parents[1])):
                counts["used", charged] += seconds * amount
                cgroups.add(charged)
        for cpu in node.online:
            rate = self.interrupts.get(cpu, 0)
            share = min(busy[cpu], 1 - rate * INTERRUPT_SECONDS)
            counts["fired", cpu] += seconds * rate
            counts["used", cpu] += seconds * share
            counts["idle", cpu] += seconds * (1 - share - rate * INTERRUPT_SECONDS)
        self._write_cpus()
        for cgroup in cgroups:
            self._write_cgroup(cgroup)

    def _write_cpus(self) -> None:
        counts, cpus, proc = self._counts, self.node.online, self.node.root / "proc"
        rows = (
            f"cpu{cpu} {counts['used', cpu] * 100:.0f} 0 0 {counts['idle', cpu] * 100:.0f} 0 0"
            f" {counts['fired', cpu] * INTERRUPT_SECONDS * 100:.0f} 0 0 0\n"
            for cpu in cpus
        )
        self._write(proc / "stat", "".join(rows))
        header, fired = (f"CPU{cpu}" for cpu in cpus), (f"{counts['fired', cpu]:10.0f}" for cpu in cpus)
        self._write(proc / "interrupts", f"{' '.join(header)}\n 7: {' '.join(fired)} PCI-MSI 7-edge eth0-7\n")

    def _write_cgroup(self, cgroup: str) -> None:
        node = self.node
        used, periods, throttled, waited = (
            self._counts[name, cgroup] for name in ("used", "periods", "throttled", "waited")
        )
        stat = f"usage_usec {used * 1e6:.0f}\nnr_periods {periods:.0f}\nnr_throttled {throttled:.0f}\n"
        self._write(node.file(cgroup, "cpu.stat"), stat)
        if node.cgroup_version == 1:
            self._write(node.file(cgroup, "cpuacct.usage"), f"{used * 1e9:.0f}\n")
        elif self.waiting is not None:
            self._write(node.file(cgroup, "cpu.pressure"), f"some avg10=0.00 total={waited * 1e6:.0f}\n")

    def _write(self, path: Path, text: str) -> None:
        """Overwrites the file without truncating it, so that a reader never sees it empty.

        Counters only grow, so the new text covers all of the old text.
        """
        with open(os.open(path, os.O_WRONLY | os.O_CREAT), "w") as file:
            file.write(text)


@contextmanager
def running_load(node: SimulatedNode, every: float = 0.05) -> Iterator[Load]:
    load, done = Load(node), Event()

    def run() -> None:
        last = time.monotonic()
        while not done.wait(every):
            with suppress(OSError, KeyError):  # A pod has just been deleted.
                load.advance((now := time.monotonic()) - last)
            last = now

    thread = Thread(target=run)
    thread.start()
    try:
        yield load
    finally:
        done.set()
        thread.join()
