"""A node to plan on, rebuilt from what its agent has published and from its pods."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from corepin.api import node_topology
from corepin.api.annotations import CLASS_LABELS
from corepin.api.base import GROUP, NO_CPUS, Object
from corepin.api.node_topology import Kubelet, Status
from corepin.api.pod import Container, Pod
from corepin.api.policy import Policy, select_policy
from corepin.planner.accumulator import Assignment
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import ClassifiedPod, Key, classify
from corepin.planner.device_status import with_listed_devices
from corepin.planner.plan import Plan, by_name, plan
from corepin.planner.status import capacity_of, mapped_pages_of
from corepin.planner.waiting import refused_resizes

_LONG_AGO = "1970-01-01T00:00:00Z"


@dataclass(frozen=True)
class Target:
    """Its labels and policies are needed only to try a new policy. Without pods, only pins are known."""

    name: str
    status: Status
    pods: Sequence[Pod] | None = None
    labels: Mapping[str, str] | None = None
    policies: Mapping[str, Object] = field(default_factory=dict)

    @cached_property
    def existing(self) -> list[ClassifiedPod]:
        pods = _placeholder_pods(self.status) if self.pods is None else _as_pinned(self.status, self.pods)
        return by_name(classify(with_listed_devices(pod, self.status)) for pod in pods if not pod.ended)

    @cached_property
    def assignments(self) -> dict[Key, Assignment]:
        listed = self.status.assignments
        found = {key_of(a): Assignment(a.cpus, a.memory_zones or NO_CPUS) for a in listed}
        for init in listed:
            for name, cpus in (init.later or {}).items():
                key = key_of(init)[0], name
                own = found.get(key, Assignment(NO_CPUS, init.memory_zones or NO_CPUS))
                found[key] = own._replace(cpus=own.cpus | cpus)
        return found

    @cached_property
    def _published(self) -> NodeCapacity:
        return capacity_of(self.status)

    def policy(self, written: Mapping[str, Object]) -> Policy:
        """Selects the policy once these specs are applied. With unknown labels, every selector matches."""
        now = self.status.policy
        if not written and self.labels is None:
            return now
        anywhere: Object = {"nodeSelector": {}} if self.labels is None else {}
        new = {name: {"metadata": {"name": name}, "spec": spec | anywhere} for name, spec in written.items()}
        chosen = select_policy({**self.policies, **new}.values(), self.labels or {})
        return chosen or (Policy() if now.name else now)

    def empty(self, policy: Policy) -> NodeCapacity:
        """Returns the capacity that the node would have with no pods. Raises PolicyError."""
        now = self._published
        # If the policy in force reserves no CPUs, the published ones are the kubelet's or the default.
        implied = NO_CPUS if now.policy.spec.reserved.explicit else now.reserved
        kubelet = self.status.kubelet or Kubelet(reserved_cpus=implied)
        empty = NodeCapacity.empty(
            now.topology, policy, kubelet.reserved_count, self.status.fenced, kubelet.reserved_cpus
        )
        # Placeholder pods request no memory and nothing in the pool, so the published amounts count.
        if self.pods is None:
            return replace(empty, memory=now.memory, requests=now.requests)
        return replace(empty, mapped_pages=mapped_pages_of(self.status))

    def plan(self, empty: NodeCapacity, changed: Sequence[Pod] = (), gone: Collection[str] = ()) -> Plan:
        """Plans the node without the pods whose UIDs are `gone`. A changed pod keeps its CPUs if it can."""
        pods = {known.pod.uid: known for known in self.existing if known.pod.uid not in gone}
        for pod in changed:
            pods.pop(pod.uid, None)
            if not pod.ended:
                pods[pod.uid] = classify(pod)
        kept = {key: assignment for key, assignment in self.assignments.items() if key[0] not in gone}
        return plan(empty, pods.values(), kept, can_refuse=self.status.enforcement != "cgroup")


def key_of(container: node_topology.ContainerStatus) -> Key:
    return container.uid or f"{container.namespace}/{container.pod}", container.container


def _as_pinned(status: Status, pods: Sequence[Pod]) -> list[Pod]:
    """A container whose resize is refused counts with the CPUs that it keeps."""
    refused = refused_resizes(status)
    sizes = {key: len(a.cpus) * 1000 for a in status.assignments if (key := (a.uid, a.container)) in refused}

    def kept(pod: Pod, container: Container) -> Container:
        size = sizes.get((pod.uid, container.name))
        return replace(container, request=size, limit=size) if size else container

    return [replace(pod, containers=tuple(kept(pod, c) for c in pod.containers)) for pod in pods]


def _placeholder_pods(status: Status) -> Iterator[Pod]:
    """Yields a running pod for each pinned pod in the status, which requests exactly its assigned CPUs."""
    by_pod: dict[str, list[node_topology.Assignment]] = {}
    for assignment in status.assignments:
        by_pod.setdefault(key_of(assignment)[0], []).append(assignment)
    for uid, own in by_pod.items():
        sizes = {assignment.container: len(assignment.cpus) * 1000 for assignment in own}
        yield Pod(
            uid=uid,
            namespace=own[0].namespace,
            name=own[0].pod,
            qos="Guaranteed",
            created=_LONG_AGO,
            containers=tuple(Container(name, request=n, limit=n, id=name) for name, n in sizes.items()),
            labels={CLASS_LABELS[0]: own[0].qos_class},
            annotations={f"{a.container}.{GROUP}/isolated": "true" for a in own if a.cpus & status.isolated},
        )
