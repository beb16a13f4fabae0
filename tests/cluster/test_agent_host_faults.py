"""The agent while it is killed, doubled, or its host's files misbehave."""

import os
import random
import shutil
import signal
import subprocess
import sys

import pytest

from corepin.topology import CPUSet
from dev import machines
from dev.forks import fork, run_corepin
from dev.machines import write
from dev.manifests import container, pod
from dev.waiting import until

KILLS = 60


@pytest.mark.parametrize(
    "damage", [shutil.rmtree, lambda state: (state / "cache.json").write_bytes(b'{"po\xff')]
)
def test_a_lost_or_corrupt_cache_is_rebuilt_from_the_machine(node, damage):
    """https://github.com/kubernetes/kubernetes/issues/140989"""
    cpus = node.pin_beside_a_gap()
    node.kill()
    damage(node.root / "var/lib/corepin")
    node.run(pod("new", "1"))
    node.start()
    node.pinned("new", 1)
    assert node.pinned("db", 4) == cpus
    node.set_policy(enforcement="none")
    node.wait_for("Enforcing", "Disabled")
    assert [node.cpus("db"), node.quota("db")] == [node.online, 400_000]


def test_a_pod_made_again_under_its_name_while_the_agent_is_down_is_a_new_pod(node):
    node.pin_beside_a_gap()
    node.kill()
    node.delete("db")
    node.run(pod("db", "2"))
    node.start()
    cpus = node.pinned("db", 2)
    assert node.cpus("web") == node.online - cpus


def test_a_second_agent_stands_by_until_the_first_has_gone(node):
    cpus, cluster = node.pin_beside_a_gap(), node.cluster
    flags = ["--node-name", node.name, "--host-root", node.root, "--metrics-port=0", "--agent-pod=a/second"]
    cluster.spawn("second", sys.executable, "-m", "corepin", "run", *flags)
    try:
        until(lambda: "OtherAgent" in cluster.log("second"))
        node.run(pod("new", "1"))
        node.pinned("new", 1)
        node.kill(signal.SIGTERM)
        until(lambda: node.status()["agentPod"] == "a/second" and "new/app" in node.held())
        assert node.pinned("db", 4) == cpus
    finally:
        cluster.stop("second")


def test_one_cgroup_that_refuses_or_vanishes_stops_no_other(node):
    for name in ("stubborn", "fleeting", "web"):
        node.run(pod(name, "100m"))
    file = node.file(node.cgroup("stubborn", None), "cpuset.cpus")
    file.unlink()
    file.symlink_to("/proc/self/oom_score")  # which has a number to read, and takes no writes
    node.remove_cgroup(node.cgroup("fleeting", None))
    node.run(pod("db", "4"))
    cpus = node.pinned("db", 4)
    assert node.cpus("web") == node.online - cpus
    assert "cannot write" in node.wait_for("Degraded", "WriteFailed")
    node.delete("stubborn")
    node.wait_for("Degraded", "Healthy")


def test_a_container_that_could_not_be_pinned_keeps_its_quota(make_node):
    node = make_node(cgroup_version=1)
    node.run(pod("db", "4"))
    file = node.file(node.cgroup("db"), "cpuset.cpus")
    file.unlink()
    # The agent keeps the file open. When this process ends, reading fails as it does for a removed cgroup.
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        file.symlink_to(f"/proc/{process.pid}/oom_score")
        node.start()
        node.wait_for("Degraded", "WriteFailed")
        assert node.quota("db") == 400_000
        file.unlink()
        write(file, node.online)
    node.pinned("db", 4)
    until(lambda: node.quota("db") is None)


def test_an_agent_that_is_stopped_says_so_and_leaves_the_pins(make_node):
    node = make_node(forked=False)
    node.start()
    node.wait_until_enforcing()
    cpus = node.pin_beside_a_gap()
    node.kill(signal.SIGTERM)
    assert [node.condition("Ready")[key] for key in ("status", "reason")] == ["False", "AgentStopped"]
    assert (node.held(), node.cpus("db"), node.quota("db")) == ({"db/app": cpus}, cpus, None)
    node.start()
    node.wait_for("Ready", "Current")


def test_cgroup_v1_gets_back_a_cpu_that_came_online_while_the_agent_was_down(make_node):
    node = make_node(cgroup_version=1)
    node.run(pod("web", container(cpu="100m", limit="1")))
    node.set_offline(CPUSet.parse("15"))
    for file in node.root.glob("sys/fs/cgroup/cpuset/**/cpuset.cpus"):
        write(file, node.online)
    node.start()
    node.wait_until_enforcing()
    node.kill()
    node.set_offline(CPUSet())
    node.start()
    until(lambda: node.cpus("web") == node.topology.cpus)


def test_a_sysfs_caught_in_the_middle_of_hotplug_moves_nobody(node):
    cpus = node.pin_beside_a_gap()
    online = node.root / "sys/devices/system/cpu/online"
    write(online, "")
    node.wait_for("Degraded", "UnreadableTopology")
    write(online, node.online)
    node.wait_for("Degraded", "Healthy")
    assert node.pinned("db", 4) == cpus


def test_cgroups_that_are_not_mounted_are_reported(make_node):
    node = make_node()
    node.run(pod("db", "2"))
    mount = node.root / "sys/fs/cgroup"
    mount.rename(node.root / "elsewhere")
    node.start()
    assert "mount" in node.wait_for("Enforcing", "NoCgroups")
    (node.root / "elsewhere").rename(mount)
    node.pinned("db", 2)


def test_kill_9_at_random_points_under_churn_moves_and_leaks_nothing(make_node, cluster):
    """Agents are forked with their imports done, so that they spend their short lives at work."""
    node, rng = make_node(machines.server(sockets=2, cores=12)), random.Random(0)
    sizes, pins = {}, {}
    node.run(pod("web", "100m"))

    def pinned(name):
        """What a real kernel would show: a file here is empty for a moment as it is written."""
        cpus = CPUSet.parse(node.file(node.cgroup(name), "cpuset.cpus").read_text())
        return cpus if len(cpus) == sizes[name] else None

    def churn(turn):
        if len(sizes) > rng.randrange(3, 8):
            node.delete(gone := rng.choice(sorted(sizes)))
            del sizes[gone]
            pins.pop(gone, None)
        sizes[name := f"pod-{turn}"] = rng.randint(1, 5)
        node.run(pod(name, str(sizes[name])))

    for turn in range(KILLS):
        churn(f"{turn}-down")
        agent = fork(run_corepin, node.arguments(), cluster.env, cluster.folder / f"{node.name}.log")
        try:
            if rng.random() < 0.7:
                until(lambda: all(map(pinned, sizes)), poll=0.002)
                churn(f"{turn}-up")
            agent.join(rng.expovariate(1 / 0.02))
            assert agent.is_alive()
        finally:
            os.kill(agent.pid, signal.SIGKILL)
            agent.join()
        for name in sizes:
            if cpus := pinned(name):
                assert pins.setdefault(name, cpus) == cpus, f"{name} was moved"
        assert len(CPUSet.union(pins.values())) == sum(map(len, pins.values())), "a CPU has two owners"

    node.start()
    held = [node.pinned(name, size) for name, size in sizes.items()]
    until(lambda: node.cpus("web") == node.online - CPUSet.union(held) and len(node.held()) == len(held))
    assert all(node.cpus(name) == cpus for name, cpus in pins.items())
