"""Bringing the runtime's records up to date after direct writes, so that the writes outlast its own updates.

NRI's call for that, UpdateContainers, takes two of containerd's locks in the opposite order to a pod's start,
and can hang it for good. The reply to Synchronize is safe, so a second plugin connects just to give it.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from pathlib import Path

from corepin.host.nri import api_pb2 as api
from corepin.host.nri.plugin import Plugin, serve
from corepin.host.nri.wire import ProtocolError

log = logging.getLogger(__name__)
QUIET_SECONDS = 1.0  # each update holds up every creation for some 15 ms, so they wait for a lull
LONGEST_WAIT_SECONDS = 3  # for a node may have none
BETWEEN_TRIPS_SECONDS = 0.3
FEWEST_PER_TRIP, MOST_TRIPS = 8, 20


class Courier(Plugin):
    name = "corepin-updates"
    events = (api.REMOVE_POD_SANDBOX,)  # asking for none would mean all

    def __init__(
        self,
        socket: Path,
        outdated: Callable[[str, api.Container], api.Update | None],
        landed: Callable[[], None],
    ) -> None:
        """`outdated` is given a pod's UID and a record. `landed` says that `in_flight` is applied."""
        self._socket, self._outdated, self._landed = socket, outdated, landed
        self._wanted, self._answered = asyncio.Event(), asyncio.Future[None]()
        self._tried: dict[str, api.Update] = {}
        self._quiet_from = 0.0
        self.busy = False
        self.in_flight: set[str] = (
            set()
        )  # pods that the runtime may yet give values that were current a while ago

    def send(self) -> None:
        self.busy = True
        self._wanted.set()
        self.hold()

    def hold(self) -> None:
        self._quiet_from = asyncio.get_running_loop().time() + QUIET_SECONDS

    def synchronize(self, state: api.SynchronizeRequest) -> list[api.Update]:
        self._landed()
        self._wanted.clear()
        self._answered.set_result(None)
        uids = {pod.id: pod.uid for pod in state.pods}
        self.in_flight, updates = set(), list[api.Update]()
        for container in state.containers:
            update = self._outdated(uid := uids.get(container.pod_sandbox_id, ""), container)
            if update and self._tried.get(container.id) != update:
                self._tried[container.id] = update
                self.in_flight.add(uid)
                updates.append(update)
                if len(updates) >= max(FEWEST_PER_TRIP, len(state.containers) // MOST_TRIPS):
                    break
        return updates

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            try:
                await self._round()
            except (OSError, ProtocolError) as error:
                log.warning("the runtime's records are updated after the next change: %s", error)
                self._wanted.clear()
            self._tried.clear()
            self.busy = self._wanted.is_set()
            self._landed()
            self.in_flight = set()

    async def _round(self) -> None:
        """The runtime serves one registration at a time, so each trip shows that the one before is done."""
        loop, connections = asyncio.get_running_loop(), deque[asyncio.Task[None]]()
        try:
            while not connections or self.in_flight:
                latest = loop.time() + LONGEST_WAIT_SECONDS
                while (wait := min(self._quiet_from, latest) - loop.time()) > 0:
                    await asyncio.sleep(wait)
                self._answered = loop.create_future()
                connections.append(trip := asyncio.create_task(serve(self._socket, self)))
                await asyncio.wait((trip, self._answered), return_when=asyncio.FIRST_COMPLETED)
                if not self._answered.done():
                    trip.result()
                if len(connections) > 1:  # closed any sooner, it could lose its reply
                    connections.popleft().cancel()
                await asyncio.sleep(BETWEEN_TRIPS_SECONDS)
        finally:
            for trip in connections:
                trip.cancel()
