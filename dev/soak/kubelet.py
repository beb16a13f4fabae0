"""Starts, resizes and ends pods through the runtime, and reports them to the API server."""

from dataclasses import dataclass

from corepin.api.base import Object
from dev import manifests
from dev.soak.kernel import SoakNode
from dev.soak.runtime import Runtime
from dev.standins.runtime import Refused


@dataclass
class Workload:
    """One pod as the soak knows it. Each container is named after its role: init, sidecar or app."""

    kind: str
    sizes: dict[str, int]  # The CPU requests, in thousandths and in start order.
    initialized: bool

    @property
    def unfinished(self) -> list[str]:
        return [name for name in self.sizes if name != "init" or not self.initialized]

    @property
    def pod_limit(self) -> int:
        return max(self.limit("init"), self.limit("sidecar") + self.limit("app"))

    @property
    def pool_request(self) -> int:
        """What Kubernetes counts for the pod, beyond the containers that ask to be pinned."""

        def counted(names: list[str]) -> int:
            lasting = sum(self.request(name) for name in names if name != "init")
            return max(lasting, self.request("init") * ("init" in names))

        return counted(self.unfinished) - counted(
            [name for name in self.unfinished if self.exclusive_cpus(name)]
        )

    def request(self, container: str) -> int:
        return 0 if self.kind == "besteffort" else self.sizes.get(container, 0)

    def limit(self, container: str) -> int:
        return self.request(container) * (2 if self.kind == "burstable" else 1)

    def exclusive_cpus(self, container: str) -> int:
        whole, fraction = divmod(self.request(container), 1000)
        return 0 if fraction or self.kind == "burstable" else whole

    def spec(self, container: str) -> Object:
        cpu = f"{self.request(container)}m" if self.request(container) else ""
        limit = f"{self.limit(container)}m" if self.kind == "burstable" else None
        spec = manifests.container(container, cpu, limit=limit)
        return spec | {"restartPolicy": "Always"} if container == "sidecar" else spec


class Kubelet:
    """Owns the workloads that are on the node."""

    def __init__(self, node: SoakNode, runtime: Runtime) -> None:
        self._node, self._runtime = node, runtime
        self.workloads: dict[str, Workload] = {}

    def create(self, name: str, kind: str, sizes: dict[str, int]) -> None:
        workload = self.workloads[name] = Workload(kind, dict(sizes), "init" not in sizes)
        *init, app = map(workload.spec, sizes)
        label = kind if kind in ("LSE", "LSR") else ""
        stored = self._node.bind(
            manifests.pod(name, app, init=tuple(init), qos=label, namespace=self._node.name)
        )
        with self._runtime.lock:
            self._node.admit(stored)
            self._runtime.run_sandbox(name)
        self.start_missing(name)

    def start_missing(self, name: str) -> None:
        """Starts the containers that are due, until the plugin refuses one."""
        workload, pod = self.workloads[name], self._node.pods[name]
        for container in workload.unfinished if workload.initialized else ["init"]:
            if container not in pod.ids:
                try:
                    with self._runtime.lock:
                        self._runtime.start(
                            name, container, workload.request(container), workload.limit(container)
                        )
                except Refused as refusal:
                    return _expect_refusal(refusal)
                pod.statuses[container] = {
                    "name": container,
                    "containerID": f"containerd://{pod.ids[container]}",
                    "state": {"running": {}},
                }
                self._report_resources(name, container)
        return None

    def stop(self, name: str, container: str, exit_code: int) -> None:
        if container in self._node.pods[name].ids:
            with self._runtime.lock:
                self._runtime.stop(name, container)
            self._node.pods[name].statuses[container]["state"] = {"terminated": {"exitCode": exit_code}}
            self.workloads[name].initialized |= container == "init" and not exit_code
            self._report(name)

    def resize(self, name: str, size: int) -> None:
        """If the plugin refuses the resize, the pod's owner takes it back."""
        workload, pod = self.workloads[name], self._node.pods[name]
        if workload.kind == "besteffort" or "app" not in pod.ids:
            return
        before = workload.sizes["app"]
        self.ask_for_size(name, size)
        try:
            with self._runtime.lock:
                self._runtime.resize(name, "app", workload.request("app"), workload.limit("app"))
        except Refused as refusal:
            _expect_refusal(refusal)
            self.ask_for_size(name, before)
        self._report_resources(name, "app")

    def end(self, name: str, how: str) -> None:
        node, pod = self._node, self._node.pods[name]
        if how != "succeeded":
            node.cluster.call("DELETE", f"{pod.url}?gracePeriodSeconds={0 if how == 'forced' else 30}")
        with self._runtime.lock:
            for container in [c for c in reversed(self.workloads[name].sizes) if c in pod.ids]:
                self._runtime.stop(name, container)
                pod.statuses[container]["state"] = {"terminated": {"exitCode": 0}}
            self._runtime.stop_sandbox(name)
        if how == "succeeded":
            node.report(name, "Succeeded")
        elif how == "deleted":
            node.cluster.call("DELETE", f"{pod.url}?gracePeriodSeconds=0")
        node.remove_cgroup(pod.cgroup)
        del node.pods[name], self.workloads[name]

    def ask_for_size(self, name: str, size: int) -> None:
        workload, pod = self.workloads[name], self._node.pods[name]
        workload.sizes["app"] = size
        [stored] = self._node.cluster.get(pod.url)["spec"]["containers"]
        resized = stored | {"resources": workload.spec("app")["resources"]}
        self._node.cluster.call("PATCH", f"{pod.url}/resize", {"spec": {"containers": [resized]}})
        self._node.set_limit(pod.cgroup, workload.pod_limit)

    def _report_resources(self, name: str, container: str) -> None:
        resources = self.workloads[name].spec(container)["resources"]
        status = {"resources": resources, "allocatedResources": resources["requests"]}
        self._node.pods[name].statuses[container] |= status
        self._report(name)

    def _report(self, name: str) -> None:
        self._node.report(name, "Running" if "app" in self._node.pods[name].statuses else "Pending")


def _expect_refusal(refusal: Refused) -> None:
    if "corepin: " not in str(refusal):
        raise refusal
