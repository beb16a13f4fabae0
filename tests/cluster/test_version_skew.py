"""Today's corepin beside the released one, and under the CRDs of a newer one."""

import json
import signal
import sys
from contextlib import contextmanager
from threading import Event, Thread

import pytest
import yaml

from dev import chart, machines
from dev.control_plane import GROUP, Refused, control_plane
from dev.history import released
from dev.manifests import container, pod
from dev.simulation import SimulatedNode
from dev.standins.load import running_load
from dev.waiting import until

# Each finds a policy in its input, as the released corepin does.
RELEASED_READERS = {
    "policy": "from corepin.api.policy import Policy; policy = Policy.read('', json.load(sys.stdin))",
    "status": "from corepin.api.node_topology import Status; policy = Status(**json.load(sys.stdin)).policy",
    "cache": "from corepin.agent.cache import Cache; policy = Cache.model_validate_json(input()).policy",
}


def released_path():
    return str(released() / "operator")


def priority_as_released(cluster, reader, text):
    program = f"import json, sys; {RELEASED_READERS[reader]}; print(policy.spec.priority)"
    return int(cluster.run("env", f"PYTHONPATH={released_path()}", sys.executable, "-c", program, stdin=text))


def test_the_released_code_is_what_runs_and_it_refuses_a_new_field(cluster):
    with pytest.raises(Refused, match=rf"(?s){released_path()}/corepin/.*spec\.new: unknown field"):
        priority_as_released(cluster, "policy", '{"new": 1}')


def test_the_released_code_reads_the_policies_of_todays_chart_and_crds(cluster):
    gpu = {"nodeSelector": {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}}
    rendered = chart.template("--show-only=templates/policies.yaml", policies={"gpu": gpu})
    fallback, *policies = yaml.safe_load_all(rendered)
    stored = [cluster.call("POST", f"{GROUP}/cpupolicies?dryRun=All", policy)["spec"] for policy in policies]
    texts = [fallback["data"]["policy.json"], *map(json.dumps, stored)]
    assert [priority_as_released(cluster, "policy", text) for text in texts] == [-1, -1, 0]


def test_the_released_code_reads_what_todays_agent_writes(cluster, make_node):
    node = make_node(machines.hybrid())
    selector = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node.name]}
    node.set_policy(priority=7, nodeSelector={"matchExpressions": [selector]})
    node.run(pod("db", "2", memory="bind"))
    node.run(pod("huge", "64"))
    node.start()
    node.pinned("db", 2)
    assert priority_as_released(cluster, "status", json.dumps(node.status())) == 7
    cache = until((node.root / "var/lib/corepin/cache.json").read_text, "the cache")
    assert priority_as_released(cluster, "cache", cache) == 7


@contextmanager
def sampled(files):
    """Collects every text that each file is seen to hold."""
    seen, done = {file: set() for file in files}, Event()

    def sample():
        while not done.wait(0.005):
            for file, texts in seen.items():
                if text := file.read_text():  # unlike the kernel's, a plain file is empty while it is written
                    texts.add(text.strip())

    thread = Thread(target=sample)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()


def settings(node):
    """Each pod's CPUs, and the quota, memory zones and burst of its container's cgroup and its own."""

    def of(name, level):
        files = (node.file(node.cgroup(name, level), file) for file in ("cpuset.mems", "cpu.max.burst"))
        return node.quota(name, level), *(file.read_text().strip() for file in files)

    return {name: (node.cpus(name), of(name, "app"), of(name, None)) for name in node.pods}


