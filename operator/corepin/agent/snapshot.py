"""Every input of the agent's decisions, as one frozen value."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from corepin.agent.usage_controller import UsageController, UsageState
from corepin.apply.journal import Journal
from corepin.kube.node import Node
from corepin.nri import other_plugin
from corepin.nri.connection import NRIConnection, NRIState
from corepin.nri.pods import RefusedResize
from corepin.planner.capacity import Memory
from corepin.planner.classes import ClassifiedPod, Key
from corepin.sources.devices import Allocations, PodResources
from corepin.sources.dra import DRASource, DRAState
from corepin.sources.handover import Handover, KubeletRecord
from corepin.sources.host import HostSource, HostState
from corepin.sources.pods import ApiPod, PodStore
from corepin.sources.policy import PolicySource, PolicyState


class ApiState(NamedTuple):
    node: Node | None
    pods: tuple[ApiPod, ...]
    synced: bool
    error: str  # It says which watch fails, and why.
    pods_confirmed: bool  # The pods were listed again after the undo's last write.


class StoredState(NamedTuple):
    """What the agent's state folder says."""

    locked: bool  # This agent holds the node's lock.
    has_changes: bool
    other_plugin: bool
    error: str


class Snapshot(NamedTuple):
    """A part that has not changed is the same object, so comparing two snapshots is quick."""

    host: HostState
    policy: PolicyState
    pods: Mapping[str, ClassifiedPod]
    pods_known: bool
    api: ApiState
    nri: NRIState
    starting: frozenset[str]  # These are the ids of containers that are created and not yet started.
    refused_resizes: Mapping[Key, RefusedResize]
    allocations: Allocations
    allocations_error: str
    dra: DRAState
    mapped_pages: Memory
    usage: UsageState
    stored: StoredState
    publish_only: bool
    kubelet: KubeletRecord


@dataclass
class Sources:
    """Takes snapshots. When pods change, it also has their devices and the hugepages read again."""

    host: HostSource
    policy: PolicySource
    pods: PodStore
    nri: NRIConnection
    devices: PodResources
    dra: DRASource
    usage: UsageController
    handover: Handover
    journal: Journal
    publish_only: bool
    _last_pods: Mapping[str, ClassifiedPod] = field(default_factory=dict, init=False)

    def snapshot(self) -> Snapshot:
        host, marks = self.host.state, self.journal.marks
        self.handover.observe(host, self.devices.latest)
        self.pods.set_allocations(self.devices.latest.pods)
        self.pods.set_dra(self.dra.latest)
        if (pods := self.pods.current()) is not self._last_pods:
            self._follow_pods(pods)
        informers = (self.pods.informer, self.policy.policies, self.policy.nodes)
        api = ApiState(
            self.policy.nodes.only,
            tuple(self.pods.informer.items.values()),
            all(informer.synced for informer in informers),
            next((f"cannot watch {i.plural}: {i.error}" for i in informers if i.error), ""),
            self.pods.confirmed,
        )
        foreign = other_plugin.MARK in marks
        has_changes = len(marks) > foreign or bool(self.journal.originals)
        return Snapshot(
            host,
            self.policy.state(host, self.handover.record.reserved),
            pods,
            self.pods.known,
            api,
            self.nri.state,
            self.pods.runtime.starting,
            self.pods.runtime.refused_resizes,
            self.devices.latest,
            self.devices.error,
            self.dra.latest,
            self.host.mapped_pages,
            self.usage.state,
            StoredState(self.journal.loaded, has_changes, foreign, self.journal.error),
            self.publish_only,
            self.handover.record,
        )

    def _follow_pods(self, pods: Mapping[str, ClassifiedPod]) -> None:
        self.dra.want(known.pod for known in pods.values() if known.pod.claims)
        changed = (known.pod for uid, known in pods.items() if known is not self._last_pods.get(uid))
        gone = (self._last_pods[uid].pod for uid in self._last_pods.keys() - pods.keys())
        containers = [container for pod in chain(changed, gone) for container in pod.containers]
        if any(container.memory.keys() - {"memory"} for container in containers):
            self.host.read_hugepages()
        wants_devices = any(container.devices for container in containers)
        if wants_devices or self.devices.latest.devices or self.host.state.cpu_manager.in_charge:
            self.devices.refresh()
        self._last_pods = pods
