"""The chart's check of annotations and the class label, on a real API server."""

import json
import subprocess

import pytest

from corepin.api.annotations import CLASSES, KEYS, Annotations
from dev import chart
from dev.control_plane import Refused, control_plane
from dev.manifests import pod
from dev.waiting import until

PODS = "/api/v1/namespaces/default/pods"
WORKLOADS = {
    "ReplicationController": "/api/v1",
    **dict.fromkeys(["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"], "/apis/apps/v1"),
    **dict.fromkeys(["Job", "CronJob"], "/apis/batch/v1"),
}


def workload(kind, name, **options):
    template = pod(name, **options)
    del template["apiVersion"], template["kind"]
    template["metadata"]["labels"]["app"] = name
    spec = {"template": template}
    if WORKLOADS[kind] == "/apis/apps/v1":
        spec["selector"] = {"matchLabels": {"app": name}}
    if kind.endswith("Job"):
        template["spec"]["restartPolicy"] = "Never"
    if kind == "CronJob":
        spec = {"schedule": "@daily", "jobTemplate": {"spec": spec}}
    path = f"{WORKLOADS[kind]}/namespaces/default/{kind.lower()}s"
    return path, {"metadata": {"name": name}, "spec": spec}


@pytest.fixture(scope="module")
def cluster():
    with control_plane(crds=False) as cluster:
        cluster.call("POST", PODS, pod("old", numa="wrong", qos="wrong", typo="x"))
        cluster.call("POST", *workload("Deployment", "old", numa="wrong"))
        chart.install(cluster)
        chart.until_refused(cluster, "POST", PODS, pod("new", numa="wrong"))
        yield cluster


def refusal(cluster, path, body, method="POST"):
    """The policy's message, or None where it lets the request through."""
    try:
        cluster.call(method, f"{path}?dryRun=All", body)
    except Refused as error:
        message = json.loads(str(error)[str(error).index("{") :])["message"]
        return message.split("denied request: ")[1]
    return None


@pytest.mark.parametrize("key", [key for key, values in KEYS.items() if values])
def test_every_value_passes_and_a_wrong_one_is_told_them(cluster, key):
    for name in (f"corepin.dev/{key}", f"app.corepin.dev/{key}"):
        for value in KEYS[key]:
            for text in (value, f" {value.upper()}\t\n"):
                assert not Annotations({name: text}).problems
                assert refusal(cluster, PODS, pod("new", annotations={name: text})) is None
        for text in ("", "wrong", "two\nlines", KEYS[key][0] * 20_000):
            message = refusal(cluster, PODS, pod("new", annotations={name: text}))
            assert message == f"{name} must be one of {', '.join(KEYS[key])}"


def test_the_agent_and_the_policy_agree_on_numbers(cluster):
    name = "app.corepin.dev/wake-latency"
    for text in ("0", " 10\n", "007", "999999999", "", "-1", "1.5", "10us", "1\n2", "1000000000", "\u0663"):
        message = refusal(cluster, PODS, pod("new", annotations={name: text}))
        assert bool(message) == bool(Annotations({name: text}).problems), text
    assert message.startswith(f"{name} must be a whole number of microseconds")


@pytest.mark.parametrize("key", ["corepin.dev/nuam", "app.corepin.dev/Numa", "corepin.dev/qos-class"])
def test_an_unknown_annotation_is_told_the_keys(cluster, key):
    message = refusal(cluster, PODS, pod("new", annotations={key: "pack"}))
    assert message.startswith(f"unknown annotation {key};")
    assert all(f"corepin.dev/{known}" in message for known in KEYS)


def test_the_class_label(cluster):
    for qos in (*CLASSES, "lse"):
        assert refusal(cluster, PODS, pod("new", qos=qos)) is None
    assert refusal(cluster, PODS, pod("new", qos="LES")).endswith("must be one of LSE, LSR, LS, BE, SYSTEM")
    misspelt = pod("new")
    misspelt["metadata"]["labels"] = {"corepin.dev/qos": "LSE"}
    assert refusal(cluster, PODS, misspelt).endswith("the known labels are corepin.dev/qos-class")


