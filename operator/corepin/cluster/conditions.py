"""The conditions of a NodeTopology."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from corepin.api.base import Object
from corepin.api.node_topology import Condition

LONGEST_MESSAGE = 2000


class Problem(NamedTuple):
    reason: str
    message: str  # the cause and, where it isn't plain, the remedy


def degraded(problems: Sequence[Problem]) -> Condition:
    if not problems:
        return Condition(type="Degraded", status="False", reason="Healthy", message="nothing needs mending")
    message = "; ".join(dict.fromkeys(problem.message for problem in problems))[:LONGEST_MESSAGE]
    return Condition(type="Degraded", status="True", reason=problems[0].reason, message=message)


def ready(blind: str) -> Condition:
    """`blind` says what the agent can't see of the cluster."""
    if blind:
        return Condition(type="Ready", status="False", reason="WatchFailing", message=blind[:LONGEST_MESSAGE])
    return Condition(type="Ready", status="True", reason="Current", message="the status is current")


def stamped(conditions: Iterable[Condition], published: Iterable[Object]) -> list[Condition]:
    """Each keeps its time for as long as its status stays the same."""
    times = {(each["type"], each["status"]): each.get("lastTransitionTime") for each in published}
    now = f"{datetime.now(UTC):%FT%TZ}"
    return [
        each.model_copy(update={"last_transition_time": times.get((each.type, each.status)) or now})
        for each in conditions
    ]
