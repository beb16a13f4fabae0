"""Polls, once a second, the sources that send no events."""

import asyncio
import time

from corepin.agent.assignments import AssignmentStore
from corepin.agent.decider import Decider
from corepin.agent.repacker import Repacker
from corepin.agent.snapshot import Sources
from corepin.agent.work_queue import WorkQueue
from corepin.planner.classes import ContainerRequest

POLL_SECONDS = 1.0
AWAIT_SECONDS = 0.1


class Poller:
    """Owns `polled_at`, which shows that the event loop is alive."""

    def __init__(
        self, sources: Sources, decider: Decider, assignments: AssignmentStore, queue: WorkQueue
    ) -> None:
        self._sources, self._decider, self._assignments, self._queue = sources, decider, assignments, queue
        self._repacker = Repacker(assignments)
        self.polled_at = time.monotonic()

    async def run(self) -> None:
        while True:
            due = time.monotonic() + POLL_SECONDS
            # Without NRI, containers start in place only if their pod's cgroup is found and confined first.
            while (awaited := self._awaited()) and time.monotonic() < due - AWAIT_SECONDS:
                await asyncio.sleep(AWAIT_SECONDS)
                self._queue.wake(*awaited)
            await asyncio.sleep(due - time.monotonic())
            self.poll()

    def poll(self) -> None:
        sources, decision = self._sources, self._decider.latest
        self.polled_at = time.monotonic()
        sources.host.poll()
        sources.policy.poll()
        sources.pods.poll()
        sources.journal.flush()
        sources.usage.sample(decision.plan if decision.mode.enforcing else None)
        self._repacker.poll(decision)
        if any(request.container.devices for request in self._unstarted()):
            sources.devices.refresh()
        self._queue.wake()

    def _awaited(self) -> set[str]:
        unstarted = [] if self._decider.latest.snapshot.nri.connected else self._unstarted()
        return {request.key[0] for request in unstarted if self._assignments.is_new(request.key)}

    def _unstarted(self) -> list[ContainerRequest]:
        plan = self._decider.latest.plan
        requests = (request for pod in plan.pods for request in pod.exclusive)
        return [
            request for request in requests if not request.container.id and request.key in plan.assignments
        ]
