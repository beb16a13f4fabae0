"""CFS quotas: removed for pinned containers, raised for bursting ones, and put back afterwards.

The kernel refuses a burst above the quota and, on v1, a quota above the parent's. Each write heeds both.
"""

import math
import sys
from collections.abc import Collection, Mapping
from typing import NamedTuple

from corepin.api.pod import Pod
from corepin.host.cgroups import Cgroups
from corepin.host.state import State

CHANGED = "quota"  # the mark of a pod whose quotas we have changed
SMALLEST_QUOTA = 1000  # µs


class Raise(NamedTuple):
    """What a bursting container has now, as shares of its limit."""

    limit: int  # that the shares were worked out for
    quota: float
    burst: float


class Bandwidth(NamedTuple):
    quota: float  # µs in each period; infinite where there is none
    period: int
    burst: int | None  # None on a kernel without


def quota_of(limit: float, period: int) -> int:
    """As the kubelet works it out, from thousandths of a CPU."""
    return max(int(limit * period // 1000), SMALLEST_QUOTA)


class Quotas:
    def __init__(self, cgroups: Cgroups, state: State) -> None:
        self._cgroups, self._state = cgroups, state
        self.failures: dict[str, str] = {}  # by pod
        self.errors = 0
        self.lacks_burst = False

    def changed(self, uid: str) -> bool:
        return f"{CHANGED}.{uid}" in self._state.marks

    def mark(self, uid: str) -> None:
        """A quota that is missing is put back only in a marked pod: the kubelet may be setting none."""
        if uid in self._cgroups.pods:
            self._state.mark(f"{CHANGED}.{uid}")

    def apply(self, pod: Pod, pinned: Collection[str], raises: Mapping[str, Raise]) -> None:
        """Both are by container name."""
        self.failures.pop(pod.uid, None)
        if pod.uid not in self._cgroups.pods or not (pinned or raises or self.changed(pod.uid)):
            return
        children = self._cgroups.containers(pod.uid)
        limited = [each for each in pod.containers if each.limit and each.id in children]
        # The kubelet's own writes would be refused if they met a raised quota.
        resizing = any(
            each.next_limit or (each.name in raises and raises[each.name].limit != each.limit)
            for each in limited
        )
        wanted, extra, bursts = {}, 0.0, 0.0
        for each in limited:
            raised = raises.get(each.name) or Raise(each.limit, 1, 0)
            limit = each.limit * (1 if resizing else raised.quota)
            burst = min(each.limit, each.next_limit or each.limit) * raised.burst
            for own in self._cgroups.layers(children[each.id]):
                wanted[own] = (math.inf, 0.0) if each.name in pinned else (limit, burst)
            extra, bursts = extra + limit - each.limit, bursts + burst
        above, cgroup = _pod_limit(pod, pinned), self._cgroups.pods[pod.uid]
        if above:
            wanted[cgroup] = (above + extra, min(bursts, above) if above < math.inf else 0)
        steps = [
            step for each, (limit, burst) in wanted.items() if (step := self._step(pod, each, limit, burst))
        ]
        if steps and steps[-1][0] == cgroup and steps[-1][2].quota > steps[-1][1].quota:
            steps.insert(0, steps.pop())  # a pod grows before its containers, and shrinks after them
        try:
            for step in steps:
                self.mark(pod.uid)
                self._write(*step)
        except OSError as error:
            self.failures[pod.uid] = str(error.strerror)
            self.errors += 1
            return
        if not (pinned or raises) and pod.object_uid:
            self._state.unmark(f"{CHANGED}.{pod.uid}")

    def limits(self, uid: str, container_id: str) -> bool:
        """Whether that container has a quota now."""
        cgroup = self._cgroups.container(uid, container_id)
        now = self.read(cgroup) if cgroup else None
        return now is not None and now.quota < math.inf

    def read(self, cgroup: str) -> Bandwidth | None:
        names = ["cpu.max"] if self._cgroups.version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        # Read first, or a cgroup that vanishes meanwhile would look like a kernel without burst.
        burst = self._cgroups.read(cgroup, self._burst_file)
        try:
            quota, period = b" ".join(self._cgroups.read(cgroup, name) or b"" for name in names).split()
            limit = math.inf if quota in (b"max", b"-1") else int(quota)
            return Bandwidth(limit, int(period), None if burst is None else int(burst or 0))
        except ValueError:
            return None  # it is gone

    def _step(
        self, pod: Pod, cgroup: str, limit: float, burst: float
    ) -> tuple[str, Bandwidth, Bandwidth] | None:
        now = self.read(cgroup)
        if not now or (now.quota == math.inf and not self.changed(pod.uid)):
            return None
        if burst:
            self.lacks_burst = now.burst is None
        quota = limit if limit == math.inf else quota_of(limit, now.period)
        wanted = Bandwidth(quota, now.period, None if now.burst is None else int(burst * now.period // 1000))
        return None if wanted == now else (cgroup, now, wanted)

    def _write(self, cgroup: str, now: Bandwidth, wanted: Bandwidth) -> None:
        writes = []
        if wanted.quota != now.quota and self._cgroups.version == 2:
            writes.append(("cpu.max", f"{'max' if wanted.quota == math.inf else wanted.quota} {now.period}"))
        elif wanted.quota != now.quota:
            writes.append(("cpu.cfs_quota_us", str(-1 if wanted.quota == math.inf else wanted.quota)))
        if wanted.burst != now.burst:
            writes.insert(
                0 if (wanted.burst or 0) < (now.burst or 0) else 1, (self._burst_file, str(wanted.burst))
            )
        for name, value in writes:
            self._cgroups.files.write(self._cgroups.file(cgroup, name), value)

    @property
    def _burst_file(self) -> str:
        return "cpu.max.burst" if self._cgroups.version == 2 else "cpu.cfs_burst_us"


def _pod_limit(pod: Pod, pinned: Collection[str]) -> float:
    """0 leaves the pod's quota alone: it has none, or the API server hasn't said what it is."""
    limits = [each.limit or math.inf for each in pod.containers if each.role != "ephemeral"]
    # Unless a pod-level limit is what holds its other containers.
    if pinned and sum(limits) <= (pod.limit or sys.maxsize):
        return math.inf
    return pod.cgroup_limit if pod.object_uid else 0
