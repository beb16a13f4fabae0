"""From the released version to this one, back and forth, under running pods."""

import pytest

from corepin import CPUSet
from dev import PROJECT
from dev.node.affinity import Affinity
from dev.node.node import Bandwidth
from dev.node.pods import WATCH, burstable, guaranteed, pod
from dev.node.qemu import CORES, ONLINE, ZONES

DEGRADED = '{.status.agentPod} {.status.conditions[?(@.type=="Degraded")].message}{"\\n"}'


@pytest.mark.slow
def test_an_upgrade_and_a_rollback_move_nobody_and_an_uninstall_leaves_nothing(booted):
    node, cluster = booted, booted.cluster
    node.install_released(policy={"priority": -1, "burst": {"enabled": True, "mode": "kernel"}})
    node.wait_until_enforcing("NRI")
    command = ("kubectl", "get", "nodetopologies", "--watch", f"--output=jsonpath={DEGRADED}")
    watch = cluster.spawn("degraded", *command)
    node.start(pod("early", guaranteed(2)), pod("bursting", burstable(limit="500m")))
    node.start(pod("bound", guaranteed(2), asks={"memory": "bind"}, then=WATCH))
    node.delete("early")  # Placed afresh, `bound` would move into this gap.
    pins, agents = {"bound": node.at_start("bound")}, set()
    assert len(pins["bound"].memory) == 1

    def check_after(step):
        step()
        agents.add(agent := "corepin/" + node.agent_pod()["metadata"]["name"])
        node.until(lambda: node.published()["agentPod"] == agent, "the new agent")
        node.wait_until_enforcing("NRI")
        assert {name: node.affinity(name) for name in pins} == pins
        assert node.assignments() == {f"{name}/main": own.cpus for name, own in pins.items()}
        node.until(lambda: node.bandwidth("bursting") == Bandwidth(50_000, 50_000))

    cluster.kubectl("apply", "-f", PROJECT / "crds")
    node.until(lambda: watch.poll() is not None, "the changed CRD to end the watch")
    cluster.spawn("degraded", *command)
    check_after(node.upgrade)
    node.start(pod("newer", guaranteed(2), then=WATCH))
    pins["newer"] = node.at_start("newer")
    assert pins["newer"].cpus in CORES
    check_after(node.roll_back)
    check_after(node.upgrade)
    node.until(lambda: node.partitioned() == pins["bound"].cpus | pins["newer"].cpus)
    for name, own in pins.items():
        assert node.cpus_over_time(name) == [own.cpus]

    node.uninstall()
    cluster.stop("degraded")
    reports = [line.split(" ", 1) for line in cluster.log("degraded").splitlines()]
    assert len(agents) == 3 and agents < {agent for agent, _ in reports}
    assert {message for _, message in reports} <= {
        "nothing needs mending",
        "nothing needs repair",
    } and reports

    node.run("systemctl daemon-reload")  # systemd writes again what the runtime has on record.
    assert set(node.affinities().values()) == {Affinity(ONLINE, CPUSet.of(range(len(ZONES))))}
    for name, quota in (("bound", 200_000), ("newer", 200_000), ("bursting", 50_000)):
        assert node.bandwidth(name) == node.bandwidth(name, of_pod=True) == Bandwidth(quota)
    assert [node.run("ls /var/lib/corepin/marks"), node.exclusive_lists(), node.partitioned()] == [
        "",
        [],
        CPUSet(),
    ]
    assert cluster.kubectl("get", "nodetopologies,cpupolicies", "--output=name") == ""
    node.delete(*node.pod_names())
