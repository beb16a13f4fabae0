"""A node on the host's kernel, without emulation. containerd is real, and this module acts as the kubelet."""

import json
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from corepin.topology.cpuset import CPUSet
from dev.control_plane import ControlPlane, Object
from dev.node import cri, debian
from dev.node.cgroups import Cgroups, private_cgroups
from dev.node.commands import run
from dev.node.containerd import Containerd, containerd
from dev.node.cri_pb2 import (
    CreateContainerRequest,
    Id,
    RunPodSandboxRequest,
    StopContainerRequest,
    UpdateContainerResourcesRequest,
)
from dev.node.node import PODS, Bandwidth, Node

ONLINE = CPUSet.parse(Path("/sys/devices/system/cpu/online").read_text())
RESERVED = CPUSet.of([min(ONLINE)])  # The default policy reserves the lowest CPU.
SPARE = ONLINE - RESERVED


class NativeNode(Node):
    """Owns the pods' sandboxes and cgroups, and the agent process.

    Each pod has one container, which starts once. Restarts and retries need the emulated node's kubelet.
    """

    patience, poll = 90, 0.1

    def __init__(self, cluster: ControlPlane, name: str, runtime: Containerd, cgroups: Cgroups) -> None:
        super().__init__(cluster, name)
        self.runtime, self.cgroups = runtime, cgroups
        self.sandboxes: dict[str, str] = {}

    def run(self, script: str) -> str:
        return self.runtime.run(script)

    def start_agent(self, metrics_port: int = 0, under: Sequence[str] = (), flags: Sequence[str] = ()) -> int:
        """Starts the agent and returns its process id. `under` is a wrapper command to run it with."""
        options = [
            f"--node-name={self.name}",
            f"--host-root={self.runtime.folder}",
            f"--metrics-port={metrics_port}",
            *flags,
        ]
        return self.cluster.spawn(self.name, *under, sys.executable, "-m", "corepin", "run", *options).pid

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
        """Creates the pod's container. The runtime calls the NRI plugins during this step."""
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
            if growing:  # A container's quota must never exceed its pod's quota.
                self._limit_pod(pod)
            cri.call(self.runtime.socket, "UpdateContainerResources", request)
            if not growing:
                self._limit_pod(pod)
            return True

        self.until(resized, f"the kernel to accept the resize of {name}")
        self._report_running(pod, container_id)

    def delete(self, *names: str) -> None:
        """Deletes pods as the kubelet does: each container first gets SIGTERM and the grace period."""
        for name in names:
            pod, sandbox = self.cluster.call("DELETE", f"{PODS}/{name}"), Id(id=self.sandboxes.pop(name))
            for status in pod["status"].get("containerStatuses", []):
                container_id = status["containerID"].removeprefix("containerd://")
                grace = pod["metadata"]["deletionGracePeriodSeconds"]
                request = StopContainerRequest(container_id=container_id, timeout=grace)
                cri.call(self.runtime.socket, "StopContainer", request, timeout=grace + cri.TIMEOUT)
            cri.call(self.runtime.socket, "StopPodSandbox", sandbox)
            cri.call(self.runtime.socket, "RemovePodSandbox", sandbox)
            self.cgroups.remove(cri.pod_cgroup(pod))
            self.cluster.call("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")

    def kill(self, name: str) -> None:
        """Ends the pod's container at once, whatever its grace period."""
        request = StopContainerRequest(container_id=self.container_id(name), timeout=0)
        cri.call(self.runtime.socket, "StopContainer", request)

    def registrations(self) -> int:
        """Counts the NRI plugin registrations in containerd's log."""
        return self.runtime.log.read_text().count(" registered as ")

    def cgroup(self, controller: str, name: str) -> Path:
        return self.cgroups.top(controller) / cri.pod_cgroup(self.pod(name)) / self.container_id(name)

    def bandwidth(self, name: str, of_pod: bool = False) -> Bandwidth:
        cgroup = self.cgroup("cpu", name) / (".." if of_pod else ".")
        return Bandwidth.parse("".join((cgroup / file).read_text() for file in self.cgroups.bandwidth_files))

    def logs(self) -> str:
        return run("tail", "--lines=40", self.cluster.folder / f"{self.name}.log", self.runtime.log)

    def _limit_pod(self, pod: Object) -> None:
        resources = cri.resources(pod["spec"]["containers"][0]["resources"])
        self.cgroups.limit(cri.pod_cgroup(pod), resources.cpu_shares, resources.cpu_quota)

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
    """Builds the agent's host root, which shows the real machine but only the test's cgroups."""
    links = {
        name: Path("/", name) for name in ("sys/devices", "proc/stat", "proc/interrupts", "proc/meminfo")
    }
    links |= {f"sys/fs/cgroup/{name}": top for name, top in cgroups.mounts.items()}
    for folder in ("var/lib/kubelet", "var/lib/corepin"):
        (root / folder).mkdir(parents=True)
    for link, target in links.items():
        (root / link).parent.mkdir(parents=True, exist_ok=True)
        (root / link).symlink_to(target)
    (root / "var/lib/kubelet/cpu_manager_state").write_text(json.dumps({"policyName": "none"}))


@contextmanager
def native_node(
    cluster: ControlPlane, name: str = "native", release: str = debian.TESTING
) -> Iterator[NativeNode]:
    with (
        TemporaryDirectory(prefix="corepin-") as folder,
        private_cgroups() as cgroups,
        containerd(Path(folder), cgroups, release) as runtime,
    ):
        _lay_out_host(runtime.folder, cgroups)
        for path in ("kubepods", "kubepods/burstable", "kubepods/besteffort"):
            cgroups.make(path)
        cgroups.limit("kubepods/besteffort", shares=2)
        capacity = {"cpu": str(len(ONLINE)), "memory": "4Gi", "pods": "250"}
        status = {"capacity": capacity, "allocatable": capacity}
        cluster.call("POST", "/api/v1/nodes", {"metadata": {"name": name}, "status": status})
        node = NativeNode(cluster, name, runtime, cgroups)
        try:
            yield node
        finally:
            node.stop_agent()
            cluster.call("DELETE", f"{PODS}?gracePeriodSeconds=0")
            cluster.kubectl("delete", "--all", "nodes,nodetopologies,cpupolicies")
