"""Files as people write them, through `corepin plan`."""

import json

import pytest
import yaml
from click.testing import CliRunner
from kubernetes import client

from corepin.cli import main
from corepin.cli.inputs import documents
from corepin.cli.inputs.validation import field_faults
from dev import machines
from dev.manifests import container, pod

DB = """\
apiVersion: v1
kind: Pod
metadata:
  name: db
spec:
  containers:
    - name: app
      resources:
        limits:
          cpu: 2
          memory: 1Gi
"""
TEMPLATE = {"spec": {"containers": [container(cpu="1")]}}
SERVICE = "apiVersion: v1\nkind: Service\nmetadata: {name: db}\nspec: {since: 2024-13-45, match: =}\n"
POLICY = "apiVersion: corepin.dev/v1alpha1\nkind: CPUPolicy\nmetadata: {name: mine}\nspec: "


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    machines.write_sysfs(folder := tmp_path_factory.mktemp("host"), machines.server(cores=8))
    return folder


@pytest.fixture
def plan(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *arguments):
        (tmp_path / "in.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        command = ["plan", "--host-root", str(root), "-o", "json", "-f", *(arguments or ["in.yaml"])]
        return CliRunner().invoke(main, command, input=content, catch_exceptions=False)

    return run


def placed(result):
    assert result.exit_code == 0, result.output
    return {each["pod"]: each["cpus"] for each in json.loads(result.stdout)["containers"]}


def workload(group, kind, **spec):
    return json.dumps({"apiVersion": group, "kind": kind, "metadata": {"name": "w"}, "spec": spec})


def listed(kind, *items):
    return json.dumps({"apiVersion": "v1", "kind": kind, "items": items})


FORMS = {
    "plain": DB,
    "empty documents and comments": f"# top\n---\n---\n# nothing\n---\n{DB}...\n---\n",
    "CRLF": DB.replace("\n", "\r\n"),
    "a BOM": DB.encode("utf-8-sig"),
    "UTF-16, as PowerShell redirects": DB.encode("utf-16"),
    "JSON with tabs": json.dumps(yaml.safe_load(DB), indent="\t"),
    "JSON with an escaped emoji": json.dumps(yaml.safe_load(DB) | {"note": "\N{ROCKET}"}),
    "other kinds": f"{SERVICE}---\n{DB}",
    "the same pod again": f"{DB.replace('cpu: 2', 'cpu: 6')}---\n{DB}",
    "empty keys": DB.replace("name: db", "name: db\n  labels:\n  annotations:") + "status:\n",
    "a merge key": DB.replace("limits:", "limits: &all") + "        requests: {<<: *all, cpu: 2}\n",
    "a List": listed("List", yaml.safe_load(DB)),
    "a PodList": listed("PodList", {key: yaml.safe_load(DB)[key] for key in ("metadata", "spec")}),
    "a saved status that an edit has outdated": DB + "status: {qosClass: Burstable, phase: Running}\n",
    **{cpu: DB.replace("cpu: 2", f"cpu: {cpu}") for cpu in ('"2"', "2000m", "2.0")},
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_of_a_pod_gives_the_same_plan(plan, content):
    assert placed(plan(content)) == {"db": "1,9"}


def test_standard_input_a_folder_and_a_glob_are_read(plan, tmp_path):
    (tmp_path / "more.json").write_text(json.dumps(pod("more", "2")))
    (tmp_path / "notes.txt").write_text("not: [yaml")
    assert placed(plan(DB, "-")) == {"db": "1,9"}
    for arguments in (["."], ["in.yaml", "more.json"], ["-", "-f", "more.json"]):
        assert placed(plan(DB, *arguments)) == {"db": "1,9", "more": "2,10"}


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (workload("apps/v1", "Deployment", template=TEMPLATE), ["w#0"]),
        (workload("apps/v1", "Deployment", template=TEMPLATE, replicas=0), []),
        (workload("apps/v1", "StatefulSet", template=TEMPLATE, replicas=2), ["w-0", "w-1"]),
        (workload("apps/v1", "DaemonSet", template=TEMPLATE), ["w#0"]),
        (workload("batch/v1", "Job", template=TEMPLATE, parallelism=5, completions=2), ["w#0", "w#1"]),
        (workload("batch/v1", "CronJob", jobTemplate={"spec": {"template": TEMPLATE}}), ["w#0"]),
        (workload("batch.volcano.sh/v1alpha1", "Job", tasks=[]) + f"\n---\n{DB}", ["db"]),
        (DB + "status: {phase: Succeeded}", []),
    ],
)
def test_a_workload_makes_the_pods_that_run_at_once(plan, content, names):
    assert list(placed(plan(content))) == names


