"""Measures how long corepin and a conventional NRI plugin delay a container on a full node.

hold = median time of a call on a real containerd - median time with no plugin
corepin writes the cgroups after it has answered CreateContainer, so StartContainer is timed too. A hold is
noisy at a few milliseconds, so the table also shows the response time from corepin's metrics.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from typing import NamedTuple

from dev.bench import Row
from dev.bench._process import cpu_share
from dev.control_plane import Object, control_plane, free_port
from dev.metrics import scrape
from dev.node import cri
from dev.node.cri_pb2 import Id
from dev.node.native import ONLINE, SPARE, NativeNode, native_node
from dev.node.pods import burstable, guaranteed, pod
from dev.node.prerequisites import lacking
from dev.node.usual_plugin import start_usual_plugin

RUNNING = 110
# The shared containers together request less than the one CPU that the pool keeps.
EXCLUSIVE, SHARED = guaranteed(len(SPARE)), burstable("5m", "500m")
# Each case lists the pods that are created at once, the number of timed runs, and the target.
CASES = {
    "a shared container": ([SHARED], 21, "at most 3 ms"),
    "an exclusive container": ([EXCLUSIVE], 15, "1/150 of the usual plugin's"),
    "20 at once, one exclusive, until the last": (
        [EXCLUSIVE] + [SHARED] * 19,
        3,
        "1/20 of the usual plugin's",
    ),
}


class Times(NamedTuple):
    """All are in milliseconds."""

    created: float
    started: float  # This includes the creation.
    answering: float  # This is corepin's own account of CreateContainer.


def run() -> Iterator[Row]:
    if reason := lacking():
        yield Row("creation on a real containerd", f"not measured: {reason}")
        return
    with control_plane() as cluster, native_node(cluster) as node:
        node.start(*(pod(f"resident-{n}", SHARED) for n in range(RUNNING)))
        bare = _measure(node, has_plugin=False)
        pid = node.start_agent(port := free_port())
        node.wait_until_enforcing("NRI")
        for burst, target in ((True, "under 2%"), (False, "under 0.5%")):
            node.set_policy(burst={"enabled": burst})
            time.sleep(5)
            what = f"{RUNNING} running, burst {'on' if burst else 'off'}: the agent's share of one CPU"
            yield Row(what, f"{cpu_share(pid):.2%}", target)
        ours = _measure(node, has_plugin=True, answering=partial(_answering, port))
        node.set_policy(enforcement="none")
        node.wait_until_enforcing("Disabled", "False")
        node.stop_agent()
        start_usual_plugin(node)
        usual = _measure(node, has_plugin=True)
    for case, (_, _, target) in CASES.items():
        for index, step in enumerate(("created", "created and started")):
            none = bare[case][index]
            answered = f", answered in {ours[case].answering:.1f} ms" * (step == "created")
            held = f"held {ours[case][index] - none:.1f} ms{answered}"
            measured = f"{held}; the usual plugin holds {usual[case][index] - none:.1f} ms"
            yield Row(
                f"{case}, {step} ({none:.0f} ms with no plugin)", measured, target * (step == "created")
            )


def _answering(port: int) -> float:
    """Returns the total seconds that the agent has spent in CreateContainer."""
    return scrape(port)['corepin_nri_request_seconds_sum{method="CreateContainer"}']


def _measure(node: NativeNode, has_plugin: bool, answering: Callable[[], float] = float) -> dict[str, Times]:
    runs = {
        case: [_create(node, pods, has_plugin, answering) for _ in range(times)]
        for case, (pods, times, _) in CASES.items()
    }
    return {case: Times(*map(median, zip(*samples, strict=True))) for case, samples in runs.items()}


def _create(
    node: NativeNode, resources: list[Object], has_plugin: bool, answering: Callable[[], float]
) -> Times:
    node.until(lambda: all(affinity.cpus == ONLINE for affinity in node.affinities().values()), "whole pools")
    # This is the worst case: the agent can't see these pods in the API server, so it can't free CPUs early.
    pods = [
        node.start_sandbox(pod(f"new-{n}", spec, nodeName="elsewhere")) for n, spec in enumerate(resources)
    ]
    answered = answering()
    with ThreadPoolExecutor(len(pods)) as threads:
        begin = time.perf_counter()
        ids = list(threads.map(node.create_container, pods))
        created = time.perf_counter() - begin
        list(threads.map(partial(cri.call, node.runtime.socket, "StartContainer"), (Id(id=i) for i in ids)))
        started = time.perf_counter() - begin
    answered = answering() - answered
    if has_plugin and resources[0] == EXCLUSIVE:
        assert node.affinities()[ids[0]].cpus == SPARE, "the exclusive container was not pinned"
    node.delete(*(api_pod["metadata"]["name"] for api_pod in pods))
    return Times(created * 1000, started * 1000, answered * 1000)
