"""Reads what an earlier agent left in the cgroups, and journals whatever that agent could not."""

import os
from collections.abc import Iterator, Mapping

from corepin.agent.adoption import Observation, adopt
from corepin.agent.snapshot import Snapshot
from corepin.apply.journal import Journal
from corepin.features import confinement, cpusets, memory, partitions, quotas
from corepin.host.bandwidth import has_quota
from corepin.host.cgroups import Cgroups, Layout, parse_cpuset
from corepin.planner.accumulator import Assignment
from corepin.planner.classes import ClassifiedPod, Key
from corepin.planner.plan import oldest_first
from corepin.topology import CPUSet


class Takeover:
    def __init__(self, cgroups: Cgroups, journal: Journal) -> None:
        self._cgroups, self._journal = cgroups, journal

    def adopt(self, snapshot: Snapshot, checkpoint: Mapping[Key, Assignment]) -> dict[Key, Assignment]:
        """Returns the assignments to plan from. It marks their pods, in case the journal was lost."""
        self._cgroups.scan()
        observations = list(self._observe(snapshot.pods))
        assignments = adopt(snapshot.policy.capacity, observations, checkpoint)
        if cpusets.MARK not in self._journal.marks:
            pins = CPUSet.union(assignment.cpus for assignment in assignments.values())
            self._mark_limits(snapshot.host.topology.cpus - pins)
        if pinned := [seen.request.key for seen in observations if seen.request.key in assignments]:
            marks = {f"{memory.KIND}.{key[0]}" for key in pinned if assignments[key].mems}
            config = snapshot.host.kubelet
            if cpusets.MARK not in self._journal.marks and config and config.cfs_quota:
                marks |= {f"{quotas.KIND}.{uid}" for uid, _ in pinned}
            self._journal.mark(cpusets.MARK, *marks)
            self.recover_marks(snapshot)
        return assignments

    def recover_marks(self, snapshot: Snapshot) -> None:
        """Marks the pods that an agent has changed while it could not write its journal."""
        if cpusets.MARK not in self._journal.marks or snapshot.host.cpu_manager.in_charge:
            return
        layout, cgroups = self._cgroups.layout, self._cgroups.pods
        # Unless some pod lists exclusive CPUs, a list above the pods is the administrator's.
        listed = [uid for uid, cgroup in cgroups.items() if layout.cpuset(cgroup, partitions.EXCLUSIVE_FILE)]
        marks = {mark for uid in listed for mark in (partitions.KIND, f"{partitions.KIND}.{uid}")}
        if any(has_quota(layout, cgroup) for cgroup in cgroups.values()):  # So the kubelet sets quotas.
            marks |= {f"{quotas.KIND}.{uid}" for uid, pod in snapshot.pods.items() if pod.exclusive}
        self._journal.mark(*marks)

    def _mark_limits(self, unpinned: CPUSet) -> None:
        """A QoS cgroup that lacks only pinned or offline CPUs was narrowed by an agent or by hotplug."""
        layout = self._cgroups.layout
        for cgroup, qos in layout.qos.items() if layout.version == 1 else ():
            if (own := layout.cpuset(cgroup)) and (layout.cpuset(os.path.dirname(cgroup)) - own) & unpinned:
                self._journal.mark(f"{confinement.LIMITED}-{qos}")

    def _observe(self, pods: Mapping[str, ClassifiedPod]) -> Iterator[Observation]:
        layout, pools = self._cgroups.layout, self._pool_cpusets(pods)
        for request in (request for pod in oldest_first(pods.values()) for request in pod.exclusive):
            uid = request.key[0]
            if layers := self._cgroups.container(uid, request.container.id):
                # On Linux 7 systemd can empty `cpuset.cpus`, while a partition keeps its CPUs.
                cpus = layout.cpuset(layers[0]) or layout.cpuset(layers[0], partitions.EXCLUSIVE_FILE)
                mems, like_a_pool = (
                    layout.cpuset(layers[0], "cpuset.mems"),
                    bool(pools.get(cpus, {uid}) - {uid}),
                )
                yield Observation(request, cpus, mems, has_quota(layout, layers[0]), like_a_pool)

    def _pool_cpusets(self, pods: Mapping[str, ClassifiedPod]) -> dict[CPUSet, set[str]]:
        """Returns the cpusets of pool containers and pause containers, each with the pods that have it."""
        found: dict[CPUSet, set[str]] = {}
        layout = self._cgroups.layout
        for uid, pod in pods.items():
            if cgroup := self._cgroups.pod(uid):
                exclusive = {request.container.id for request in pod.exclusive}
                for container_id in cgroup.containers.keys() - exclusive:
                    cpus = layout.cpuset(cgroup.containers[container_id][0]) or layout.cpuset(cgroup.path)
                    found.setdefault(cpus, set()).add(uid)
        return found


def qos_limits(layout: Layout, journal: Journal) -> dict[str, CPUSet]:
    """Returns the administrator's cpuset for each QoS cgroup that a takeover has marked."""
    limits = {}
    for cgroup, qos in layout.qos.items():
        if f"{confinement.LIMITED}-{qos}" in journal.marks:
            saved = journal.originals.get(layout.file(cgroup, cpusets.FILE))
            limits[cgroup] = parse_cpuset(saved.value.encode()) if saved else layout.cpuset(cgroup)
    return limits
