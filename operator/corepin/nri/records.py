"""What the runtime has on record for containers. It writes that to the cgroup again at every update.

Only a pinned container's cpuset goes on record, so that it holds while no agent runs. A record changes only
through a reply to the runtime, because NRI's UpdateContainers call can deadlock containerd and CRI-O.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from corepin.api.base import NO_CPUS
from corepin.api.pod import Pod
from corepin.apply.journal import Journal
from corepin.features import cpusets, memory
from corepin.host.bandwidth import quota_of
from corepin.nri import api_pb2 as api
from corepin.nri.pods import DEFAULT_PERIOD, cpus_of
from corepin.planner.classes import ClassifiedPod
from corepin.planner.plan import Placement
from corepin.topology import CPUSet, Topology

KIND = "record"  # The journal marks each pod that has a cpuset on record.
NO_QUOTA = -1


class _Record(NamedTuple):
    uid: str
    name: str
    cpu: api.Resources.CPU


class Targets(NamedTuple):
    """Where containers should run now."""

    topology: Topology
    pods: Mapping[str, ClassifiedPod]
    placements: Mapping[str, Sequence[Placement]]
    unconfined: CPUSet | None = None  # It is set during an undo, and is then every container's cpuset.

    def find(self, uid: str, name: str) -> Placement | None:
        placements = self.placements.get(uid, ())
        if self.unconfined and uid in self.pods:
            placements = [Placement(request, "LS", self.unconfined) for request in self.pods[uid].requests]
        return next((placement for placement in placements if placement.request.container.name == name), None)


class Records:
    """Owns the records that hold a cpuset, as the runtime last showed them, and the updates sent since."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._seen: dict[str, _Record] = {}  # by container id
        self._sent: dict[str, api.Update] = {}

    def are_outdated(self, targets: Targets) -> bool:
        """An update counts only once the runtime has shown its result."""
        return any(self._updates(targets))

    def replace(self, containers: Iterable[tuple[str, api.Container]]) -> None:
        self._seen, self._sent = {}, {}
        for uid, container in containers:
            self.observe(uid, container)

    def observe(self, uid: str, container: api.Container) -> None:
        self._sent.pop(container.id, None)
        if container.linux.resources.cpu.cpus:
            # A copy lets the runtime's whole message be freed.
            cpu = api.Resources.CPU.FromString(container.linux.resources.cpu.SerializeToString())
            self._seen[container.id] = _Record(uid, container.name, cpu)
            self._journal.mark(f"{KIND}.{uid}")

    def remove(self, container_id: str) -> None:
        self._seen.pop(container_id, None)
        self._sent.pop(container_id, None)

    def on_create(self, uid: str, placement: Placement) -> api.Resources | None:
        """A container with devices gets no record, because an update to correct it could take them away."""
        if not placement.pinned or placement.request.container.wants_devices:
            return None
        self._journal.mark(cpusets.MARK, f"{KIND}.{uid}", *[f"{memory.KIND}.{uid}"] * bool(placement.mems))
        return api.Resources(cpu=api.Resources.CPU(cpus=str(placement.cpus), mems=str(placement.mems)))

    def on_resize(self, targets: Targets, uid: str, container: api.Container) -> list[api.Update]:
        """The runtime updates this container anyway, and must not bring back an older cpuset."""
        record = _Record(uid, container.name, container.linux.resources.cpu)
        if record.cpu.cpus and (placement := targets.find(uid, container.name)):
            return [_update(container.id, self._cpuset(targets, placement, record))]
        return []

    def to_send(self, targets: Targets, most: int | None = None) -> list[api.Update]:
        """For a reply about something else. CRI-O would block on an update of a stopping container."""
        unsent = (
            update
            for pod, update in self._updates(targets)
            if not pod.terminating and self._sent.get(update.container_id) != update
        )
        updates = list(islice(unsent, most))
        self._sent |= {update.container_id: update for update in updates}
        return updates

    def _updates(self, targets: Targets) -> Iterator[tuple[Pod, api.Update]]:
        undoing = bool(targets.unconfined)
        for container_id, record in self._seen.items():
            placement, recorded = targets.find(record.uid, record.name), record.cpu
            if not placement or not (undoing or placement.pinned):
                continue
            # `runc update` drops the devices that a hook added. Only the API server knows who has any.
            pod, container = targets.pods[record.uid].pod, placement.request.container
            if container.wants_devices or not (undoing or pod.object_uid):
                continue
            wanted = self._cpuset(targets, placement, record)
            if undoing and recorded.quota.value == NO_QUOTA and container.limit:
                wanted.quota.value = int(quota_of(container.limit, recorded.period.value or DEFAULT_PERIOD))
            moved = cpus_of(wanted) != cpus_of(recorded) or wanted.mems not in ("", recorded.mems)
            if moved or wanted.HasField("quota"):
                yield pod, _update(container_id, wanted)

    def _cpuset(self, targets: Targets, placement: Placement, record: _Record) -> api.Resources.CPU:
        """An empty value changes nothing, so memory is unbound by naming every NUMA node."""
        was_bound = record.cpu.mems and f"{memory.KIND}.{record.uid}" in self._journal.marks
        mems = placement.mems or (memory.memory_zones(targets.topology) if was_bound else NO_CPUS)
        return api.Resources.CPU(cpus=str(placement.cpus), mems=str(mems))


def _update(container_id: str, cpu: api.Resources.CPU) -> api.Update:
    linux = api.Update.Linux(resources=api.Resources(cpu=cpu))
    return api.Update(container_id=container_id, linux=linux, ignore_failure=True)
