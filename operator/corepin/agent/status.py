"""Builds what the agent publishes from its view. Nothing here does I/O."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from corepin.agent.decision import Decision
from corepin.agent.view import AgentView
from corepin.api.base import Object
from corepin.api.node_topology import Assignment, Condition, Kubelet, Status
from corepin.kube import nrt
from corepin.kube.conditions import Problem
from corepin.kube.node import Node
from corepin.planner.classes import Key
from corepin.planner.plan import Plan
from corepin.planner.shortages import shortages
from corepin.planner.status import report
from corepin.planner.suppression import narrow
from corepin.planner.waiting import RESIZE_REFUSED
from corepin.sources.kubelet import Config


def build_status(view: AgentView, ready: Condition, agent_pod: str | None) -> Status:
    snapshot, mode = view.decision.snapshot, view.decision.mode
    status = report(
        _as_published(view.decision),
        snapshot.allocations.devices,
        snapshot.dra.inventory,
        snapshot.mapped_pages,
    )
    bursts = mode.enforcing and status.policy.spec.burst.enabled
    assignments = [_as_enforced(view, assignment) for assignment in status.assignments]
    return status.model_copy(
        update={
            "assignments": assignments if mode.enforcing else status.assignments,
            "enforcement": mode.enforcement,
            "exclusivity": ("agent" if view.enforced.no_partitions else "kernel") if mode.enforcing else None,
            "tuning": view.tuned.support,
            "kubelet": Kubelet(
                cpu_manager_policy=snapshot.host.cpu_manager.policy[:63],
                reserved_cpus=snapshot.policy.kubelet_reserved,
                reserved_count=snapshot.policy.node_reserves,
            ),
            "share_pool": snapshot.usage.published.share_pool if bursts else None,
            "cgroup_version": snapshot.host.cgroup_version,
            "conditions": [ready, _enforcing(view)],
            "agent_pod": agent_pod,
        }
    )


def find_problems(view: AgentView, watch_error: str, checkpoint_error: str) -> list[Problem]:
    snapshot, plan = view.decision.snapshot, view.decision.plan
    pinning = [classified.pod for classified in plan.pods if classified.exclusive]
    no_devices = any(c.devices for pod in pinning for c in pod.containers) and snapshot.allocations_error
    no_claims = any(pod.claims for pod in pinning) and snapshot.dra.error
    problems = [
        Problem("InternalError", view.error),
        Problem("BadPolicy", snapshot.policy.error),
        *_one_for_each_reason(view.enforced.problems + view.tuned.problems + _shortages(view.decision)),
        Problem("UnreadableTopology", snapshot.host.topology_error),
        Problem("NRIFailing", snapshot.nri.cause if snapshot.nri.phase == "failing" else ""),
        Problem("WatchFailing", watch_error),
        Problem("NoDevices", f"{no_devices}; check the chart's host paths" if no_devices else ""),
        Problem(
            "NoClaims", f"CPUs are chosen without the pods' DRA devices: {no_claims}" if no_claims else ""
        ),
        Problem("NoState", snapshot.stored.error or checkpoint_error),
    ]
    return [problem for problem in problems if problem.message]


def resource_topology(view: AgentView, node: Node, status: Status) -> Object | None:
    if not status.policy.spec.node_resource_topology.enabled:
        return None
    snapshot = view.decision.snapshot
    policy = "single-numa-node" if status.policy.spec.placement.numa == "single" else "best-effort"
    scope = "container"
    if not view.decision.mode.enforcing:
        config = snapshot.host.kubelet or Config()
        policy, scope = config.topology_manager_policy, config.topology_manager_scope
    pods = [(pod.namespace, pod.name) for pod, pending in snapshot.api.pods if not pending]
    return nrt.document(node, status, policy, scope, pods)


def refused_resizes(decision: Decision) -> dict[Key, str]:
    """Returns the reason for each refusal, unless the pod's spec has gone back on the resize."""
    return {
        key: refusal.reason
        for key, refusal in decision.snapshot.refused_resizes.items()
        if (placement := decision.targets.find(*key)) and placement.pinned
        if placement.request.container.next_limit == refusal.limit
        or not decision.snapshot.pods[key[0]].pod.object_uid
    }


def _shortages(decision: Decision) -> tuple[Problem, ...]:
    policy = decision.snapshot.policy
    found = shortages(policy.capacity, decision.plan, policy.node_reserves) if decision.mode.enforcing else ()
    return tuple(Problem(*notice) for notice in found)


def _as_enforced(view: AgentView, assignment: Assignment) -> Assignment:
    key = (assignment.uid, assignment.container)
    tuning, started_unpinned = view.tuned.containers.get(key), key in view.started_unpinned
    if not (tuning or started_unpinned):
        return assignment
    in_force = dict(tuning.in_force) if tuning else None
    return assignment.model_copy(
        update={"started_unpinned": started_unpinned or None, "tuning": in_force or None}
    )


def _as_published(decision: Decision) -> Plan:
    plan, size = decision.plan, decision.snapshot.usage.published.best_effort_size
    placements = dict(plan.placements)
    for key, reason in refused_resizes(decision).items():
        placements[key[0]] = [
            placement._replace(unmet=RESIZE_REFUSED + reason) if placement.request.key == key else placement
            for placement in placements[key[0]]
        ]
    pool = plan.capacity.best_effort
    return replace(
        plan, best_effort=narrow(plan.capacity, pool, size) if size else pool, placements=placements
    )


def _enforcing(view: AgentView) -> Condition:
    mode, cause = view.decision.mode, view.enforced.no_partitions
    if not mode.enforcing:
        return Condition(type="Enforcing", status="False", reason=mode.reason, message=mode.message)
    exclusivity = "cpuset partitions keep all other tasks off LSE CPUs"
    if cause:
        exclusivity = f"only cpusets keep other tasks off pinned CPUs, because {cause}"
    return Condition(
        type="Enforcing", status="True", reason=mode.reason, message=f"{mode.message}; {exclusivity}"
    )


def _one_for_each_reason(problems: tuple[Problem, ...]) -> Iterator[Problem]:
    for reason, (first, *others) in groupby(
        sorted(problems, reverse=True), key=lambda problem: problem.reason
    ):
        yield Problem(reason, first.message + (f" (and {len(others)} more)" if others else ""))
