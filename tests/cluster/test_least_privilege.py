"""What an agent's token can and can't do, and that the agent needs no more."""

import re
import urllib.request

import pytest
import yaml

from corepin.api.base import API_VERSION
from dev import chart, machines
from dev.control_plane import GROUP, Refused, control_plane, free_port
from dev.manifests import pod
from dev.simulation import SimulatedNode
from dev.waiting import until

NODES, EVENTS = "/api/v1/nodes", "/api/v1/namespaces/default/events"
TOPOLOGIES = f"{GROUP}/nodetopologies"
NRT_VERSION = "topology.node.k8s.io/v1alpha2"
NRTS = f"/apis/{NRT_VERSION}/noderesourcetopologies"


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def cluster(port):
    policy = {"labels": {"hybrid": True}, "nodeResourceTopology": {"enabled": True}}
    with control_plane(crds=False) as cluster:
        chart.install(cluster, policy=policy, metrics={"port": port}, **{"nrt-crd": {"enabled": True}})
        yield cluster


@pytest.fixture(scope="module")
def token(cluster):
    """Of the agent on the node `mine`."""
    for name in ("mine", "other"):
        metadata = {"name": name, "labels": {"pool": "a", "corepin.dev/old": "true"}}
        cluster.call("POST", NODES, {"metadata": metadata})
    cluster.call("POST", TOPOLOGIES, topology("other"))
    cluster.call("POST", NRTS, nrt("other"))
    token = chart.token_of(cluster, chart.make_pod(cluster, "daemonsets/corepin", "mine"))
    chart.until_refused(cluster, "PATCH", f"{NODES}/other", {}, token)
    return token


def topology(name):
    return {"apiVersion": API_VERSION, "kind": "NodeTopology", "metadata": {"name": name}}


def nrt(name):
    return {
        "apiVersion": NRT_VERSION,
        "kind": "NodeResourceTopology",
        "metadata": {"name": name},
        "zones": [],
    }


def event(host, instance):
    about = {"involvedObject": {"kind": "Pod", "namespace": "default", "name": "db"}}
    return {
        "metadata": {"generateName": "db."},
        "source": {"host": host},
        "reportingInstance": instance,
    } | about


def test_it_writes_its_own_objects(cluster, token):
    labels = {"corepin.dev/hybrid": "true", "corepin.dev/old": None}
    cluster.call("PATCH", f"{NODES}/mine", {"metadata": {"labels": labels}}, token)
    assert cluster.get(f"{NODES}/mine")["metadata"]["labels"] == {"pool": "a", "corepin.dev/hybrid": "true"}
    cluster.call("POST", EVENTS, event("mine", "mine"), token)
    cluster.call("POST", TOPOLOGIES, topology("mine"), token)
    cluster.call("PATCH", f"{TOPOLOGIES}/mine/status", {}, token)
    cluster.call("PUT", f"{NRTS}/mine", cluster.call("POST", NRTS, nrt("mine"), token), token)
    cluster.call("DELETE", f"{NRTS}/mine", token=token)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", f"{NODES}/other", {"metadata": {"labels": {"corepin.dev/hybrid": "true"}}}),
        ("POST", TOPOLOGIES, topology("third")),
        ("POST", TOPOLOGIES, topology("") | {"metadata": {"generateName": "mine"}}),
        ("PATCH", f"{TOPOLOGIES}/other", {"metadata": {"finalizers": ["example.com/keep"]}}),
        ("PATCH", f"{TOPOLOGIES}/other/status", {}),
        ("POST", NRTS, nrt("third")),
        ("DELETE", f"{NRTS}/other", None),
        ("POST", EVENTS, event("other", "mine")),
        ("POST", EVENTS, event("mine", "other")),
        ("POST", EVENTS, event("", "")),
    ],
)
def test_it_is_refused_for_another_node(cluster, token, method, path, body):
    with pytest.raises(Refused, match=r"403.*the agent on mine may write only for its own node"):
        cluster.call(method, path, body, token)


@pytest.mark.parametrize("version", ["v1alpha1", "v1alpha2"])
def test_it_cannot_replace_another_nodes_nrt_in_any_version(cluster, token, version):
    path = f"{NRTS.replace('v1alpha2', version)}/other"
    with pytest.raises(Refused, match="only for its own node"):
        cluster.call("PUT", path, cluster.get(path) | {"topologyPolicies": ["None"]}, token)


