"""Installs the chart on a local control plane, and runs its containers as a kubelet would."""

import json
import subprocess
import sys
from pathlib import Path

from corepin.api.base import Object
from dev import PROJECT, TOOLS
from dev.control_plane import ControlPlane
from dev.machines import write
from dev.waiting import until

CHART = PROJECT / "charts/corepin"
NAMESPACE = "corepin"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
APPS = f"/apis/apps/v1/namespaces/{NAMESPACE}"


def install(cluster: ControlPlane, chart: Path = CHART, **values: object) -> str:
    """Installs or upgrades the chart."""
    file = cluster.folder / "values.json"
    file.write_text(json.dumps(values))
    flags = (f"--namespace={NAMESPACE}", "--create-namespace", "--reset-values", f"--values={file}")
    return cluster.helm("upgrade", "--install", "corepin", chart, *flags)


def template(*flags: str, **values: object) -> str:
    """Returns the manifests that `helm template` renders without a cluster."""
    command = [f"{TOOLS}/bin/helm", "template", "corepin", str(CHART), f"--namespace={NAMESPACE}"]
    return subprocess.check_output([*command, "--values=-", *flags], input=json.dumps(values), text=True)


def make_pod(cluster: ControlPlane, workload: str, node: str) -> Object:
    """Creates the pod that a workload's controller would. `workload` looks like daemonsets/corepin."""
    template = cluster.get(f"{APPS}/{workload}")["spec"]["template"]
    metadata = template["metadata"] | {"generateName": "corepin-"}
    return cluster.call("POST", PODS, {"metadata": metadata, "spec": template["spec"] | {"nodeName": node}})


def token_of(cluster: ControlPlane, pod: Object) -> str:
    """Returns a ServiceAccount token that is bound to the pod, like the token that the kubelet mounts."""
    reference = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]}
    path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{pod['spec']['serviceAccountName']}/token"
    return str(cluster.call("POST", path, {"spec": {"boundObjectRef": reference}})["status"]["token"])


def kubeconfig_of(cluster: ControlPlane, pod: Object) -> Path:
    return cluster.write_kubeconfig(pod["metadata"]["name"], token_of(cluster, pod))


def mount(cluster: ControlPlane, pod: Object, container: Object, host: Path = Path("/nowhere")) -> Path:
    """Builds a root folder that holds only the container's ConfigMap and hostPath volumes."""
    root = cluster.folder / str(pod["metadata"]["name"]) / str(container["name"])
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    for volume_mount in container["volumeMounts"]:
        volume, target = volumes[volume_mount["name"]], root / volume_mount["mountPath"].lstrip("/")
        if "configMap" in volume:
            files = cluster.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/{volume['configMap']['name']}")
            for name, text in files["data"].items():
                write(target / name, text)
        elif "hostPath" in volume and "subPath" not in volume_mount:
            source = host / volume["hostPath"]["path"].lstrip("/")
            if volume["hostPath"]["type"] == "DirectoryOrCreate":
                source.mkdir(parents=True, exist_ok=True)
            if target.resolve() != source.resolve():  # A mount inside another is there already.
                target.parent.mkdir(parents=True, exist_ok=True)
                target.symlink_to(source)
    return root


def run_corepin(
    cluster: ControlPlane, name: str, pod: Object, host: Path = Path("/nowhere")
) -> subprocess.Popen[bytes]:
    """Runs the pod's last container with its arguments, environment, mounts and token. It logs as `name`."""
    container = pod["spec"]["containers"][-1]
    root = mount(cluster, pod, container, host)
    env = {"KUBECONFIG": str(kubeconfig_of(cluster, pod))}
    for variable in container.get("env", []):
        if "valueFrom" in variable:
            section, field = variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")
            env[variable["name"]] = pod[section][field]
        else:
            env[variable["name"]] = _expand(variable["value"], env)
    arguments = [argument.replace("=/", f"={root}/") for argument in container["args"]]
    return cluster.spawn(name, sys.executable, "-m", "corepin", *arguments, **env)


def _expand(text: str, env: dict[str, str]) -> str:
    for name, value in env.items():
        text = text.replace(f"$({name})", value)
    return text


def until_refused(cluster: ControlPlane, method: str, path: str, body: object, token: str = "") -> None:
    """Waits until an admission policy refuses the request, because a new policy takes time to apply."""

    def refused() -> bool:
        try:
            cluster.call(method, f"{path}?dryRun=All", body, token)
        except OSError as error:
            return "ValidatingAdmissionPolicy" in str(error)
        return False

    until(refused, "the admission policy")
