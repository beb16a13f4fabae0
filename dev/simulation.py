"""A node made of plain files that runs the real agent. This module acts as its kubelet and runtime."""

import json
import secrets
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from corepin.api.base import API_VERSION, Object
from corepin.api.manifest import read_pod
from corepin.api.pod import Pod
from corepin.topology import CPUSet, Topology
from dev import manifests
from dev.control_plane import GROUP, ControlPlane
from dev.machines import without, write, write_sysfs
from dev.waiting import until

PAUSE = "pause"


@dataclass
class SimulatedPod:
    """Holds one pod's cgroup path, container ids and container statuses."""

    model: Pod
    cgroup: str  # The path is relative to the hierarchy's root.
    ids: dict[str, str] = field(default_factory=dict)  # It maps running containers' names to their ids.
    statuses: dict[str, Object] = field(default_factory=dict)

    @property
    def url(self) -> str:
        return f"/api/v1/namespaces/{self.model.namespace}/pods/{self.model.name}"


@dataclass
class SimulatedNode:
    """Owns a node's simulated sysfs and cgroup files, its pods and its agent process."""

    cluster: ControlPlane
    name: str
    topology: Topology
    cgroup_version: int = 2
    driver: str = "systemd"
    runtime: str = "containerd"  # or cri-o
    cpu_manager: str = "none"
    quotas: bool = True
    pods: dict[str, SimulatedPod] = field(default_factory=dict)
    partitions: bool = False  # On v2, the cgroups have the files for cpuset partitions.

    def __post_init__(self) -> None:
        self.root = self.cluster.folder / self.name
        self.online = self.topology.cpus
        write_sysfs(self.root, self.topology)
        write(self.root / "var/lib/kubelet/cpu_manager_state", json.dumps({"policyName": self.cpu_manager}))
        for cgroup in ("", *(self._parent(qos) for qos in ("Guaranteed", "Burstable", "BestEffort"))):
            self.make_cgroup(cgroup)
        self.register()

    def register(self) -> None:
        capacity = {"cpu": str(len(self.online)), "memory": "4Ti", "pods": "2000"}
        status = {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        metadata = {"name": self.name, "labels": {"kubernetes.io/hostname": self.name}}
        self.cluster.call("POST", "/api/v1/nodes", {"metadata": metadata, "status": status})

    # The agent

    def start(self, *flags: str, **env: str) -> subprocess.Popen[bytes]:
        """Starts the agent. The given flags override the default flags."""
        return self.cluster.spawn(self.name, sys.executable, "-m", "corepin", *self.arguments(*flags), **env)

    def arguments(self, *flags: str) -> list[str]:
        return ["run", "--node-name", self.name, "--host-root", str(self.root), "--metrics-port", "0", *flags]

    def kill(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.cluster.stop(self.name, how)

    def set_policy(self, **spec: object) -> None:
        """Applies a CPUPolicy that selects only this node."""
        selector = {"matchLabels": {"kubernetes.io/hostname": self.name}}
        policy = {"apiVersion": API_VERSION, "kind": "CPUPolicy", "metadata": {"name": self.name}}
        spec = {"nodeSelector": selector, **spec}
        path, strict = f"{GROUP}/cpupolicies", "fieldValidation=Strict"
        if self.cluster.get(f"{path}?fieldSelector=metadata.name={self.name}")["items"]:
            patch = [{"op": "add", "path": "/spec", "value": spec}]
            self.cluster.call("PATCH", f"{path}/{self.name}?{strict}", patch)
        else:
            self.cluster.call("POST", f"{path}?{strict}", policy | {"spec": spec})

    def status(self) -> Object:
        return dict(self.cluster.get(f"{GROUP}/nodetopologies/{self.name}")["status"])

    def condition(self, kind: str) -> Object:
        return dict({condition["type"]: condition for condition in self.status()["conditions"]}[kind])

    def wait_until_enforcing(self) -> None:
        until(lambda: self.condition("Enforcing")["status"] == "True", f"the agent on {self.name}")

    def wait_for(self, kind: str, reason: str) -> str:
        """Waits until the condition has this reason, and returns its message."""

        def message() -> str:
            condition = self.condition(kind)
            assert condition["reason"] == reason, condition
            return str(condition["message"])

        return until(message, f"{kind} to say {reason}")

    def pinned(self, name: str, count: int, container: str = "app") -> CPUSet:
        """Waits until the container runs on this many CPUs, and they are published as its assignment."""

        def assigned() -> CPUSet:
            cpus = self.held()[f"{name}/{container}"]
            assert len(cpus) == count and self.cpus(name, container) == cpus, cpus
            return cpus

        return until(assigned, f"{name} to be pinned")

    def pin_beside_a_gap(self) -> CPUSet:
        """Runs `web` in the shared pool, and pins `db` to CPUs that a fresh plan would not choose.

        A test can then see whether the agent moves `db` without need.
        """
        for name, cpus in (("web", "100m"), ("first", "5")):
            self.run(manifests.pod(name, cpus))
        self.pinned("first", 5)
        self.run(manifests.pod("db", "4"))
        db_cpus = self.pinned("db", 4)
        self.delete("first")
        until(lambda: list(self.held()) == ["db/app"])
        return db_cpus

    def wait_for_audit(self, name: str) -> None:
        """Corrupts a container's cpuset and waits for the repair, which shows that an audit has run."""
        file = self.file(self.cgroup(name), "cpuset.cpus")
        write(file, max(self.topology.cpus) + 1)
        until(lambda: file.read_text().strip() not in ("", str(max(self.topology.cpus) + 1)), "a repair")

    def held(self) -> dict[str, CPUSet]:
        """Returns the published assignments, keyed by POD/CONTAINER."""
        return {f"{a['pod']}/{a['container']}": CPUSet.parse(a["cpus"]) for a in self.status()["assignments"]}

    # The kubelet

    def run(self, manifest: Object) -> None:
        """Binds the pod, and starts its containers up to and including the first plain init container."""
        self.admit(self.bind(manifest))
        self.advance(manifest["metadata"]["name"])

    def bind(self, manifest: Object) -> Object:
        path = f"/api/v1/namespaces/{manifest['metadata'].get('namespace', 'default')}/pods"
        return self.cluster.call(
            "POST", path, manifest | {"spec": manifest["spec"] | {"nodeName": self.name}}
        )

    def admit(self, stored: Object) -> None:
        """Creates the cgroups of a bound pod and of its pause container."""
        model = read_pod(stored)
        parent = self._parent(model.qos)
        sliced = f"{Path(parent).stem}-pod{model.uid.replace('-', '_')}.slice"
        pod = SimulatedPod(model, f"{parent}/{sliced if self.driver == 'systemd' else f'pod{model.uid}'}")
        self.pods[model.name], pod.ids[PAUSE] = pod, secrets.token_hex(32)
        self.make_cgroup(pod.cgroup, model.cgroup_limit)
        self.make_cgroup(self.cgroup(model.name, PAUSE))

    def advance(self, name: str) -> None:
        """Finishes the running init container, and starts the next containers."""
        pod = self.pods[name]
        for container in pod.model.containers:
            if container.role == "init" and container.name in pod.ids:
                self.stop_container(name, container.name, {"terminated": {"exitCode": 0}}, report=False)
            elif container.name not in pod.statuses:
                self.start_container(name, container.name, report=False)
                if container.role == "init":
                    return self.report(name, "Pending")
        return self.report(name)

    def start_container(self, name: str, container: str = "app", report: bool = True) -> None:
        pod = self.pods[name]
        pod.ids[container] = secrets.token_hex(32)
        limit = next((spec.limit for spec in pod.model.containers if spec.name == container), 0)
        self.make_cgroup(self.cgroup(name, container), limit)
        pod.statuses[container] = {
            "name": container,
            "containerID": f"{self.runtime}://{pod.ids[container]}",
            "state": {"running": {}},
            "resources": {},  # This field tells the API server that the node supports resizing.
        }
        if report:
            self.report(name)

    def stop_container(self, name: str, container: str, state: Object, report: bool = True) -> None:
        self.remove_cgroup(self.cgroup(name, container))
        del self.pods[name].ids[container]
        self.pods[name].statuses[container]["state"] = state
        if report:
            self.report(name)

    def report(self, name: str, phase: str = "Running") -> None:
        pod = self.pods[name]
        roles = {spec.name: spec.role for spec in pod.model.containers}
        lists = {"app": "container", "init": "initContainer", "sidecar": "initContainer"}
        status: Object = {"phase": phase}
        for container, container_status in pod.statuses.items():
            kind = lists.get(roles.get(container, ""), "ephemeralContainer")
            status.setdefault(f"{kind}Statuses", []).append(container_status)
        self.cluster.call("PATCH", f"{pod.url}/status", {"status": status})

    def delete(self, name: str) -> None:
        pod = self.pods.pop(name)
        self.remove_cgroup(pod.cgroup)
        self.cluster.call("DELETE", f"{pod.url}?gracePeriodSeconds=0")

    def events(self, name: str) -> list[Object]:
        query = f"fieldSelector=involvedObject.uid={self.pods[name].model.object_uid}"
        return list(self.cluster.get(f"/api/v1/events?{query}")["items"])

    # The kernel

    def set_offline(self, cpus: CPUSet) -> None:
        self.online = self.topology.cpus - cpus
        write_sysfs(self.root, without(self.topology, cpus))

    def cgroup(self, name: str, container: str | None = "app") -> str:
        """Returns the container's cgroup, or the pod's cgroup if `container` is None."""
        pod = self.pods[name]
        if container is None:
            return pod.cgroup
        prefix = "crio-" if self.runtime == "cri-o" else "cri-containerd-" * (self.driver == "systemd")
        return f"{pod.cgroup}/{prefix}{pod.ids[container]}{'.scope' * (self.driver == 'systemd')}"

    def file(self, cgroup: str, name: str) -> Path:
        controller = name.partition(".")[0].replace("cgroup", "cpuset") * (self.cgroup_version == 1)
        return self.root / "sys/fs/cgroup" / controller / cgroup / name

    def cpus(self, name: str, container: str = "app") -> CPUSet:
        """Returns the container's effective cpuset, as the kernel would compute it."""
        allowed = self.online
        for cgroup in (self.cgroup(name, None), self.cgroup(name, container)):
            allowed = allowed & CPUSet.parse(self.file(cgroup, "cpuset.cpus").read_text()) or allowed
        return allowed

    def quota(self, name: str, container: str | None = "app") -> int | None:
        file = "cpu.max" if self.cgroup_version == 2 else "cpu.cfs_quota_us"
        quota = self.file(self.cgroup(name, container), file).read_text().split()[0]
        return None if quota in ("max", "-1") else int(quota)

    def make_cgroup(self, cgroup: str, limit: int = 0) -> None:
        quota = limit * 100 * self.quotas
        files: dict[str, object] = {"cgroup.procs": "", "cpu.stat": "usage_usec 0\nnr_throttled 0"}
        if self.cgroup_version == 2:
            files |= {"cgroup.controllers": "cpuset cpu", "cpuset.cpus": "", "cpuset.mems": ""}
            files |= {"cpu.max": f"{quota or 'max'} 100000", "cpu.max.burst": 0}
            if self.partitions:
                files |= {"cpuset.cpus.exclusive": "", "cpuset.cpus.partition": "member"}
        else:
            zones = CPUSet.of(node.id for node in self.topology.nodes if node.memory)
            files |= {"cpuset.cpus": self.online, "cpuset.mems": zones, "cpuacct.usage": 0}
            files |= {"cpu.cfs_quota_us": quota or -1, "cpu.cfs_period_us": 100_000, "cpu.cfs_burst_us": 0}
        # The files are staged and renamed, because a real cgroup appears with all its files at once.
        folders = {self.file(cgroup, name).parent: self.root / secrets.token_hex(8) for name in files}
        for name, value in files.items():
            write(folders[self.file(cgroup, name).parent] / name, value)
        for folder, staged in folders.items():
            folder.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(folder)

    def remove_cgroup(self, cgroup: str) -> None:
        for folder in {
            self.file(cgroup, f"{controller}.").parent for controller in ("cpu", "cpuset", "cpuacct")
        }:
            shutil.rmtree(folder.rename(self.root / secrets.token_hex(8)))

    def _parent(self, qos: str) -> str:
        if self.driver == "systemd":
            return "kubepods.slice" + f"/kubepods-{qos.lower()}.slice" * (qos != "Guaranteed")
        return "kubepods" + f"/{qos.lower()}" * (qos != "Guaranteed")
