"""The commands against a real API server, and real agents on simulated nodes."""

import json
import socket
from uuid import uuid4

import pytest
import yaml
from click.testing import CliRunner

from corepin.api.base import API_VERSION
from corepin.cli import main
from dev import PROJECT
from dev.control_plane import GROUP, control_plane
from dev.manifests import container, pod
from dev.waiting import until

AGENT_LABELS = {"app.kubernetes.io/name": "corepin", "app.kubernetes.io/component": "agent"}


@pytest.fixture(scope="module")
def cluster():
    """Its own, as `show` and `doctor` speak of every node."""
    with control_plane() as running:
        yield running


@pytest.fixture
def corepin(cluster):
    def run(*arguments, stdin=None, exit_code=0, **env):
        env = {"KUBECONFIG": str(cluster.kubeconfig), "COLUMNS": "200"} | env
        result = CliRunner().invoke(
            main, list(map(str, arguments)), stdin, env, catch_exceptions=False, prog_name="corepin"
        )
        assert result.exit_code == exit_code, result.output
        return result.output

    return run


def findings(corepin, exit_code=0, **env):
    found = json.loads(corepin("doctor", "-o", "json", exit_code=exit_code, **env))["findings"]
    return {each["check"]: each for each in found}


def account(cluster, *rights):
    """A ServiceAccount's name and kubeconfig."""
    name = f"account-{uuid4()}"
    cluster.kubectl("create", "serviceaccount", name)
    if rights:
        cluster.kubectl("create", "clusterrole", name, *rights)
        cluster.kubectl(
            "create", "clusterrolebinding", name, "--clusterrole", name, f"--serviceaccount=default:{name}"
        )
    return name, str(cluster.write_kubeconfig(name, cluster.kubectl("create", "token", name).strip()))


def test_show_and_explain_say_who_holds_what_and_why(node, corepin):
    node.run(pod("db", container(cpu="4"), container("exporter", "100m"), numa="sigle"))
    node.run(pod("web", "4", qos="LSR"))
    node.run(pod("wide", "6", numa="single"))
    until(lambda: len(node.held()) == 2 and node.status()["waiting"])
    db, shared = node.cpus("db"), node.status()["pools"]["shared"]

    shown = corepin("show", node.name)
    assert f"A  default/db/app   LSE  {db}\n" in shown
    assert "default/wide/app (in a pool meanwhile)" in shown
    assert json.loads(corepin("show", "-o", "json"))["nodes"] == [
        {"name": node.name, "cpus": 16, "pinned": 8, "free": 7, "split": 1}
        | {"largestZone": 4, "waiting": 1, "state": "cgroup"}
    ]
    assert "7 of 16 CPUs are free on 1 node, 1 of them on cores that are partly taken" in corepin("show")

    explained = corepin("explain", "pod/db")
    for fact in (
        "LSE, from its Kubernetes QoS class, Guaranteed",
        f"{db} (its own)",
        "only cpusets keep other tasks off pinned CPUs",
        "node-0, the fewest possible",
        "LS: its CPU request, 100m, is not a whole number",
        f"{shared} (the shared pool)",
        "corepin.dev/numa is 'sigle'",
    ):
        assert fact in explained
    assert "LSR, from the label corepin.dev/qos-class" in corepin("explain", "default/web")
    [wide] = json.loads(corepin("explain", "wide", "-o", "json"))["containers"]
    assert wide["waiting"] == node.status()["waiting"][0]["reason"]
    assert wide["remedies"][:2] == ["set corepin.dev/numa to pack", "ask for 4 CPUs"]


def publish_and_stop(cluster, node, **status):
    node.kill()
    cluster.call("PATCH", f"{GROUP}/nodetopologies/{node.name}/status", {"status": status})


def post_event(cluster, node, name, reason, message):
    about = {"kind": "Pod", "namespace": "default", "name": name, "uid": node.pods[name].model.uid}
    event = {"metadata": {"generateName": name}, "involvedObject": about, "source": {"component": "corepin"}}
    cluster.call("POST", "/api/v1/namespaces/default/events", event | {"reason": reason, "message": message})


