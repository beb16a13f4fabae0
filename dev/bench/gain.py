"""Measures how pinning and burst change a service's latency, on a real containerd and kernel."""

import sys
from collections import Counter
from collections.abc import Iterator
from statistics import median

from dev.bench import Row
from dev.control_plane import control_plane
from dev.node import images
from dev.node.native import ONLINE, NativeNode, native_node
from dev.node.pods import BUSY, burstable, guaranteed, pod
from dev.node.prerequisites import lacking
from dev.node.services import SERVICE, daemons_on_reserved_cpus, finish_round, service

# Each busy pod has the CFS weight of one of these requests, in millicores. With the second it has the
# service's weight, as a plain process would. They always request the first, so that all pods fit.
NEIGHBOURS = (150, 1000)
ROUNDS = 5
HOST_PROCESSES = ("daemon-1", "daemon-2")


def run() -> Iterator[Row]:
    if reason := lacking():
        yield Row("pinning and burst on a real kernel", f"not measured: {reason}")
        return
    with control_plane() as cluster, native_node(cluster) as node:
        node.runtime.load(images.python())
        node.start_agent()
        with daemons_on_reserved_cpus(node):
            for work in (0.2, 1):
                yield from _pinning(node, work)
        yield from _beside_the_host(node)
        yield from _burst(node)


def _pinning(node: NativeNode, work: float) -> Iterator[Row]:
    """Measures the service alone, which is the best case, and then beside busy pods."""
    node.start(service(guaranteed(1), interval=0.002, work=work / 1000, requests=2000))
    _enforce(node)
    what = f"p99 of {work} ms of work after each 2 ms"
    yield Row(f"{what}, alone", f"{_p99(node):.2f} ms")
    for request in NEIGHBOURS:
        busy = {f"busy-{n}": burstable(f"{NEIGHBOURS[0]}m") for n in range(3 * len(ONLINE))}
        node.start(*(pod(name, resources, then=BUSY) for name, resources in busy.items()))
        # The kubelet sets this weight from the sum of the pods' requests.
        node.cgroups.limit("kubepods/burstable", shares=len(busy) * request * 1024 // 1000)
        _enforce(node, enforcement="none")
        before = _p99(node)
        _enforce(node)
        node.until(lambda: len(node.cpus("service")) == 1, "the service to be pinned")
        after = _p99(node)
        node.delete(*busy)
        gain = f"{before:.2f} ms, pinned {after:.2f} ms: {before / after:.1f} times"
        yield Row(f"{what}, beside {len(busy)} busy pods that weigh {request}m", gain, "at least 5 times")
    node.delete("service")


def _beside_the_host(node: NativeNode) -> Iterator[Row]:
    """Leaves the host as corepin leaves it, with two of its processes each busy 40 % of the time.

    corepin sees only the test's cgroups here, so this shows a node where it can't confine the host, as on
    cgroup v1. The `exclusivity` benchmark shows who runs on pinned CPUs where it can.
    """
    busy = {f"busy-{n}": burstable("1") for n in range(3)}
    node.start(service(guaranteed(1), interval=0.002, work=0.0002, requests=2000))
    node.start(*(pod(name, resources, then=BUSY) for name, resources in busy.items()))
    for name in HOST_PROCESSES:
        node.cluster.spawn(name, sys.executable, "-c", SERVICE, "0.006", "0.004", "1000")
    unconfined = _p99(node)
    with daemons_on_reserved_cpus(node):
        confined = _p99(node)
    for name in HOST_PROCESSES:
        node.cluster.stop(name)
    node.delete("service", *busy)
    what = "p99 of 0.2 ms of work, pinned, beside busy host processes"
    yield Row(
        what, f"{unconfined:.2f} ms as corepin leaves this host, {confined:.2f} ms with the host kept off"
    )


def _p99(node: NativeNode) -> float:
    """Returns the median p99 of several rounds in milliseconds, since a machine stall can spoil a round."""
    finish_round(node)
    return median(finish_round(node) for _ in range(ROUNDS)) * 1000


def _burst(node: NativeNode) -> Iterator[Row]:
    node.start(service(burstable("200m", "200m"), interval=0.25, work=0.035, requests=60))
    before, throttled_before = _round(node)
    _enforce(node, burst={"enabled": True})
    after, throttled_after = _round(node)
    what = "35 ms of work after each 250 ms, with a limit of 200m"
    yield Row(f"{what}: no burst", f"p99 {before * 1000:.0f} ms, {throttled_before:.0%} of periods throttled")
    yield Row(f"{what}: burst", f"p99 {after * 1000:.0f} ms, {throttled_after:.0%} of periods throttled")
    yield Row(
        "throttled periods", f"{1 - throttled_after / throttled_before:.0%} fewer", "at least 90% fewer"
    )


def _enforce(node: NativeNode, **policy: object) -> None:
    node.set_policy(**policy)
    node.wait_until_enforcing(*(("Disabled", "False") if policy.get("enforcement") == "none" else ("NRI",)))


def _round(node: NativeNode) -> tuple[float, float]:
    """Returns the p99 of the service's next full round, and the fraction of CFS periods throttled."""

    def counters() -> Counter[str]:
        lines = (node.cgroup("cpu", "service") / "cpu.stat").read_text().splitlines()
        return Counter({name: int(count) for name, count in map(str.split, lines)})

    finish_round(node)
    start = counters()
    p99 = finish_round(node)
    spent = counters() - start
    return p99, spent["nr_throttled"] / max(spent["nr_periods"], 1)
