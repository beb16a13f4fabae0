"""Keeps mirrors current through kopf, and restarts kopf when it gives up.

Only `on.event` is used: kopf's other handlers put finalizers and annotations on users' pods.
"""

import asyncio
import logging
import signal
from collections.abc import Callable, Sequence
from typing import Any

import aiohttp
import kopf

from corepin.cluster.backoff import Backoff
from corepin.cluster.client import ApiError, Client
from corepin.cluster.mirror import Mirror

log = logging.getLogger(__name__)
STEADY_SECONDS = 60  # after which a failure of kopf's counts as the first
CANCELLATIONS = 5


async def watch(client: Client, mirrors: Sequence[Mirror[Any]], stop: Callable[[], None]) -> None:
    """Runs until cancelled. `stop` is called on SIGTERM and SIGINT, whose handlers kopf replaces."""
    loop, delays = asyncio.get_running_loop(), iter(Backoff())
    while True:
        started = loop.time()
        try:
            await _run_kopf(client, mirrors, stop)
        except ApiError as error:
            for mirror in mirrors:
                mirror.report(mirror.trouble or str(error))
        except Exception as error:
            log.warning("kopf stopped, and is started again: %r", error)
        if loop.time() - started > STEADY_SECONDS:
            delays = iter(Backoff())
        await asyncio.sleep(next(delays))


async def _run_kopf(client: Client, mirrors: Sequence[Mirror[Any]], stop: Callable[[], None]) -> None:
    served = await _served(client, mirrors)
    registry, settings = kopf.OperatorRegistry(), _settings()
    for mirror in served:
        _register(registry, settings, mirror)
    async with client.session(_Listener(served)) as session:

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            return kopf.AiohttpSession(server=client.server, aiohttp_session=session)

        # Not kopf.operator(): on its way out it cancels every task in the loop, NRI's among them.
        tasks = [
            *await kopf.spawn_tasks(registry=registry, settings=settings, clusterwide=True, standalone=True)
        ]
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        if len(served) < len(mirrors):
            tasks.append(asyncio.create_task(_until_more_are_served(client, mirrors, len(served))))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await _cancel(tasks)
            # When one of its watchers fails, kopf leaves the others running.
            await _cancel(
                [task for task in asyncio.all_tasks() if task.get_name().startswith("watcher for ")]
            )
        for task in done:
            if not task.cancelled():
                task.result()


async def _cancel(tasks: Sequence[asyncio.Future[Any]]) -> None:
    """kopf can swallow a cancellation, and one of its tasks that won't end must not keep us from watching."""
    for _ in range(CANCELLATIONS):
        if running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=1)


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.process.ultimate_exiting_timeout = None  # or a restart of kopf would later kill the process
    settings.networking.error_backoffs = Backoff()
    settings.networking.connect_timeout = 10
    settings.networking.request_timeout = 120
    settings.queueing.idle_timeout = 0.5  # each object has a task for this long after its last event
    settings.queueing.exit_timeout = 0.5
    return settings


def _register(registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings, mirror: Mirror[Any]) -> None:
    # Naming the group keeps kopf's discovery away from aggregated APIs, which may be broken.
    group, _, version = mirror.api_version.rpartition("/")
    if mirror.field_selector:
        settings.watching.field_selectors[group, version, mirror.plural] = mirror.field_selector

    @kopf.on.event(group, version, mirror.plural, registry=registry, id=mirror.plural)
    async def on_event(event: kopf.RawEvent, **_: Any) -> None:
        if event["type"] == "DELETED":
            mirror.remove(event["object"]["metadata"]["uid"])
        elif event["type"]:  # the items of a list, which have no type, came through the listener
            mirror.put(dict(event["object"]))


class _Listener:
    """Overhears kopf's requests for what its handlers are never told: where a list ends, and what fails."""

    def __init__(self, mirrors: Sequence[Mirror[Any]]) -> None:
        self._mirrors = mirrors

    async def __call__(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        mirror = next((each for each in self._mirrors if request.url.path.endswith(each.path)), None)
        try:
            response = await send(request)
            if response.status == 401:
                # kopf would throw the session away, although it renews its own token.
                raise aiohttp.ClientConnectionError(await ApiError.of(response))
        except aiohttp.ClientError as error:
            if mirror:
                mirror.report(str(error))
            raise
        if mirror:
            if response.ok and "watch" not in request.url.query:
                mirror.replace((await response.json()).get("items") or [])
            mirror.report("" if response.ok else str(await ApiError.of(response)))
        return response


async def _served(client: Client, mirrors: Sequence[Mirror[Any]]) -> list[Mirror[Any]]:
    """kopf looks for its resources only once, and says nothing of those that it doesn't find."""
    plurals = {}
    for path in {mirror.group_path for mirror in mirrors}:
        try:
            plurals[path] = {resource["name"] for resource in (await client.call("GET", path))["resources"]}
        except ApiError as error:
            if error.status != 404:
                raise
    served = [mirror for mirror in mirrors if mirror.plural in plurals.get(mirror.group_path, ())]
    for mirror in set(mirrors) - set(served):
        mirror.report(f"the CRD {mirror.plural}.{mirror.api_version.partition('/')[0]} is not installed")
    return served


async def _until_more_are_served(client: Client, mirrors: Sequence[Mirror[Any]], count: int) -> None:
    for delay in Backoff(first=0.5):
        await asyncio.sleep(delay)
        if len(await _served(client, mirrors)) != count:
            return
