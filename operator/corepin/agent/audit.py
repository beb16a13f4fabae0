"""Compares every pod's cgroups with the plan, because systemd and runc rewrite cpusets and quotas."""

import asyncio

from corepin.agent.reconciler import Reconciler
from corepin.host.open_files import Readings

AUDIT_SECONDS = 2.5


class Audit:
    """The same files under the same plan give the same verdict, so most audits only read them."""

    def __init__(self, agent: Reconciler) -> None:
        self._agent = agent
        self._basis: object = None  # of the last verdict
        self._readings: Readings = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(AUDIT_SECONDS)
            self.once()

    def once(self) -> None:
        agent, cgroups, files = self._agent, self._agent.cgroups, self._agent.cgroups.files
        cgroups.find_pods()
        if not cgroups.pods:  # they may be elsewhere now
            cgroups.scan()
        if cgroups.tops:
            agent.enforcer.forget(keep=cgroups.pods)
        files.close_unread()
        if not agent.mode.enforcing:
            return
        # Taken first, so that a verdict which led to a write is never reused.
        found = (files.writes, {uid: cgroups.containers(uid) for uid in cgroups.pods})
        same = (found, self._wanted()) == self._basis and not agent.enforcer.failures
        if not (same and all(files.read(path) == content for path, content in self._readings.items())):
            agent.inventory.poll()
            with files.noting() as self._readings:
                agent.reconcile(cgroups.pods)
            self._basis = None if agent.fault else (found, self._wanted())

    def _wanted(self) -> object:
        agent = self._agent
        return agent.plan, agent.load.raises, agent.mode, agent.link.connected, set(agent.state.marks)
