"""A node in qemu: a real kubelet, containerd, systemd and cgroup v2, with corepin installed by Helm."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corepin import CPUSet
from dev import PROJECT, history
from dev.control_plane import SERVICE_ADDRESS, ControlPlane, Object, control_plane
from dev.node import affinity, images
from dev.node.node import PODS, Bandwidth, Node
from dev.node.qemu import Guest

NAMESPACE = "corepin"
CHART = "charts/corepin"
TASKS = "/run/containerd/*.task/k8s.io"
CONTAINERD_CONFIG = """\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = {systemd}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.crun]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = "crun"
options.SystemdCgroup = {systemd}
# This is runc under the name of a VM runtime. corepin recognizes a VM runtime only by its name.
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.kata]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = {systemd}
[plugins."io.containerd.nri.v1.nri"]
disable = {nri_off}
# Emulation is some twenty times slower than the machines that the defaults are meant for.
plugin_request_timeout = "60s"
plugin_registration_timeout = "60s"
"""
KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "enableServer": False,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
    "logging": {"verbosity": 2},  # At this level the kubelet logs why it replaces a sandbox.
    # With either of these the kubelet measures disks and memory every 10 s, which is slow under emulation.
    "localStorageCapacityIsolation": False,
    "evictionHard": {},
    # A crashed container is started again within seconds.
    "featureGates": {"KubeletCrashLoopBackOffMax": True},
    "crashLoopBackOff": {"maxContainerRestartPeriod": "2s"},
}


class EmulatedNode(Node):
    """Owns the qemu guest, the configuration of its kubelet and containerd, and the Helm release."""

    patience, poll = 300, 0.5

    def __init__(self, cluster: ControlPlane) -> None:
        super().__init__(cluster, "guest")
        self.guest = Guest(cluster)
        self.cgroup_driver = "systemd"
        self.installed = False

    def run(self, script: str) -> str:
        return self.guest.run(script)

    def restart_containerd(self, nri: bool = True) -> None:
        systemd = self.cgroup_driver == "systemd"
        config = CONTAINERD_CONFIG.format(
            pause=images.PAUSE, systemd=json.dumps(systemd), nri_off=json.dumps(not nri)
        )
        self.guest.write("/etc/containerd/config.toml", config)
        self.run("systemctl reset-failed containerd; systemctl restart containerd")

    def configure_kubelet(self, **settings: object) -> None:
        config = KUBELET_CONFIG | {"cgroupDriver": self.cgroup_driver} | settings
        self.guest.write("/etc/kubelet.json", json.dumps(config))

    def restart_kubelet(self, **settings: object) -> None:
        self.configure_kubelet(**settings)
        self.run("systemctl restart kubelet")

    def switch_to_cgroupfs(self) -> None:
        """Switches a node with no pods to the cgroupfs driver. The caller must then restart the kubelet."""
        self.cgroup_driver = "cgroupfs"
        self.run("systemctl stop kubelet kubepods.slice")
        self.restart_containerd()

    def install(self, **values: object) -> None:
        """Installs or upgrades the chart, and waits for its agent."""
        self._install(PROJECT, images.COREPIN, values)

    def install_released(self, **values: object) -> None:
        self._install(history.released(), images.RELEASED, values)

    def _install(self, project: Path, image: str, values: Object) -> None:
        repository, tag = image.split(":")
        file = self.cluster.folder / "values.json"
        file.write_text(
            json.dumps({"image": {"repository": repository, "tag": tag, "pullPolicy": "Never"}, **values})
        )
        self._helm(
            "upgrade", "--install", "corepin", str(project / CHART), f"--values={file}", "--create-namespace"
        )
        self.installed = True

    def upgrade(self) -> None:
        """Upgrades corepin by the steps in docs/upgrade.md."""
        self.cluster.kubectl("apply", "-f", PROJECT / "crds")
        tag = f"--set=image.tag={images.COREPIN.partition(':')[2]}"
        self._helm("upgrade", "corepin", str(PROJECT / CHART), "--reset-then-reuse-values", tag)

    def roll_back(self) -> None:
        self._helm("rollback", "corepin")

    def uninstall(self) -> None:
        self._helm("uninstall", "corepin")
        self.installed = False

    def _helm(self, *arguments: str) -> None:
        self.cluster.helm(*arguments, f"--namespace={NAMESPACE}", "--wait", f"--timeout={self.patience}s")

    def agent_pod(self) -> Object:
        return self._agent_pods()[0]

    def _agent_pods(self) -> list[Object]:
        pods = self.cluster.get(f"/api/v1/namespaces/{NAMESPACE}/pods")["items"]
        return [pod for pod in pods if pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"]

    def agent(self) -> Object:
        """Returns the status of the agent's container."""
        return dict(self.agent_pod()["status"]["containerStatuses"][0])

    def stop_agent(self) -> None:
        """Takes the agent's pod off the node, as an upgrade does for a moment."""
        self._select_agent_nodes({"kubernetes.io/hostname": "another"})
        self.until(lambda: not self._agent_pods(), "no agent")

    def start_agent(self) -> None:
        self._select_agent_nodes({"kubernetes.io/hostname": None})
        self.until(lambda: self.agent()["ready"], "the agent")

    def _select_agent_nodes(self, selector: Object) -> None:
        patch = json.dumps({"spec": {"template": {"spec": {"nodeSelector": selector}}}})
        self.cluster.kubectl("patch", "daemonset", "corepin", f"--namespace={NAMESPACE}", "--patch", patch)

    def reboot(self) -> None:
        self.guest.reboot()
        self.run("systemctl start containerd kubelet")

    def partitioned(self) -> CPUSet:
        """Returns the CPUs that the kernel has taken from the root cgroup for valid partitions."""
        online, left = self.run(
            "cat /sys/devices/system/cpu/online /sys/fs/cgroup/cpuset.cpus.effective"
        ).split()
        return CPUSet.parse(online) - CPUSet.parse(left)

    def exclusive_lists(self) -> list[str]:
        """Returns the `cpuset.cpus.exclusive` files that are not empty."""
        return self.run("grep -rs --include=cpuset.cpus.exclusive . /sys/fs/cgroup || true").split()

    def intruders(self, name: str) -> list[str]:
        """Returns the cgroups of other user processes that may run on the CPUs of the container `main`."""
        tasks, own = affinity.user_tasks(self.run(affinity.TASKS)), self.container_id(name)
        cpus = CPUSet.union(cpus for cgroup, cpus in tasks.items() if own in cgroup)
        assert cpus, f"{name} has no process"
        return [cgroup for cgroup, allowed in tasks.items() if allowed & cpus and own not in cgroup]

    def wait_until_kubelet_has_probed_agent(self) -> None:
        """A restarted kubelet may replace a pod's sandbox, and probes the pod only after that decision."""
        this_run = "_SYSTEMD_INVOCATION_ID=$(systemctl show --value --property=InvocationID kubelet)"
        probed = f'probe="readiness" status="ready" pod="{NAMESPACE}/'
        self.until(lambda: self.run(f"journalctl {this_run} --grep='{probed}'"), "a probe of the agent")

    def agent_id(self) -> str:
        return str(self.agent()["containerID"]).removeprefix("containerd://")

    def agent_pid(self) -> int:
        return int(self.run(f"cat {TASKS}/{self.agent_id()}/init.pid"))

    def kill_sandbox(self, container_id: str) -> None:
        """Kills a container's sandbox. The kubelet then restarts the pod's containers in a new sandbox."""
        annotations = json.loads(self.run(f"cat {TASKS}/{container_id}/config.json"))["annotations"]
        self.run(f"kill -9 $(cat {TASKS}/{annotations['io.kubernetes.cri.sandbox-id']}/init.pid)")

    def start(self, *pods: Object) -> None:
        names = [self.submit(pod)["metadata"]["name"] for pod in pods]
        for name in names:
            self.wait_until_running(name)

    def wait_until_running(self, name: str) -> None:
        def running() -> bool:
            return all(
                "running" in status["state"] for status in self.pod(name)["status"]["containerStatuses"]
            )

        self.until(running, f"{name} to run")

    def delete(self, *names: str) -> None:
        for name in names:
            self.cluster.call("DELETE", f"{PODS}/{name}")
        self.until(lambda: set(names).isdisjoint(self.pod_names()), f"{', '.join(names)} to end")

    def resize(self, name: str, resources: Object) -> None:
        self.request_resize(name, resources)

        def resized() -> bool:
            # The kubelet keeps reporting the old limit for a container that has no CFS quota.
            kind = "requests" if self.bandwidth(name).quota is None else "limits"
            return bool(self.container_status(name)["resources"][kind] == resources[kind])

        self.until(resized, f"the resize of {name}")

    def cgroup(self, name: str) -> str:
        return self.run(f"find /sys/fs/cgroup/kubepods* -type d -name '*{self.container_id(name)}*'").strip()

    def bandwidth(self, name: str, of_pod: bool = False) -> Bandwidth:
        cgroup = f"{self.cgroup(name)}/{'..' if of_pod else '.'}"
        return Bandwidth.parse(self.run(f"cat {cgroup}/cpu.max {cgroup}/cpu.max.burst"))

    def logs(self) -> str:
        trouble = "pod_workers|Need to start|Killing container|leaked shim|level=(warning|error)"
        return self.cluster.kubectl("get", "pods", "--all-namespaces") + self.run(
            f"tail -vn 40 /var/log/pods/{NAMESPACE}_*/*/*.log; "
            f"journalctl --unit=kubelet --unit=containerd --output=cat --grep='{trouble}' | tail -n 40"
        )


@contextmanager
def emulated_node() -> Iterator[EmulatedNode]:
    """Boots a node in a new cluster, without corepin installed."""
    with control_plane(crds=False) as cluster:
        cluster.start_controller_manager()
        cluster.spawn(
            *("kube-scheduler", "kube-scheduler", f"--kubeconfig={cluster.kubeconfig}"),
            *("--secure-port=0", "--leader-elect=false"),
        )
        for handler in ("crun", "kata"):
            runtime = {"metadata": {"name": handler}, "handler": handler}
            cluster.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime)
        node = EmulatedNode(cluster)
        node.guest.boot()
        kubeconfig = cluster.write_kubeconfig("kubelet", cluster.token, f"https://{SERVICE_ADDRESS}")
        node.guest.write("/etc/kubelet.kubeconfig", kubeconfig.read_text())
        node.restart_containerd()
        node.restart_kubelet()
        node.until(lambda: cluster.get(f"/api/v1/nodes/{node.name}"), "the kubelet to register")
        yield node
