"""`preview` against what the agent then does, and `explain` on workloads and rolling updates."""

import json
import random
import re

import pytest
import yaml
from click.testing import CliRunner

from corepin.api.base import API_VERSION
from corepin.cli import main
from corepin.topology import CPUSet
from dev import PROJECT, chart
from dev.machines import hybrid, server
from dev.manifests import container, pod
from dev.waiting import until

TWO_ZONES = server(sockets=2, cores=8, threads=1)
MACHINES = [TWO_ZONES, server(sockets=2, caches=2, cores=2), hybrid(), server(sockets=2, nodes=2, cores=3)]
OPTIONS = [{}, {}, {"qos": "LSE"}, {"qos": "LSR"}, {"numa": "single"}, {"cores": "whole"}, {"pin": "false"}]
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"


@pytest.fixture
def corepin(cluster):
    def run(*arguments, stdin=None, exit_code=0):
        env = {"KUBECONFIG": str(cluster.kubeconfig), "COLUMNS": "200"}
        result = CliRunner().invoke(main, arguments, stdin, env, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.output) if "-ojson" in arguments else result.output

    return run


def policy_file(node, spec):
    selector = {"matchLabels": {"kubernetes.io/hostname": node.name}}
    header = {"apiVersion": API_VERSION, "kind": "CPUPolicy", "metadata": {"name": node.name}}
    return json.dumps(header | {"spec": spec | {"nodeSelector": selector}})


def random_pod(rng, name):
    if rng.random() < 0.3:
        return pod(
            name,
            container(cpu=rng.choice(["300m", "2"]), limit=""),
            core_type=rng.choice(["performance"] * 2 + ["efficiency"]),
        )
    containers = [container(own, rng.choice("112346")) for own in ("app", "other")[: rng.choice([1, 1, 2])]]
    init = (container("init", rng.choice("124")),) * (rng.random() < 0.2)
    return pod(name, *containers, init=init, **rng.choice(OPTIONS))


def random_policy(rng, priority):
    return {
        "priority": priority,
        "reserved": {"cpus": rng.choice(["0", "1-2", "0,8", "5"]), "strict": rng.random() < 0.3},
        "pinning": {
            "pods": rng.choice(["guaranteed"] * 2 + ["labelled"]),
            "minShared": rng.choice([1, 1, 5]),
        },
        "placement": {"numa": rng.choice(["pack", "distribute"])},
    }


def holdings(node):
    """Returns each container's CPUs, with those that are listed under an init container."""
    held = node.held()
    for entry in node.status()["assignments"]:
        for name, cpus in entry.get("later", {}).items():
            key = f"{entry['pod']}/{name}"
            held[key] = held.get(key, CPUSet()) | CPUSet.parse(cpus)
    return held


def check_prediction(node, previewed, before, priority):
    """Waits for the agent, and compares all that it holds with the preview."""
    expected = dict(before)
    for change in previewed["changes"]:
        name = f"{change['pod']}/{change['container']}"
        assert change.get("before") == (str(expected.pop(name)) if name in expected else None)
        expected |= {name: CPUSet.parse(change["after"])} if "after" in change else {}
    until(
        lambda: (
            node.status()["enforcement"] != "none" and node.status()["policy"]["spec"]["priority"] == priority
        )
    )
    status = node.status()
    assert holdings(node) == expected
    assert {pool: status["pools"][pool] for pool in previewed["after"]} == previewed["after"]
    refused = {(c["pod"], c["container"]) for c in previewed["changes"] if c["change"] == "refused"}
    assert refused <= {(entry["pod"], entry["container"]) for entry in status["waiting"]}
    degraded = any(warning.startswith("Degraded") for warning in previewed["warnings"])
    assert degraded == (node.condition("Degraded")["status"] == "True")


@pytest.mark.parametrize("seed", range(8))
def test_preview_predicts_a_takeover_and_then_each_new_policy(make_node, corepin, seed):
    rng, node = random.Random(seed), make_node(MACHINES[seed % len(MACHINES)])
    if publish_only := seed % 2:
        node.set_policy()
    else:
        node.set_policy(enforcement="none")
    node.start(*["--publish-only"] * publish_only)
    node.wait_for("Enforcing", "Disabled")
    for number in rng.sample(range(100), 7):  # Their names are not in the order of their ages.
        node.run(random_pod(rng, f"pod-{number}"))
    node.run(pod("last", container()))

    [previewed] = corepin("preview", node.name, "-ojson")["nodes"]
    assert previewed["changes"] and "standsDown" not in previewed and not node.held()
    node.kill()
    node.set_policy()
    node.start()
    check_prediction(node, previewed, {}, 0)
    for priority in (1, 2, 3):
        spec, before = random_policy(rng, priority), holdings(node)
        [previewed] = corepin("preview", node.name, "-f-", "-ojson", stdin=policy_file(node, spec))["nodes"]
        node.set_policy(**spec)
        check_prediction(node, previewed, before, priority)