def test_other_pods_pass(cluster):
    foreign = ["notcorepin.dev/numa", "corepin.dev", "corepinxdev/numa", "corepin.dev.io/numa", "numa"]
    other = pod("new", annotations=dict.fromkeys([*foreign, "koordinator.sh/cpuBurst"], "wrong"))
    other["metadata"]["labels"] = {"koordinator.sh/qosClass": "wrong"}
    assert refusal(cluster, PODS, other) is None
    assert refusal(cluster, PODS, pod("new")) is None


def test_a_mirror_pod_passes(cluster):
    mirror = pod(
        "new", numa="wrong", annotations={"kubernetes.io/config.mirror": "1"}, spec={"nodeName": "n"}
    )
    assert refusal(cluster, PODS, mirror) is None


def test_an_older_workload_still_gets_its_pods(cluster):
    made = pod("new", numa="wrong")
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "old", "uid": "1"}
    made["metadata"]["ownerReferences"] = [owner]
    assert refusal(cluster, PODS, made)
    owner["controller"] = True
    assert refusal(cluster, PODS, made) is None


def test_an_update_is_judged_only_by_what_it_changes(cluster):
    def patch(**metadata):
        return refusal(cluster, f"{PODS}/old", {"metadata": metadata}, "PATCH")

    assert patch(labels={"team": "shop"}, finalizers=["example.com/keep"]) is None
    assert patch(annotations={"corepin.dev/numa": "single", "corepin.dev/typo": None}) is None
    assert patch(annotations={"corepin.dev/numa": "worse"})
    assert patch(annotations={"corepin.dev/cores": "wrong"})
    assert patch(labels={"corepin.dev/qos-class": "worse"})
    path, _ = workload("Deployment", "old")
    assert refusal(cluster, f"{path}/old", {"spec": {"replicas": 3}}, "PATCH") is None
    assert refusal(cluster, f"{path}/old", workload("Deployment", "old", numa="worse")[1], "PATCH")


@pytest.mark.parametrize("kind", WORKLOADS)
def test_pod_templates(cluster, kind):
    assert refusal(cluster, *workload(kind, "new", numa="single", qos="LSE")) is None
    assert refusal(cluster, *workload(kind, "new", numa="singel")).startswith("corepin.dev/numa must be")
    assert refusal(cluster, *workload(kind, "new", qos="LES")).startswith("corepin.dev/qos-class must be")


def test_it_can_warn_instead(cluster):
    command = ["kubectl", "create", "--dry-run=server", "-f-"]

    def apply():
        manifest = json.dumps(pod("new", numa="wrong"))
        result = subprocess.run(command, input=manifest, env=cluster.env, capture_output=True, text=True)
        return result.returncode == 0 and result.stderr

    chart.install(cluster, admission={"annotations": "Warn"})
    try:
        assert "corepin.dev/numa must be one of" in until(apply)
    finally:
        chart.install(cluster)
        chart.until_refused(cluster, "POST", PODS, pod("new", numa="wrong"))


@pytest.mark.parametrize("kind", ["Deployment", "CronJob"])
def test_a_key_on_the_workload_instead_of_its_template_gets_a_warning(cluster, kind):
    def warnings(field, key, value, **options):
        path, body = workload(kind, "misplaced", **options)
        body["metadata"][field] = {key: value}
        body |= {"apiVersion": "/".join(path.split("/")[2:4]), "kind": kind}
        command = ["kubectl", "create", "--dry-run=server", "-f-"]
        return subprocess.run(
            command, input=json.dumps(body), env=cluster.env, capture_output=True, text=True, check=True
        ).stderr

    said = until(lambda: warnings("annotations", "corepin.dev/numa", "single"))
    assert f"the {kind} itself has the annotation corepin.dev/numa, which its pods don't inherit" in said
    assert "the label corepin.dev/qos-class" in warnings("labels", "corepin.dev/qos-class", "LSE")
    assert not warnings("labels", "corepin.dev/qos-class", "LSE", qos="LSE")
