"""All that the status, Events, the checkpoint and metrics may see of the agent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from corepin.agent.decision import Decision
from corepin.agent.enforcer import Enforced
from corepin.agent.tuning_report import Tuned
from corepin.planner.accumulator import Assignment
from corepin.planner.classes import Key


class Counters(NamedTuple):
    repairs: int
    write_errors: int
    nri_timeouts: int
    share_pool_load: float


@dataclass(frozen=True)
class AgentView:
    decision: Decision
    enforced: Enforced
    tuned: Tuned
    assignments: Mapping[Key, Assignment]  # The plan shows the kubelet's instead, while that is in charge.
    repacked: frozenset[Key]
    started_pinned: Mapping[str, bool]
    started_unpinned: frozenset[Key]
    error: str
    counters: Counters = field(compare=False)  # Only metrics show these, so a change publishes nothing.
