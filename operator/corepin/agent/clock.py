"""What the agent does by the clock, because nothing sends word of it."""

import asyncio
import itertools

from corepin.agent.reconciler import Reconciler
from corepin.qos.classes import Demand

TICK_SECONDS = 1.0
AUDIT_EVERY = 2  # ticks; systemd and runc rewrite cpusets and quotas
AWAIT_SECONDS = 0.1


class Clock:
    def __init__(self, agent: Reconciler) -> None:
        self._agent = agent
        self.ticked = asyncio.get_running_loop().time()

    async def run(self) -> None:
        agent, loop = self._agent, asyncio.get_running_loop()
        agent.reconcile()
        for tick in itertools.count(1):
            due = loop.time() + TICK_SECONDS
            # Without NRI, a pod that is confined before its containers start still has them start in place.
            while (awaited := self._awaited()) and loop.time() < due - AWAIT_SECONDS:
                await asyncio.sleep(AWAIT_SECONDS)
                agent.reconcile(awaited)
            await asyncio.sleep(due - loop.time())
            self._tick(audit=tick % AUDIT_EVERY == 0)
            self.ticked = loop.time()

    def _tick(self, audit: bool) -> None:
        agent = self._agent
        if audit:
            agent.cgroups.scan()
        if audit and agent.cgroups.tops:
            agent.enforcer.forget(keep=agent.cgroups.pods)
        agent.look_around()
        agent.inventory.poll()
        agent.load.sample(agent.plan if agent.mode.enforcing else None)
        if any(each.container.devices for each in self._unstarted()):
            agent.pod_resources.refresh()
        agent.reconcile(agent.cgroups.pods if audit else ())

    def _awaited(self) -> set[str]:
        agent = self._agent
        return {
            each.key[0]
            for each in self._unstarted()
            if agent.holdings.is_new(each.key) and not agent.link.connected
        }

    def _unstarted(self) -> list[Demand]:
        plan = self._agent.plan
        claims = (each for workload in plan.workloads for each in workload.claims)
        return [each for each in claims if not each.container.id and each.key in plan.grants]
