"""Measures what tuning costs on a simulated node with 512 CPUs and 2,000 interrupts."""

import time
from collections.abc import Iterator
from statistics import median

from dev import machines
from dev.bench import Row
from dev.bench._process import cpu_share, mebibytes
from dev.control_plane import control_plane
from dev.manifests import container, pod
from dev.simulation import SimulatedNode
from dev.standins.runtime import SimulatedRuntime, simulated_runtime

INTERRUPTS, CROWD, ROUNDS = 2000, 100, 15
ASKS = {
    "corepin.dev/interrupts": "away",
    "corepin.dev/load-balancing": "false",
    "corepin.dev/wake-latency": "0",
    "corepin.dev/governor": "performance",
}


def run() -> Iterator[Row]:
    machine = machines.server(sockets=2, nodes=4, caches=4, cores=8)
    with control_plane() as cluster:
        node = SimulatedNode(cluster, "node", machine, partitions=True)
        machines.write_tunables(node.root, machine, INTERRUPTS)
        node.set_policy(tuning={"enabled": True})
        with simulated_runtime(node) as runtime:
            agent = node.start()
            runtime.connect()
            node.wait_for("Enforcing", "NRI")
            for number in range(CROWD):
                runtime.run(pod(f"crowd-{number}", container(cpu="100m", limit="1")))
            rounds = [(_start(runtime, {}), _start(runtime, ASKS)) for _ in range(ROUNDS)]
            plain, tuned = map(median, zip(*rounds, strict=True))
            added = f"{(tuned - plain) * 1e3:.0f} ms, to {plain * 1e3:.0f} ms"
            yield Row("tuning adds to a pinned container's creation and start", added, "at most 100 ms")
            runtime.run(pod("resident", "8", annotations=ASKS))
            beside = median(_start(runtime, {}) for _ in range(ROUNDS))
            yield Row("another pinned container's, beside a tuned one", f"{beside * 1e3:.0f} ms")
            time.sleep(5)
            share = f"{cpu_share(agent.pid, seconds=60):.2%}"
            yield Row("share of one CPU while idle, with a tuned container", share, "under 1%")
            yield Row("peak memory", f"{mebibytes(agent.pid):.0f} MiB")


def _start(runtime: SimulatedRuntime, annotations: dict[str, str]) -> float:
    """The agent hears of the pod only from the runtime, so it can do nothing ahead of the creation."""
    runtime.run_sandbox(pod("timed", "8", annotations=annotations))
    time.sleep(0.4)
    started = time.monotonic()
    runtime.start("timed")
    seconds = time.monotonic() - started
    runtime.remove("timed")
    time.sleep(0.4)
    return seconds
