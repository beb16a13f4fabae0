"""The runtime's calls: each is entered in the inventory, and answered from the plan that follows."""

from corepin.agent.metrics import NRI_SECONDS
from corepin.agent.reconciler import OTHER_PLUGIN, Reconciler
from corepin.api.base import GROUP, NO_CPUS
from corepin.host import cpusets
from corepin.host.nri import api_pb2 as api
from corepin.host.nri import records
from corepin.host.nri.courier import Courier
from corepin.host.nri.plugin import Plugin, Refusal
from corepin.host.nri.runtime import cpus_of
from corepin.qos.planner import Placement, Plan

PLACED = f"{GROUP}/placed"  # on containers whose cpuset is ours


class Hooks(Plugin):
    events = tuple(event for event in api.Event.values() if event)

    def __init__(self, agent: Reconciler) -> None:
        self._agent, self._runtime = agent, agent.inventory.runtime
        self._foreign: set[str] = set()  # containers whose cpuset is another plugin's
        self.courier = agent.courier = Courier(agent.link.socket, self._outdated, self._landed)

    @NRI_SECONDS.labels("Synchronize").time()
    def synchronize(self, state: api.SynchronizeRequest) -> list[api.Update]:
        agent, sandboxes = self._agent, {pod.id: pod for pod in state.pods}
        live = [
            each
            for each in state.containers
            if each.state != each.STOPPED and each.pod_sandbox_id in sandboxes
        ]
        for container in live:
            self._runtime.add_container(sandboxes[container.pod_sandbox_id], container)
        agent.inventory.touch(*self._runtime.pods)
        # A container that was there before the agent has no annotation, but may have had an update since.
        ours = cpusets.CHANGED in agent.state.marks or any(PLACED in each.annotations for each in live)
        unsure = OTHER_PLUGIN in agent.state.marks or not ours
        self._set_foreign(
            {each.id for each in live if unsure and PLACED not in each.annotations and self._confined(each)}
        )
        agent.link.synchronized()
        agent.wake(*self._runtime.pods)
        self.courier.send()
        return []

    def disconnected(self) -> None:
        self._agent.inventory.touch(*self._runtime.pods)
        self._runtime.clear()

    @NRI_SECONDS.labels("CreateContainer").time()
    def create(self, pod: api.PodSandbox, container: api.Container) -> api.Adjustment | None:
        if container.linux.resources.cpu.cpus:
            self._set_foreign(self._foreign | {container.id})
        self._runtime.add_container(pod, container)
        self._reconcile(pod, *self.courier.in_flight)
        if not (placement := self._placement(pod.uid, container)) or not self._agent.mode.enforcing:
            return None
        if self._refuses(self._agent.plan, pod, placement):
            self.notice(api.STOP_CONTAINER, pod, container)
            raise Refusal(f"corepin: {placement.unmet}")
        resources = self._settings(pod.uid, placement, container.linux.resources)
        self._agent.state.mark(cpusets.CHANGED)
        return api.Adjustment(annotations={PLACED: "true"}, linux=api.Adjustment.Linux(resources=resources))

    @NRI_SECONDS.labels("UpdateContainer").time()
    def update(
        self, pod: api.PodSandbox, container: api.Container, resources: api.Resources
    ) -> list[api.Update]:
        agent, before = self._agent, self._placement(pod.uid, container)
        if not (before and agent.mode.enforcing and (unchanged := self._runtime.pods.get(pod.uid))):
            return []
        self._runtime.resize(pod, container, resources)
        agent.inventory.touch(pod.uid)
        trial = agent.try_plan()
        for placement in trial.placements.get(pod.uid, ()):
            if (
                placement.demand.key == before.demand.key
                and before.pinned
                and self._refuses(trial, pod, placement)
            ):
                self._runtime.pods[pod.uid] = unchanged  # it keeps its CPUs, and the kubelet tries again
                self._reconcile(pod)
                raise Refusal(f"corepin: {placement.unmet}")
        self._reconcile(pod)
        after = self._placement(pod.uid, container) or before
        return [records.update(container, self._settings(pod.uid, after, resources))]

    @NRI_SECONDS.labels("StateChange").time()
    def notice(self, event: int, pod: api.PodSandbox, container: api.Container) -> None:
        if event == api.RUN_POD_SANDBOX:
            self._runtime.add_pod(pod)
            self._agent.pod_resources.refresh()  # which has given out the pod's devices by now
        elif event in (api.STOP_POD_SANDBOX, api.REMOVE_POD_SANDBOX):
            self._runtime.remove_pod(pod)
        elif event in (api.STOP_CONTAINER, api.REMOVE_CONTAINER):
            self._runtime.stop_container(pod, container)
            self._set_foreign(self._foreign - {container.id})
        if event in (api.RUN_POD_SANDBOX, api.START_CONTAINER, api.POST_UPDATE_CONTAINER):
            self._reconcile(pod)  # its cgroup has just been written, with what may be out of date
        else:
            self._agent.inventory.touch(pod.uid)
            self._agent.wake()

    def _reconcile(self, pod: api.PodSandbox, *others: str) -> None:
        self.courier.hold()
        self._agent.inventory.touch(pod.uid)
        self._agent.reconcile({pod.uid, *others})

    def _refuses(self, plan: Plan, pod: api.PodSandbox, placement: Placement) -> bool:
        """The runtime doesn't say whether a pod is node-critical, so system pods are taken to be."""
        known = self._agent.inventory.workloads[pod.uid].pod.object_uid
        return placement.refused and bool(
            known or pod.namespace not in plan.room.policy.spec.system_namespaces
        )

    def _placement(self, uid: str, container: api.Container) -> Placement | None:
        placements = self._agent.enforcer.placements.get(uid, ())
        return next((each for each in placements if each.demand.container.name == container.name), None)

    def _settings(self, uid: str, placement: Placement, recorded: api.Resources) -> api.Resources:
        agent = self._agent
        if placement.mems and uid in agent.cgroups.pods:
            agent.state.mark(f"{cpusets.BOUND}.{uid}")
        if placement.pinned and recorded.cpu.quota.value > 0:
            agent.enforcer.quotas.mark(uid)
        was_bound = f"{cpusets.BOUND}.{uid}" in agent.state.marks
        return records.settings(
            placement, recorded.cpu, cpusets.memory_zones(agent.machine.topology) if was_bound else NO_CPUS
        )

    def _outdated(self, uid: str, container: api.Container) -> api.Update | None:
        placement, recorded, room = (
            self._placement(uid, container),
            container.linux.resources,
            self._agent.plan.room,
        )
        if not placement or not (placement.pinned or recorded.cpu.cpus):
            return None  # with no cpuset on record, the runtime has none to bring back
        if (
            placement.qos == "BE"
            and room.policy.spec.suppression.enabled
            and cpus_of(recorded.cpu) <= room.best_effort
        ):
            return None  # suppression changes every second, and is not worth chasing
        wanted = self._settings(uid, placement, recorded)
        return records.update(container, wanted) if records.differs(wanted.cpu, recorded.cpu) else None

    def _landed(self) -> None:
        self._agent.wake(*self.courier.in_flight)

    def _confined(self, container: api.Container) -> bool:
        cpus = cpus_of(container.linux.resources.cpu)
        return bool(cpus) and not self._agent.machine.topology.cpus <= cpus

    def _set_foreign(self, containers: set[str]) -> None:
        self._foreign = containers
        (self._agent.state.mark if containers else self._agent.state.unmark)(OTHER_PLUGIN)
