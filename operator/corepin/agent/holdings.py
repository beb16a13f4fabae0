"""What containers hold from one plan to the next, and finding that out afresh from their cgroups."""

import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from corepin.api.base import NO_CPUS
from corepin.host.cgroups import Cgroups
from corepin.qos.classes import Demand, Key, Workload
from corepin.qos.ledger import Grant
from corepin.qos.room import Room
from corepin.topology import CPUSet

SETTLING_SECONDS = 5  # for which a new container may still be moved to its devices


class _Made(NamedTuple):
    time: float
    device_zones: frozenset[int]  # as far as they were known


class Holdings:
    def __init__(self, cgroups: Cgroups) -> None:
        self._cgroups = cgroups
        self.grants: Mapping[Key, Grant] = {}
        self._made: dict[Key, _Made] = {}  # not of those that were adopted

    def adopt(self, room: Room, workloads: Iterable[Workload]) -> set[str]:
        """The machine overrules what was remembered. Returns the pods that were found pinned."""
        found: dict[Key, Grant] = {}
        for workload in workloads:
            for demand in workload.claims:
                if grant := self._observe(room, demand):
                    found[demand.key] = grant
        taken = CPUSet.union(grant.cpus for grant in found.values())
        own: dict[str, CPUSet] = {}
        for (uid, _), grant in found.items():
            own[uid] = own.get(uid, NO_CPUS) | grant.cpus
        kept = {
            key: had for key, had in self.grants.items() if not had.cpus & taken - own.get(key[0], NO_CPUS)
        }
        self.grants = kept | found
        return set(own)

    def reconsider(self, changed: Iterable[Workload]) -> None:
        """Lets go of a new grant whose devices turn out to be elsewhere."""
        for demand in (each for workload in changed for each in workload.claims if each.key in self._made):
            zones, fixed = demand.container.device_zones, demand.container.id and not self.is_new(demand.key)
            if zones and zones != self._made[demand.key].device_zones and not fixed:
                self.grants = {key: had for key, had in self.grants.items() if key != demand.key}

    def keep(self, grants: Mapping[Key, Grant], workloads: Mapping[str, Workload]) -> None:
        for key in grants.keys() - self.grants.keys():
            demand = next(each for each in workloads[key[0]].claims if each.key == key)
            self._made[key] = _Made(time.monotonic(), demand.container.device_zones)
        for key in self._made.keys() - grants.keys():
            del self._made[key]
        self.grants = grants

    def is_new(self, key: Key) -> bool:
        return key in self._made and time.monotonic() - self._made[key].time < SETTLING_SECONDS

    def _observe(self, room: Room, demand: Demand) -> Grant | None:
        cgroup = self._cgroups.container(demand.key[0], demand.container.id)
        cpus = cgroup and self._cgroups.cpuset(cgroup)
        if not (cgroup and cpus) or room.shared <= cpus:
            return None
        had = self.grants.get(demand.key)
        # One of another size was resized or lost a CPU, unless it is a pool.
        if len(cpus) != demand.cpus and (had or cpus & room.reserved or len(cpus) > 2 * demand.cpus):
            return None
        binds = had.mems if had else (demand.options.memory or room.policy.spec.placement.memory) == "bind"
        return Grant(cpus, (self._cgroups.cpuset(cgroup, "cpuset.mems") or NO_CPUS) if binds else NO_CPUS)
