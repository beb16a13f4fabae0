"""Where pods would go on a node, by the agent's own planner."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from corepin.api.annotations import CLASS_LABELS
from corepin.api.base import GROUP, NO_CPUS, CPUList, Model, Object
from corepin.api.node_topology import Assignment, ContainerStatus, Status
from corepin.api.pod import Container, Pod
from corepin.api.policy import Policy, select_policy
from corepin.cli.answers.verdict import Alignment, Verdict
from corepin.qos.classes import classify
from corepin.qos.ledger import Grant
from corepin.qos.planner import Plan, notices, plan
from corepin.qos.report import report, room_of
from corepin.qos.room import Room

_LONG_AGO = "1970-01-01T00:00:00Z"


@dataclass(frozen=True)
class Target:
    """A node. All but its status is known only from a cluster, and matters only to a change of policy."""

    name: str
    status: Status
    labels: Mapping[str, str] | None = None
    policies: Mapping[str, Object] = field(default_factory=dict)
    pods: list[Pod] | None = None
    reserves: int = 0  # the Node's CPU capacity less its allocatable


class Move(ContainerStatus):
    before: CPUList
    after: CPUList  # empty where it loses its CPUs


class WhatIf(Model):
    node: str
    fits: bool
    containers: list[Verdict]  # of the pods in the files
    moves: list[Move]  # of containers that hold CPUs now
    warnings: list[str]
    status: Status  # as it would be published


def what_if(target: Target, new: list[Pod], policies: Mapping[str, Object]) -> WhatIf:
    """Raises PolicyError. A pod with the name of one on the node takes its place, and keeps what it can."""
    status = target.status
    residents = list(_stand_ins(status)) if target.pods is None else target.pods
    uids = {(pod.namespace, pod.name): pod.uid for pod in residents}
    new = [replace(p, uid=uids.get((p.namespace, p.name), p.uid), created="") for p in new]
    pods = {pod.uid: pod for pod in (*residents, *new)}
    held = {(_uid(a), a.container): Grant(a.cpus, a.memory_zones or NO_CPUS) for a in status.assignments}
    room = _room(target, _policy(target, policies) if policies else status.policy)
    workloads = [classify(pod) for pod in pods.values() if not pod.ended]
    planned = plan(room, workloads, held, can_refuse=status.enforcement != "cgroup")
    asked = {pod.uid for pod in new}
    verdicts, moves = list(_verdicts(planned, asked)), list(_moves(status, planned))
    evicted = any(placed.unmet and placed.demand.key in held for _, placed in planned)
    return WhatIf(
        node=target.name,
        fits=not evicted and not any(verdict.waiting for verdict in verdicts),
        containers=verdicts,
        moves=moves,
        warnings=[
            f"{each.pod.namespace}/{each.pod.name}: {notice.message}"
            for each in planned.workloads
            if each.pod.uid in asked
            for notice in notices(room.topology, each)
        ],
        status=report(planned),
    )


def _policy(target: Target, written: Mapping[str, Object]) -> Policy:
    """Where the Node's labels are not known, every selector is taken to match."""
    anywhere: Object = {"nodeSelector": {}} if target.labels is None else {}
    new = {name: {"metadata": {"name": name}, "spec": spec | anywhere} for name, spec in written.items()}
    objects = {**target.policies, **new}.values()
    now = target.status.policy
    return select_policy(objects, target.labels or {}) or (Policy() if now.name else now)


def _room(target: Target, policy: Policy) -> Room:
    """The node with its pods taken off."""
    now = room_of(target.status)
    reserves = target.reserves if now.policy.spec.reserved.explicit else len(now.reserved)
    empty = Room.empty(now.topology, policy, reserves, target.status.fenced)
    # Stand-ins ask for no memory, so what their pods use has to stay taken.
    return replace(empty, memory=now.memory) if target.pods is None else empty


def _uid(assignment: Assignment) -> str:
    return assignment.uid or f"{assignment.namespace}/{assignment.pod}"


def _stand_ins(status: Status) -> Iterator[Pod]:
    """For each pod that holds CPUs, one that asks for just those."""
    by_pod: dict[str, list[Assignment]] = {}
    for assignment in status.assignments:
        by_pod.setdefault(_uid(assignment), []).append(assignment)
    for uid, own in by_pod.items():
        sizes = {each.container: len(each.cpus) * 1000 for each in own}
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


def _verdicts(planned: Plan, asked: set[str]) -> Iterator[Verdict]:
    for workload, placed in planned:
        if (pod := workload.pod).uid in asked:
            refused = placed.held_back
            yield Verdict(
                namespace=pod.namespace,
                pod=pod.name,
                container=placed.demand.container.name,
                qos_class=placed.qos,
                cpus=None if refused else placed.cpus,
                memory_zones=placed.mems or None,
                alignment=Alignment.of(planned.room.topology, placed.cpus) if placed.pinned else None,
                waiting=placed.unmet or None,
                refused=refused,
            )


def _moves(status: Status, planned: Plan) -> Iterator[Move]:
    for each in status.assignments:
        after = planned.grants.get((_uid(each), each.container), Grant(NO_CPUS)).cpus
        if after != each.cpus:
            where = each.model_dump(include=set(ContainerStatus.model_fields))
            yield Move(**where, before=each.cpus, after=after)