@pytest.mark.parametrize(
    "patch",
    [
        {"metadata": {"labels": {"pool": "b"}}},
        {"metadata": {"labels": {"pool": None}}},
        {"metadata": {"labels": None}},
        {"metadata": {"labels": {"notcorepin.dev/hybrid": "true"}}},
        {"metadata": {"annotations": {"corepin.dev/note": "x"}}},
        {"metadata": {"finalizers": ["example.com/keep"]}},
        {"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "1"}]}},
        {"spec": {"unschedulable": True}},
        {"spec": {"taints": [{"key": "x", "effect": "NoExecute"}]}},
    ],
)
def test_on_its_node_it_changes_only_our_labels(cluster, token, patch):
    with pytest.raises(Refused, match=r"403.*may change only corepin.dev/ labels"):
        cluster.call("PATCH", f"{NODES}/mine", patch, token)


def test_a_token_of_no_node_writes_nothing(cluster, token):
    unbound = cluster.kubectl("create", "token", "corepin", f"--namespace={chart.NAMESPACE}").strip()
    with pytest.raises(Refused, match="must be bound to a pod on a node"):
        cluster.call("PATCH", f"{NODES}/mine", {}, unbound)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/api/v1/secrets"),
        ("GET", f"/api/v1/namespaces/{chart.NAMESPACE}/secrets"),
        ("POST", chart.PODS),
        ("PATCH", f"{chart.PODS}/any"),
        ("DELETE", f"{chart.PODS}/any"),
        ("PATCH", f"{NODES}/mine/status"),
        ("DELETE", f"{NODES}/mine"),
        ("PATCH", f"{GROUP}/cpupolicies/default"),
        ("DELETE", f"{TOPOLOGIES}/other"),
    ],
)
def test_rights_that_it_lacks(cluster, token, method, path):
    with pytest.raises(Refused, match=r"403.*cannot"):
        cluster.call(method, path, token=token)


@pytest.fixture(scope="module")
def node(cluster, token):
    """Its agent runs as the DaemonSet says, with one pod pinned."""
    node = SimulatedNode(cluster, "edge", machines.hybrid())
    chart.run_corepin(cluster, node.name, chart.make_pod(cluster, "daemonsets/corepin", node.name), node.root)
    node.wait_until_enforcing()
    node.run(pod("db", "2"))
    until(node.held)
    return node


def scrape(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
        return response.read().decode()


def test_the_agent_works_with_the_charts_rights_and_mounts(cluster, node):
    node.pinned("db", 2)
    assert cluster.get(f"{chart.PODS}/{node.status()['agentPod'].removeprefix('corepin/')}")
    until(lambda: node.events("db"), "an Event")
    until(lambda: cluster.get(f"{NODES}/edge")["metadata"]["labels"]["corepin.dev/hybrid"], "the label")
    until(lambda: cluster.get(f"{NRTS}/edge")["attributes"], "the NodeResourceTopology")
    node.set_policy()
    until(lambda: "corepin.dev/hybrid" not in cluster.get(f"{NODES}/edge")["metadata"]["labels"])
    until(lambda: not cluster.get(f"{NRTS}?fieldSelector=metadata.name=edge")["items"])
    assert "forbidden" not in cluster.log(node.name).lower()


def test_the_agent_answers_the_charts_probes(cluster, node, port):
    (agent,) = cluster.get(f"{chart.APPS}/daemonsets/corepin")["spec"]["template"]["spec"]["containers"]
    assert agent["ports"][0]["containerPort"] == port
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        until(lambda probe=probe: scrape(port, agent[probe]["httpGet"]["path"]) is not None, probe)


def test_every_metric_that_an_alert_names_exists(node, port):
    (group,) = yaml.safe_load((chart.CHART / "files/alerts.yaml").read_text())["groups"]
    named = {name for rule in group["rules"] for name in re.findall(r"corepin_\w+(?:\{.*?\})?", rule["expr"])}
    served = {line.rpartition(" ")[0] for line in scrape(port, "/metrics").splitlines()}
    assert len(named) > 4
    for name, _, label in (selector.removesuffix("}").partition("{") for selector in named):
        assert any(series.partition("{")[0] == name and label in series for series in served), (name, label)
