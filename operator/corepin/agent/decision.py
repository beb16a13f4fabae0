"""From a snapshot to a mode and a plan. Nothing here does I/O."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from corepin.agent.mode import Mode
from corepin.agent.snapshot import Snapshot
from corepin.features.inputs import Intent
from corepin.nri.records import Targets
from corepin.planner.accumulator import Assignment
from corepin.planner.classes import Key
from corepin.planner.plan import Plan, current_plan, plan
from corepin.topology import CPUSet


class Decision(NamedTuple):
    snapshot: Snapshot
    mode: Mode
    intent: Intent | None
    plan: Plan

    @property
    def unconfined(self) -> CPUSet:
        """The cpuset that confines nothing. Only cgroup v2 accepts CPUs that are offline or fenced."""
        host = self.snapshot.host
        cpus = host.topology.cpus
        return cpus | host.topology.offline if host.cgroup_version == 2 else cpus - host.fenced

    @property
    def targets(self) -> Targets:
        placements = self.plan.placements if self.mode.enforcing else {}
        unconfined = self.unconfined if self.intent is Intent.UNDO else None
        return Targets(self.snapshot.host.topology, self.snapshot.pods, placements, unconfined)


def make_plan(
    snapshot: Snapshot, mode: Mode, assignments: Mapping[Key, Assignment], before: Plan | None
) -> Plan:
    """Unless the agent is enforcing, the plan only describes who holds which CPUs."""
    capacity, pods = snapshot.policy.capacity, snapshot.pods.values()
    if snapshot.mapped_pages:
        capacity = replace(capacity, mapped_pages=snapshot.mapped_pages)
    if mode.enforcing:
        size = snapshot.usage.best_effort_size
        return plan(capacity, pods, assignments, size, before=before, can_refuse=snapshot.nri.connected)
    if snapshot.host.cpu_manager.in_charge:
        return _kubelets_plan(snapshot)
    return current_plan(capacity, pods, assignments)


def _kubelets_plan(snapshot: Snapshot) -> Plan:
    """The kubelet's checkpoint includes init containers, and its PodResources API knows the reservation."""
    capacity, allocations = snapshot.policy.capacity, snapshot.allocations
    assignments = {key: Assignment(cpus) for key, cpus in snapshot.host.cpu_manager.assignments.items()}
    for uid, known in snapshot.pods.items():
        containers = allocations.pods.get((known.pod.namespace, known.pod.name), {})
        assignments |= {
            (uid, name): Assignment(given.cpus) for name, given in containers.items() if given.cpus
        }
    if free := allocations.allocatable_cpus & capacity.topology.cpus:
        capacity = replace(capacity, reserved=capacity.topology.cpus - free, free=free)
    return current_plan(capacity, snapshot.pods.values(), assignments)
