"""Releasing and repacking running containers, and taking over from the kubelet's static policy."""

import json
from unittest.mock import Mock

import pytest

from corepin.agent import repacker
from corepin.topology import CPUSet
from dev.machines import server, write
from dev.manifests import container, pod
from dev.standins.background import in_background
from dev.standins.pod_resources import pod_resources
from dev.standins.runtime import simulated_runtime
from dev.waiting import until

TWO_ZONES = server(sockets=2, cores=8, threads=1)


def annotate(node, name, key, value):
    node.cluster.call("PATCH", node.pods[name].url, {"metadata": {"annotations": {key: value}}})


@pytest.mark.parametrize("pinning", [{"pods": "labelled"}, {"namespaces": ["other"]}])
def test_a_narrower_policy_releases_a_running_pod_and_says_why(stepped, pinning):
    node, agent = stepped()
    node.run(pod("db", "2"))
    assert list(agent.start().held()) == ["db"] and node.quota("db") is None
    node.set_policy(enforcement="cgroup", pinning=pinning)
    agent.sync()
    assert not agent.held() and (node.cpus("db"), node.quota("db")) == (node.online, 200_000)
    assert agent.messages[-1].startswith(
        f"Unpinned: container app is no longer pinned: CPUPolicy {node.name}"
    )


@pytest.mark.parametrize("key", ["corepin.dev/pin", "app.corepin.dev/pin"])
def test_pin_false_releases_a_running_pod_until_it_is_removed(stepped, key):
    node, agent = stepped()
    node.run(pod("db", "2"))
    agent.start()
    annotate(node, "db", key, "False")
    for step in (agent.sync, agent.start):
        step()
        assert not agent.held() and (node.cpus("db"), node.quota("db")) == (node.online, 200_000)
    assert "Unpinned: container app is no longer pinned: corepin.dev/pin is false" in agent.messages
    annotate(node, "db", key, None)
    agent.sync()
    assert agent.held() == {"db": node.cpus("db")}


def test_pin_false_releases_a_pod_that_the_runtime_knows_without_it(make_node):
    with simulated_runtime(node := make_node()) as runtime:
        node.start()
        runtime.connect()
        node.wait_for("Enforcing", "NRI")
        runtime.run(node.bind(pod("db", "2")))
        node.pinned("db", 2)
        annotate(node, "db", "corepin.dev/pin", "false")
        until(lambda: (node.cpus("db"), node.quota("db")) == (node.online, 200_000))


def test_the_order_of_a_takeover_holds_afterwards(stepped):
    node, agent = stepped()
    node.set_policy(enforcement="none")
    agent.start()
    for name in "cba":
        node.run(pod(name, "2"))
        agent.sync()
    node.set_policy(enforcement="cgroup")
    agent.sync()
    pods = [node.pods[name].model for name in "abc"]
    node.run(pod("later", "100m"))
    agent.sync()
    assert list(agent.held()) == [model.name for model in sorted(pods, key=lambda model: model.created)]


def test_a_restart_keeps_the_order_of_the_status(stepped):
    node, agent = stepped()
    agent.start()
    for name in "cba":
        node.run(pod(name, "2"))
        agent.sync()
    assert list(agent.held()) == list(agent.start().held()) == list("cba")


def test_a_split_container_moves_once_and_only_after_a_while(stepped, monkeypatch):
    node, agent = stepped(
        {"pinning": {"repack": True}}, topology=server(sockets=2, caches=2, cores=4, threads=1)
    )
    for number in range(15):
        node.run(pod(f"small-{number}", "1"))
    holders = {min(cpus): name for name, cpus in agent.start().held().items()}

    def free(*cpus):
        for cpu in cpus:
            node.delete(holders[cpu])
        agent.sync()
        agent.poll()

    free(3, 4, 11, 12)
    node.run(pod("surge", "4"))
    agent.sync()
    free(2, 5)
    assert str(node.cpus("surge")) == "3-4,11-12"
    monkeypatch.setattr(repacker, "SETTLE_SECONDS", 0)
    free()
    assert str(node.cpus("surge")) == str(agent.held()["surge"]) == "2-5"
    agent.start()
    free(8, 9, 10)  # This frees a whole cache.
    assert str(node.cpus("surge")) == "2-5"


def test_a_reservation_that_cannot_be_met_yet_survives_a_restart(stepped):
    node, agent = stepped(topology=TWO_ZONES)
    agent.start()
    for manifest in (pod("left", "7"), pod("poller", "8", numa="single")):
        node.run(manifest)
        agent.sync()
    node.set_policy(enforcement="cgroup", reserved={"cpus": "0,8"})
    for step in (agent.sync, agent.start):
        step()
        assert str(node.cpus("poller")) == "8-15" and list(agent.problems) == ["ReservationPending"]


@pytest.mark.parametrize("restarts", [False, True])
def test_the_agent_takes_over_from_the_static_policy_and_moves_nobody(make_node, restarts):
    """The kubelet's reservation is in no file that the agent can read."""
    node, pin, reserved = make_node(TWO_ZONES), CPUSet.parse("1,9"), CPUSet.parse("2-3")
    state = node.root / "var/lib/kubelet/cpu_manager_state"
    node.cluster.call(
        "PATCH", f"/api/v1/nodes/{node.name}/status", {"status": {"allocatable": {"cpu": "14"}}}
    )
    with simulated_runtime(node) as runtime, in_background(pod_resources(node.root)) as kubelet:
        runtime.plugin = Mock(call=lambda *_: b"")  # No plugin is there when these pods start.
        kubelet.allocatable.cpus.extend(node.online - reserved)
        for manifest, cpus in (
            (pod("db", "2"), pin),
            (pod("web", container(cpu="1", limit="")), node.online - pin),
        ):
            runtime.run_sandbox(node.bind(manifest))
            runtime.start(name := manifest["metadata"]["name"], cpus=str(cpus))
            write(node.file(node.cgroup(name), "cpuset.cpus"), cpus)
        entries = {node.pods["db"].model.uid: {"app": str(pin)}}
        write(state, json.dumps({"policyName": "static", "entries": entries}))
        node.start()
        node.wait_for("Enforcing", "KubeletStaticPolicy")
        until(lambda: node.status()["kubelet"]["reservedCpus"] == str(reserved))

        if restarts:
            node.kill()
        state.unlink()
        del kubelet.allocatable.cpus[:]
        if restarts:
            node.start()
        node.wait_for("Enforcing", "KubeletPolicyUnknown")
        write(state, json.dumps({"policyName": "none"}))
        runtime.connect()
        node.wait_for("Enforcing", "NRI")
        assert node.pinned("db", 2) == pin and node.status()["pools"]["reserved"] == str(reserved)
