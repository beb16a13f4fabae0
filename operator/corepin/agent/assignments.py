"""The exclusive CPUs that containers hold from one plan to the next."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from corepin.planner.accumulator import Assignment
from corepin.planner.classes import ClassifiedPod, ContainerRequest, Key

SETTLING_SECONDS = 5  # For this long a new container can still be moved to its devices.


class _Origin(NamedTuple):
    time: float
    device_zones: frozenset[int]  # These were known when the assignment was made.


class AssignmentStore:
    """Owns the current assignments, when this agent made each, and which of them were repacked."""

    def __init__(self) -> None:
        self.current: Mapping[Key, Assignment] = {}
        self.moved: frozenset[Key] = frozenset()
        self._origins: dict[Key, _Origin] = {}  # An adopted assignment has none.

    def restore(self, assignments: Mapping[Key, Assignment], moved: frozenset[Key]) -> None:
        self.replace(assignments)
        self.moved = moved

    def move(self, key: Key, assignment: Assignment) -> None:
        self.current, self.moved = {**self.current, key: assignment}, self.moved | {key}

    def replace(self, assignments: Mapping[Key, Assignment]) -> None:
        self.current, self._origins = assignments, {}

    def to_keep(self, pods: Mapping[str, ClassifiedPod]) -> Mapping[Key, Assignment]:
        """Leaves out a new assignment whose container's devices turn out to be elsewhere."""
        misplaced = {key for key in self._origins if self._is_misplaced(_request(pods, key))}
        return {key: old for key, old in self.current.items() if key not in misplaced}

    def commit(self, assignments: Mapping[Key, Assignment], pods: Mapping[str, ClassifiedPod]) -> None:
        new = assignments.keys() - self.to_keep(pods).keys()
        self._origins = {key: origin for key, origin in self._origins.items() if key in assignments}
        for request in filter(None, (_request(pods, key) for key in new)):
            self._origins[request.key] = _Origin(time.monotonic(), request.container.device_zones)
        self.current, self.moved = assignments, frozenset(assignments.keys() & self.moved)

    def is_new(self, key: Key) -> bool:
        return key in self._origins and time.monotonic() - self._origins[key].time < SETTLING_SECONDS

    def _is_misplaced(self, request: ContainerRequest | None) -> bool:
        if not request or not (zones := request.container.device_zones):
            return False
        movable = not request.container.id or self.is_new(request.key)
        return movable and zones != self._origins[request.key].device_zones


def _request(pods: Mapping[str, ClassifiedPod], key: Key) -> ContainerRequest | None:
    exclusive = pods[key[0]].exclusive if key[0] in pods else ()
    return next((request for request in exclusive if request.key == key), None)
