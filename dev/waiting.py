"""Waits for a condition instead of sleeping for a fixed time."""

import time
from collections.abc import Callable


def until[T](
    condition: Callable[[], T | None], what: str = "", timeout: float = 60, poll: float | None = None
) -> T:
    """Polls the condition and returns its first true value.

    An AssertionError, LookupError or OSError from the condition means that it is not true yet.
    Without `poll`, the pause grows from 20 to 100 ms, because each poll may cost a request.
    """
    start = time.monotonic()
    while True:
        cause = None
        try:
            if result := condition():
                return result
        except (AssertionError, LookupError, OSError) as error:
            cause = error
        waited = time.monotonic() - start
        if waited > timeout:
            raise TimeoutError(f"still waiting after {timeout:g} s for {what or 'a condition'}") from cause
        time.sleep(min(max(waited / 4, 0.02), 0.1) if poll is None else poll)
