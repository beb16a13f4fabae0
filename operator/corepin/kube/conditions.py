"""The conditions of a NodeTopology."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from corepin.api.base import Object
from corepin.api.node_topology import Condition

LONGEST_MESSAGE = 2000


class Problem(NamedTuple):
    reason: str
    message: str  # It gives the cause, and the remedy if that isn't obvious.


def degraded(problems: Sequence[Problem]) -> Condition:
    if not problems:
        return Condition(type="Degraded", status="False", reason="Healthy", message="nothing needs repair")
    message = "; ".join(dict.fromkeys(problem.message for problem in problems))[:LONGEST_MESSAGE]
    return Condition(type="Degraded", status="True", reason=problems[0].reason, message=message)


def ready(watch_error: str) -> Condition:
    if watch_error:
        return not_ready("WatchFailing", watch_error)
    return Condition(type="Ready", status="True", reason="Current", message="the status is current")


def not_ready(reason: str, message: str) -> Condition:
    return Condition(type="Ready", status="False", reason=reason, message=message[:LONGEST_MESSAGE])


def with_transition_times(conditions: Iterable[Condition], published: Iterable[Object]) -> list[Condition]:
    """A condition keeps its published transition time until its status changes."""
    times = {(old["type"], old["status"]): old.get("lastTransitionTime") for old in published}
    now = f"{datetime.now(UTC):%FT%TZ}"
    return [
        new.model_copy(update={"last_transition_time": times.get((new.type, new.status)) or now})
        for new in conditions
    ]
