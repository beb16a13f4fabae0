"""Finds the owners whose files no longer hold their settings, since systemd and runc rewrite cgroups."""

import asyncio
from itertools import count

from corepin.agent.tuner import Tuner
from corepin.agent.work_queue import WorkQueue
from corepin.apply.engine import HOST_OWNERS, NODE, TUNING, Engine
from corepin.apply.journal import Journal
from corepin.host.cgroups import Cgroups, PodCgroup, pod_of
from corepin.host.open_files import OpenFiles
from corepin.host.watcher import Watcher

AUDIT_SECONDS = 2.5
FULL_EVERY = 24  # Only a full audit finds a cgroup that has appeared inside a container's.


class Auditor:
    """Owns each pod's containers as of the last audit. It only reads, and queues what it finds."""

    def __init__(
        self,
        cgroups: Cgroups,
        engine: Engine,
        journal: Journal,
        open_files: OpenFiles,
        tuner: Tuner,
        queue: WorkQueue,
    ) -> None:
        self._cgroups, self._engine, self._journal = cgroups, engine, journal
        self._files, self._tuner, self._queue = open_files, tuner, queue
        self._listed: dict[str, PodCgroup | None] = {}

    async def run(self) -> None:
        for number in count(1):
            await asyncio.sleep(AUDIT_SECONDS)
            self.audit(full=number % FULL_EVERY == 0)

    async def follow(self, watcher: Watcher) -> None:
        """Our own writes are reported too, but they are no drift."""
        while True:
            owners = {pod_of(path) or NODE for path in await watcher.written()}
            if drifted := [owner for owner in owners if self._engine.has_drifted(owner)]:
                self._queue.wake(*drifted)

    def audit(self, full: bool = False) -> None:
        cgroups, engine = self._cgroups, self._engine
        cgroups.find_pods()
        if not cgroups.pods:  # The kubelet may have changed its cgroup driver.
            cgroups.scan()
        if cgroups.layout.kubepods:
            self._journal.retain_pods(cgroups.pods)
        self._files.close_unread()
        before, self._listed = (
            self._listed,
            {uid: cgroups.pod(uid) for uid in engine.owners if uid not in HOST_OWNERS},
        )
        # Every owner's files are read, which keeps them open and watched.
        suspects = {
            owner for owner in engine.owners if owner != TUNING and (engine.has_drifted(owner) or full)
        }
        if self._tuner.audit(full):
            suspects.add(TUNING)
        relisted = (uid for uid, cgroup in self._listed.items() if cgroup != before.get(uid))
        self._queue.wake(*suspects, *relisted, *engine.failing)
