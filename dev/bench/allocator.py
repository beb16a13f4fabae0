"""Measures each allocation policy's speed, and the alignment while containers come and go."""

import random
import timeit
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from statistics import mean

from corepin import Alignment, AllocationError, CPUSet, Request, Topology, alignment, allocate
from dev.bench import Row
from dev.machines import server

MACHINES = [
    server(cores=4),
    server(sockets=2, cores=24),
    server(sockets=2, nodes=4, caches=2, cores=8),
    server(sockets=4, nodes=4, caches=4, cores=8),
]
POLICIES = {
    "pack": Request(0),
    "whole": Request(0, cores="whole"),
    "spread": Request(0, cores="spread"),
    "single": Request(0, numa="single"),
    "distribute": Request(0, numa="distribute"),
    "one cache": Request(0, cache="single"),
    "balance": Request(0, fill="balance"),
}
SIZE_WEIGHTS = {1: 14, 2: 24, 3: 4, 4: 22, 6: 7, 8: 15, 12: 5, 16: 6, 24: 1.5, 32: 1.5}


def run() -> Iterator[Row]:
    for machine in MACHINES:
        for state, free in (("empty", machine.cpus), ("fragmented", _fragmented(machine))):
            for count in sorted({2, len(machine.cpus) // 4}):
                requests = {name: replace(policy, cpus=count) for name, policy in POLICIES.items()}
                times = (
                    f"{name} {_micros(machine, free, request):.0f}" for name, request in requests.items()
                )
                yield Row(f"{count} of {len(machine.cpus)} CPUs, {state}", f"{', '.join(times)} µs")
    placed = [found for seed in range(5) for found in churn(MACHINES[2], seed)]
    extra_zones = mean(found.zones > found.fewest_zones for found in placed)
    extra_caches = mean(found.caches > found.fewest_caches for found in placed)
    yield Row("churn, 256 CPUs 80 % full: more NUMA nodes than needed", f"{extra_zones:.1%}", "at most 3%")
    yield Row("churn, 256 CPUs 80 % full: more caches than needed", f"{extra_caches:.1%}", "at most 4%")


def churn(machine: Topology, seed: int, arrivals: int = 4000, occupancy: float = 0.8) -> Iterator[Alignment]:
    """Yields each new container's alignment. Random containers leave first, to stay within `occupancy`."""
    rng, free = random.Random(seed), machine.cpus
    running: list[CPUSet] = []
    for count in rng.choices(list(SIZE_WEIGHTS), list(SIZE_WEIGHTS.values()), k=arrivals):
        while len(machine.cpus - free) + count > occupancy * len(machine.cpus):
            free |= running.pop(rng.randrange(len(running)))
        running.append(allocate(machine, free, Request(count)))
        free -= running[-1]
        yield alignment(machine, running[-1])


def _fragmented(machine: Topology) -> CPUSet:
    """Returns the free CPUs after a random third of the cores and a tenth of the threads are taken."""
    rng = random.Random(0)
    cores = CPUSet.union(rng.sample(machine.cores, len(machine.cores) // 3))
    return machine.cpus - cores - CPUSet.of(rng.sample(list(machine.cpus), len(machine.cpus) // 10))


def _micros(machine: Topology, free: CPUSet, request: Request) -> float:
    def attempt() -> None:
        with suppress(AllocationError):
            allocate(machine, free, request)

    return min(timeit.repeat(attempt, number=1, repeat=20)) * 1e6
