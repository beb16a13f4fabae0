"""What enforcing, or a new policy, would change on each node."""

from collections.abc import Mapping

from corepin.api.base import CPUList, Model, Object
from corepin.api.node_topology import ContainerStatus, Status
from corepin.api.policy import Policy, PolicyError
from corepin.cli.inputs.target import Target
from corepin.cli.reports.changes import Change, changes, degradations
from corepin.cli.reports.standing_down import stands_down
from corepin.planner.repack import repacked
from corepin.planner.status import capacity_of
from corepin.topology import CPUSet


class PoolSizes(Model):
    shared: CPUList
    best_effort: CPUList


class NodePreview(Model):
    node: str
    policy: str
    error: str | None = None  # why the policy can't apply, so that the node stays as it is
    stands_down: str | None = None  # why the agent would change nothing; the other fields ignore that
    changes: list[Change]
    before: PoolSizes
    after: PoolSizes
    warnings: list[str]


class Preview(Model):
    nodes: list[NodePreview]


def preview_node(target: Target, written: Mapping[str, Object], stale: str | None) -> NodePreview:
    """With no written policy, the one in force counts as enforced. A publish-only agent always does."""
    status, pools = target.status, _pools_now(target.status)
    result = NodePreview(
        node=target.name,
        policy=str(status.policy),
        changes=[],
        before=pools,
        after=pools,
        warnings=[*filter(None, [stale])],
    )
    try:
        policy = target.policy(written) if written else _enforced(target.policy({}))
        result = result.model_copy(update={"policy": str(policy)})
        if policy.spec.enforcement == "none":
            return result.model_copy(update=_undone(status) if status.holds("Enforcing") else {})
        empty = target.empty(policy)
    except PolicyError as error:
        return result.model_copy(update={"error": str(error)})
    planned = target.plan(empty)
    if policy.spec.pinning and policy.spec.pinning.repack:
        planned, _ = repacked(empty, planned, frozenset())
    found, left = list(changes(target, planned)), planned.capacity
    result.warnings.extend(degradations(target, empty, planned))
    return result.model_copy(
        update={
            "stands_down": stands_down(status, policy, may_write=True),
            "changes": found,
            "after": PoolSizes(shared=left.shared, best_effort=left.best_effort),
        }
    )


def _enforced(policy: Policy) -> Policy:
    if policy.spec.enforcement != "none":
        return policy
    return Policy(name=policy.name, spec=policy.spec.model_copy(update={"enforcement": "auto"}))


def _pools_now(status: Status) -> PoolSizes:
    if status.holds("Enforcing"):
        now = capacity_of(status)
        return PoolSizes(shared=now.shared, best_effort=now.best_effort)
    cpus = _unconfined(status) - CPUSet.union(assignment.cpus for assignment in status.assignments)
    return PoolSizes(shared=cpus, best_effort=cpus)


def _unconfined(status: Status) -> CPUSet:
    return status.cpus - status.fenced - status.isolated


def _undone(status: Status) -> dict[str, object]:
    who, cpus = set(ContainerStatus.model_fields), _unconfined(status)
    released = [
        Change(**a.model_dump(include=who), change="released", before=a.cpus, reason="enforcement is none")
        for a in status.assignments
    ]
    return {"changes": released, "after": PoolSizes(shared=cpus, best_effort=cpus)}
