"""Finds the pods whose inputs have changed, asks the features for their settings, and has them applied."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from corepin.agent.decision import Decision
from corepin.agent.exclusivity import PartitionMonitor, PartitionResult, why_no_partitions
from corepin.agent.takeover import qos_limits
from corepin.api.base import NO_CPUS
from corepin.api.pod import Pod
from corepin.apply.engine import HOST_OWNERS, NODE, TUNING, Engine
from corepin.apply.journal import Journal
from corepin.apply.setting import Setting
from corepin.features import cpusets, node_settings, partitions, pod_settings
from corepin.features.inputs import Context, Intent, NodeInputs, PodInputs, Raise
from corepin.host.cgroups import Cgroups
from corepin.kube.conditions import Problem
from corepin.planner.classes import Key
from corepin.planner.plan import Placement
from corepin.topology import CPUSet

ATTEMPTS_BEFORE_REPORT = 3  # A cgroup that is being created or removed can fail once.


class Enforced(NamedTuple):
    """What the kernel's files were read back to hold."""

    pinned: frozenset[Key] = frozenset()
    partitioned: frozenset[Key] = frozenset()
    no_partitions: str = ""  # It says why some or all LSE CPUs are not in partitions.
    problems: tuple[Problem, ...] = ()
    complete: bool = True  # No write has failed, and none is left for a later pass.
    known_cpus: CPUSet = NO_CPUS  # The cgroups above the pods have been given these online CPUs.


class _Wanted(NamedTuple):
    pod: Pod | None = None
    placements: Sequence[Placement] = ()
    raises: Mapping[str, Raise] | None = None

    @property
    def has_pins(self) -> bool:
        return any(placement.pinned for placement in self.placements)


