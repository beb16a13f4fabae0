"""One piece of advice about one container."""

from math import ceil
from typing import Literal

from corepin.api.base import Model
from corepin.cli.reports.usage import ContainerUsage

Problem = Literal["waits", "throttled", "disturbed", "idle"]
Action = Literal["pin", "unpin", "resize", "burst", "isolate"]
HEADROOM = 2  # A suggested size is this many times the measured need, since a mean hides the peaks.


class Suggestion(Model):
    problem: Problem
    action: Action
    evidence: str
    change: str
    cpus: int | None = None  # the suggested size
    wasted_cpus: int | None = None
    measured: ContainerUsage


def size_for(need: float, step: int = 1) -> int:
    """Returns a number of CPUs that is a multiple of `step`."""
    return max(ceil(need * HEADROOM / step), 1) * step


def percent(share: float) -> str:
    return f"{share:.0%}"


def millicpus(amount: int) -> str:
    return f"{amount}m" if amount % 1000 else str(amount // 1000)
