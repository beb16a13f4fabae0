"""The exclusive CPUs that containers hold from one plan to the next."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from corepin.api.base import NO_CPUS
from corepin.api.pod import Device
from corepin.planner.accumulator import Assignment
from corepin.planner.classes import ClassifiedPod, ContainerRequest, Key

SETTLING_SECONDS = 5  # For this long a new container can still be moved to its devices.


class _Origin(NamedTuple):
    time: float  # This is when the assignment was made, or its container was created if that was later.
    is_created: bool
    devices: tuple[Device, ...]  # These were known when the assignment was made.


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
        """Empties the assignments that are to be made again, which puts them ahead of waiting containers."""
        return {**self.current, **dict.fromkeys(self._outdated(pods), Assignment(NO_CPUS))}

    def commit(self, assignments: Mapping[Key, Assignment], pods: Mapping[str, ClassifiedPod]) -> None:
        made = assignments.keys() - (self.current.keys() - self._outdated(pods))
        self._origins = {key: origin for key, origin in self._origins.items() if key in assignments}
        uncreated = (key for key, origin in self._origins.items() if not origin.is_created)
        for request in filter(None, [_request(pods, key) for key in made.union(uncreated)]):
            old, is_created = self._origins.get(request.key), bool(request.container.id)
            since = old.time if old and old.is_created >= is_created else time.monotonic()
            devices = old.devices if old and request.key not in made else request.devices
            self._origins[request.key] = _Origin(since, is_created, devices)
        self.current, self.moved = assignments, frozenset(assignments.keys() & self.moved)

    def is_new(self, key: Key) -> bool:
        return key in self._origins and time.monotonic() - self._origins[key].time < SETTLING_SECONDS

    def _outdated(self, pods: Mapping[str, ClassifiedPod]) -> set[Key]:
        """Returns the new assignments whose devices have become known since they were made.

        Such an assignment may have kept a container that has yet to start from its own devices.
        """
        movable = [
            request
            for key in self._origins
            if (request := _request(pods, key)) and request.devices
            if not self._origins[key].is_created or self.is_new(key)
        ]
        outdated = {
            request.key for request in movable if request.devices != self._origins[request.key].devices
        }
        return outdated and outdated | {request.key for request in movable if not request.container.id}


def _request(pods: Mapping[str, ClassifiedPod], key: Key) -> ContainerRequest | None:
    exclusive = pods[key[0]].exclusive if key[0] in pods else ()
    return next((request for request in exclusive if request.key == key), None)
