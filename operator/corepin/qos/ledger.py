"""The running account of one plan: who holds what, and what is left."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from corepin.api.base import NO_CPUS
from corepin.qos.classes import Demand, Key, Workload
from corepin.qos.room import Room
from corepin.topology import CPUSet


class Grant(NamedTuple):
    cpus: CPUSet
    mems: CPUSet = NO_CPUS  # the zones that its memory is bound to, if it is


class Ledger:
    def __init__(self, room: Room) -> None:
        self.room, self.topology = room, room.topology
        self.grants: dict[Key, Grant] = {}
        self.memory = {zone: dict(amounts) for zone, amounts in room.memory.items()}
        self.taken = NO_CPUS
        self._lse = NO_CPUS

    def available(self, workload: Workload, demand: Demand) -> CPUSet:
        """Free CPUs of the kind that it asks for, and those that it may borrow within its pod."""
        cpus = (self.room.free - self.taken) | self.borrowable(workload, demand)
        return cpus & self.topology.isolated if demand.options.isolated else cpus - self.topology.isolated

    def borrowable(self, workload: Workload, demand: Demand) -> CPUSet:
        """CPUs whose holders never run while this container does."""
        if not workload.claims or workload.claims[-1].container.role != "init":
            return NO_CPUS
        lent, busy, seen = NO_CPUS, NO_CPUS, False
        for other in workload.demands:
            seen = seen or other is demand
            if other is demand or other.key not in self.grants:
                continue
            # The next container starts only once an init container has finished.
            if (demand if seen else other).container.role == "init":
                lent |= self.grants[other.key].cpus
            else:
                busy |= self.grants[other.key].cpus
        return lent - busy

    def empties_pool(self, cpus: CPUSet) -> bool:
        return self.room.shared <= self.taken | cpus

    def take(self, demand: Demand, grant: Grant) -> None:
        self.grants[demand.key] = grant
        self.taken |= grant.cpus
        if demand.qos != "LSR":
            self._lse |= grant.cpus
        if demand.container.role != "init":  # whose memory is free again before the others need theirs
            zones = grant.mems or [node.id for node in self.topology.nodes_of(grant.cpus)]
            self._charge(zones, demand.container.memory)

    def _charge(self, zones: Iterable[int], needs: Mapping[str, int]) -> None:
        for resource, amount in needs.items():
            for zone in zones:
                if left := self.memory.get(zone, {}).get(resource):
                    self.memory[zone][resource] = max(left - amount, 0)
                    amount = max(amount - left, 0)

    def left(self) -> Room:
        room = self.room
        return replace(
            room,
            free=room.free - self.taken,
            shared=room.shared - self.taken,
            best_effort=room.best_effort - self._lse,
            memory=self.memory,
        )
