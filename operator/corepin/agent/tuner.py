"""Has the tuning features' settings applied and audited.

A node can have thousands of interrupts. So a pass applies them only when the tuned containers change, and
the audit deals with everything else.
"""

import os
import time
from collections.abc import Collection, Iterator

from corepin.agent.decision import Decision
from corepin.agent.enforcer import ATTEMPTS_BEFORE_REPORT, Enforced
from corepin.agent.tuning_report import Tuned, Unmovable, report
from corepin.api.node_topology import TuningSupport
from corepin.apply.engine import TUNING, Engine
from corepin.apply.journal import Journal
from corepin.features import tuning_settings
from corepin.features.inputs import Intent, TunedContainer, TuningInputs
from corepin.features.interrupts import AffinitySetting
from corepin.features.tuning import Shortfall, TuningSetting
from corepin.host.tunables import Tunables
from corepin.kube.conditions import Problem
from corepin.planner.plan import Plan
from corepin.planner.tuning import allows, asked
from corepin.sources.boot import read_support
from corepin.sources.tunables import TunableSource
from corepin.topology import CPUSet

FILES_PER_AUDIT = 500  # With more files than this, drift is looked for only at some audits.
FRESH_SECONDS = 1.0  # A start relies on a look at the files that is at most this old.
NOT_MOUNTED = "the host's files for tuning are not mounted; set the chart's agent.tuningMounts to true"


class Tuner:
    """Owns the inputs that were last applied, and what fell short of them."""

    def __init__(self, engine: Engine, journal: Journal, tunables: Tunables) -> None:
        self._engine, self._journal, self._tunables = engine, journal, tunables
        self._source = TunableSource(tunables, journal)
        self._decision: Decision | None = None
        self._containers: list[TunedContainer] | None = None  # With None, nothing is to be written.
        self._starting: frozenset[str] = frozenset()
        self._applied: TuningInputs | None = None
        self._shortfalls: list[Shortfall] = []
        self._unmovable: list[Unmovable] = []
        self._support: TuningSupport | None = None
        self._audits, self._checked_at = 0, 0.0
        self.tuned = Tuned()

    @property
    def is_needed(self) -> bool:
        return bool(self._support) or self._has_changes()

    def tune(self, decision: Decision, enforced: Enforced, recheck: Collection[str]) -> None:
        """Call it after the cgroups are written."""
        has_started = decision is not self._decision and self._update(decision)
        if self._containers is None:
            self._applied, self._shortfalls, self._unmovable = None, [], []
            self._engine.forget([TUNING])
        elif (
            not self._applied
            or self._applied.containers != self._containers
            or TUNING in recheck
            or (has_started and time.monotonic() > self._checked_at + FRESH_SECONDS and self._has_drifted())
        ):
            self._apply(decision.plan, self._containers)
        containers = report(
            self._containers or [], self._shortfalls, self._unmovable, enforced, decision.plan
        )
        self.tuned = Tuned(containers, tuple(self._problems()), self._support)

    def audit(self, full: bool) -> bool:
        """Returns whether the settings must be applied again."""
        if self._support or self._containers:
            self._source.list_interrupts(self._is_steering, fresh=full)
        if not (self._applied and self._decision):
            return False
        if not self._applied.containers or full:
            return full and bool(self._applied.containers or self._has_changes())
        self._audits += 1
        period = 1 + len(self._applied.host.interrupts) // FILES_PER_AUDIT
        changed = self._inputs(self._decision.plan, self._applied.containers) != self._applied
        return changed or (self._audits % period == 0 and self._has_drifted())

    def _update(self, decision: Decision) -> bool:
        """Returns whether the runtime is now starting a tuned container."""
        before, self._decision, plan = self._starting, decision, decision.plan
        if not plan.capacity.policy.spec.tunes:
            self._support = None
        elif not self._support:
            self._support = read_support(self._tunables.root, plan.capacity.topology, self._tunables.mounted)
            self._source.list_interrupts(self._is_steering)
        self._containers = _tuned_containers(decision)
        pods = {container.key[0] for container in self._containers or ()}
        ids = {placement.request.container.id for uid in pods for placement in plan.placements[uid]}
        self._starting = decision.snapshot.starting & ids
        return not before <= self._starting

    def _inputs(self, plan: Plan, containers: Collection[TunedContainer]) -> TuningInputs:
        capacity = plan.capacity
        governed = CPUSet.union(container.cpus for container in containers if container.options.governor)
        unpinned = capacity.shared | (capacity.reserved - capacity.topology.isolated)
        return TuningInputs(capacity.topology, list(containers), unpinned, self._source.read(governed))

    def _apply(self, plan: Plan, containers: list[TunedContainer]) -> None:
        if containers:
            self._source.list_interrupts(self._is_steering)
        inputs = self._inputs(plan, containers)
        wanted = tuning_settings(inputs)
        settings = [setting for setting in wanted if isinstance(setting, TuningSetting)]
        self._engine.apply({TUNING: settings})
        self._applied, self._checked_at = inputs, time.monotonic()
        self._shortfalls = [shortfall for shortfall in wanted if isinstance(shortfall, Shortfall)]
        self._unmovable = []
        for setting in settings:
            if not self._engine.holds(TUNING, setting.path):
                self._note_failure(setting)

    def _note_failure(self, setting: TuningSetting) -> None:
        failure = self._engine.failures(TUNING).get(setting.path)
        if failure and failure.is_lasting and isinstance(setting, AffinitySetting):
            folder = os.path.dirname(setting.path)
            self._unmovable.append(Unmovable(int(os.path.basename(folder)), *self._source.describe(folder)))
        elif failure or setting.must_exist:
            cause = (failure.problem if failure else setting.when_missing()).message
            hint = "" if self._tunables.mounted else f", and {NOT_MOUNTED}"
            self._shortfalls.append(Shortfall(setting.annotation, setting.cpus, cause + hint))

    def _problems(self) -> Iterator[Problem]:
        """Only a setting that can't be put back makes the node Degraded."""
        if self._engine.failing.get(TUNING, 0) >= ATTEMPTS_BEFORE_REPORT:
            yield from sorted(self._engine.problems(TUNING))
        if self._containers == [] and self._has_changes() and not self._tunables.mounted:
            yield Problem("TuningNotMounted", f"earlier tuning can't be put back, because {NOT_MOUNTED}")

    @property
    def _is_steering(self) -> bool:
        return bool(self._applied and self._applied.quiet)

    def _has_changes(self) -> bool:
        return any(original.owner == TUNING for original in self._journal.originals.values())

    def _has_drifted(self) -> bool:
        known = self._applied and self._applied.host.interrupts
        self._source.list_interrupts(self._is_steering)
        self._checked_at = time.monotonic()
        return self._source.interrupts != known or self._engine.has_drifted(TUNING)


def _tuned_containers(decision: Decision) -> list[TunedContainer] | None:
    plan, policy = decision.plan, decision.plan.capacity.policy.spec
    if decision.intent not in (Intent.ENFORCE, Intent.HOLD):
        return [] if decision.intent else None
    if decision.intent is Intent.ENFORCE and not policy.tunes:
        return []
    asking = [
        (pod.pod.namespace, TunedContainer(request.key, placement.held, request.options, placement.idle))
        for pod in plan.pods
        if pod.exclusive
        for placement in plan.placements.get(pod.pod.uid, ())
        if placement.qos == "LSE" and asked((request := placement.request).options)
        if not request.container.finished
    ]
    if decision.intent is Intent.HOLD:  # Pinned containers stay as they are.
        return None if asking else []
    return [container for namespace, container in asking if allows(policy, namespace)]
