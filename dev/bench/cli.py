"""Measures each command from start to exit. Those that read a cluster take turns with kubectl."""

import asyncio
import random
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from corepin.api.crds import to_yaml
from dev import chart
from dev.bench import Row
from dev.bench.scheduler import NODES, _load, _used_node
from dev.control_plane import ControlPlane, control_plane
from dev.machines import server, write_sysfs
from dev.manifests import pod
from dev.simulation import SimulatedNode
from dev.waiting import until

MACHINE = server(sockets=2, nodes=4, caches=3, cores=16)
PODS = [pod(f"pod-{number}", str(1 + number % 4)) for number in range(250)]
COREPIN = (sys.executable, "-m", "corepin")
# A child's peak memory starts at its parent's size, so a small program starts the command.
_MEASURE = """
import os, sys, time
start, silence = time.perf_counter(), [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float


def run() -> Iterator[Row]:
    yield from without_a_cluster()
    yield from on_a_small_cluster()
    yield from on_a_large_cluster()


def without_a_cluster() -> Iterator[Row]:
    with TemporaryDirectory() as root:
        write_sysfs(Path(root), MACHINE)
        (pods := Path(root, "pods.yaml")).write_text(to_yaml(*PODS))
        commands = {
            "discover": ["discover"],
            "discover -o yaml": ["discover", "-o", "yaml"],
            "plan": ["plan", "-f", str(pods)],
            "plan -o json": ["plan", "-f", str(pods), "-o", "json"],
        }
        lines = [(*COREPIN, *arguments, "--host-root", root) for arguments in commands.values()]
        usage, *costs = _take_turns([(*COREPIN, "--help"), *lines], rounds=7)
    yield Row("corepin --help", f"{usage.seconds * 1000:.0f} ms", "under 150 ms")
    for what, cost in zip(commands, costs, strict=True):
        yield Row(f"768 CPUs, 250 pods: corepin {what}", f"{cost.seconds * 1000:.0f} ms", "under 500 ms")


def on_a_small_cluster() -> Iterator[Row]:
    with control_plane() as cluster:
        node = SimulatedNode(cluster, "big", MACHINE)
        for manifest in PODS:
            node.run(manifest)
        node.start()
        until(lambda: len(node.held()) == len(PODS), "the agent to pin every pod")
        commands = ("show", "show big", "explain pod-0", "doctor")
        yield from _beside_kubectl(cluster, "1 node", "get nodetopology", commands, 15, "at most 3x")


def on_a_large_cluster() -> Iterator[Row]:
    """The pod has no node, so `explain` tries it on every node."""
    rng, names = random.Random(0), [f"node-{number}" for number in range(NODES)]
    commands, peer = ("show", "explain pending", "doctor"), "get nodetopology -o json"
    with control_plane() as cluster:
        chart.install(cluster)
        asyncio.run(_load(cluster, (_used_node(name, rng) for name in names)))
        cluster.call("POST", "/api/v1/namespaces/default/pods", pod("pending", "8"))
        target = "under 0.5x and 150 MiB"
        yield from _beside_kubectl(cluster, f"{NODES:,} NodeTopologies", peer, commands, 3, target)
        ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
        for name in names:
            cluster.call("POST", "/api/v1/nodes", {"metadata": {"name": name}})
            agent = chart.make_pod(cluster, "daemonsets/corepin", name)["metadata"]["name"]
            cluster.call("PATCH", f"{chart.PODS}/{agent}/status", ready)
        yield from _beside_kubectl(cluster, "with their Nodes and agent pods", peer, commands, 3, target)


def _beside_kubectl(
    cluster: ControlPlane, what: str, peer: str, commands: Sequence[str], rounds: int, target: str
) -> Iterator[Row]:
    lines = [("kubectl", *peer.split()), *((*COREPIN, *command.split()) for command in commands)]
    kubectl, *costs = _take_turns(lines, rounds, cluster.env)
    yield Row(f"{what}: kubectl {peer}", f"{kubectl.seconds * 1000:,.0f} ms, {kubectl.mebibytes:.0f} MiB")
    for command, cost in zip(commands, costs, strict=True):
        time, cpu = cost.seconds / kubectl.seconds, cost.cpu_seconds / kubectl.cpu_seconds
        measured = f"{time:.2f}x its time, {cpu:.2f}x its CPU time, {cost.mebibytes:.0f} MiB"
        yield Row(f"{what}: corepin {command}", measured, target)


def _take_turns(
    commands: Sequence[Sequence[str]], rounds: int, env: Mapping[str, str] | None = None
) -> list[Cost]:
    """Returns each command's median cost. The turns spread any other load evenly over the commands."""

    def once(command: Sequence[str]) -> list[float]:
        printed = subprocess.check_output([sys.executable, "-S", "-c", _MEASURE, *command], env=env)
        return [float(number) for number in printed.split()]

    turns = [[once(command) for command in commands] for _ in range(rounds)]
    return [Cost(*map(median, zip(*runs, strict=True))) for runs in zip(*turns, strict=True)]
