"""Burst and suppression on a real cgroup v2, which refuses a burst above the quota."""

from dev.node.node import Bandwidth
from dev.node.pods import BUSY, burstable, guaranteed, pod
from dev.node.qemu import CORES, ONLINE, ZONES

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


def test_best_effort_shrinks_and_grows_under_runc_and_crun(node):
    """crun sets the CPUs again in an inner cgroup, which the runtime is not asked to update."""
    pool = ONLINE - node.cpus("db")
    node.set_policy(suppression={"enabled": True, "thresholdPercent": 1})
    node.until(lambda: len(node.cpus("batch")) == 1)
    node.start(pod("late", runtimeClassName="crun"))
    assert node.at_start("late").cpus == node.cpus("batch") <= ZONES[-1]
    assert node.cpus("web") == pool

    node.set_policy(suppression={"enabled": True, "thresholdPercent": 100})
    node.until(lambda: len(node.cpus("late") & node.cpus("batch")) > 1)
    node.set_policy()
    node.until(lambda: node.cpus("late") == node.cpus("batch") == pool)


def test_crun_has_a_quota_raised_and_removed_in_both_its_cgroups(node):
    def bandwidths(name):
        inner = f"{node.cgroup(name)}/container"
        return {node.bandwidth(name), Bandwidth.parse(node.run(f"cat {inner}/cpu.max {inner}/cpu.max.burst"))}

    node.set_policy(burst=BURST)
    crun = {"runtimeClassName": "crun"}
    node.start(pod("busy", burstable(limit="400m"), then=BUSY, **crun), pod("own", guaranteed(2), **crun))
    assert node.at_start("own").cpus in CORES
    node.until(
        lambda: [bandwidths("busy"), bandwidths("own")] == [{Bandwidth(80_000, 40_000)}, {Bandwidth(None)}]
    )

    node.set_policy()
    node.until(lambda: bandwidths("busy") == {Bandwidth(40_000)})