def test_an_upgrade_a_rollback_and_an_upgrade_move_nothing_and_all_is_given_back(cluster, make_node):
    node = make_node(forked=False)
    node.set_policy(burst={"enabled": True, "quotaPercent": 140})
    node.run(pod("bursting", "1", qos="LS"))
    node.run(pod("batch", container()))
    with running_load(node) as load:
        load.usage, load.throttled = {"bursting": 1}, {"bursting"}
        node.start(PYTHONPATH=released_path())
        node.pin_beside_a_gap()
        node.run(pod("bound", "2", memory="bind"))
        node.pinned("bound", 2)
        until(lambda: node.quota("bursting") == node.quota("bursting", None) == 140_000, "the burst")
        placed, assignments = settings(node), node.status()["assignments"]
        pins = [node.file(node.cgroup(name), "cpuset.cpus") for name in ("db", "bound")]
        pins.append(node.file(node.cgroup("bound"), "cpuset.mems"))
        before = {file: {file.read_text().strip()} for file in pins}
        assert {""} not in before.values()

        watch = f"{GROUP}/nodetopologies?watch=true&fieldSelector=metadata.name={node.name}"
        cluster.spawn("watch", "kubectl", "get", f"--raw={watch}")
        until(lambda: cluster.log("watch"), "the watch")
        with sampled(pins) as seen:
            for step, path in (("upgrade", ""), ("rollback", released_path()), ("upgrade-again", "")):
                node.kill(signal.SIGTERM)
                node.start(PYTHONPATH=path, AGENT_POD=f"corepin/{step}")
                until(lambda step=step: node.status()["agentPod"] == f"corepin/{step}", step)
                node.run(pod(step, "1"))  # its pin shows that this agent is at work
                node.pinned(step, 1)
                node.delete(step)
                until(lambda: node.status()["assignments"] == assignments and settings(node) == placed, step)
        assert seen == before

        node.set_policy(enforcement="none")
        node.wait_for("Enforcing", "Disabled")

    quotas = {"bursting": 100_000, "batch": None, "web": 10_000, "db": 400_000, "bound": 200_000}
    for name, (cpus, *cgroups) in settings(node).items():
        assert cpus == node.online, name
        for quota, mems, burst in cgroups:
            assert (quota, mems or "0-1", burst) == (quotas[name], "0-1", "0"), name

    until(lambda: '"Disabled"' in cluster.log("watch") and cluster.log("watch").endswith("\n"), "the watch")
    cluster.stop("watch")
    for line in cluster.log("watch").splitlines():
        status = json.loads(line)["object"]["status"]
        conditions = {condition["type"]: condition for condition in status["conditions"]}
        assert conditions["Degraded"]["status"] == "False", conditions
        if conditions["Enforcing"]["status"] == "True":
            assert all(assignment in status["assignments"] for assignment in assignments)


def add_to_schema(cluster, plural, path, value):
    patch = [
        {"op": "add", "path": f"/spec/versions/0/schema/openAPIV3Schema/properties/{path}", "value": value}
    ]
    cluster.kubectl("patch", "crd", f"{plural}.corepin.dev", "--type=json", f"--patch={json.dumps(patch)}")


def test_the_agent_works_under_newer_crds_and_replaces_a_newer_agents_status():
    with control_plane() as cluster:
        for parent in ("spec", "spec/properties/nodeSelector", "spec/properties/burst"):
            add_to_schema(
                cluster, "cpupolicies", f"{parent}/properties/future", {"type": "integer", "default": 1}
            )
        add_to_schema(
            cluster, "nodetopologies", "status/properties/conditions/items/properties/type/enum/-", "Future"
        )
        node = SimulatedNode(cluster, "edge", machines.server(sockets=2))
        node.set_policy(reserved={"count": 2})
        until(lambda: cluster.get(f"{GROUP}/cpupolicies/edge")["spec"]["burst"]["future"], "the new default")
        node.run(pod("db", "2"))
        node.start()
        node.pinned("db", 2)
        assert node.status()["policy"]["name"] == "edge"

        node.kill()
        condition = {"type": "Future", "status": "True", "reason": "New", "message": ""}
        newer = {"conditions": [*node.status()["conditions"], condition], "policy": {"spec": {"future": 1}}}
        until(lambda: cluster.call("PATCH", f"{GROUP}/nodetopologies/edge/status", {"status": newer}))
        assert "default/db" in cluster.run(sys.executable, "-m", "corepin", "show", "edge")
        node.start()
        node.set_policy(enforcement="none")
        node.wait_for("Enforcing", "Disabled")
        assert (node.cpus("db"), node.condition("Degraded")["status"]) == (node.online, "False")
        assert "future" not in json.dumps(node.status()).lower()