def test_a_refused_resize_stays_pinned_and_a_lost_pin_is_explained(cluster, node, corepin):
    for name, cpu in (("kept", "2"), ("fraction", "1500m"), ("grown", "20")):
        node.run(pod(name, cpu))
    until(lambda: node.held() and node.status()["waiting"])
    [kept], waiting = node.status()["assignments"], node.status()["waiting"]
    refusal = {key: kept[key] for key in ("namespace", "pod", "uid", "container")}
    publish_and_stop(cluster, node, waiting=[refusal | {"reason": "its resize is refused: no room"}])
    post_event(cluster, node, "kept", "ResizeRefused", "container app keeps its CPUs")

    explained = corepin("explain", "kept")
    assert f"{kept['cpus']} (its own)" in explained and "Resize   refused: no room" in explained
    assert "ResizeRefused: container app keeps its CPUs" in explained and "Waits" not in explained
    assert "default/kept/app (still pinned at the old size)" in corepin("show", node.name)
    assert json.loads(corepin("show", "-o", "json"))["nodes"][0]["waiting"] == 0
    assert "their resize is refused" in findings(corepin)["Containers"]["message"]

    cluster.call("PATCH", f"{GROUP}/nodetopologies/{node.name}/status", {"status": {"waiting": waiting}})
    for name, cause in (("fraction", "its CPU request, 1500m, is not"), ("grown", "it now asks for 20 CPUs")):
        assert "no longer pinned" not in corepin("explain", name)
        post_event(cluster, node, name, "Unpinned", "container app is unpinned")
        assert f"no longer pinned, as {cause}" in corepin("explain", name)


def test_a_container_left_out_of_the_waiting_list_still_waits(cluster, node, corepin):
    node.run(pod("old", "20"))
    node.run(pod("young", "30"))
    until(lambda: len(node.status()["waiting"]) == 2)
    [old, young] = node.status()["waiting"]
    publish_and_stop(cluster, node, waiting=[old], waitingOmitted=1)
    assert (
        json.loads(corepin("explain", "young", "-o", "json"))["containers"][0]["waiting"] == young["reason"]
    )
    assert "and 1 younger container, not listed" in corepin("show", node.name)
    assert json.loads(corepin("show", "-o", "json"))["nodes"][0]["waiting"] == 2


def test_a_live_plan_comes_true(node, corepin):
    node.run(pod("first", "2", cores="whole"))
    until(node.held)
    selector = {"matchLabels": {"kubernetes.io/hostname": node.name}}
    spec = {"nodeSelector": selector, "reserved": {"cpus": "0-1"}}
    policy = {"apiVersion": API_VERSION, "kind": "CPUPolicy", "metadata": {"name": node.name}, "spec": spec}
    elsewhere = policy | {
        "metadata": {"name": "x"},
        "spec": {"priority": 9, "nodeSelector": {"matchLabels": {"a": "b"}}},
    }

    def planned(*documents):
        text = "\n---\n".join(map(json.dumps, documents))
        found = json.loads(corepin("plan", "-f-", "--node", node.name, "-o", "json", stdin=text))
        return {f"{a['pod']}/{a['container']}": a["cpus"] for a in found["status"]["assignments"]}

    for documents, make_it_so in (
        ([policy, elsewhere], lambda: node.set_policy(reserved=spec["reserved"])),
        ([pod("second", "6")], lambda: node.run(pod("second", "6"))),
    ):
        before, expected = node.held(), planned(*documents)
        make_it_so()
        until(lambda before=before: node.held() != before)
        assert {name: str(cpus) for name, cpus in node.held().items()} == expected


def test_the_kubeconfig_is_read_as_kubectl_reads_it(cluster, node, corepin, tmp_path):
    cluster.make_namespace("shop")
    cluster.call("POST", "/api/v1/namespaces/shop/pods", pod("cart", "2", namespace="shop"))
    context = {"name": "shop", "context": {"cluster": "local", "user": "admin", "namespace": "shop"}}
    (first := tmp_path / "first").write_text(json.dumps({"current-context": "shop", "contexts": [context]}))
    both = f"{first}:{tmp_path / 'absent'}:{cluster.kubeconfig}"

    assert f"Fits on  {node.name}" in corepin("explain", "cart", KUBECONFIG=both)
    assert "Node     none yet" in corepin("-n", "shop", "explain", "cart")
    missing = corepin("explain", "cart", "--context", "local", KUBECONFIG=both, exit_code=1)
    assert missing == 'Error: no pod "cart" in the namespace "default"\n'
    assert 'no NodeTopology "nowhere"' in corepin("show", "nowhere", exit_code=1)
    for words, offered in (("corepin explain -n shop c", "cart"), ("corepin show n", node.name)):
        asking = {
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
            "_COREPIN_COMPLETE": "bash_complete",
        }
        assert corepin(**asking) == f"plain,{offered}\n"