def test_preview_and_plan_agree_with_a_running_agent_that_is_switched_on(make_node, corepin):
    node = make_node(TWO_ZONES)
    node.set_policy(enforcement="none")
    node.start()
    node.wait_for("Enforcing", "Disabled")
    for name, cpus in {"c": "3", "b": "5", "a": "6", "z": "9"}.items():
        node.run(pod(name, cpus))
    checkpoint = node.root / "var/lib/corepin/cache.json"
    until(lambda: len(json.loads(checkpoint.read_text())["pods"]) == 4, "the agent to know every pod")
    text, file = corepin("preview"), policy_file(node, {})
    assert "from 16 to 2 CPUs" in text and "3 pinned, 0 moved, 0 released, 1 refused" in text
    planned = corepin("plan", "-f-", "--node", node.name, "-ojson", stdin=file)
    assert "Fits: 3 containers pinned" in corepin("plan", "-f-", "--node", node.name, stdin=file)
    node.set_policy()
    until(lambda: len(node.held()) == 3)
    assert node.status()["assignments"] == planned["status"]["assignments"]
    assert f"No change on {node.name}." in corepin("preview")
    assert "3 released" in corepin("preview", "-f-", stdin=policy_file(node, {"enforcement": "none"}))
    assert "which this node lacks" in corepin(
        "preview", "-f-", stdin=policy_file(node, {"reserved": {"cpus": "99"}})
    )
    assert "`corepin plan`" in corepin(
        "preview", "-f-", stdin=f"{file}\n---\n{json.dumps(pod('p'))}", exit_code=1
    )


def test_preview_sees_the_static_policy_from_a_publish_only_install(make_node, corepin):
    node = make_node(cpu_manager="static")
    node.start("--publish-only")
    node.wait_for("Enforcing", "Disabled")
    assert "Not enforced: the kubelet's CPU manager policy is static" in corepin("preview", node.name)
    node.set_policy(reserved={"cpus": "99"})
    assert "Bad policy: " in corepin("preview", node.name)


def test_the_install_pages_values_can_be_previewed_before_they_are_applied(make_node, corepin):
    values = re.search(r"```yaml\n( *publishOnly.*?)```", (PROJECT / "docs/install.md").read_text(), re.S)[1]
    rendered = chart.template("-s", "templates/policies.yaml", **yaml.safe_load(values))
    chosen, other = make_node(), make_node()
    chosen.cluster.kubectl("label", "node", chosen.name, "pool=databases")
    chosen.cluster.make_namespace("databases")
    for node in (chosen, other):
        node.start("--publish-only")
        node.run(pod(f"db-{node.name}", "2", qos="LSE", namespace="databases"))
        node.run(pod(f"tenant-{node.name}", "2", qos="LSE"))
        node.wait_for("Enforcing", "Disabled")
    nodes = corepin("preview", chosen.name, other.name, "-f-", "-ojson", stdin=rendered)["nodes"]
    assert [change["pod"] for node in nodes for change in node["changes"]] == [f"db-{chosen.name}"]


def replica(name, revision, cpus, **options):
    manifest = pod(name, cpus, **options)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"web-{revision}", "uid": revision}
    manifest["metadata"] |= {
        "ownerReferences": [owner],
        "labels": {"app": "web", "pod-template-hash": revision},
    }
    return manifest


def test_explain_takes_a_deployment_and_says_why_its_rollout_hangs(make_node, corepin, request):
    node = make_node(TWO_ZONES)
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod("web", "5")["spec"]}
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "www"]}]}
    metadata = {"name": "web", "annotations": {"corepin.dev/numa": "single"}}
    node.cluster.call(
        "POST", DEPLOYMENTS, {"metadata": metadata, "spec": {"selector": selector, "template": template}}
    )
    request.addfinalizer(lambda: node.cluster.call("DELETE", f"{DEPLOYMENTS}/web"))
    node.start()
    for name in ("old-a", "old-b"):
        node.run(replica(name, "old", "5"))
        node.pinned(name, 5)
    node.run(replica("hung", "new", "5", annotations={"app.corepin.dev/numa": "single"}))
    until(lambda: node.status()["waiting"])

    explained = corepin("explain", "deploy/web", "-ojson")
    assert "itself has the annotation 'corepin.dev/numa'" in explained["warnings"][0]
    assert {own["pod"]: "maxSurge" in own.get("rollout", "") for own in explained["pods"]} == {
        "hung": True,
        "old-a": False,
        "old-b": False,
    }
    assert (
        corepin("explain", "pod/hung", "-ojson")["containers"][0]["remedies"][0]
        == "set app.corepin.dev/numa to pack"
    )
    assert "Deployment web has 3 pods" in corepin("explain", "deployment.apps/web")
    node.cluster.make_namespace("deployments")
    node.bind(pod("web", namespace="deployments"))
    assert corepin("explain", "deployments/web", "-ojson")["namespace"] == "deployments"
    assert 'no statefulset "web"' in corepin("explain", "sts/web", exit_code=1)

    node.delete("hung")
    node.run(replica("split", "new", "5"))
    node.pinned("split", 5)
    assert "better place" not in corepin("explain", "split")
    node.delete("old-b")
    until(lambda: len(node.held()) == 2)
    assert "a better place is free, on CPUs 8-12" in corepin("explain", "split")


def test_a_remedy_allows_for_an_older_container_that_waits(make_node, corepin):
    node = make_node(TWO_ZONES)
    node.start()
    for name, cpus in {"small": 4, "large": 10}.items():
        node.run(pod(name, str(cpus)))
        node.pinned(name, cpus)
    node.run(pod("first", "5"))
    node.run(pod("second", "4"))
    until(lambda: len(node.status()["waiting"]) == 2)
    assert "end the pod default/large" in corepin("explain", "second", "-ojson")["containers"][0]["remedies"]
