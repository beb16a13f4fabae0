"""Keeps the NRI plugin registered while that is wanted, and never registers while a pod is terminating.

A registration waits for every container that is stopping, and the runtime starts no container meanwhile.
"""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from corepin.kube.backoff import Backoff
from corepin.nri.session import Dropped, Handler, Session
from corepin.nri.wire import ProtocolError

log = logging.getLogger(__name__)
SOCKET = "run/nri/nri.sock"
SLOW_SECONDS = 10  # After this long without Synchronize, the agent goes on through cgroups.
POD_LIST_SECONDS = 5  # Without the API server for this long, the last known pods count.
POLL_SECONDS = 0.1
WHILE_ABSENT = Backoff(first=0.1, longest=0.7)  # It is short, because containers start unpinned meanwhile.
WHILE_FAILING = Backoff(first=0.1, longest=15)
BETWEEN_RESYNCS = Backoff(first=0.5, longest=300)


class NRIState(NamedTuple):
    phase: Literal["connecting", "connected", "postponed", "absent", "failing"]
    cause: str = ""

    @property
    def connected(self) -> bool:
        return self.phase == "connected"


CONNECTING, CONNECTED = NRIState("connecting"), NRIState("connected")
ABSENT = NRIState("absent", f"NRI is off: nothing listens at /{SOCKET}")
SLOW = NRIState("failing", "the runtime has not synchronized the NRI plugin; a container may be stopping")


class NRIConnection:
    """Owns the socket, the delays between attempts and `state`. It calls `changed` when that changes."""

    def __init__(
        self, host_root: Path, terminating: Callable[[], list[str] | None], changed: Callable[[], None]
    ) -> None:
        """`terminating` names the pods that are shutting down, or gives None while it can't tell yet."""
        self._socket, self._terminating, self._changed = host_root / SOCKET, terminating, changed
        self._wanted = asyncio.Event()
        self._attempt: asyncio.Task[None] | None = None
        self._resync: asyncio.TimerHandle | None = None
        self._resync_delays = iter(BETWEEN_RESYNCS)
        self._reset_delays()
        self.state = CONNECTING
        self.timeouts = 0

    def want(self, wanted: bool, resync: bool = False) -> None:
        """With `resync`, the plugin registers again, ever more slowly, until that is no longer asked for."""
        if wanted:
            self._wanted.set()
        elif self._wanted.is_set():
            self._wanted.clear()
            self._disconnect()
        if not resync:
            if self._resync:
                self._resync.cancel()
            self._resync, self._resync_delays = None, iter(BETWEEN_RESYNCS)
        elif self.state.connected and not self._resync:
            self._resync = asyncio.get_running_loop().call_later(next(self._resync_delays), self._reconnect)

    async def run(self, handler: Handler) -> None:
        while True:
            await self._wanted.wait()
            self._attempt = attempt = asyncio.create_task(self._connect(handler))
            try:
                await asyncio.wait([attempt])
            finally:
                attempt.cancel()
            handler.disconnected()
            if attempt.cancelled() or not self._wanted.is_set():
                continue
            try:
                attempt.result()
                continue
            except FileNotFoundError, ConnectionRefusedError:
                self._enter(ABSENT)
            except (OSError, ProtocolError) as error:
                self.timeouts += isinstance(error, Dropped)
                # A connection that worked and then ended is a restart of the runtime, or a late answer.
                state = NRIState("absent" if self.state.connected else "failing", f"NRI failed: {error}")
                self._enter(state, logging.WARNING)
            await asyncio.sleep(next(self._delays[self.state.phase]))
            while self.state == ABSENT and not os.path.exists(self._socket):  # An attempt costs more.
                await asyncio.sleep(next(self._delays["absent"]))

    async def _connect(self, handler: Handler) -> None:
        """Returns only if it had to postpone the registration, once that may go ahead."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + POD_LIST_SECONDS
        while self._terminating() is None and loop.time() < deadline:
            await asyncio.sleep(POLL_SECONDS / 5)
        # Connecting takes no lock in the runtime, and shows whether NRI is on at all.
        reader, writer = await asyncio.open_unix_connection(self._socket, limit=2**20)
        with closing(writer):
            if not self._terminating():
                slow = loop.call_later(SLOW_SECONDS, self._enter, SLOW, logging.WARNING)
                try:
                    await Session(handler, lambda: self._on_synchronize(slow)).serve(reader, writer)
                finally:
                    slow.cancel()
        while pods := self._terminating():
            why = "registering the NRI plugin would hold up every container's start"
            self._enter(NRIState("postponed", f"{why} while the pod {min(pods)} is terminating"))
            await asyncio.sleep(POLL_SECONDS)

    def _on_synchronize(self, slow: asyncio.TimerHandle) -> None:
        slow.cancel()
        self._reset_delays()
        self._enter(CONNECTED)

    def _reconnect(self) -> None:
        self._resync = None
        if self.state.connected and not self._terminating():
            self._disconnect()

    def _disconnect(self) -> None:
        self.state = CONNECTING
        if self._attempt:
            self._attempt.cancel()

    def _reset_delays(self) -> None:
        self._delays = {"absent": iter(WHILE_ABSENT), "failing": iter(WHILE_FAILING)}

    def _enter(self, state: NRIState, level: int = logging.INFO) -> None:
        if state != self.state:
            if state.cause:
                log.log(level, "%s", state.cause)
            self.state = state
            self._changed()
