"""One pass: decide, enforce, and hand a view to the reporter. A pass never waits, so it needs no lock."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from corepin.agent.assignments import AssignmentStore
from corepin.agent.decider import Decider
from corepin.agent.decision import Decision
from corepin.agent.enforcer import ATTEMPTS_BEFORE_REPORT, Enforcer
from corepin.agent.metrics import RECONCILE_SECONDS
from corepin.agent.starts import StartTracker
from corepin.agent.tuner import Tuner
from corepin.agent.undo import Undo
from corepin.agent.usage_controller import UsageController
from corepin.agent.view import AgentView, Counters
from corepin.agent.work_queue import WorkQueue
from corepin.apply.engine import Engine
from corepin.nri.connection import NRIConnection

log = logging.getLogger(__name__)
BACKLOG_PER_PASS = 8  # A call from the runtime waits for at most this many pods that are not urgent.
RETRY_SECONDS = 0.1


@dataclass
class Reconciler:
    """Owns the error of the last pass. `report` gets the view after every pass."""

    decider: Decider
    enforcer: Enforcer
    tuner: Tuner
    engine: Engine
    undo: Undo
    assignments: AssignmentStore
    starts: StartTracker
    nri: NRIConnection
    usage: UsageController
    queue: WorkQueue
    report: Callable[[AgentView], None]
    _error: str = field(default="", init=False)
    _observed: Decision | None = field(default=None, init=False)

    def reconcile(self, recheck: Collection[str] = (), backlog: int = BACKLOG_PER_PASS) -> None:
        """The files of the owners in `recheck` are compared even if their inputs have not changed."""
        try:
            with RECONCILE_SECONDS.time():
                self._reconcile(recheck, backlog)
            self._error = ""
        except Exception as error:
            log.exception("reconciling failed, so containers are left as they are")
            self._error = f"reconciling failed: {error!r}"
        self.report(self._view())

    def _reconcile(self, recheck: Collection[str], backlog: int) -> None:
        decision, attempts = self.decider.decide(), dict(self.engine.failing)
        if decision.mode.enforcing and (decision is not self._observed or recheck):
            self.starts.observe(decision.plan)
            self._observed = decision
        self.enforcer.enforce(decision, recheck, backlog)
        self.tuner.tune(decision, self.enforcer.enforced, recheck)
        self.nri.want(decision.mode.wants_nri, resync=self.undo.needs_resync(decision))
        if self.undo.advance(decision, self.enforcer.enforced.complete) or self.enforcer.has_backlog:
            self.queue.wake()
        # After these quick attempts, the audit goes on trying.
        failed = self.engine.failing.items()
        if retry := [
            owner for owner, count in failed if attempts.get(owner, 0) < count < ATTEMPTS_BEFORE_REPORT
        ]:
            self.queue.wake_later(RETRY_SECONDS, *retry)

    def _view(self) -> AgentView:
        return AgentView(
            self.decider.latest,
            self.enforcer.enforced,
            self.tuner.tuned,
            self.assignments.current,
            self.assignments.moved,
            self.starts.started_pinned,
            self.starts.unpinned,
            self._error,
            Counters(self.engine.repairs, self.engine.write_errors, self.nri.timeouts, self.usage.load),
        )
