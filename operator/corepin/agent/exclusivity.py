"""Tracks whether cpuset partitions hold on this node, and why not."""

from collections.abc import Iterable
from typing import NamedTuple

from corepin.agent.decision import Decision
from corepin.planner.classes import Key
from corepin.planner.plan import Placement
from corepin.topology import CPUSet


class PartitionResult(NamedTuple):
    key: Key
    error: str  # It is empty if the partition was read back as valid.


def why_no_partitions(decision: Decision) -> str:
    """Returns what rules out partitions before any is tried, or ""."""
    wanted = decision.plan.capacity.policy.spec.partitions
    if wanted and not wanted.enabled:
        return "the policy disables partitions"
    return decision.snapshot.host.no_partitions


class PartitionMonitor:
    """Owns which partitions hold. Until one has worked, the last failure stays in `error`."""

    def __init__(self) -> None:
        self._failed: dict[Key, str] = {}
        self.valid: frozenset[Key] = frozenset()
        self._last_error = ""
        self._has_worked = False

    @property
    def error(self) -> str:
        cause = min(self._failed.values(), default="" if self._has_worked else self._last_error)
        return cause and f"the kernel refuses a cpuset partition: {cause}"

    def update(self, results: list[PartitionResult]) -> bool:
        """Returns whether other partitions have failed than before."""
        before, self._failed = self._failed, {key: error for key, error in results if error}
        self.valid = frozenset(key for key, error in results if not error)
        self._last_error = min(self._failed.values(), default=self._last_error)
        self._has_worked = self._has_worked or bool(self.valid)
        return before.keys() != self._failed.keys()

    def unpartitioned(self, pinned: Iterable[Placement], enabled: bool) -> CPUSet:
        """A container that has yet to start counts as a partition. Idle threads can't be part of one."""
        return CPUSet.union(
            placement.idle
            if enabled and placement.qos == "LSE" and placement.request.key not in self._failed
            else placement.held
            for placement in pinned
        )
