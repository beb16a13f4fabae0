"""What the agent does by the clock, because nothing sends word of it."""

import asyncio
import itertools

from corepin.agent.reconciler import Reconciler
from corepin.qos.planner import Placement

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
            while (
                (awaited := self._unstarted())
                and not agent.link.connected
                and loop.time() < due - AWAIT_SECONDS
            ):
                await asyncio.sleep(AWAIT_SECONDS)
                agent.reconcile({each.demand.key[0] for each in awaited})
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
        if any(
            each.demand.container.devices and not each.demand.container.device_zones
            for each in self._unstarted()
        ):
            agent.pod_resources.refresh()
        agent.reconcile(agent.cgroups.pods if audit else ())

    def _unstarted(self) -> list[Placement]:
        plan = self._agent.plan
        pinned = (each for uid, _ in plan.grants for each in plan.placements.get(uid, ()) if each.pinned)
        return [each for each in pinned if not each.demand.container.id and self._agent.mode.enforcing]
