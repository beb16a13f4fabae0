"""Moves a container once, after a better place for it has been free for a while."""

import time

from corepin.agent.assignments import AssignmentStore
from corepin.agent.decision import Decision
from corepin.planner.accumulator import Assignment
from corepin.planner.classes import Key
from corepin.planner.plan import Plan
from corepin.planner.repack import better_places

SETTLE_SECONDS = 10  # In a rolling update, the next pod often needs the CPUs that have just come free.


class Repacker:
    """Owns the better places in the last plan that it saw, and since when each container has had one."""

    def __init__(self, assignments: AssignmentStore) -> None:
        self._assignments = assignments
        self._plan: Plan | None = None
        self._places: dict[Key, Assignment] = {}
        self._since: dict[Key, float] = {}

    def poll(self, decision: Decision) -> None:
        """Makes at most one move, because two containers may want the same place."""
        plan, now = decision.plan, time.monotonic()
        if plan is not self._plan:
            pinning = plan.capacity.policy.spec.pinning
            self._plan, self._places = plan, {}
            if decision.mode.enforcing and pinning and pinning.repack:
                self._places = better_places(decision.snapshot.policy.capacity, plan, self._assignments.moved)
            self._since = {key: self._since.get(key, now) for key in self._places}
        if due := next((key for key in self._places if now - self._since[key] >= SETTLE_SECONDS), None):
            self._assignments.move(due, self._places[due])
            self._places = {}
