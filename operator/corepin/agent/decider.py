"""Keeps the decision current. It changes no container, so a call from the runtime can use it alone."""

import logging

from corepin.agent.assignments import AssignmentStore
from corepin.agent.decision import Decision, make_plan
from corepin.agent.mode import STARTING, decide_intent, decide_mode
from corepin.agent.snapshot import Snapshot, Sources
from corepin.agent.takeover import Takeover
from corepin.features.inputs import Intent
from corepin.nri.other_plugin import OtherPlugin
from corepin.planner.plan import Plan

log = logging.getLogger(__name__)


class Decider:
    """Owns the latest decision. After an exception that stays as it was, so the next call starts over."""

    def __init__(
        self, sources: Sources, assignments: AssignmentStore, takeover: Takeover, other_plugin: OtherPlugin
    ) -> None:
        self._sources, self._assignments = sources, assignments
        self._takeover, self._other_plugin = takeover, other_plugin
        self._recovered = False
        snapshot = sources.snapshot()
        self.latest = Decision(snapshot, STARTING, None, make_plan(snapshot, STARTING, {}, None))

    def decide(self) -> Decision:
        snapshot, previous = self._sources.snapshot(), self.latest.mode
        if not self._recovered and snapshot.stored.locked and snapshot.pods_known:
            self._takeover.recover_marks(snapshot)
            self._recovered, snapshot = True, self._sources.snapshot()
        mode = decide_mode(snapshot, previous)
        has_moved = mode.enforcing and self._assignments.current is not self.latest.plan.assignments
        if snapshot == self.latest.snapshot and mode == previous and not has_moved:
            return self.latest
        sorts = mode.enforcing and self._is_previewable(snapshot)
        if takes_over := mode.enforcing and not previous.enforcing:
            self._take_over(snapshot)
        if sorts:
            self._sources.pods.sort()
        if takes_over or sorts:
            snapshot = self._sources.snapshot()
        intent, assignments = decide_intent(snapshot, mode), self._assignments
        if mode.enforcing and (snapshot.stored.other_plugin or self._sources.handover.is_pending):
            self._other_plugin.take_over()
            self._sources.handover.finish()
        elif intent in (Intent.UNDO, Intent.YIELD):
            assignments.replace({})
        plan = make_plan(snapshot, mode, assignments.to_keep(snapshot.pods), self.latest.plan)
        if mode.enforcing:
            assignments.commit(plan.assignments, snapshot.pods)
        if mode.reason != previous.reason:
            log.info("%s: %s", mode.reason, mode.message)
        self.latest = Decision(snapshot, mode, intent, plan)
        return self.latest

    def preview(self) -> Plan:
        """Returns the plan for the pods as they are now, and keeps nothing of it."""
        snapshot = self._sources.snapshot()
        return make_plan(
            snapshot, self.latest.mode, self._assignments.to_keep(snapshot.pods), self.latest.plan
        )

    def _is_previewable(self, snapshot: Snapshot) -> bool:
        """Whether this is a change that `preview` predicts. An agent that only restarts keeps its order."""
        if self.latest.mode.enforcing:
            return snapshot.policy.capacity.policy != self.latest.plan.capacity.policy
        return not self._assignments.current

    def _take_over(self, snapshot: Snapshot) -> None:
        remembered = {**self._assignments.current, **snapshot.kubelet.assignments}
        self._assignments.replace(self._takeover.adopt(snapshot, remembered))
        if snapshot.policy.capacity.policy.spec.suppression.enabled:
            self._sources.usage.adopt(snapshot.pods.values())
