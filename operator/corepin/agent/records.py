"""What the runtime should have on record for each container, as it applies that again at every update."""

from collections.abc import Callable
from pathlib import Path

from corepin.agent.enforcer import Enforcer
from corepin.host.cpusets import memory_zones
from corepin.host.nri import api_pb2 as api
from corepin.host.nri.courier import Courier
from corepin.host.nri.runtime import DEFAULT_PERIOD, cpus_of
from corepin.host.quotas import quota_of
from corepin.qos.planner import Placement
from corepin.qos.room import Room

NO_QUOTA = -1


class Records:
    def __init__(
        self, socket: Path, enforcer: Enforcer, room: Callable[[], Room], recheck: Callable[..., None]
    ) -> None:
        """`room` gives what the plan in force has left, and `recheck` takes the UIDs of pods."""
        self._enforcer, self._room = enforcer, room
        self.courier: Courier = Courier(socket, self._outdated, lambda: recheck(*self.courier.in_flight))
        self._sent_for: object = None

    def follow(self, state: object) -> None:
        """Sends the courier out, unless it has been for this state."""
        if state != self._sent_for:
            self._sent_for = state
            self.courier.send()

    def wanted(self, placement: Placement, recorded: api.Resources) -> api.Resources:
        """The fields to set, on the understanding that they will be."""
        uid, limit, quota = (
            placement.demand.key[0],
            placement.demand.container.limit,
            recorded.cpu.quota.value,
        )
        cpu = api.Resources.CPU(cpus=str(placement.cpus), mems=str(placement.mems))
        if self._enforcer.cpusets.take_memory(uid, placement) and recorded.cpu.mems and not placement.mems:
            cpu.mems = str(memory_zones(self._room().topology))  # an empty value would change nothing
        if placement.pinned and quota > 0:
            self._enforcer.quotas.mark(uid)
            cpu.quota.value = NO_QUOTA
        elif not placement.pinned and quota == NO_QUOTA and limit:
            cpu.quota.value = quota_of(limit, recorded.cpu.period.value or DEFAULT_PERIOD)
        return api.Resources(cpu=cpu)

    def update(self, placement: Placement, container_id: str, recorded: api.Resources) -> api.Update:
        linux = api.Update.Linux(resources=self.wanted(placement, recorded))
        return api.Update(container_id=container_id, linux=linux, ignore_failure=True)

    def _outdated(self, uid: str, container: api.Container) -> api.Update | None:
        placement, room = self._enforcer.placement(uid, container.name), self._room()
        recorded = container.linux.resources.cpu
        if not placement or not (placement.pinned or recorded.cpus):
            return None  # with no cpuset on record, the runtime has none to bring back
        suppressed = placement.qos == "BE" and room.policy.spec.suppression.enabled
        if suppressed and cpus_of(recorded) <= room.best_effort:
            return None  # its pool changes every second, which is not worth chasing
        update = self.update(placement, container.id, container.linux.resources)
        wanted = update.linux.resources.cpu
        current = (
            wanted.cpus == recorded.cpus
            and wanted.mems in ("", recorded.mems)
            and not wanted.HasField("quota")
        )
        return None if current else update
