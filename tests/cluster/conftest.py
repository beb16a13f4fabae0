import itertools
import os

import pytest

from dev import machines
from dev.control_plane import control_plane
from dev.simulation import SimulatedNode
from tests.cluster.forked_node import ForkedNode
from tests.cluster.stepped_agent import SteppedAgent

numbers = itertools.count()
# With these settings, etcd, the API server, kubectl and Helm use more memory and less CPU time.
os.environ.update(GOGC="400", GOMAXPROCS="1")


@pytest.fixture(scope="session")
def cluster():
    """Shared by the tests of one worker, so a test that changes it for all starts its own."""
    with control_plane() as running:
        yield running


@pytest.fixture
def make_node(cluster):
    """Makes simulated nodes, by default with two sockets of four two-thread cores. No agent runs yet.

    With forked=False, each agent starts in a new interpreter, as it does in a pod.
    """
    nodes = []

    def make(topology=None, forked=True, **settings):
        name, kind = f"node-{next(numbers)}", ForkedNode if forked else SimulatedNode
        nodes.append(kind(cluster, name, topology or machines.server(sockets=2), **settings))
        return nodes[-1]

    yield make
    for node in nodes:
        if node.name in cluster.processes:
            node.kill()
            print(cluster.log(node.name))  # pytest shows it if the test failed
        selector = f"fieldSelector=spec.nodeName={node.name}"
        for pod in cluster.get(f"/api/v1/pods?{selector}")["items"]:
            path = "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
            cluster.call("DELETE", f"{path}?gracePeriodSeconds=0")
        for collection in ("/api/v1/nodes", "/apis/corepin.dev/v1alpha1/nodetopologies"):
            cluster.call("DELETE", f"{collection}?fieldSelector=metadata.name={node.name}")
        cluster.call(
            "DELETE", f"/apis/corepin.dev/v1alpha1/cpupolicies?fieldSelector=metadata.name={node.name}"
        )


@pytest.fixture
def node(make_node):
    """A node whose agent is enforcing."""
    node = make_node()
    node.start()
    node.wait_until_enforcing()
    return node


@pytest.fixture
def stepped(make_node, monkeypatch):
    """Makes a node and an agent in this process, which enforces through cgroups once it is started."""
    agents = []

    def make(policy=None, sys_admin=True, **settings):
        node = make_node(**settings)
        node.set_policy(enforcement="cgroup", **policy or {})
        agents.append(SteppedAgent(node, monkeypatch, sys_admin))
        return node, agents[-1]

    yield make
    for agent in agents:
        agent.close()
