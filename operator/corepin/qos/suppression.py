"""Best-effort suppression: how many CPUs BE may use, and which."""

import math
from itertools import chain, islice

from corepin.qos.room import Room
from corepin.topology import CPUSet

GROWTH = 0.1  # of the node's CPUs, each round


def next_size(room: Room, size: int | None, others_usage: float | None) -> int | None:
    """Shrinks at once and grows gradually. None is the whole pool; with no sample nothing changes."""
    if others_usage is None:
        return size
    cpus = len(room.topology.cpus - room.topology.isolated)
    budget = math.ceil(cpus * room.policy.spec.suppression.threshold_percent / 100 - others_usage)
    return max(1, min(budget, (size or cpus) + math.ceil(cpus * GROWTH)))


def narrow(room: Room, pool: CPUSet, size: int) -> CPUSet:
    """Gives up LSR's CPUs first, then the fastest, core by core, so that each size is within the next."""
    topology = room.topology
    kinds = [kind.cpus for kind in reversed(topology.core_types)] or [topology.cpus]
    parts = [part & kind for part in (pool & room.shared, pool - room.shared) for kind in kinds]
    cores = (
        core & part for part in parts if part for core in reversed(topology.cores) if core.mask & part.mask
    )
    return CPUSet.of(islice(chain.from_iterable(cores), size))
