"""Serves /metrics, /usage, /healthz and /readyz."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from corepin.agent.metrics import render
from corepin.agent.options import Options
from corepin.agent.poller import Poller
from corepin.agent.reporter import Reporter
lazy from corepin.agent.measuring.service import Measurements

STUCK_SECONDS = 30
PAUSE_SECONDS, MOST_WAITING = 0.1, 64


class _Turns:
    """Lets requests through one at a time, with a pause between them, so that a flood costs little."""

    def __init__(self) -> None:
        self._lock, self._waiting = asyncio.Lock(), 0

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        if self._waiting >= MOST_WAITING:
            raise web.HTTPTooManyRequests(headers={"Retry-After": "5"})
        self._waiting += 1
        try:
            await self._lock.acquire()
        finally:
            self._waiting -= 1
        try:
            yield
        finally:
            asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._lock.release)


@asynccontextmanager
async def serving(options: Options, reporter: Reporter, poller: Poller) -> AsyncIterator[None]:
    measurements, turns = cache(lambda: Measurements(options.host_root)), _Turns()

    async def metrics(_: web.Request) -> web.Response:
        async with turns.take():
            measured = await measurements().as_metrics(reporter.view) if reporter.view else b""
            body = render(reporter.view, reporter.publisher.published) + measured
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def usage(_: web.Request) -> web.Response:
        async with turns.take():
            if not (reporter.view and reporter.view.decision.snapshot.pods_known):
                return web.json_response({"message": "the agent doesn't know its pods yet"}, status=503)
            return web.json_response(body=await measurements().as_json(reporter.view))

    async def alive(_: web.Request) -> web.Response:
        """A restart doesn't help when the API server or the runtime fails, so only our own loop counts."""
        return _answer(time.monotonic() - poller.polled_at < STUCK_SECONDS, "the agent is stuck")

    async def ready(_: web.Request) -> web.Response:
        """Readers of the NodeTopology use the pod's readiness to tell whether the status is stale."""
        status = reporter.publisher.published
        return _answer(bool(status and status.holds("Ready")), "the NodeTopology is not current")

    app = web.Application()
    routes = {"/metrics": metrics, "/usage": usage, "/healthz": alive, "/readyz": ready}
    app.add_routes(web.get(path, handler) for path, handler in routes.items())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        if options.metrics_port:
            await web.TCPSite(runner, port=options.metrics_port).start()
        yield
    finally:
        await runner.cleanup()


def _answer(healthy: bool, otherwise: str) -> web.Response:
    return web.Response(text="ok\n" if healthy else f"{otherwise}\n", status=200 if healthy else 503)
