"""What would change for the containers that are on a node already."""

from collections.abc import Iterator
from typing import Literal

from corepin.api.base import CPUList
from corepin.api.node_topology import ContainerStatus
from corepin.cli.inputs.target import Target, key_of
from corepin.planner.capacity import NodeCapacity
from corepin.planner.eligibility import why_released
from corepin.planner.plan import Plan
from corepin.planner.shortages import shortages
from corepin.planner.waiting import identify


class Change(ContainerStatus):
    change: Literal["pinned", "moved", "released", "refused"]
    before: CPUList | None = None
    after: CPUList | None = None
    reason: str | None = None


def changes(target: Target, planned: Plan) -> Iterator[Change]:
    waiting = {key_of(entry) for entry in target.status.waiting}
    for classified, placement in planned:
        key, who = placement.request.key, identify(classified, placement)
        old = target.assignments[key].cpus if key in target.assignments else None
        if placement.pinned and not old:
            yield Change(**who, change="pinned", after=placement.held)
        elif placement.pinned and old != placement.held:
            yield Change(**who, change="moved", before=old, after=placement.held)
        elif old and not placement.pinned:
            reason = why_released(planned.capacity.policy, classified, placement.request)
            yield Change(**who, change="released", before=old, reason=placement.unmet or reason)
        elif placement.unmet and not placement.deferred and key not in waiting:
            later = ", so it runs in the pool, and is kept from starting again" * placement.refused
            yield Change(**who, change="refused", reason=placement.unmet + later)


def degradations(target: Target, empty: NodeCapacity, planned: Plan) -> list[str]:
    """What the kubelet holds back is known only for a live node."""
    kubelet = target.status.kubelet
    reserves = kubelet.reserved_count if kubelet and target.pods is not None else len(empty.reserved)
    return [f"Degraded: {notice.message}" for notice in shortages(empty, planned, reserves)]
