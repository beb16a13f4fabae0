"""The extender's HTTP server."""

from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from corepin.api.base import describe
from corepin.scheduler.cache import SchedulerCache
from corepin.scheduler.extender import Extender, Unready
from corepin.scheduler.protocol import Binding, Candidates, Message

LARGEST_REQUEST = 16 * 2**20  # This is enough for about a thousand Node objects.


def application(cache: SchedulerCache, extender: Extender) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text=cache.unready or "ok", status=503 if cache.unready else 200)

    app = web.Application(client_max_size=LARGEST_REQUEST)
    app.router.add_post("/filter", _handler(Candidates, extender.filter))
    app.router.add_post("/prioritize", _handler(Candidates, extender.prioritize))
    app.router.add_post("/bind", _handler(Binding, extender.bind))
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    return app


def _handler[M: Message](message: type[M], verb: Callable[[M], Awaitable[object]]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            return web.json_response(await verb(message.model_validate_json(await request.read())))
        except ValidationError as error:
            raise web.HTTPBadRequest(text=describe(error)) from None
        except Unready as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None

    return handle
