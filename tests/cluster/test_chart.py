"""The chart as Helm renders it, and as a real API server takes it."""

import json
import re
import shutil
import subprocess
import tomllib

import pytest
import yaml

from corepin.api.policy import Policy
from dev import PROJECT, TOOLS, chart, generate
from dev.control_plane import GROUP, Refused, control_plane

NONE = {"enforcement": "none"}
TUNING = {"tuning": {"enabled": True}}
EVERYTHING = {
    "image": {"repository": "registry.example/corepin", "tag": "1", "pullSecrets": ["registry"]},
    "policy": {"reserved": {"cpus": 0}},
    "policies": {"gpu": {"nodeSelector": {"matchLabels": {"pool": "gpu"}}}, "empty": {}},
    "agent": {"env": [{"name": "A", "value": "b"}], "podLabels": {"team": "a"}, "maxUnavailable": 1},
    "scheduler": {"enabled": True},
    "extender": {"nodes": ["control-1", "control-2.example.com"]},
}


def helm(*arguments, stdin=None):
    return subprocess.run([TOOLS / "bin/helm", *arguments], input=stdin, capture_output=True, text=True)


def render(**values):
    """By KIND/NAME."""
    result = helm("template", chart.CHART, "--values=-", stdin=json.dumps(values))
    if result.returncode:
        raise Refused(result.stderr)
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in yaml.safe_load_all(result.stdout)}


def agent_of(**values):
    return render(**values)["DaemonSet/corepin"]["spec"]["template"]["spec"]


def host_paths(spec):
    """Each host path that is mounted whole, and whether it is writable."""
    paths = {each["name"]: each["hostPath"]["path"] for each in spec["volumes"] if "hostPath" in each}
    mounts = [each for each in spec["containers"][0]["volumeMounts"] if each["name"] in paths]
    return {paths[each["name"]]: not each.get("readOnly") for each in mounts if "subPath" not in each}


def publishes_only(spec):
    told = "--publish-only" in spec["containers"][0]["args"]
    assert told == (not any(host_paths(spec).values())) == ("/run/nri" not in host_paths(spec))
    assert told == ("add" not in spec["containers"][0]["securityContext"]["capabilities"])
    return told


@pytest.fixture(scope="module")
def cluster():
    with control_plane(crds=False) as cluster:
        yield cluster


@pytest.fixture
def release(cluster):
    yield
    cluster.helm("uninstall", "corepin", f"--namespace={chart.NAMESPACE}", "--no-hooks")


def test_generated_files_are_current():
    assert [path for path, text in generate.files().items() if path.read_text() != text] == []


def test_it_has_the_packages_version():
    described = yaml.safe_load((chart.CHART / "Chart.yaml").read_text())
    package = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    assert described["appVersion"] == described["version"] == package["version"]


def test_lint():
    result = helm("lint", "--strict", chart.CHART)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"polcy": {}}, "polcy"),
        ({"policy": {"reserved": {"cont": 2}}}, "cont"),
        ({"policy": {"enforcement": "off"}}, "/policy/enforcement"),
        ({"policies": {"gpu": {"reserved": {"cpus": "0-x"}}}}, "/policies/gpu/reserved/cpus"),
        ({"policies": {"default": {}}}, "policies.default"),
        ({"agent": {"resources": {"limit": {}}}}, "limit"),
        ({"hostPaths": {"nri": "run/nri"}}, "/hostPaths/nri"),
        ({"policy": {"partitions": {"enable": False}}}, "enable"),
        ({"agent": {"sysAdmin": "no"}}, "/agent/sysAdmin"),
        ({"distribution": "k4s"}, "microk8s"),
        ({"nrt-crd": {"enable": True}}, "enable"),
    ],
)
def test_a_typo_is_named(values, named):
    with pytest.raises(Refused, match=named):
        render(**values)


def test_a_section_that_is_null_has_its_defaults():
    defaults = yaml.safe_load((chart.CHART / "values.yaml").read_text())
    usual = chart.template("--include-crds")
    assert chart.template("--include-crds", **dict.fromkeys(defaults)) == usual
    inner = {"agent": {"podLabels": None, "env": None}, "metrics": dict.fromkeys(defaults["metrics"])}
    assert chart.template("--include-crds", **inner, policies={"dropped": None}) == usual
    assert agent_of(agent={"tolerations": None})["tolerations"] is None


