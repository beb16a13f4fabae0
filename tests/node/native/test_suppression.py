"""Suppression, by this machine's real counters."""

from corepin import CPUSet
from dev.node.native import ONLINE
from dev.node.pods import BUSY, burstable, pod

LAST = CPUSet.of([max(ONLINE)])


def test_best_effort_gives_way_to_busy_pods_from_its_first_instruction_until_switched_off(node):
    node.start(pod("batch"), *(pod(name, burstable(), then=BUSY) for name in ("web", "api")))
    assert node.cpus("batch") == ONLINE

    node.set_policy(suppression={"enabled": True, "thresholdPercent": 200 // len(ONLINE)})  # two CPUs
    node.until(lambda: node.cpus("batch") == node.pool("bestEffort") == LAST)
    node.start(pod("late"))
    assert [node.at_start("late").cpus, node.cpus("web")] == [LAST, ONLINE]

    node.set_policy()
    node.until(lambda: node.cpus("batch") == node.cpus("late") == ONLINE)