@pytest.mark.parametrize(("written", "reserved"), [("0", "0"), ('"0-3, 8"', "0-3,8")])
def test_reserved_cpus_are_a_number_or_a_list(plan, written, reserved):
    result = plan(POLICY + f"{{reserved: {{cpus: {written}}}}}")
    assert json.loads(result.stdout)["status"]["pools"]["reserved"] == reserved


def bomb(item):
    return "a0: &a0 {x: y}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {item.replace('@', f'*a{n}')}\n" for n in range(40)
    )


FAULTS = {
    "document 2: spec.containers[0].resources.limits.cpu: 'two' is not a quantity": (
        f"{DB}---\n{DB.replace('cpu: 2', 'cpu: two')}"
    ),
    "document 1: items[1].spec: Field required": listed("List", pod("a"), {"kind": "Pod"}),
    "document 1: spec.template.spec.containers: List": (
        workload("apps/v1", "Deployment", template={"spec": {"containers": []}})
    ),
    "document 1: spec.replicas: Input": workload("apps/v1", "Deployment", template=TEMPLATE, replicas=-1),
    "more than 2000 pods": workload("apps/v1", "Deployment", template=TEMPLATE, replicas=10**12),
    "document 1: spec.reserved.cpu: unknown field": POLICY + "{reserved: {cpu: 1}}",
    "document 1: spec: 2 containers are named 'app'": json.dumps(pod("a", "1", "2")),
    "document 1: kind: Field required": DB.replace("kind: Pod\n", ""),
    "kind: there is no 'pod' in 'v1'; is it Pod in v1?": DB.replace("Pod", "pod"),
    "is it Deployment in apps/v1?": workload("v1", "Deployment", template=TEMPLATE),
    "is it CPUPolicy in corepin.dev/v1alpha1?": POLICY.replace("CPUPolicy", "Policy"),
    "document 1: expected a Kubernetes object": "just words",
    "document 1, line 12: the key 'apiVersion' comes twice; is a --- missing?": DB + DB,
    "document 2, line 14: YAML doesn't allow a tab here": f"{DB}---\na:\n\tb: c\n",
    "byte 5: not UTF-8 text": b"# caf\xff\n",
    "document 1: a value can't be read": "a: !!bool maybe",
    "could not determine a constructor": "a: !!python/name:os.getcwd ''",
    "line 13: more than 1,000,000 values": bomb("[@, @, @]"),
    "more than 1,000,000 values, with aliases": bomb("{<<: [@, @]}"),
    "line 1: more than 1,000,000 values": "a: &a [*a]",
    "nested more than 100 deep": "[" * 101 + "]" * 101,
    "more than 10000 containers": workload(
        "apps/v1", "Deployment", replicas=2000, template=pod("p", *(container(f"c{n}") for n in range(500)))
    ),
    "more than 100000 corepin annotations": workload(
        "apps/v1",
        "Deployment",
        replicas=2000,
        template=pod("p", annotations={f"c{n}.corepin.dev/numa": "pack" for n in range(51)}),
    ),
    "is not up to 253 lower-case letters": json.dumps(pod("a" * 254)),
    "metadata.name: 'My DB' is not": DB.replace("name: db", "name: My DB"),
    "is longer than 63 characters": json.dumps(pod("a", qos="x" * 64)),
    "spec.runtimeClassName: 'xxx": json.dumps(pod("a", spec={"runtimeClassName": "x" * 254})),
    "resources.limit: unknown field; the fields are limits": DB.replace("limits:", "limit:"),
    "containers[0].resource: unknown field; is it resources?": DB.replace("resources:", "resource:"),
    "containers[0].limits: unknown field here": DB.replace("        limits:", "      limits:"),
    "spec.replica: unknown field; is it replicas?": workload(
        "apps/v1", "Deployment", template=TEMPLATE, replica=9
    ),
    "the cpu request, 3, is above its limit, 2": DB + "        requests: {cpu: 3}\n",
    "it can't be negative": DB.replace("cpu: 2", "cpu: -2"),
    "is below its containers' total, 2": DB + "  resources: {requests: {cpu: 1}}\n",
    'corepin.dev/pin: it must be text, so put it in quotes: "false"': json.dumps(pod("a", pin=False)),
    "is larger than 16 MiB": b" " * (documents.MOST_BYTES + 1),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_one_line_that_says_where(plan, message):
    result = plan(FAULTS[message])
    assert (result.exit_code, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert line.startswith("Error: in.yaml") and message in line


def test_a_key_on_a_workload_instead_of_its_template_is_named(plan):
    deployment = yaml.safe_load(workload("apps/v1", "Deployment", template=TEMPLATE))
    deployment["metadata"]["labels"] = {"corepin.dev/qos-class": "LSR"}
    said = " ".join(plan(json.dumps(deployment)).stdout.split())
    assert "itself has the label 'corepin.dev/qos-class', which its pods don't inherit" in said


def test_files_with_nothing_to_plan_are_not_a_success(plan):
    result = plan(SERVICE)
    assert result.exit_code == 1
    assert "no Pod, workload or CPUPolicy; skipped what makes no pods: Service (v1)" in result.stderr
    assert plan(DB, "gone.yaml").stderr == "Error: gone.yaml: No such file or directory\n"


def test_many_files_share_one_limit(plan, monkeypatch):
    monkeypatch.setattr(documents, "MOST_BYTES", len(DB))
    assert placed(plan(DB, "in.yaml", "in.yaml")) == {"db": "1,9"}
    assert "together, the files hold more than" in plan(DB, "in.yaml", "in.yaml", "in.yaml").stderr


def test_a_hosts_kubelet_names_the_reserved_cpus_and_may_be_in_charge(tmp_path):
    machines.write_sysfs(tmp_path, machines.server(cores=8))
    machines.write(tmp_path / "var/lib/kubelet/config.yaml", "reservedSystemCPUs: 1,9")
    command = ["plan", "--host-root", str(tmp_path), "-o", "json", "-f-"]
    assert placed(CliRunner().invoke(main, command, input=DB)) == {"db": "0,8"}
    machines.write(tmp_path / "var/lib/kubelet/cpu_manager_state", '{"policyName": "static"}')
    result = CliRunner().invoke(main, command, input=DB)
    assert result.exit_code == 3 and "cpuManagerPolicy" in json.loads(result.stdout)["standsDown"]


@pytest.mark.parametrize(
    ("part", "models"),
    [
        ("pod", ["Pod"]),
        ("metadata", ["ObjectMeta"]),
        ("spec", ["PodSpec"]),
        ("container", ["Container"]),
        ("workload", ["DeploymentSpec", "StatefulSetSpec", "DaemonSetSpec", "ReplicaSetSpec", "JobSpec"]),
    ],
)
def test_no_real_field_is_taken_for_a_typo(part, models):
    fields = [name for model in models for name in getattr(client, f"V1{model}").attribute_map.values()]
    assert fields and not list(field_faults("", part, fields))
