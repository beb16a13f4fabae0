"""Carries out the steps of one seed."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from threading import Thread

from corepin.api.base import API_VERSION, Object
from corepin.topology import CPUSet
from dev import machines, manifests
from dev.control_plane import GROUP, ControlPlane
from dev.soak import invariants
from dev.soak.kernel import CPUS, SoakNode, write_whole
from dev.soak.kubelet import Kubelet
from dev.soak.pins import Pins
from dev.soak.process import AgentProcess
from dev.soak.runtime import Runtime
from dev.soak.steps import Policy, Shape, Step, shape_of, steps_of
from dev.standins.background import in_background
from dev.standins.proxy import faulty_proxy
from dev.standins.runtime import listening
from dev.waiting import until

PATIENCE = 60
LOG_LINES = 15


class SoakFailed(Exception):
    """The message has the cause, the steps that led there and the end of the agent's log."""


def run_seed(cluster: ControlPlane, seed: int, count: int, patience: float = PATIENCE) -> None:
    try:
        run_steps(cluster, shape_of(seed), steps_of(seed, count), patience)
    except SoakFailed as failure:
        failure.add_note(f"Replay seed {seed} with: python -m dev.soak {seed} --steps {count}")
        raise


def run_steps(cluster: ControlPlane, shape: Shape, steps: Sequence[Step], patience: float = PATIENCE) -> None:
    with ExitStack() as stack:
        soak = Soak(cluster, shape, stack, patience)
        for done, step in enumerate(steps, 1):
            try:
                getattr(soak, step.action)(*step.arguments)
                soak.check()
            except Exception as error:
                cause = error.__cause__ if isinstance(error, TimeoutError) and error.__cause__ else error
                log = soak.agent.log.read_text().splitlines()[-LOG_LINES:]
                lines = [f"{cause!r} on {shape}, after:", *map(str, steps[:done]), "The agent's log:", *log]
                raise SoakFailed("\n".join(lines)) from error