def test_the_notes_say_how_to_undo_and_that_works(cluster, release):
    notes = chart.install(
        cluster, policy={"reserved": None, "tuning": None}, policies={"gpu": {"priority": 1}}
    )
    assert "corepin now pins" in notes
    command = (
        re.search(r"helm (upgrade (.*\\\n)*.*)", notes)[1]
        .replace("\\", "")
        .replace("CHART", str(chart.CHART))
    )
    assert "get their CPUs and quotas" in cluster.helm(*command.split())
    assert [policy["spec"]["enforcement"] for policy in cluster.get(f"{GROUP}/cpupolicies")["items"]] == [
        "none"
    ] * 2


def test_the_agent_gets_only_the_mounts_that_it_needs():
    spec = agent_of()
    assert host_paths(spec) == {
        **dict.fromkeys(["/sys/devices", "/sys/bus", "/sys/kernel/mm"], False),
        **dict.fromkeys(["/proc/stat", "/proc/interrupts", "/proc/meminfo"], False),
        **dict.fromkeys(["/var/lib/kubelet", "/run/nri"], False),
        **dict.fromkeys(["/sys/fs/cgroup", "/var/lib/corepin"], True),
    }
    masks = {each["mountPath"] for each in spec["containers"][0]["volumeMounts"] if "subPath" in each}
    assert masks == {f"/host/var/lib/kubelet/{folder}" for folder in ("pki", "plugins", "pods")}
    assert "cpu" not in spec["containers"][0]["resources"]["limits"]


@pytest.mark.parametrize(
    ("values", "mounted"),
    [
        ({"policy": TUNING}, True),
        ({"policies": {"telco": TUNING}}, True),
        ({"agent": {"tuningMounts": True}}, True),
        ({"policy": TUNING, "agent": {"tuningMounts": None}}, True),
        ({"policy": {"tuning": {"namespaces": ["telco"]}}}, False),
        ({"policy": TUNING, "agent": {"tuningMounts": False}}, False),
        ({"policy": TUNING, "publishOnly": True}, False),
    ],
)
def test_the_mounts_for_tuning(values, mounted):
    writable = ("/proc/irq", "/sys/devices/system/cpu", "/sys/devices/virtual/workqueue")
    needed = dict.fromkeys(writable, True) | {"/proc/cmdline": False, "/run": False}
    found = {path: mode for path, mode in host_paths(agent_of(**values)).items() if path in needed}
    assert found == (needed if mounted else {})


def test_every_container_is_confined():
    workloads = [each for each in render(**EVERYTHING).values() if "template" in each.get("spec", {})]
    assert len(workloads) == 5
    for workload in workloads:
        for container in workload["spec"]["template"]["spec"]["containers"]:
            context = container["securityContext"]
            added = {"add": ["SYS_ADMIN"]} if container["name"] == "agent" else {}
            assert context["capabilities"] == {"drop": ["ALL"]} | added
            assert "privileged" not in context
            assert context["readOnlyRootFilesystem"] and not context["allowPrivilegeEscalation"]
            assert context["runAsNonRoot"] == (container["name"] != "agent")


@pytest.mark.parametrize(
    ("values", "path"),
    [
        ({"distribution": "k3s"}, "/var/lib/kubelet"),
        ({"distribution": "k0s"}, "/var/lib/k0s/kubelet"),
        ({"distribution": "microk8s"}, "/var/snap/microk8s/common/var/lib/kubelet"),
        ({"distribution": "k0s", "hostPaths": {"kubelet": "/data/kubelet"}}, "/data/kubelet"),
    ],
)
def test_the_kubelets_folder(values, path):
    assert [each for each in host_paths(agent_of(**values)) if "kubelet" in each] == [path]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"publishOnly": True}, True),
        ({"policy": NONE, "policies": {"gpu": NONE}}, True),
        ({"policy": NONE, "policies": {"gpu": {}}}, False),
        ({"policy": NONE, "publishOnly": False}, False),
    ],
)
def test_publish_only(values, expected):
    assert publishes_only(agent_of(**values)) == expected