class Enforcer:
    """Owns the inputs from which each owner's settings were last worked out, and the pods still to do."""

    def __init__(self, cgroups: Cgroups, engine: Engine, journal: Journal, agent_pod: str | None) -> None:
        self._cgroups, self._engine, self._journal, self._agent_pod = cgroups, engine, journal, agent_pod
        self._decision: Decision | None = None
        self._context: Context | None = None
        self._wanted: dict[str, _Wanted] = {}
        self._node: tuple[Context, NodeInputs] | None = None
        self._stale: set[str] = set()
        self._vacated = NO_CPUS  # Every pod has left these CPUs, which no partition protects.
        self._partitions = PartitionMonitor()
        self._known_cpus = NO_CPUS
        self.enforced = Enforced()

    @property
    def has_backlog(self) -> bool:
        return bool(self._stale)

    def restore(self, known_cpus: CPUSet) -> None:
        self._known_cpus, self.enforced = known_cpus, self.enforced._replace(known_cpus=known_cpus)

    def enforce(self, decision: Decision, recheck: Collection[str], backlog: int) -> None:
        """Covers `recheck` and the pods whose inputs have changed.

        Where partitions keep the pools off the pinned CPUs, a smaller pool is not urgent. Only `backlog` such
        pods are then done in this call, so a container's start doesn't wait for all others.
        """
        if not decision.intent:
            self._engine.forget(set(self._engine.owners) - {TUNING})
            self._decision = self._context = self._node = None
            self._stale, self.enforced = set(), Enforced(known_cpus=self.enforced.known_cpus)
            return
        urgent = self._find_changes(decision, recheck)
        context = self._update_context(decision, decision.intent)
        if (
            self._node
            and self._node[0] == context
            and decision is self._decision
            and not urgent | self._stale
        ):
            return
        pinned = self._pinned(decision)
        for _ in range(2):  # If a partition has failed, the second pass confines everyone else at once.
            node = self._node_inputs(context, pinned)
            must_vacate = not context.partitions or not node.unpartitioned <= self._vacated
            todo = urgent | (self._stale if must_vacate else set(islice(self._stale, backlog)))
            wanted = {uid: self._pod_settings(context, uid, uid in recheck) for uid in todo - {NODE}}
            if NODE in todo or (context, node) != self._node:
                wanted[NODE] = node_settings(context, node)
            self._engine.apply(wanted, {uid for uid in todo - {NODE} if self._is_starting(decision, uid)})
            self._node, self._stale = (context, node), self._stale - todo
            self._vacated = node.unpartitioned if must_vacate else node.unpartitioned & self._vacated
            if not self._partitions.update(
                list(self._partition_results(pinned)) if context.partitions else []
            ):
                break
        self._decision, self.enforced = decision, self._read_back(decision, context, pinned)

    def _find_changes(self, decision: Decision, recheck: Collection[str]) -> set[str]:
        """Adds the changed pods to the stale ones, and returns those that can't wait."""
        old, changed = self._wanted, set[str]()
        if decision is not self._decision:
            placements, raises = decision.plan.placements, decision.snapshot.usage.raises
            self._wanted = {
                uid: _Wanted(
                    known.pod, placements.get(uid, ()), raises.get(uid) if decision.mode.enforcing else None
                )
                for uid, known in decision.snapshot.pods.items()
            }
            changed = {
                uid for uid in self._wanted.keys() | old.keys() if self._wanted.get(uid) != old.get(uid)
            }
        if changed.union(recheck) & self._wanted.keys() - self._cgroups.pods.keys():
            self._cgroups.find_pods()
        present = self._cgroups.pods.keys()
        self._engine.forget(set(self._engine.owners).difference(present, HOST_OWNERS))
        self._stale = (self._stale | changed | (present - self._engine.owners)) & present
        pins = {uid for uid in changed for pods in (old, self._wanted) if uid in pods and pods[uid].has_pins}
        return pins.union(recheck) & (present | {NODE})

    def _update_context(self, decision: Decision, intent: Intent) -> Context:
        snapshot, api = decision.snapshot, decision.snapshot.api
        context = Context(
            intent,
            self._cgroups.layout,
            snapshot.host.topology,
            decision.plan.capacity.policy.spec,
            decision.plan.capacity.shared,
            decision.unconfined,
            partitions=intent is Intent.ENFORCE and not why_no_partitions(decision),
            nri=snapshot.nri.connected,
            # An undo keeps its marks to the end, since it confirms the pods only after its last write.
            pods_current=api.synced and not api.error and intent is not Intent.UNDO,
            agent_pod=self._agent_pod,
            qos_limits=qos_limits(self._cgroups.layout, self._journal),
        )
        if context != self._context:
            self._context, self._stale = context, set(self._cgroups.pods)
        return context

    def _pinned(self, decision: Decision) -> list[tuple[str, Placement]]:
        cgroups, placements = self._cgroups.pods, decision.plan.placements
        uids = dict.fromkeys(uid for uid, _ in decision.plan.assignments if uid in cgroups)
        return [
            (cgroups[uid], placement) for uid in uids for placement in placements[uid] if placement.pinned
        ]

    def _node_inputs(self, context: Context, pinned: list[tuple[str, Placement]]) -> NodeInputs:
        unpartitioned = self._partitions.unpartitioned((p for _, p in pinned), context.partitions)
        online = context.topology.cpus
        hotplugged = online - (self._known_cpus or online) if context.intent is Intent.ENFORCE else NO_CPUS
        marks = frozenset(mark for mark in self._journal.marks if "." not in mark)
        return NodeInputs(pinned, unpartitioned, hotplugged, marks)

    def _pod_settings(self, context: Context, uid: str, fresh: bool) -> list[Setting]:
        pod, placements, raises = self._wanted.get(uid) or _Wanted()
        cgroup = self._cgroups.pod(uid, fresh)
        if cgroup and pod and any(c.running and c.id not in cgroup.containers for c in pod.containers):
            cgroup = self._cgroups.pod(uid, fresh=True)  # A restarted container has replaced its old cgroup.
        if not cgroup:
            return []
        return pod_settings(
            context, PodInputs(uid, cgroup, pod, placements, raises or {}, self._journal.marks)
        )

    def _is_starting(self, decision: Decision, uid: str) -> bool:
        if uid not in self._wanted or not (pod := self._wanted[uid].pod) or not pod.containers:
            return True
        starting = decision.snapshot.starting
        return any(c.id in starting or not (c.running or c.finished) for c in pod.containers)

    def _file(self, placement: Placement, name: str) -> str:
        layers = self._cgroups.container(placement.request.key[0], placement.request.container.id)
        return self._cgroups.layout.file(layers[0], name) if layers else ""

    def _partition_results(self, pinned: list[tuple[str, Placement]]) -> Iterator[PartitionResult]:
        for _, placement in pinned:
            key, path = placement.request.key, self._file(placement, partitions.FILE)
            if failure := self._engine.failures(key[0]).get(path):
                yield PartitionResult(key, failure.problem.message)
            elif placement.qos == "LSE" and self._engine.holds(key[0], path):
                yield PartitionResult(key, "")

    def _read_back(
        self, decision: Decision, context: Context, pinned: list[tuple[str, Placement]]
    ) -> Enforced:
        engine = self._engine
        failed = {owner for owner in engine.failing if owner != TUNING and engine.problems(owner)}
        lasting = (owner for owner in failed if engine.failing[owner] >= ATTEMPTS_BEFORE_REPORT)
        known_cpus = self.enforced.known_cpus
        if context.intent is Intent.ENFORCE and NODE not in failed:
            self._known_cpus = known_cpus = context.topology.cpus
            if context.layout.version == 1:  # The QoS cgroups lack these, so the next agent must add them.
                known_cpus -= CPUSet.union(placement.held for _, placement in pinned)
        files = {placement.request.key: self._file(placement, cpusets.FILE) for _, placement in pinned}
        return Enforced(
            frozenset(key for key, path in files.items() if engine.holds(key[0], path)),
            self._partitions.valid,
            why_no_partitions(decision) or self._partitions.error,
            tuple(sorted({problem for owner in lasting for problem in engine.problems(owner)})),
            not (self._stale or failed),
            known_cpus,
        )
