"""Where pods would go on a node, by the agent's own planner."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from corepin.api import node_topology
from corepin.api.annotations import CLASS_LABELS
from corepin.api.base import GROUP, NO_CPUS, CPUList, Model, Object
from corepin.api.node_topology import ContainerStatus, Status
from corepin.api.pod import Container, Pod
from corepin.api.policy import Policy, select_policy
from corepin.cli.reports.container import Alignment, ContainerReport
from corepin.cli.reports.standing_down import stands_down
from corepin.planner.accumulator import Assignment
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import classify
from corepin.planner.plan import Plan, notices, plan
from corepin.planner.status import capacity_of, report
from corepin.planner.waiting import refused_resizes
from corepin.sources.kubelet import CPUManager

_LONG_AGO = "1970-01-01T00:00:00Z"


@dataclass(frozen=True)
class Target:
    """A node to plan on. Its labels, policies, pods and reserves are needed only to try a new policy."""

    name: str
    status: Status
    labels: Mapping[str, str] | None = None
    policies: Mapping[str, Object] = field(default_factory=dict)
    pods: list[Pod] | None = None
    reserves: int = 0  # the Node's CPU capacity less its allocatable
    kubelet: CPUManager = field(default_factory=CPUManager)  # known only from a host's root


class Move(ContainerStatus):
    before: CPUList
    after: CPUList  # empty where it loses its CPUs


class WhatIf(Model):
    node: str
    fits: bool  # also false if some pods are unplanned, or if the agent would stand down
    stands_down: str | None  # why the agent would pin nothing; the other fields ignore that
    unplanned: list[str] | None  # skipped objects whose pods ask for CPUs of their own
    containers: list[ContainerReport]  # of the pods in the files
    moves: list[Move]  # pinned containers whose CPUs would change
    warnings: list[str]
    status: Status  # as it would be published


def what_if(
    target: Target, new: list[Pod], policies: Mapping[str, Object], unplanned: Sequence[str] = ()
) -> WhatIf:
    """Plans the new pods and policies on a node. Raises PolicyError if the policy can't apply there.

    A new pod replaces the node's pod of the same name, and keeps that pod's CPUs where it can.
    """
    status = target.status
    existing = list(_placeholder_pods(status)) if target.pods is None else _as_pinned(status, target.pods)
    uids = {(pod.namespace, pod.name): pod.uid for pod in existing}
    new = [replace(p, uid=uids.get((p.namespace, p.name), p.uid), created="") for p in new]
    pods = {pod.uid: pod for pod in (*existing, *new)}
    assignments = {
        (_uid(a), a.container): Assignment(a.cpus, a.memory_zones or NO_CPUS) for a in status.assignments
    }
    capacity = _empty_capacity(target, _policy(target, policies) if policies else status.policy)
    classified_pods = [classify(pod) for pod in pods.values() if not pod.ended]
    planned = plan(capacity, classified_pods, assignments, can_refuse=status.enforcement != "cgroup")
    asked = {pod.uid for pod in new}
    concerned = [
        placement
        for classified, placement in planned
        if classified.pod.uid in asked or placement.request.key in assignments
    ]
    obstacle = stands_down(status, capacity.policy, target.kubelet)
    unmet = any(placement.unmet and not placement.deferred for placement in concerned)
    unenforced = obstacle and any(placement.pinned or placement.request.hard for placement in concerned)
    warnings = [
        f"{classified.pod.namespace}/{classified.pod.name}: {notice.message}"
        for classified in planned.pods
        if classified.pod.uid in asked
        for notice in notices(capacity.topology, capacity.policy, classified)
    ]
    if status.policy.spec.reserved.explicit and not capacity.policy.spec.reserved.explicit:
        warnings.append("if the kubelet sets reservedSystemCPUs, the agent will reserve those CPUs instead")
    after = report(planned)
    return WhatIf(
        node=target.name,
        fits=not (unmet or unenforced or unplanned),
        stands_down=obstacle,
        unplanned=list(unplanned) or None,
        containers=list(_container_reports(planned, asked)),
        moves=list(_moves(status, after, planned)),
        warnings=warnings,
        status=after,
    )


def _policy(target: Target, written: Mapping[str, Object]) -> Policy:
    """Selects the node's policy. If the Node's labels are unknown, every selector matches."""
    anywhere: Object = {"nodeSelector": {}} if target.labels is None else {}
    new = {name: {"metadata": {"name": name}, "spec": spec | anywhere} for name, spec in written.items()}
    objects = {**target.policies, **new}.values()
    now = target.status.policy
    return select_policy(objects, target.labels or {}) or (Policy() if now.name else now)


def _empty_capacity(target: Target, policy: Policy) -> NodeCapacity:
    """Returns the capacity that the node would have with no pods."""
    now = capacity_of(target.status)
    # If the current policy reserves no CPUs, the published ones are the kubelet's or the default.
    implied = NO_CPUS if now.policy.spec.reserved.explicit else now.reserved
    empty = NodeCapacity.empty(
        now.topology, policy, target.reserves, target.status.fenced, kubelet_reserved=implied
    )
    # Placeholder pods request no memory, so the memory of the real pods must stay subtracted.
    return replace(empty, memory=now.memory) if target.pods is None else empty


def _uid(assignment: node_topology.Assignment) -> str:
    return assignment.uid or f"{assignment.namespace}/{assignment.pod}"


def _as_pinned(status: Status, pods: list[Pod]) -> list[Pod]:
    """A container whose resize is refused counts with the CPUs that it keeps."""
    refused = refused_resizes(status)
    sizes = {key: len(a.cpus) * 1000 for a in status.assignments if (key := (a.uid, a.container)) in refused}

    def kept(pod: Pod, container: Container) -> Container:
        size = sizes.get((pod.uid, container.name))
        return replace(container, request=size, limit=size) if size else container

    return [replace(pod, containers=tuple(kept(pod, c) for c in pod.containers)) for pod in pods]


def _placeholder_pods(status: Status) -> Iterator[Pod]:
    """Yields a pod for each pinned pod in the status, which requests exactly its assigned CPUs."""
    by_pod: dict[str, list[node_topology.Assignment]] = {}
    for assignment in status.assignments:
        by_pod.setdefault(_uid(assignment), []).append(assignment)
    for uid, own in by_pod.items():
        sizes = {assignment.container: len(assignment.cpus) * 1000 for assignment in own}
        yield Pod(
            uid=uid,
            namespace=own[0].namespace,
            name=own[0].pod,
            qos="Guaranteed",
            created=_LONG_AGO,
            containers=tuple(Container(name, request=size, limit=size) for name, size in sizes.items()),
            labels={CLASS_LABELS[0]: "LSR"} if own[0].qos_class == "LSR" else {},
            annotations={f"{a.container}.{GROUP}/isolated": "true" for a in own if a.cpus & status.isolated},
        )


def _container_reports(planned: Plan, asked: set[str]) -> Iterator[ContainerReport]:
    for classified, placement in planned:
        if (pod := classified.pod).uid in asked:
            refused = placement.held_back
            yield ContainerReport(
                namespace=pod.namespace,
                pod=pod.name,
                container=placement.request.container.name,
                qos_class=placement.qos,
                cpus=None if refused else placement.cpus,
                memory_zones=placement.mems or None,
                alignment=Alignment.of(planned.capacity.topology, placement.cpus)
                if placement.pinned
                else None,
                waiting=placement.unmet or None,
                refused=refused,
            )


def _moves(status: Status, new: Status, planned: Plan) -> Iterator[Move]:
    """Yields the assignments that change. Lending CPUs to an init container is not a move."""
    listed = {(_uid(assignment), assignment.container): assignment.cpus for assignment in new.assignments}
    for assignment in status.assignments:
        key = (_uid(assignment), assignment.container)
        after = planned.assignments.get(key, Assignment(NO_CPUS)).cpus
        if assignment.cpus not in (after, listed.get(key)):
            where = assignment.model_dump(include=set(ContainerStatus.model_fields))
            yield Move(**where, before=assignment.cpus, after=after)
