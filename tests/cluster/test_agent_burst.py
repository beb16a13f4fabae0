"""Burst and suppression, by the real agent on counters that run as if pods were busy."""

import json
import signal

import pytest

from corepin.topology import CPUSet
from dev import machines
from dev.manifests import container, pod
from dev.standins.load import running_load
from dev.waiting import until

BURST = {"enabled": True, "quotaPercent": 140}


def burst(node, name, container="app"):
    file = "cpu.max.burst" if node.cgroup_version == 2 else "cpu.cfs_burst_us"
    return int(node.file(node.cgroup(name, container), file).read_text() or -1)


@pytest.mark.parametrize("version", [1, 2])
def test_burst_is_gated_by_the_share_pool_which_leaves_out_lse(make_node, version):
    """https://github.com/koordinator-sh/koordinator/issues/1403"""
    node = make_node(cgroup_version=version)
    node.set_policy(burst=BURST)
    greedy = {"koordinator.sh/cpuBurst": json.dumps({"cfsQuotaBurstPercent": 9000, "cpuBurstPercent": 9000})}
    node.run(pod("db", "10"))
    node.run(pod("web", "1", qos="LS", annotations=greedy))
    node.run(pod("modest", "1", qos="LS", cpu_burst="none"))
    node.run(pod("others", container(cpu="1", limit="")))
    node.start()
    node.pinned("db", 10)
    with running_load(node) as load:
        load.usage, load.throttled = {"db": 10, "web": 1, "modest": 0.5}, {"web", "modest"}
        until(lambda: node.quota("web") == node.quota("web", None) == 140_000)
        until(lambda: node.status()["sharePool"] == "idle")
        assert [burst(node, "web"), burst(node, "web", None)] == [100_000, 100_000]
        assert [node.quota("modest"), burst(node, "modest"), node.quota("db")] == [100_000, 0, None]
        load.usage = {"web": 1, "others": 4}  # a third of the node, but five of the pool's six
        until(lambda: node.quota("web") == node.quota("web", None) == 100_000)


def test_a_restart_never_compounds_a_raised_quota_and_switching_off_restores_it(make_node):
    node = make_node()
    node.set_policy(burst=BURST)
    node.run(pod("web", "1", qos="LS"))
    with running_load(node) as load:
        load.usage, load.throttled = {"web": 1}, {"web"}
        node.start()
        until(lambda: node.quota("web") == 140_000)
        node.kill()
        load.throttled = set()
        node.start()
        until(lambda: node.quota("web") == 100_000)
        load.throttled = {"web"}
        until(lambda: node.quota("web") == 140_000)
        node.kill()
        node.set_policy()
        node.start()
        until(
            lambda: [node.quota("web"), node.quota("web", None), burst(node, "web")] == [100_000, 100_000, 0]
        )


def test_with_no_sample_nothing_grows_and_a_kernel_without_burst_keeps_the_quota_half(make_node):
    node = make_node()
    node.set_policy(burst=BURST)
    node.run(pod("web", "1", qos="LS"))
    for cgroup in (node.cgroup("web"), node.cgroup("web", None)):
        node.file(cgroup, "cpu.max.burst").unlink()
    node.start()
    node.wait_for("Degraded", "NoKernelBurst")
    assert [node.status()["sharePool"], node.quota("web")] == ["unknown", 100_000]
    with running_load(node) as load:
        load.usage, load.throttled = {"web": 1}, {"web"}
        until(lambda: node.quota("web") == 140_000)
    node.set_policy(burst=BURST | {"mode": "quota"})
    node.wait_for("Degraded", "Healthy")


def test_best_effort_retreats_to_the_efficiency_cores_and_comes_back(make_node):
    node = make_node(machines.hybrid())
    node.set_policy(suppression={"enabled": True, "thresholdPercent": 100})
    node.run(pod("batch"))
    node.run(pod("web", container(cpu="1", limit="")))
    node.start()
    with running_load(node) as load:
        load.usage = {"web": 11.5, "batch": 2}
        until(lambda: len(cpus := node.cpus("batch")) == 5 and cpus <= CPUSet.parse("8-15"))
        load.usage = {"batch": 2}
        until(lambda: len(node.cpus("batch")) > 5)
        node.set_policy()
        until(lambda: node.cpus("batch") == node.online)


@pytest.mark.parametrize("version", [1, 2])
def test_an_agent_that_stops_leaves_no_burst_and_the_next_widens_nothing_without_a_sample(make_node, version):
    node = make_node(cgroup_version=version)
    node.set_policy(burst=BURST, suppression={"enabled": True, "thresholdPercent": 25})
    for each in (pod("batch"), pod("web", "1", qos="LS"), pod("db", "2")):
        node.run(each)
    node.start()
    with running_load(node) as load:
        load.usage, load.throttled = {"web": 1.5}, {"web"}
        until(lambda: node.quota("web") == 140_000 and len(node.cpus("batch")) == 3)
        node.kill(signal.SIGTERM)
    assert [node.quota("web"), node.quota("web", None), burst(node, "web")] == [100_000, 100_000, 0]
    assert node.quota("db") is None
    assert "stopping on a signal" in node.cluster.log(node.name)

    narrow = node.cpus("batch")
    node.run(pod("unseen"))
    node.start()
    until(lambda: node.cpus("unseen") == node.cpus("batch") == narrow)
    node.wait_for_audit("web")
    assert node.cpus("batch") == narrow


def test_standing_down_takes_back_what_was_raised_and_removes_no_quota(make_node):
    node = make_node(cgroup_version=1)
    node.set_policy(burst=BURST)
    for each in (pod("db", "2"), pod("crashed", "2"), pod("last", "2"), pod("web", "1", qos="LS")):
        node.run(each)
    node.start()
    with running_load(node) as load:
        load.usage, load.throttled = {"web": 1}, {"web"}
        until(lambda: [node.quota(name) for name in ("db", "crashed", "web")] == [None, None, 140_000])
        (node.root / "var/lib/kubelet/cpu_manager_state").write_text("{")
        until(
            lambda: [node.quota("web"), node.quota("web", None), burst(node, "web")] == [100_000, 100_000, 0]
        )

    node.start_container("crashed")  # again and on every CPU, so its quota is all that holds it
    until(lambda: "last/app" in node.held())
    node.delete("last")  # the agent hears of pods in order
    until(lambda: "last/app" not in node.held())
    assert [node.quota("db"), node.quota("crashed")] == [None, 200_000]
