"""Burst and suppression on a real cgroup v2, which refuses a burst above the quota."""

from dev.node.node import Bandwidth
from dev.node.pods import BUSY, burstable, pod
from dev.node.qemu import ONLINE, ZONES

# Sixteen emulated CPUs share one real one, so their load says little.
BURST = {"enabled": True, "quotaPercent": 200, "sharePoolThresholdPercent": 100}


def test_a_throttled_container_bursts_through_a_resize_until_burst_is_switched_off(node):
    node.set_policy(burst=BURST)
    node.start(pod("busy", burstable(limit="400m"), then=BUSY))
    node.until(lambda: node.bandwidth("busy") == Bandwidth(80_000, 40_000))
    assert node.bandwidth("busy", of_pod=True).quota == 80_000
    assert node.bandwidth("web") == Bandwidth(50_000, 50_000)
    assert node.bandwidth("db") == Bandwidth(None)

    node.resize("busy", burstable(limit="300m"))
    node.until(lambda: node.bandwidth("busy") == Bandwidth(60_000, 30_000))

    node.set_policy()
    node.until(lambda: node.bandwidth("busy") == node.bandwidth("busy", of_pod=True) == Bandwidth(30_000))
    node.until(lambda: node.bandwidth("web") == Bandwidth(50_000))


def test_best_effort_is_narrowed_to_the_last_cpus_until_suppression_is_switched_off(node):
    pool = ONLINE - node.cpus("db")
    node.set_policy(suppression={"enabled": True, "thresholdPercent": 25})
    node.until(lambda: node.cpus("batch") <= ZONES[-1])
    assert node.cpus("web") == pool

    node.set_policy()
    node.until(lambda: node.cpus("batch") == pool)
