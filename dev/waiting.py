"""Waiting on a condition, never for a time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def until(condition: Callable[[], T | None], what: str = "", timeout: float = 60, poll: float = 0.02) -> T:
    """The condition's first true value. One that fails on something missing is not true yet."""
    deadline = time.monotonic() + timeout
    while True:
        cause = None
        try:
            if result := condition():
                return result
        except (AssertionError, LookupError, OSError) as error:
            cause = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {timeout:g} s for {what or 'a condition'}") from cause
        time.sleep(poll)
