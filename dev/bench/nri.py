"""How long a plugin holds a container's creation on a full node: corepin, and a plugin of the usual kind.

A hold is the median time of CreateContainer on a real containerd, less the median with no plugin.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from dev.bench import Row
from dev.control_plane import Object, control_plane
from dev.node.native import ONLINE, SPARE, NativeNode, native_node
from dev.node.pods import burstable, guaranteed, pod
from dev.node.prerequisites import lacking
from dev.node.usual_plugin import start_usual_plugin

RUNNING = 110
EXCLUSIVE, SHARED = guaranteed(len(SPARE)), burstable()
# The pods that are created at once, how often that is timed, and the target.
CASES = {
    "a shared container": ([SHARED], 31, "at most 3 ms"),
    "an exclusive container": ([EXCLUSIVE], 7, "at most 30 ms, 20 times faster"),
    "20 at once, one exclusive, until the last": ([EXCLUSIVE] + [SHARED] * 19, 5, "20 times faster"),
}


def run() -> Iterator[Row]:
    if reason := lacking():
        yield Row("creation on a real containerd", f"not measured: {reason}")
        return
    with control_plane() as cluster, native_node(cluster) as node:
        node.start(*(pod(f"resident-{n}", SHARED) for n in range(RUNNING)))
        bare = _measure(node)
        node.start_agent()
        node.wait_until_enforcing("NRI")
        ours = _measure(node)
        node.set_policy(enforcement="none")
        node.wait_until_enforcing("Disabled", "False")
        node.stop_agent()
        start_usual_plugin(node)
        usual = _measure(node)
    for case, (_, _, target) in CASES.items():
        held, usually = ours[case] - bare[case], usual[case] - bare[case]
        measured = f"held {held:.1f} ms; by the usual plugin {usually:.1f} ms"
        yield Row(f"{RUNNING} running, {case} ({bare[case]:.0f} ms with no plugin)", measured, target)


def _measure(node: NativeNode) -> dict[str, float]:
    return {
        case: median(_create(node, pods) for _ in range(times)) for case, (pods, times, _) in CASES.items()
    }


def _create(node: NativeNode, needs: list[Object]) -> float:
    """Milliseconds until the runtime has created them all, from pools that span the node."""
    node.until(lambda: all(each.cpus == ONLINE for each in node.affinities().values()), "whole pools")
    # The worst case: the agent doesn't hear of them from the API server, so it can't make room ahead.
    pods = [node.start_sandbox(pod(f"new-{n}", each, nodeName="elsewhere")) for n, each in enumerate(needs)]
    with ThreadPoolExecutor(len(pods)) as threads:
        start = time.perf_counter()
        list(threads.map(node.create_container, pods))
        taken = time.perf_counter() - start
    node.delete(*(each["metadata"]["name"] for each in pods))
    return taken * 1000
