"""Answers the runtime's NRI calls. A call updates the runtime's pods, and the plan gives the answer."""

from collections.abc import Callable
from dataclasses import dataclass

from corepin.agent.decider import Decider
from corepin.agent.metrics import NRI_SECONDS
from corepin.agent.starts import StartTracker
from corepin.agent.work_queue import WorkQueue
from corepin.api.crio import HOUSEKEEPING_VARIABLE
from corepin.host.cgroups import Cgroups
from corepin.nri import api_pb2 as api
from corepin.nri.other_plugin import PLACED, OtherPlugin
from corepin.nri.pods import RefusedResize, RuntimePods
from corepin.nri.records import Records
from corepin.nri.session import Refusal
from corepin.planner import tuning
from corepin.planner.capacity import NodeCapacity
from corepin.planner.plan import Placement
from corepin.sources.devices import PodResources
from corepin.sources.dra import DRASource
from corepin.topology import CPUSet

CPUS_VARIABLE = "COREPIN_CPUS"
UPDATES_PER_STOP = 2  # Each update holds up every creation for some 15 ms.


@dataclass(frozen=True)
class Plugin:
    runtime: RuntimePods
    records: Records
    other_plugin: OtherPlugin
    starts: StartTracker
    cgroups: Cgroups
    devices: PodResources
    dra: DRASource
    decider: Decider
    queue: WorkQueue
    reconcile: Callable[[set[str]], None]  # It does only what is urgent, and does it at once.
    knows_cpusets: Callable[[], bool]  # An earlier agent, or the kubelet, is known to have set them.

    @NRI_SECONDS.labels("Synchronize").time()
    def synchronize(self, state: api.SynchronizeRequest) -> list[api.Update]:
        pods = {pod.id: pod for pod in state.pods}
        live = [c for c in state.containers if c.state != c.STOPPED and c.pod_sandbox_id in pods]
        self.runtime.synchronize((pods[container.pod_sandbox_id], container) for container in live)
        self.other_plugin.on_synchronize(
            live, self.decider.latest.snapshot.host.topology.cpus, self.knows_cpusets()
        )
        ours = (container for container in live if container.id not in self.other_plugin.containers)
        self.records.replace((pods[container.pod_sandbox_id].uid, container) for container in ours)
        self.reconcile(set(self.runtime.pods))
        return self.records.to_send(self.decider.decide().targets)

    def disconnected(self) -> None:
        self.runtime.clear()
        self.queue.wake()

    @NRI_SECONDS.labels("CreateContainer").time()
    def create(self, pod: api.PodSandbox, container: api.Container) -> api.Adjustment | None:
        """The cgroups are written after the reply, while the runtime works, and before the start."""
        self.queue.wake()
        self.other_plugin.on_create(container)
        self.runtime.create_container(pod, container)
        decision = self.decider.decide()
        if not (decision.mode.enforcing and (placement := decision.targets.find(pod.uid, container.name))):
            return None
        if self._refuses(pod, placement):
            self.runtime.stop_container(pod, container)
            raise Refusal(f"corepin: {placement.unmet}")
        self.starts.note(placement)
        if not placement.pinned:
            return api.Adjustment(annotations={PLACED: "true"})
        if self._needs_pod_cpuset_first(pod, placement):
            self.reconcile({pod.uid})
        variables = _variables(decision.plan.capacity, pod.namespace, placement)
        return api.Adjustment(
            annotations={PLACED: "true"},
            env=[api.Adjustment.Variable(key=name, value=str(cpus)) for name, cpus in variables.items()],
            linux=api.Adjustment.Linux(resources=self.records.on_create(pod.uid, placement)),
        )

    @NRI_SECONDS.labels("UpdateContainer").time()
    def update(
        self, pod: api.PodSandbox, container: api.Container, resources: api.Resources
    ) -> list[api.Update]:
        decision, before = self.decider.decide(), self.runtime.pods.get(pod.uid)
        current = decision.targets.find(pod.uid, container.name)
        self.runtime.resize(pod, container, resources)
        if before and current and current.pinned:
            [resized] = (
                p for p in self.decider.preview().placements[pod.uid] if p.request.key == current.request.key
            )
            if self._refuses(pod, resized):  # The container keeps its CPUs, and the kubelet tries again.
                refusal = RefusedResize(resized.request.container.limit, resized.unmet)
                self.runtime.refuse_resize(before, container.name, refusal)
                self.queue.wake()
                raise Refusal(f"corepin: {resized.unmet}")
        self.reconcile({pod.uid})
        return self.records.on_resize(self.decider.decide().targets, pod.uid, container)

    def stop(self, pod: api.PodSandbox, container: api.Container) -> list[api.Update]:
        self.notify(api.STOP_CONTAINER, pod, container)
        return self.records.to_send(self.decider.latest.targets, UPDATES_PER_STOP)

    @NRI_SECONDS.labels("StateChange").time()
    def notify(self, event: int, pod: api.PodSandbox, container: api.Container) -> None:
        if event == api.RUN_POD_SANDBOX:
            self._on_sandbox(pod)
        elif event in (api.START_CONTAINER, api.POST_UPDATE_CONTAINER):
            self._on_cgroup_written(pod, container, starting=event == api.START_CONTAINER)
        elif event in (api.STOP_POD_SANDBOX, api.REMOVE_POD_SANDBOX):
            self.runtime.remove_pod(pod)
            self.queue.wake()
        elif event in (api.STOP_CONTAINER, api.REMOVE_CONTAINER):
            self.runtime.stop_container(pod, container)
            self.other_plugin.on_stop(container)
            self.records.remove(container.id)
            self.queue.wake()

    def _on_sandbox(self, pod: api.PodSandbox) -> None:
        self.runtime.add_pod(pod)
        self.cgroups.find_pods()
        if self.devices.latest.devices:
            self.devices.refresh()  # The kubelet has allocated the pod's devices by now.
        self.dra.refresh()
        self.reconcile({pod.uid})

    def _on_cgroup_written(self, pod: api.PodSandbox, container: api.Container, starting: bool) -> None:
        """The runtime has written its record to the cgroup. At a start, the first instruction comes next."""
        if starting:
            self.runtime.start_container(pod, container)
        if container.id not in self.other_plugin.containers:
            self.records.observe(pod.uid, container)
        if starting and (placement := self.decider.decide().targets.find(pod.uid, container.name)):
            self.starts.note(placement)
        self.reconcile({pod.uid})

    def _refuses(self, pod: api.PodSandbox, placement: Placement) -> bool:
        """The runtime doesn't say whether a pod is node-critical, so an unknown system pod counts as one."""
        decision = self.decider.latest
        in_api_server = bool(decision.snapshot.pods[pod.uid].pod.object_uid)
        is_system = pod.namespace in decision.plan.capacity.policy.spec.system_namespaces
        return placement.refused and (in_api_server or not is_system)

    def _needs_pod_cpuset_first(self, pod: api.PodSandbox, placement: Placement) -> bool:
        """On cgroup v1 the runtime fails to create a container on CPUs that the pod's cgroup lacks."""
        layout, cgroup = self.cgroups.layout, self.cgroups.pods.get(pod.uid)
        return layout.version == 1 and not (cgroup and placement.cpus <= layout.cpuset(cgroup))


def _variables(capacity: NodeCapacity, namespace: str, placement: Placement) -> dict[str, CPUSet]:
    first_core = tuning.housekeeping_cpus(capacity.topology, placement.request.options, placement.cpus)
    is_tuned = first_core and placement.qos == "LSE" and tuning.allows(capacity.policy.spec, namespace)
    return {CPUS_VARIABLE: placement.cpus} | ({HOUSEKEEPING_VARIABLE: first_core} if is_tuned else {})