def test_the_right_to_read_topologies_is_enough_to_show_and_plan(cluster, make_node, corepin):
    node = make_node()
    node.start("--agent-pod", "default/unseen")
    node.wait_until_enforcing()
    _, kubeconfig = account(cluster, "--verb=get,list", "--resource=nodetopologies")
    until(
        lambda: "get nodetopologies" not in findings(corepin, KUBECONFIG=kubeconfig)["Your rights"]["message"]
    )

    assert "Stale" not in corepin("show", node.name, KUBECONFIG=kubeconfig)
    assert "Fits: 1" in corepin(
        "plan", "-f-", "--node", node.name, stdin=json.dumps(pod("a", "2")), KUBECONFIG=kubeconfig
    )
    found = findings(corepin, KUBECONFIG=kubeconfig)
    assert "you may not get pods, list pods" in found["Your rights"]["message"]
    assert "not checked" in found["Agents"]["message"]


def test_doctor_names_a_rival_cpu_manager_and_what_could_be_better(make_node, corepin):
    old, rival, bare = make_node(cgroup_version=1), make_node(cpu_manager="static"), make_node()
    old.start()
    old.wait_until_enforcing()
    found = findings(corepin)
    warned = {check: each.get("nodes") for check, each in found.items() if each["result"] != "ok"}
    assert warned == {
        "Agents": None,
        "NRI": [old.name],
        "Cgroups": [old.name],
        "Nodes": [rival.name, bare.name],
        "Exclusivity": [old.name],
    }

    rival.start()
    until(lambda: rival.condition("Enforcing")["reason"] == "KubeletStaticPolicy")
    message = rival.condition("Enforcing")["message"]
    assert findings(corepin, 3)["CPU manager"]["message"] == message
    assert f"failed   CPU manager  {rival.name}: {message[:40]}" in corepin("doctor", exit_code=3)
    assert "Not enforcing (KubeletStaticPolicy)" in corepin("show", rival.name)


def test_a_node_is_stale_while_its_agents_pod_is_not_ready(cluster, make_node, corepin):
    node, (name, _) = make_node(), account(cluster, "--verb=list,watch", "--resource=pods")
    agent = pod("agent", spec={"serviceAccountName": name})
    agent["metadata"]["labels"] = AGENT_LABELS
    node.run(agent)
    node.start("--agent-pod", "default/agent")
    node.wait_until_enforcing()

    found = findings(corepin, 3)
    assert found["Agents"]["message"] == "not Ready: default/agent"
    assert found["Nodes"]["nodes"] == [node.name] and "stale" in found["Nodes"]["message"]
    assert "may not list nodes, watch nodes" in found["Agent rights"]["message"]
    assert "Stale: its agent, the pod default/agent" in corepin("show", node.name)

    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    cluster.call("PATCH", f"{node.pods['agent'].url}/status", ready)
    found = findings(corepin, 3)
    assert (found["Agents"]["result"], found["Nodes"]["result"]) == ("ok", "ok")

    rendered = yaml.safe_load_all(cluster.helm("template", PROJECT / "charts/corepin"))
    [role] = (d for d in rendered if d and (d["kind"], d["metadata"]["name"]) == ("ClusterRole", "corepin"))
    cluster.call("PATCH", f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{name}", {"rules": role["rules"]})
    until(lambda: findings(corepin)["Agent rights"]["result"] == "ok", "the chart's rights to be enough")


def test_doctor_finds_crds_that_are_old_or_missing_and_its_remedy_works(cluster, corepin):
    field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/priority"
    patch = json.dumps([{"op": "remove", "path": field}])
    cluster.kubectl("patch", "crd", "cpupolicies.corepin.dev", "--type=json", "-p", patch)
    cluster.kubectl("delete", "crd", "nodetopologies.corepin.dev")
    assert findings(corepin, 3)["CRDs"]["message"] == (
        "nodetopologies.corepin.dev is not installed; "
        "cpupolicies.corepin.dev is older than this corepin: it lacks v1alpha1.spec.priority"
    )
    assert "doctor" not in corepin("doctor", exit_code=3)
    cluster.kubectl("apply", "-f-", stdin=corepin("crds"))
    until(lambda: cluster.get(f"{GROUP}/nodetopologies"))
    assert findings(corepin, 3)["CRDs"]["result"] == "ok"


def test_a_server_that_does_not_answer_gets_one_line(cluster, corepin):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        kubeconfig = cluster.write_kubeconfig("away", "x", f"https://127.0.0.1:{closed.getsockname()[1]}")
        [line] = corepin("doctor", "--kubeconfig", kubeconfig, exit_code=1).splitlines()
    assert "Cannot connect to host 127.0.0.1" in line
