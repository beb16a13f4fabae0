"""A node on this machine's own kernel, at full speed: a real containerd, with this file as its kubelet."""

import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dev.control_plane import ControlPlane, Object
from dev.node import cri
from dev.node.cgroups import Cgroups, private_cgroups
from dev.node.containerd import Containerd, containerd
from dev.node.cri_pb2 import CreateContainerRequest, Id, RunPodSandboxRequest, UpdateContainerResourcesRequest
from dev.node.node import PODS, Bandwidth, Node


class NativeNode(Node):
    """Each pod has one container, started once: restarts and retries are left to the real kubelet."""

    patience, poll = 90, 0.05

    def __init__(self, cluster: ControlPlane, name: str, runtime: Containerd, cgroups: Cgroups) -> None:
        super().__init__(cluster, name)
        self.runtime, self.cgroups = runtime, cgroups
        self.sandboxes: dict[str, str] = {}

    def run(self, script: str) -> str:
        return self.runtime.run(script)

    def start_agent(self) -> None:
        command = [
            "run",
            "--node-name",
            self.name,
            "--host-root",
            str(self.runtime.folder),
            "--metrics-port=0",
        ]
        self.cluster.spawn(self.name, sys.executable, "-m", "corepin", *command)

    def stop_agent(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.cluster.stop(self.name, how)

    def start(self, *pods: Object) -> None:
        for manifest in pods:
            pod = self.start_sandbox(manifest)
            self.start_container(pod, self.create_container(pod))

    def start_sandbox(self, manifest: Object) -> Object:
        pod = self.submit(manifest)
        self.cgroups.make(cri.pod_cgroup(pod))
        self._limit_pod(pod)
        request = RunPodSandboxRequest(sandbox=cri.sandbox(pod))
        self.sandboxes[pod["metadata"]["name"]] = cri.call(self.runtime.socket, "RunPodSandbox", request)
        return pod

    def create_container(self, pod: Object) -> str:
        """This is when NRI plugins have their say."""
        request = CreateContainerRequest(
            sandbox_id=self.sandboxes[pod["metadata"]["name"]],
            container=cri.container(pod),
            sandbox=cri.sandbox(pod),
        )
        return cri.call(self.runtime.socket, "CreateContainer", request)

    def start_container(self, pod: Object, container_id: str) -> None:
        cri.call(self.runtime.socket, "StartContainer", Id(id=container_id))
        self._report_running(pod, container_id)

    def resize(self, name: str, resources: Object) -> None:
        container_id, before = self.container_id(name), self.pod(name)["spec"]["containers"][0]
        self.request_resize(name, resources)
        pod = self.pod(name)
        wanted = cri.resources(resources)
        request = UpdateContainerResourcesRequest(container_id=container_id, resources=wanted)
        growing = wanted.cpu_quota > cri.resources(before["resources"]).cpu_quota

        def resized() -> bool:
            if growing:  # a container's quota may never be above its pod's
                self._limit_pod(pod)
            cri.call(self.runtime.socket, "UpdateContainerResources", request)
            if not growing:
                self._limit_pod(pod)
            return True

        self.until(resized, f"the kernel to accept the resize of {name}")
        self._report_running(pod, container_id)

    def delete(self, *names: str) -> None:
        for name in names:
            sandbox = Id(id=self.sandboxes.pop(name))
            cri.call(self.runtime.socket, "StopPodSandbox", sandbox)
            cri.call(self.runtime.socket, "RemovePodSandbox", sandbox)
            self.cgroups.remove(cri.pod_cgroup(self.pod(name)))
            self.cluster.call("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")

    def cgroup(self, controller: str, name: str) -> Path:
        return self.cgroups.controllers[controller] / cri.pod_cgroup(self.pod(name)) / self.container_id(name)

    def bandwidth(self, name: str, of_pod: bool = False) -> Bandwidth:
        cgroup = self.cgroup("cpu", name) / (".." if of_pod else ".")
        quota, burst = (int((cgroup / f"cpu.cfs_{file}_us").read_text()) for file in ("quota", "burst"))
        return Bandwidth(None if quota < 0 else quota, burst)

    def _limit_pod(self, pod: Object) -> None:
        cgroup = self.cgroups.controllers["cpu"] / cri.pod_cgroup(pod)
        resources = cri.resources(pod["spec"]["containers"][0]["resources"])
        (cgroup / "cpu.shares").write_text(str(resources.cpu_shares))
        (cgroup / "cpu.cfs_quota_us").write_text(str(resources.cpu_quota or -1))

    def _report_running(self, pod: Object, container_id: str) -> None:
        name, (spec,) = pod["metadata"]["name"], pod["spec"]["containers"]
        container = {key: spec[key] for key in ("name", "image", "resources")} | {
            "containerID": f"containerd://{container_id}",
            "state": {"running": {}},
            "ready": True,
        }
        status = {"phase": "Running", "containerStatuses": [container]}
        self.cluster.call("PATCH", f"{PODS}/{name}/status", {"status": status})


def _lay_out_host(root: Path, cgroups: Cgroups) -> None:
    """What the agent sees: the real machine, but only our own cgroups."""
    links = {"sys/devices": Path("/sys/devices"), "proc": Path("/proc")}
    links |= {f"sys/fs/cgroup/{name}": cgroups.controllers[name] for name in ("cpu", "cpuacct", "cpuset")}
    for folder in ("sys/fs/cgroup", "var/lib/kubelet", "var/lib/corepin"):
        (root / folder).mkdir(parents=True)
    for link, target in links.items():
        (root / link).symlink_to(target)
    (root / "var/lib/kubelet/cpu_manager_state").write_text(json.dumps({"policyName": "none"}))


@contextmanager
def native_node(cluster: ControlPlane, name: str = "native") -> Iterator[NativeNode]:
    with (
        TemporaryDirectory(prefix="corepin-") as folder,
        private_cgroups() as cgroups,
        containerd(Path(folder), cgroups) as runtime,
    ):
        _lay_out_host(runtime.folder, cgroups)
        for path in ("kubepods", "kubepods/burstable", "kubepods/besteffort"):
            cgroups.make(path)
        (cgroups.controllers["cpu"] / "kubepods/besteffort/cpu.shares").write_text("2")
        room = {"cpu": str(os.cpu_count()), "memory": "4Gi", "pods": "250"}
        status = {"capacity": room, "allocatable": room}
        cluster.call("POST", "/api/v1/nodes", {"metadata": {"name": name}, "status": status})
        node = NativeNode(cluster, name, runtime, cgroups)
        try:
            yield node
        finally:
            node.stop_agent()
            cluster.call("DELETE", f"{PODS}?gracePeriodSeconds=0")
            cluster.kubectl("delete", "--all", "nodes,nodetopologies,cpupolicies")
