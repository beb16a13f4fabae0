"""Burst on a real kernel, which refuses a burst above the quota and, on v1, a quota above the parent's."""

import itertools
import threading

import pytest

from dev.node.native import ONLINE
from dev.node.node import Bandwidth
from dev.node.pods import BUSY, burstable, pod

BURST = {"enabled": True, "quotaPercent": 200}


@pytest.fixture(autouse=True)
def light_load(node):
    """A /proc/stat that is a tenth busy, since qemu may keep this machine too busy for any burst."""
    proc, over = node.runtime.folder / "proc", threading.Event()

    def count():
        for tick in itertools.takewhile(lambda _: not over.wait(0.1), itertools.count()):
            (proc / "next").write_text("".join(f"cpu{cpu} {tick} 0 0 {9 * tick} 0 0 0 0\n" for cpu in ONLINE))
            (proc / "next").replace(proc / "stat")

    counter = threading.Thread(target=count)
    counter.start()
    yield
    over.set()
    counter.join()


def test_a_throttled_container_is_raised_to_the_ceiling_and_taken_back(node):
    node.set_policy(burst=BURST)
    node.start(pod("web", burstable(limit="100m"), then=BUSY))
    node.until(lambda: node.bandwidth("web") == Bandwidth(20_000, 10_000))
    assert node.bandwidth("web", of_pod=True).quota == 20_000

    node.set_policy(burst=BURST | {"sharePoolThresholdPercent": 0})
    node.until(
        lambda: node.bandwidth("web") == node.bandwidth("web", of_pod=True) == Bandwidth(10_000, 10_000)
    )

    node.set_policy()
    node.until(lambda: node.bandwidth("web") == node.bandwidth("web", of_pod=True) == Bandwidth(10_000))


def test_a_restarted_agent_knows_the_limit_under_a_raised_quota(node):
    node.set_policy(burst=BURST)
    node.start(pod("web", burstable(limit="100m"), then=BUSY))
    node.until(lambda: node.bandwidth("web").quota == 20_000)
    node.stop_agent()
    node.set_policy()
    node.start_agent()
    node.until(lambda: node.bandwidth("web") == node.bandwidth("web", of_pod=True) == Bandwidth(10_000))


def test_quota_mode_keeps_to_the_policys_ceiling_and_its_time_limit_whatever_the_pod_asks(node):
    greedy = pod("web", burstable(limit="100m"), then=BUSY)
    wishes = '{"cfsQuotaBurstPercent": 9000, "cfsQuotaBurstPeriodSeconds": 9000}'
    greedy["metadata"]["annotations"]["koordinator.sh/cpuBurst"] = wishes
    node.set_policy(burst=BURST | {"mode": "quota"})
    node.start(greedy)
    node.until(lambda: node.bandwidth("web") == Bandwidth(20_000))  # which no step of 20 % lands on
    node.set_policy(burst=BURST | {"mode": "quota", "periodSeconds": 1})
    node.until(lambda: node.bandwidth("web") == node.bandwidth("web", of_pod=True) == Bandwidth(10_000))


def test_undoing_for_an_uninstall_takes_back_a_raised_quota_and_its_burst(node):
    node.set_policy(burst=BURST)
    node.start(pod("web", burstable(limit="100m"), then=BUSY))
    node.until(lambda: node.bandwidth("web") == Bandwidth(20_000, 10_000))
    node.set_policy(burst=BURST, enforcement="none")
    node.wait_until_enforcing("Disabled", "False")
    assert node.bandwidth("web") == node.bandwidth("web", of_pod=True) == Bandwidth(10_000)


def test_a_bursting_container_can_be_resized_below_its_burst(node):
    node.set_policy(burst=BURST)
    node.start(pod("web", burstable(limit="200m"), then=BUSY))
    node.until(lambda: node.bandwidth("web") == Bandwidth(40_000, 20_000))
    node.resize("web", burstable(limit="50m"))
    node.until(lambda: node.bandwidth("web") == Bandwidth(10_000, 5_000))