class Soak:
    """Owns one node, its agent and its faults. Each step is a method, and only `settle` waits."""

    def __init__(self, cluster: ControlPlane, shape: Shape, stack: ExitStack, patience: float) -> None:
        self._cluster, self._shape, self._patience = cluster, shape, patience
        name, topology = f"soak-{secrets.token_hex(3)}", machines.server(sockets=2)
        cluster.make_namespace(name)
        self.node = node = SoakNode(
            cluster, name, topology, shape.cgroup_version, partitions=shape.partitions
        )
        stack.callback(self._remove_objects)
        self._proxy = stack.enter_context(in_background(faulty_proxy(cluster)))
        self._runtime = Runtime(node)
        if shape.nri:
            Thread(
                target=self._runtime.serve, args=[stack.enter_context(listening(node))], daemon=True
            ).start()
        self.kubelet, self._pins = Kubelet(node, self._runtime), Pins(node)
        self.agent = AgentProcess(node, cluster.write_kubeconfig(name, cluster.token, self._proxy.url))
        stack.callback(self.restart_runtime)
        stack.callback(self.agent.kill)
        self._policy, self._revision = Policy(), 0
        self._resized = False
        self._enforced = False  # The agent has settled while enforcing, and no undo was asked for since.
        self._seen_offline = CPUSet()  # The agent has settled, with a working disk, while these were offline.
        self._lost = CPUSet()  # On cgroup v1, kubepods may lack these CPUs.
        selector = {"matchLabels": {"kubernetes.io/hostname": name}}
        policy = {"apiVersion": API_VERSION, "kind": "CPUPolicy", "metadata": {"name": name}}
        cluster.call("POST", f"{GROUP}/cpupolicies", policy | {"spec": {"nodeSelector": selector}})
        self.create("resident", "burstable", {"app": 100})  # Its quota shows that the kubelet sets quotas.
        self.agent.start()

    @property
    def _disk_fails(self) -> bool:
        return self.agent.disk_fault.exists()

    def check(self) -> None:
        assert not self.agent.has_crashed, "the agent has crashed"
        assert "Traceback" not in self.agent.log.read_text(), "the agent has logged an exception"
        self._pins.check()

    # Pods

    def create(self, name: str, kind: str, sizes: dict[str, int]) -> None:
        self.kubelet.create(name, kind, sizes)

    def end(self, name: str, how: str) -> None:
        self._pins.release(name)
        self.kubelet.end(name, how)

    def finish_init(self, name: str) -> None:
        self._pins.release(name, "init")
        self.kubelet.stop(name, "init", exit_code=0)
        self.kubelet.start_missing(name)

    def restart(self, name: str) -> None:
        container = "app" if self.kubelet.workloads[name].initialized else "init"
        self._pins.overwritten((name, container))
        self.kubelet.stop(name, container, exit_code=1)
        self.kubelet.start_missing(name)

    def resize(self, name: str, size: int) -> None:
        self._resized = True
        self._pins.release(name, "app")
        self.kubelet.resize(name, size)

    # The policy and the machine

    def policy(self, policy: Policy) -> None:
        """The priority counts the changes, which shows in the status whether the agent has the last one."""
        self._policy, self._revision = policy, self._revision + 1
        self._enforced &= policy.enforcement != "none"
        self._withdraw_cpus()
        spec = {
            "priority": self._revision,
            "enforcement": policy.enforcement,
            "reserved": {"cpus": policy.reserved or None, "strict": policy.strict},
            "burst": {"enabled": policy.burst},
            "partitions": {"enabled": policy.partitions},
        }
        self._cluster.call("PATCH", f"{GROUP}/cpupolicies/{self.node.name}", {"spec": spec})

    def hotplug(self, offline: str) -> None:
        """On cgroup v1, a CPU that left and came back unseen looks as if an administrator had fenced it."""
        cpus = CPUSet.parse(offline)
        left, back = cpus & self.node.online, self.node.topology.cpus - self.node.online - cpus
        self._lost = (self._lost | left) - (back & self._seen_offline)
        self._seen_offline -= back
        self.node.set_offline(cpus)
        self._withdraw_cpus()

    def reset(self, what: str) -> None:
        """Writes what systemd has on record, as `daemon-reload` does. On v1 it leaves cpusets alone."""
        node, records = self.node, self._runtime.records
        with self._runtime.lock:
            if what == "quotas":
                for name, workload in self.kubelet.workloads.items():
                    node.set_limit(node.cgroup(name, None), workload.pod_limit)
                for name, container in records:
                    node.set_limit(
                        node.cgroup(name, container), self.kubelet.workloads[name].limit(container)
                    )
            elif node.cgroup_version == 2:
                self._pins.overwritten(*records)
                for key, record in records.items():
                    self._pins.reset_to(key, CPUSet.parse(record.linux.resources.cpu.cpus))
                recorded = {node.cgroup(*key): r.linux.resources.cpu.cpus for key, r in records.items()}
                for cgroup in node.cgroups():
                    write_whole(node.file(cgroup, CPUS), recorded.get(cgroup, ""))

    # Faults

    def kill_agent(self) -> None:
        self.agent.kill()

    def start_agent(self) -> None:
        self.agent.start()

    def restart_runtime(self) -> None:
        with self._runtime.lock:
            self._runtime.disconnect()

    def disk(self, fails: bool) -> None:
        """The disk fails only once the journal has begun, since an empty one says that nothing is to undo."""
        if fails and self._enforced and (self.node.root / "var/lib/corepin/marks/cpusets").exists():
            self.agent.disk_fault.touch()
        elif not fails:
            self.agent.disk_fault.unlink(missing_ok=True)

    def api(self, fault: str) -> None:
        """The fault lasts until the next `settle`."""
        proxy, was_deaf = self._proxy, self._proxy.deaf
        proxy.refuse = {"down": {"": 503}, "read-only": {"^(?!GET)": 500}}.get(fault, {})
        proxy.deaf = fault == "deaf"
        proxy.expiries += was_deaf or fault == "down"

    # Settling

    def settle(self) -> None:
        """Waits until all invariants hold. A failing disk stays so, unless an undo needs it."""
        enforcing = self._policy.enforcement != "none"
        self.api("none")
        self.agent.start()
        if not enforcing:
            self.disk(False)
        elif self._resized:
            self._wait_for_pod_events()
        seen = until(self._observe, "the agent to settle", self._patience)
        saved, self._enforced = not self._disk_fails, enforcing
        self._pins.settled(seen.pinned, saved, self.agent.pod)
        if enforcing:
            offline = self.node.topology.cpus - self.node.online
            self._seen_offline, self._lost = offline if saved else CPUSet(), self._lost - seen.reach
            assert self.node.online - seen.reach <= self._lost, f"kubepods has only {seen.reach}"

    def _observe(self) -> invariants.Observed:
        for name in self.kubelet.workloads:
            self.kubelet.start_missing(name)
        self._check_is_current(status := self.node.status())
        seen = invariants.Observed(self.node, self._runtime, self.kubelet.workloads, self._policy, status)
        with self._runtime.lock:
            invariants.check(seen, self._disk_fails)
        return seen

    def _check_is_current(self, status: Object) -> None:
        assert status["agentPod"] == self.agent.pod, "the status is from an earlier agent"
        assert status["policy"]["spec"].get("priority", 0) == self._revision, "the policy is an earlier one"
        assert CPUSet.parse(status["cpus"]) == self.node.online, f"the status has CPUs {status['cpus']}"
        modes = {"none": "Disabled", "auto": "NRI" if self._shape.nri else "Cgroup", "cgroup": "Cgroup"}
        allowed = {"Current", modes[self._policy.enforcement], "Healthy"}
        if self._policy.enforcement != "none":  # The invariants say when these are due.
            allowed |= {"PoolOverbooked", "ReservationPending", "ReservationTooLarge"}
        for condition in status["conditions"]:
            blames_disk = self._disk_fails and "cannot keep state" in condition["message"]
            assert condition["reason"] in allowed or blames_disk, condition

    def _wait_for_pod_events(self) -> None:
        """A resize and its reverse look like none, so the agent must show that it has seen a later pod."""
        name, self._resized = f"marker-{secrets.token_hex(3)}", False
        self.node.bind(manifests.pod(name, "100", namespace=self.node.name))
        until(lambda: name in str(self.node.status()["waiting"]), "the agent to see a pod", self._patience)
        self._cluster.call("DELETE", f"/api/v1/namespaces/{self.node.name}/pods/{name}?gracePeriodSeconds=0")

    def _withdraw_cpus(self) -> None:
        node, policy = self.node, self._policy
        usable = node.effective(node.kubepods) if policy.enforcement != "none" else CPUSet()
        grantable = usable - invariants.reserved(policy)
        self._pins.withdraw(node.topology.cpus - grantable, pool=grantable if policy.strict else usable)

    def _remove_objects(self) -> None:
        name = self.node.name
        self._cluster.call("DELETE", f"/api/v1/namespaces/{name}/pods?gracePeriodSeconds=0")
        for collection in ("/api/v1/nodes", f"{GROUP}/nodetopologies", f"{GROUP}/cpupolicies"):
            self._cluster.call("DELETE", f"{collection}?fieldSelector=metadata.name={name}")
