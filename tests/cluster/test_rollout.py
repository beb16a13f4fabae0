"""The install page's path on a busy cluster, with the chart's own mounts and rights."""

import json
import re
import sys

import pytest
import yaml

from corepin import CPUSet
from dev import PROJECT, chart, dra, machines
from dev.control_plane import control_plane, free_port
from dev.manifests import pod
from dev.simulation import SimulatedNode
from dev.waiting import until


@pytest.fixture(scope="module")
def cluster():
    with control_plane(crds=False) as running:
        running.make_namespace("databases")
        yield running


def values_on_the_page():
    section = (PROJECT / "docs/install.md").read_text().partition("## On a busy cluster")[2]
    return yaml.safe_load(re.search("```yaml\n(.*?)```", section, re.DOTALL)[1])


def replace_agent(node):
    """Does what the DaemonSet's controller and the kubelet would."""
    node.kill()
    agent = chart.make_pod(node.cluster, "daemonsets/corepin", node.name)
    chart.run_corepin(node.cluster, node.name, agent, node.root)
    until(lambda: node.status()["agentPod"].endswith(agent["metadata"]["name"]), "the new agent")


def previewed(cluster, values=None):
    """Returns the CPUs of each pod that would be pinned or released."""
    policies = chart.template("-s", "templates/policies.yaml", **values) if values else None
    command = (sys.executable, "-m", "corepin", "preview", "-o", "json", *["-f", "-"] * bool(values))
    [node] = json.loads(cluster.run(*command, stdin=policies))["nodes"]
    return {change["pod"]: CPUSet.parse(change.get("after", "")) for change in node["changes"]}


def test_each_step_does_what_its_preview_said(cluster):
    node = SimulatedNode(cluster, "busy", machines.server(sockets=2))
    cluster.kubectl("label", "node", node.name, "pool=databases")
    machines.write(node.root / "sys/bus/pci/devices/0000:3b:00.0/numa_node", 1)
    dra.create(cluster, dra.resource_slice(node.name, [{"pciBusID": {"string": "0000:3b:00.0"}}]))
    dra.allocate(cluster, "gpu", node.name, gpu=0)
    node.run(pod("db", "4", qos="LSE", namespace="databases"))
    node.run(dra.using(pod("model", "2"), "gpu"))

    def untouched(name, quota):
        return (node.cpus(name), node.quota(name)) == (node.online, quota)

    chart.install(cluster, publishOnly=True, metrics={"port": free_port()})
    replace_agent(node)
    until(lambda: node.status()["devices"][0]["usedBy"], "the GPU's user")
    everything = previewed(cluster)
    assert everything.keys() == {"db", "model"} and everything["model"] <= node.topology.nodes[1].cpus
    assert untouched("db", 400_000) and untouched("model", 200_000)

    values = values_on_the_page() | {"metrics": {"port": free_port()}}
    one_pool = previewed(cluster, values)
    chart.install(cluster, **values)
    replace_agent(node)
    assert one_pool == {"db": node.pinned("db", 4)}
    until(lambda: node.cpus("model") == node.online - one_pool["db"] and node.quota("model") == 200_000)

    cluster.kubectl("label", "node", node.name, "pool-")  # It now stands for the other nodes.
    until(lambda: untouched("db", 400_000) and not node.held())
    values["policy"]["enforcement"] = "auto"
    all_nodes = previewed(cluster, values)
    chart.install(cluster, **values)
    assert all_nodes == {"db": node.pinned("db", 4), "model": node.pinned("model", 2)} == everything

    for policy in (values["policy"], *values["policies"].values()):
        policy["enforcement"] = "none"
    assert previewed(cluster, values) == {"db": CPUSet(), "model": CPUSet()}
    chart.install(cluster, **values)
    until(lambda: untouched("db", 400_000) and untouched("model", 200_000), "everything to be given back")
