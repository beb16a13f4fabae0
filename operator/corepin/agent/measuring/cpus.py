"""How each CPU spent its time, and what of that disturbed a pinned container."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from corepin.sources.usage import Ticks
from corepin.topology import CPUSet

TICK = 1 / os.sysconf("SC_CLK_TCK")  # /proc/stat counts in this many seconds.
ROUNDING = 2 * TICK


class Spent(NamedTuple):
    """One CPU's seconds between two readings."""

    busy: float = 0
    interrupts: float = 0
    stolen: float = 0


def spent_by_cpu(before: Mapping[int, Ticks], after: Mapping[int, Ticks], seconds: float) -> dict[int, Spent]:
    """Busy is all that was not idle. The kernel times idleness exactly, and only samples the other states.

    A CPU's busy time can be a tick too high or too low, or negative, and the next reading makes up for that.
    """
    return {
        cpu: Spent(
            seconds - (new.idle - old.idle) * TICK,
            (new.interrupts - old.interrupts) * TICK,
            (new.stolen - old.stolen) * TICK,
        )
        for cpu, new in after.items()
        if (old := before.get(cpu)) and new.busy + new.idle > old.busy + old.idle
    }


def total(spent: Mapping[int, Spent], cpus: CPUSet) -> Spent:
    return Spent(*map(sum, zip(*(spent[cpu] for cpu in cpus if cpu in spent), strict=True)))


@dataclass(slots=True)
class Sum:
    """Adds up steps that can be slightly negative. Its value never falls, which would look like a reset."""

    value: float = 0
    _owed: float = 0

    def add(self, step: float, cpus: int = 1) -> None:
        """Rounding errors cancel out, while a lasting error can't hide what happens later."""
        step -= self._owed
        self.value, self._owed = self.value + max(step, 0), min(max(-step, 0), cpus * ROUNDING)


class Disturbance:
    """Owns the sums for one container, for as long as it has these CPUs."""

    def __init__(self, cpus: CPUSet, siblings: CPUSet) -> None:
        self.cpus, self.siblings = cpus, siblings
        self.others, self.interrupts, self.stolen, self.siblings_busy = Sum(), Sum(), Sum(), Sum()
        self.device_interrupts = 0

    def add(self, spent: Mapping[int, Spent], used: float, fired: Counter[str] | None) -> None:
        own, count = total(spent, self.cpus), len(self.cpus)
        self.others.add(own.busy - own.interrupts - own.stolen - used, count)
        self.interrupts.add(own.interrupts)
        self.stolen.add(own.stolen)
        self.siblings_busy.add(total(spent, self.siblings).busy, len(self.siblings))
        self.device_interrupts += fired.total() if fired else 0
