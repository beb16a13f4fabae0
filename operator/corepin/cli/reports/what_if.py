"""Where pods would go on a node, by the agent's own planner."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from corepin.api.base import NO_CPUS, CPUList, Model, Object
from corepin.api.node_topology import ContainerStatus, Status
from corepin.api.pod import Pod
from corepin.cli.inputs.target import Target
from corepin.cli.reports.changes import Change, changes, degradations
from corepin.cli.reports.container import Alignment, ContainerReport, device_reports
from corepin.cli.reports.standing_down import stands_down
from corepin.planner.claims import Inventory
from corepin.planner.plan import Plan, notices
from corepin.planner.status import report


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
    newly_pinned: list[Change] | None  # containers that are on the node already
    warnings: list[str]
    status: Status  # as it would be published


def what_if(
    target: Target,
    new: list[Pod],
    policies: Mapping[str, Object],
    unplanned: Sequence[str] = (),
    inventory: Inventory = frozendict(),
) -> WhatIf:
    """Plans the new pods and policies on a node. Raises PolicyError if the policy can't apply there.

    A new pod replaces the node's pod of the same name, and keeps that pod's CPUs where it can.
    """
    status = target.status
    uids = {(known.pod.namespace, known.pod.name): known.pod.uid for known in target.existing}
    new = [replace(p, uid=uids.get((p.namespace, p.name), p.uid), created="") for p in new]
    capacity = target.empty(target.policy(policies))
    planned = target.plan(capacity, new)
    asked = {pod.uid for pod in new}
    concerned = [
        placement
        for classified, placement in planned
        if classified.pod.uid in asked or placement.request.key in target.assignments
    ]
    obstacle = stands_down(status, capacity.policy)
    unmet = any(placement.unmet and not placement.deferred for placement in concerned)
    unenforced = obstacle and any(placement.pinned or placement.request.hard for placement in concerned)
    warnings = [
        f"{classified.pod.namespace}/{classified.pod.name}: {notice.message}"
        for classified in planned.pods
        if classified.pod.uid in asked
        for notice in notices(capacity.topology, capacity.policy, classified)
    ]
    if not status.kubelet and status.policy.spec.reserved.explicit > capacity.policy.spec.reserved.explicit:
        warnings.append("if the kubelet sets reservedSystemCPUs, the agent will reserve those CPUs instead")
    if any(c.devices and not c.attached for pod in new for c in pod.containers) and len(status.zones) > 1:
        warnings.append("the kubelet chooses a device plugin's devices, and the CPUs will be beside those")
    changed = list(changes(target, planned))
    warnings += degradations(target, capacity, planned)
    return WhatIf(
        node=target.name,
        fits=not (unmet or unenforced or unplanned or planned.capacity.reserved != capacity.reserved),
        stands_down=obstacle,
        unplanned=list(unplanned) or None,
        containers=list(_container_reports(planned, asked)),
        moves=[_move(change) for change in changed if change.before],
        newly_pinned=[c for c in changed if c.change == "pinned" and c.uid not in asked] or None,
        warnings=warnings,
        status=report(planned, inventory=inventory),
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
                idle=placement.idle or None,
                devices=device_reports(
                    planned.capacity.topology, placement.request, placement.cpus if placement.pinned else None
                ),
                memory_zones=placement.mems or None,
                alignment=Alignment.of(planned.capacity.topology, placement.held)
                if placement.pinned
                else None,
                waiting=placement.unmet or None,
                refused=refused,
            )


def _move(change: Change) -> Move:
    where = change.model_dump(include=set(ContainerStatus.model_fields))
    return Move(**where, before=change.before or NO_CPUS, after=change.after or NO_CPUS)
