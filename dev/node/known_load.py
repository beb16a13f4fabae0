"""Compares an agent's readings with the scheduler's own accounting of single processes."""

from collections.abc import Callable
from typing import NamedTuple

from corepin.api.usage import ContainerCounters, Reading
from dev.metrics import fetch
from dev.waiting import until


class Accounted(NamedTuple):
    """A process's seconds on a CPU, and in a queue for one."""

    ran: float
    waited: float

    @classmethod
    def parse(cls, schedstat: str) -> Accounted:
        return cls(*(int(nanoseconds) / 1e9 for nanoseconds in schedstat.split()[:2]))


class Bracketed(NamedTuple):
    """A reading, with the accounting from just before and just after it. That holds on a busy machine too."""

    before: dict[str, Accounted]
    reading: Reading
    after: dict[str, Accounted]

    def of(self, pod: str) -> ContainerCounters:
        return {container.pod: container for container in self.reading.containers}[pod]

    def since(self, earlier: Bracketed, process: str, field: str) -> tuple[float, float]:
        """Returns the least and the most that a field can have grown between the two readings."""
        return (
            getattr(self.before[process], field) - getattr(earlier.after[process], field),
            getattr(self.after[process], field) - getattr(earlier.before[process], field),
        )


def read(port: int) -> Reading:
    return Reading.model_validate_json(fetch(port, "/usage"))


def bracketed(port: int, account: Callable[[], dict[str, Accounted]]) -> Bracketed:
    """The agent reuses a reading for a moment, so this waits for a new one."""
    reused = until(lambda: read(port), "a reading").seconds

    def new() -> Bracketed | None:
        found = Bracketed(account(), read(port), account())
        return found if found.reading.seconds != reused else None

    return until(new, "a new reading")
