"""Measures how much repacking improves alignment while pinned containers come and go."""

import random
from collections import Counter
from collections.abc import Iterator

from corepin import alignment
from corepin.api.pod import Container, Pod
from corepin.api.policy import Policy
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import ClassifiedPod, Key, classify
from corepin.planner.plan import plan
from corepin.planner.repack import repacked
from dev.bench import Row
from dev.bench.allocator import MACHINES, SIZE_WEIGHTS

MACHINE, SEEDS, ARRIVALS, OCCUPANCY = MACHINES[2], range(5), 4000, 0.8


def run() -> Iterator[Row]:
    without, with_it = (sum((churn(seed, on) for seed in SEEDS), Counter[str]()) for on in (False, True))
    before, after = (counts["spread"] / counts["running"] for counts in (without, with_it))
    measured = f"{before:.2%} without repack, {after:.2%} with it"
    yield Row("256 CPUs 80 % full: containers on extra zones or caches", measured, "under a fifth")
    moves = 10 * with_it["moves"] / (ARRIVALS * len(SEEDS))
    yield Row("moves for ten arrivals", f"{moves:.2f}", "at most 1")


def churn(seed: int, repack: bool) -> Counter[str]:
    """Counts the running containers after each arrival. Things settle after each departure."""
    rng, policy = random.Random(seed), Policy.read("", {"pinning": {"repack": repack}})
    empty = NodeCapacity.empty(MACHINE, policy)
    pods, moved, counts = list[ClassifiedPod](), frozenset[Key](), Counter[str]()
    planned = plan(empty, pods, {})
    for number, cpus in enumerate(rng.choices(list(SIZE_WEIGHTS), list(SIZE_WEIGHTS.values()), k=ARRIVALS)):
        while sum(pod.exclusive[0].cpus for pod in pods) + cpus > OCCUPANCY * len(MACHINE.cpus):
            pods.pop(rng.randrange(len(pods)))
            planned = plan(empty, pods, planned.assignments)
            if repack:
                planned, moved = repacked(empty, planned, moved)
        app = Container("app", request=cpus * 1000, limit=cpus * 1000, id="app", running=True)
        pods.append(classify(Pod(str(number), "default", str(number), "Guaranteed", (app,))))
        planned = plan(empty, pods, planned.assignments)
        for assignment in planned.assignments.values():
            counts.update(running=1, spread=alignment(MACHINE, assignment.cpus).is_spread)
    counts["moves"] = len(moved)
    return counts
