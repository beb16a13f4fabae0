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


@dataclass
class Load:
    node: SimulatedNode
    usage: dict[str, float] = field(default_factory=dict)  # CPUs, by pod
    throttled: set[str] = field(default_factory=set)
    _busy: dict[int | str, float] = field(default_factory=lambda: defaultdict(float))  # by CPU or cgroup
    _throttled: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    _seconds: float = 0

    def advance(self, seconds: float) -> None:
        node, self._seconds = self.node, self._seconds + seconds
        for pod, amount in list(self.usage.items()):
            cpus, cgroup = node.cpus(pod), node.cgroup(pod)
            self._throttled[cgroup] += pod in self.throttled
            for cpu in cpus:
                self._busy[cpu] += seconds * min(amount / len(cpus), 1)
            for each in (cgroup, str(Path(cgroup).parents[1])):
                self._busy[each] += seconds * amount
        rows = ((cpu, self._busy[cpu] * 100, self._seconds * 100) for cpu in node.online)
        self._write(
            node.root / "proc/stat",
            "".join(f"cpu{n} {b:.0f} 0 0 {t - b:.0f} 0 0 0 0 0 0\n" for n, b, t in rows),
        )
        for key, spent in self._busy.items():
            if isinstance(key, str):
                stat = f"usage_usec {spent * 1e6:.0f}\nnr_throttled {self._throttled[key]}\n"
                self._write(node.file(key, "cpu.stat"), stat)
                if node.cgroup_version == 1:
                    self._write(node.file(key, "cpuacct.usage"), f"{spent * 1e9:.0f}\n")

    def _write(self, path: Path, text: str) -> None:
        """In place and never empty, like the kernel's. Counters only grow, so nothing old is left over."""
        with open(os.open(path, os.O_WRONLY | os.O_CREAT), "w") as file:
            file.write(text)


@contextmanager
def running_load(node: SimulatedNode, every: float = 0.05) -> Iterator[Load]:
    load, done = Load(node), Event()
    (node.root / "proc").mkdir(exist_ok=True)

    def run() -> None:
        last = time.monotonic()
        while not done.wait(every):
            with suppress(OSError, KeyError):  # a pod has gone
                load.advance((now := time.monotonic()) - last)
            last = now

    thread = Thread(target=run)
    thread.start()
    try:
        yield load
    finally:
        done.set()
        thread.join()
