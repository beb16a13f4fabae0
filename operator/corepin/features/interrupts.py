"""Moves interrupts off the CPUs of the containers that ask for it.

Each mask is the administrator's, less the quiet CPUs of the whole plan. So it doesn't depend on the order in
which containers came and went. The default mask covers interrupts that appear later.
"""

import errno
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from corepin.api.base import NO_CPUS
from corepin.apply.journal import Original
from corepin.apply.setting import Setting
from corepin.features.inputs import TuningInputs
from corepin.features.tuning import MaskSetting, TuningSetting
from corepin.host.cgroups import parse_cpuset
from corepin.host.masks import parse_mask
from corepin.host.tunables import DEFAULT_AFFINITY, INTERRUPTS
from corepin.topology import CPUSet, Topology

ANNOTATION = "interrupts"


@dataclass(frozen=True)
class Steering:
    """Chooses where interrupts go."""

    topology: Topology
    quiet: CPUSet
    spare: CPUSet  # An interrupt may be sent to these CPUs although its mask lacks them.
    default_file: str
    _chosen: dict[tuple[str, int | None], str] = field(default_factory=dict, compare=False)

    def affinity(self, original: str, zone: int | None) -> str:
        if (original, zone) not in self._chosen:
            allowed = parse_cpuset(original.encode())
            self._chosen[original, zone] = (
                str(self._move(allowed, zone)) if allowed & self.quiet else original
            )
        return self._chosen[original, zone]

    def cpus_of(self, zone: int | None) -> CPUSet:
        return next((node.cpus for node in self.topology.nodes if node.id == zone), NO_CPUS)

    def _move(self, allowed: CPUSet, zone: int | None) -> CPUSet:
        """Prefers the interrupt's NUMA node, then CPUs that nobody is pinned to, then its own mask."""
        left, zones = allowed - self.quiet, self.topology.nodes_of(allowed)
        home = self.cpus_of(zone) or CPUSet.union(node.cpus for node in zones)
        if left & self.spare & (home if home & allowed else left):
            return left
        if home & self.spare:
            return home & self.spare
        if left & (home | self.spare):
            return left
        origin = self.topology.nodes_of(home)[0]
        nearest = min(self.topology.nodes_of(self.spare), key=lambda node: origin.distances.get(node.id, 255))
        return nearest.cpus & self.spare


@dataclass(frozen=True, slots=True, kw_only=True)
class AffinitySetting(TuningSetting):
    steering: Steering
    zone: int | None
    late: bool
    crowded: bool = False

    def value_for(self, original: str) -> str:
        return str(self.steering.spare) if self.crowded else self.steering.affinity(original, self.zone)

    def after(self, code: int) -> Setting:
        """An x86 CPU has room for about 200 interrupts. When those nearby are full, any spare CPU will do."""
        return replace(self, crowded=True) if code == errno.ENOSPC else self

    def original_of(self, content: str, originals: Mapping[str, Original]) -> str:
        """A late interrupt gets our default mask, or the part of it that is online or on its NUMA node."""
        if self.late and (default := originals.get(self.steering.default_file)):
            wide, narrow = parse_mask(default.value), parse_mask(default.ours[-1])
            for scope in (wide, self.steering.topology.cpus, self.steering.cpus_of(self.zone)):
                if content == str(narrow & scope):
                    return str(wide & scope)
        return content


def for_tuning(tuning: TuningInputs) -> Iterator[TuningSetting]:
    if not (quiet := tuning.quiet):
        return
    host = tuning.host
    # The administrator's default mask and ban say where interrupts are welcome.
    unbanned = tuning.unpinned - CPUSet.union(host.irqbalance.values()) or tuning.unpinned
    spare, default_file = unbanned & host.default_affinity or unbanned, f"{host.root}/{DEFAULT_AFFINITY}"
    yield MaskSetting(
        default_file,
        annotation=ANNOTATION,
        cpus=quiet,
        excluded=quiet,
        online=tuning.topology.cpus,
        spare=spare,
    )
    steering = Steering(tuning.topology, quiet, spare, default_file)
    for number, zone in host.interrupts.items():
        yield AffinitySetting(
            f"{host.root}/{INTERRUPTS}/{number}/smp_affinity_list",
            must_exist=False,
            annotation=ANNOTATION,
            cpus=quiet,
            steering=steering,
            zone=zone,
            late=number in host.late_interrupts,
        )
