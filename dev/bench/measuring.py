"""Measures what it costs an agent to be measured, and how long `advise` takes on a large cluster."""

import json
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from statistics import median
from threading import Event

from aiohttp import web

from corepin.api.base import API_VERSION, Object
from dev import machines
from dev.bench import Row
from dev.bench._process import cpu_share, mebibytes
from dev.control_plane import GROUP, control_plane, free_port
from dev.manifests import container, pod
from dev.metrics import fetch
from dev.simulation import SimulatedNode
from dev.standins.background import in_background
from dev.standins.load import Load
from dev.standins.pod_network import NAMESPACE, agent_pod, pod_network
from dev.waiting import until

# Each has its containers, its machine and its interrupts. A tenth of those fire between two scrapes.
SIZES = ((110, machines.server(2, 4, 2, 3), 200), (500, machines.server(4, 4, 2, 8), 2000))
SCRAPES, CLIENTS, NODES, DURATION = 7, 8, 1000, 5


def run() -> Iterator[Row]:
    for containers, machine, interrupts in SIZES:
        with pod_network() as flags, control_plane(flags) as cluster:
            node, port = SimulatedNode(cluster, "node", machine), free_port()
            for number in range(containers):
                node.run(pod(f"pod-{number}", container(cpu="100m", limit="1") if number % 5 else "2"))
            Load(node, dict.fromkeys(node.pods, 0.1), waiting={}).advance(1)
            pid = node.start(f"--metrics-port={port}").pid
            until(node.held, "the pins")
            what = f"{containers} containers, {len(machine.cpus)} CPUs, {interrupts:,} interrupts"
            yield from (Row(f"{what}: {name}", value) for name, value in _cost(node, pid, port, interrupts))
            if containers == SIZES[0][0]:
                yield _advise(node, json.loads(fetch(port, "/usage")))


def _cost(node: SimulatedNode, pid: int, port: int, interrupts: int) -> Iterator[tuple[str, str]]:
    before, scrapes = mebibytes(pid), []
    for turn in range(SCRAPES + 1):
        _write_interrupts(node, interrupts, turn)
        time.sleep(8 if not turn or interrupts > 1000 else 1)  # Otherwise the agent reuses its last answer.
        scrapes.append(_scrape(port))
    seconds, stalls = zip(*scrapes[1:], strict=True)
    yield "a scrape", f"{median(seconds) * 1e3:.0f} ms, {len(fetch(port, '/metrics')) / 1024:.0f} KiB"
    yield "longest wait of another request", f"{median(stalls) * 1e3:.0f} ms"
    yield "the same, at the very first scrape", f"{scrapes[0][1] * 1e3:.0f} ms"
    yield "peak memory", f"{before:.0f} MiB, then {mebibytes(pid):.0f} MiB"
    yield f"share of a CPU, with {CLIENTS} clients that never pause", f"{_flooded(pid, port):.0%}"


def _write_interrupts(node: SimulatedNode, interrupts: int, turn: int) -> None:
    header = " ".join(f"CPU{cpu}" for cpu in node.online)
    counts = (1000 + turn * (not number % 10) for number in range(interrupts))
    lines = (f"{n}: {f'{count:10} ' * len(node.online)} PCI-MSI eth0-{n}" for n, count in enumerate(counts))
    machines.write(node.root / "proc/interrupts", "\n".join((header, *lines)))


def _timed(port: int, path: str) -> float:
    started = time.monotonic()
    fetch(port, path)
    return time.monotonic() - started


def _scrape(port: int) -> tuple[float, float]:
    """Returns how long a scrape took, and the longest that /healthz took meanwhile."""
    with ThreadPoolExecutor() as threads:
        scrape, waits = threads.submit(_timed, port, "/metrics"), [0.0]
        while not scrape.done():
            waits.append(_timed(port, "/healthz"))
    return scrape.result(), max(waits)


def _flooded(pid: int, port: int) -> float:
    over = Event()

    def ask() -> None:
        while not over.is_set():
            fetch(port, "/metrics")

    with ThreadPoolExecutor(CLIENTS) as threads:
        for _ in range(CLIENTS):
            threads.submit(ask)
        share = cpu_share(pid, seconds=15)
        over.set()
    return share


@asynccontextmanager
async def _replaying(reading: Object, port: int) -> AsyncIterator[None]:
    """One server stands for all agents, and gives each the real agent's reading with the present time."""
    rest = json.dumps({key: value for key, value in reading.items() if key != "seconds"})[1:]

    async def usage(_: web.Request) -> web.Response:
        return web.json_response(text=f'{{"seconds": {time.monotonic()}, {rest}')

    app = web.Application()
    app.router.add_get("/usage", usage)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    yield
    await runner.cleanup()


def _advise(node: SimulatedNode, reading: Object) -> Row:
    cluster, port = node.cluster, free_port()
    status = node.status() | {"agentPod": f"{NAMESPACE}/corepin-all"}
    node.kill()
    agent_pod(cluster, "all", port)
    cluster.call("DELETE", f"{GROUP}/nodetopologies")
    for name in (f"node-{number}" for number in range(NODES)):
        topology = {"apiVersion": API_VERSION, "kind": "NodeTopology", "metadata": {"name": name}}
        cluster.call("POST", f"{GROUP}/nodetopologies", topology)
        cluster.call("PATCH", f"{GROUP}/nodetopologies/{name}/status", {"status": status})
    command = [sys.executable, "-m", "corepin", "advise", f"--duration={DURATION}"]
    with in_background(_replaying(reading, port)):
        started, peak = time.monotonic(), 0.0
        process = subprocess.Popen(
            command, env=cluster.env, stdout=(log := cluster.folder / "advice").open("w")
        )
        while process.poll() is None:
            with suppress(IndexError):  # It has just ended.
                peak = mebibytes(process.pid)
            time.sleep(0.1)
    assert f"on {NODES} nodes" in log.read_text()
    what = f"`advise --duration {DURATION}s` on {NODES:,} such nodes"
    return Row(what, f"{time.monotonic() - started:.0f} s, {peak:.0f} MiB")
