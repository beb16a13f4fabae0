"""Writing cpusets: only what differs from the real files, and narrowing before widening.

On cgroup v2 a pod's own cgroup is confined too. That covers containers that are still to start, and the
agent's own, which it may not write.
"""

import errno
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from corepin.api.base import NO_CPUS
from corepin.host.cgroups import Cgroups
from corepin.host.state import State
from corepin.qos.planner import Placement
from corepin.topology import CPUSet, Topology

CHANGED = "cpusets"  # the mark of a node on which any has been set
BOUND = "mems"  # and of a pod whose memory has been bound

_cpulist = lru_cache(maxsize=2048)(CPUSet.__str__)


@dataclass(slots=True)
class _Change:
    uid: str
    file: str
    written: CPUSet
    effective: CPUSet  # differs from what is written where that is empty
    wanted: CPUSet
    pinned: bool


def memory_zones(topology: Topology) -> CPUSet:
    return CPUSet.of(node.id for node in topology.nodes if node.memory != 0)


class Cpusets:
    def __init__(self, cgroups: Cgroups, state: State) -> None:
        self._cgroups, self._state = cgroups, state
        self.failures: dict[str, str] = {}  # by pod
        self.errors = 0
        self.welcomed = NO_CPUS

    def apply(
        self, topology: Topology, pods: Mapping[str, Sequence[Placement]], pool: CPUSet, all_known: bool
    ) -> int:
        """Returns the number of files changed.

        With `all_known`, a cgroup of no known container is a pause container's, and gets `pool`.
        """
        changes: list[_Change] = []
        for uid, placements in pods.items():
            self.failures.pop(uid, None)
            if uid in self._cgroups.pods:
                changes += self._changes(topology, uid, placements, pool, all_known)
        return self._write(changes)

    def take_memory(self, uid: str, *placements: Placement) -> bool:
        """Marks a pod that binds any, and says if it ever did: another's may be the kubelet's to set."""
        if uid in self._cgroups.pods and any(each.mems for each in placements):
            self._state.mark(f"{BOUND}.{uid}")
        return f"{BOUND}.{uid}" in self._state.marks

    def free_pods(self, everything: CPUSet) -> None:
        """Makes way for another manager, whose containers the pods' own cpusets would go on confining."""
        if self._cgroups.version == 2:
            written = ((uid, pod, self._cgroups.cpuset(pod)) for uid, pod in self._cgroups.pods.items())
            self._write([self._change(u, pod, cpus, cpus, everything) for u, pod, cpus in written if cpus])

    def welcome(self, online: CPUSet) -> None:
        """cgroup v1 forgets a CPU that goes offline, and doesn't add one that comes online."""
        new, self.welcomed = online - (self.welcomed or online), online
        if new and self._cgroups.version == 1:
            written = (
                (each, self._cgroups.cpuset(each)) for each in (*self._cgroups.tops, *self._cgroups.classes)
            )
            self._write([self._change("", each, had, had, had | new) for each, had in written if had])

    def _changes(
        self, topology: Topology, uid: str, placements: Sequence[Placement], pool: CPUSet, all_known: bool
    ) -> Iterator[_Change]:
        cgroups, pod = self._cgroups, self._cgroups.pods[uid]
        if (above := cgroups.cpuset(pod)) is None:
            return
        children = self._read_children(uid)
        known = {each.demand.container.id: each for each in placements}
        # Without the runtime's word, a new cgroup may be any container whose id is still to be reported.
        awaited = [] if all_known else [each.cpus for each in placements if _is_awaited(each, children)]
        others = CPUSet.union(awaited) or next((each.cpus for each in placements if each.qos == "BE"), pool)
        whole = CPUSet.union(each.cpus for each in placements if not _is_over(each))
        if not (whole and children.keys() <= known.keys()):
            whole |= others
        inherited = above or topology.cpus
        pinned = any(each.pinned for each in placements)
        if cgroups.version == 1:  # where a parent must hold all that its children have
            if not whole <= above:
                yield self._change(uid, pod, above, above, above | whole)
        elif whole != above and (above or not topology.cpus <= whole):
            yield self._change(uid, pod, above, inherited, whole, pinned)
        for container_id, (cgroup, written) in children.items():
            own = known.get(container_id)
            wanted = own.cpus if own else written if awaited and written and written <= others else others
            alone = bool(own and own.pinned)
            if written != wanted and (written or alone or wanted != whole or cgroups.version == 1):
                yield self._change(uid, cgroup, written, written or inherited, wanted, alone)
        if pinned or f"{BOUND}.{uid}" in self._state.marks:
            yield from self._bind(topology, uid, [(children[i][0], known[i]) for i in known if i in children])

    def _read_children(self, uid: str) -> dict[str, tuple[str, CPUSet]]:
        for fresh in (False, True):
            listed = self._cgroups.containers(uid, fresh)
            children = {
                container_id: (cgroup, cpus)
                for container_id, cgroup in listed.items()
                if (cpus := self._cgroups.cpuset(cgroup)) is not None
            }
            if len(children) == len(listed):
                break
        return children

    def _bind(self, topology: Topology, uid: str, running: list[tuple[str, Placement]]) -> Iterator[_Change]:
        if self.take_memory(uid, *(placement for _, placement in running)):
            for cgroup, placement in running:
                written = self._cgroups.cpuset(cgroup, "cpuset.mems")
                wanted = placement.mems or (written and memory_zones(topology))
                if wanted and written not in (None, wanted):
                    yield _Change(
                        uid, self._cgroups.file(cgroup, "cpuset.mems"), NO_CPUS, NO_CPUS, wanted, True
                    )

    def _change(
        self, uid: str, cgroup: str, written: CPUSet, effective: CPUSet, wanted: CPUSet, pinned: bool = False
    ) -> _Change:
        return _Change(uid, self._cgroups.file(cgroup, "cpuset.cpus"), written, effective, wanted, pinned)

    def _write(self, changes: list[_Change]) -> int:
        """Everyone leaves a CPU before anyone enters it, and the pools leave first."""
        if changes:
            self._state.mark(CHANGED)
        for change in sorted(changes, key=lambda change: change.pinned):
            self._set(change, change.effective & change.wanted)
        for change in changes:
            self._set(change, change.wanted)
        return sum(change.written == change.wanted for change in changes)

    def _set(self, change: _Change, cpus: CPUSet) -> None:
        try:
            if cpus and cpus != change.written and self._cgroups.files.write(change.file, _cpulist(cpus)):
                change.written = cpus
        except OSError as error:
            if error.errno != errno.EPERM:  # which is how nsdelegate keeps the agent from its own container
                self.failures[change.uid] = str(error.strerror)
                self.errors += 1


def _is_over(placement: Placement) -> bool:
    container = placement.demand.container
    return container.finished and container.role in ("init", "ephemeral")


def _is_awaited(placement: Placement, children: Mapping[str, object]) -> bool:
    return placement.demand.container.id not in children and not _is_over(placement)