def test_monitoring_finds_the_agents():
    wanted = {"enabled": True, "labels": {"release": "prometheus"}}
    objects = render(metrics={"podMonitor": wanted, "alerts": wanted, "dashboard": wanted})
    monitor, rules = objects["PodMonitor/corepin"], objects["PrometheusRule/corepin"]
    agent = objects["DaemonSet/corepin"]["spec"]["template"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= agent["metadata"]["labels"].items()
    assert (
        monitor["spec"]["podMetricsEndpoints"][0]["port"]
        == agent["spec"]["containers"][0]["ports"][0]["name"]
    )
    assert monitor["metadata"]["labels"]["release"] == rules["metadata"]["labels"]["release"] == "prometheus"
    assert rules["spec"] == yaml.safe_load((chart.CHART / "files/alerts.yaml").read_text())
    assert monitor["spec"]["podMetricsEndpoints"][0]["honorLabels"]
    dashboard = objects["ConfigMap/corepin-dashboard"]
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert dashboard["data"]["corepin.json"] == (chart.CHART / "files/dashboard.json").read_text()


def test_what_is_optional_is_off_by_default():
    assert not [name for name in render() if re.search("scheduler|extender|Monitor|Rule|dashboard", name)]
    assert "noderesourcetopologies.topology" not in helm("template", chart.CHART, "--include-crds").stdout


def test_the_package_stands_alone(cluster, release, tmp_path):
    copy = shutil.copytree(chart.CHART, tmp_path / "copy", symlinks=True)
    cluster.helm("package", copy, "--destination", tmp_path)
    shutil.rmtree(copy)
    (package,) = tmp_path.glob("corepin-*.tgz")
    chart.install(cluster, package, **EVERYTHING, **{"nrt-crd": {"enabled": True}})

    assert len(cluster.kubectl("get", "crds", "--output=name").split()) == 3
    policies = {
        each["metadata"]["name"]: each["spec"] for each in cluster.get(f"{GROUP}/cpupolicies")["items"]
    }
    assert policies.keys() == {"default", "gpu", "empty"}
    assert policies["default"]["reserved"]["cpus"] == 0
    assert policies["gpu"]["priority"] > policies["default"]["priority"]
    fallback = cluster.get(f"/api/v1/namespaces/{chart.NAMESPACE}/configmaps/corepin")["data"]["policy.json"]
    assert Policy.read("", json.loads(fallback)) == Policy.read("", policies["default"])


@pytest.mark.parametrize(("agent", "added"), [({}, ["SYS_ADMIN"]), ({"sysAdmin": False}, None)])
def test_the_api_server_admits_the_agents_pod(cluster, release, agent, added):
    chart.install(cluster, agent=agent | {"podAnnotations": {"team": "a"}})
    pod = chart.make_pod(cluster, "daemonsets/corepin", "worker")
    context = pod["spec"]["containers"][0]["securityContext"]
    assert (context["capabilities"].get("add"), context["allowPrivilegeEscalation"]) == (added, False)
    assert pod["metadata"]["annotations"] == {"corepin.dev/pin": "false", "team": "a"}


def test_partitions_are_stored_only_where_they_were_set(cluster, release):
    written = {"on": {"enabled": True}, "off": {"enabled": False}}
    chart.install(cluster, policies={name: {"partitions": value} for name, value in written.items()})
    policies = cluster.get(f"{GROUP}/cpupolicies")["items"]
    stored = {policy["metadata"]["name"]: policy["spec"].get("partitions") for policy in policies}
    assert stored == written | {"default": None}
    assert "partitions" not in cluster.text(f"/api/v1/namespaces/{chart.NAMESPACE}/configmaps/corepin")


def test_an_agent_that_has_enforced_can_still_undo(cluster, release):
    def upgrade(**values):
        chart.install(cluster, **values)
        return cluster.get(f"{chart.APPS}/daemonsets/corepin")["spec"]["template"]

    assert publishes_only(upgrade(policy=NONE)["spec"])
    assert publishes_only(upgrade(policy=NONE)["spec"])
    enforcing = upgrade()
    assert not publishes_only(enforcing["spec"])
    assert upgrade(policy=NONE) == enforcing  # so a change of policy restarts no agent, either
    tuning = upgrade(policy=TUNING)
    assert upgrade() == tuning != enforcing == upgrade(agent={"tuningMounts": False})
