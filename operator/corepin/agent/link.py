"""Staying connected to the runtime for as long as that is wanted."""

import asyncio
import logging
import os
from collections.abc import Callable
from pathlib import Path

from corepin.cluster.backoff import Backoff
from corepin.host.nri.plugin import SOCKET, Plugin, serve
from corepin.host.nri.wire import ProtocolError

log = logging.getLogger(__name__)
FIRST_ATTEMPT_SECONDS = 10  # after which the agent goes on without waiting for it
ABSENT = f"NRI is off: nothing listens at /{SOCKET}"
WHILE_ABSENT = Backoff(first=0.1, longest=0.7)  # containers start unpinned meanwhile
WHILE_BROKEN = Backoff(first=0.1, longest=15)


class Link:
    def __init__(self, host_root: Path, changed: Callable[[], None]) -> None:
        self.socket, self._changed = host_root / SOCKET, changed
        self._wanted = asyncio.Event()
        self._session: asyncio.Task[None] | None = None
        self._delays = iter(WHILE_ABSENT), iter(WHILE_BROKEN)
        self.connected = False
        self.trouble = ""  # why not; with neither, the first attempt is under way
        self.broken = False  # something listens, and doesn't work

    def want(self, wanted: bool) -> None:
        if wanted:
            self._wanted.set()
        elif self._wanted.is_set():
            self._wanted.clear()
            self.connected, self.trouble, self.broken = False, "", False
            if self._session:
                self._session.cancel()

    def synchronized(self) -> None:
        self._delays = iter(WHILE_ABSENT), iter(WHILE_BROKEN)
        self.connected, self.trouble, self.broken = True, "", False

    async def run(self, plugin: Plugin) -> None:
        while True:
            await self._wanted.wait()
            self._session = session = asyncio.create_task(serve(self.socket, plugin))
            try:
                done, _ = await asyncio.wait([session], timeout=FIRST_ATTEMPT_SECONDS)
                if not (done or self.connected):
                    self._fail("the runtime is slow to greet the NRI plugin", broken=True)
                await asyncio.wait([session])
            finally:
                session.cancel()
            plugin.disconnected()
            if session.cancelled() or not self._wanted.is_set():
                continue
            try:
                session.result()
            except (FileNotFoundError, ConnectionRefusedError):
                self._fail(ABSENT, broken=False)
            except (OSError, ProtocolError) as error:
                self._fail(f"NRI failed: {error}", broken=not self.connected)
            await asyncio.sleep(next(self._delays[self.broken]))
            while self.trouble == ABSENT and not os.path.exists(self.socket):  # cheaper than an attempt
                await asyncio.sleep(next(self._delays[False]))

    def _fail(self, trouble: str, broken: bool) -> None:
        if trouble != self.trouble:
            log.info("%s", trouble)
            self.connected, self.trouble, self.broken = False, trouble, broken
            self._changed()
