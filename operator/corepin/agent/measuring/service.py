"""Answers requests for measurements without holding up the runtime, however often they come."""

import asyncio
import time
from collections.abc import Callable, Generator
from pathlib import Path

from corepin.agent.measuring import metrics
from corepin.agent.measuring.meter import Meter
from corepin.agent.view import AgentView
from corepin.api.usage import Reading

SLICE_SECONDS = 0.001  # The event loop gets a turn after this much work.
SHARE_OF_A_CPU = 0.05  # An answer is reused for so long that measuring takes no more than this.
LEAST_REUSE_SECONDS = 0.5
FORGET_SECONDS = 600  # Prometheus must scrape more often than this to keep a series alive.


class Measurements:
    """Owns the meter and the last answers, and drops them when nobody has asked for a while.

    Its callers must take turns.
    """

    def __init__(self, host_root: Path) -> None:
        self._root = host_root
        self._meter: Meter | None = None
        self._reading: Reading | None = None
        self._answers: dict[Callable[[Reading], object], bytes] = {}
        self._read_at = self._cost = 0.0
        self._expiry: asyncio.Handle | None = None

    async def as_json(self, view: AgentView) -> bytes:
        return await self._answer(view, _json)

    async def as_metrics(self, view: AgentView) -> bytes:
        return await self._answer(view, metrics.render)

    async def _answer(
        self, view: AgentView, render: Callable[[Reading], Generator[None, None, bytes]]
    ) -> bytes:
        if self._expiry:
            self._expiry.cancel()
        self._expiry = asyncio.get_running_loop().call_later(FORGET_SECONDS, self._forget)
        reuse = max(self._cost / SHARE_OF_A_CPU, LEAST_REUSE_SECONDS)
        if not self._reading or time.monotonic() > self._read_at + reuse:
            self._meter = self._meter or Meter(self._root)
            self._answers, self._read_at, self._cost = {}, time.monotonic(), 0
            self._reading = await self._in_slices(self._meter.read(view))
        if render not in self._answers:
            self._answers[render] = await self._in_slices(render(self._reading))
        return self._answers[render]

    async def _in_slices[T](self, steps: Generator[None, None, T]) -> T:
        while True:
            started = time.thread_time()
            try:
                due = time.monotonic() + SLICE_SECONDS
                while time.monotonic() < due:
                    next(steps)
            except StopIteration as done:
                result: T = done.value
                return result
            finally:
                self._cost += time.thread_time() - started
            await asyncio.sleep(0)

    def _forget(self) -> None:
        self._meter, self._reading, self._answers = None, None, {}


def _json(reading: Reading) -> Generator[None, None, bytes]:
    yield
    return reading.model_dump_json(by_alias=True, exclude_defaults=True).encode()
