"""Keeps a mirror of a whole cluster's objects current, a page or an event at a time.

kopf reads a list in one piece, which for thousands of nodes takes many times the memory of the mirror.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any

import aiohttp

from corepin.api.base import Object
from corepin.cluster.backoff import Backoff
from corepin.cluster.client import ApiError, Client
from corepin.cluster.mirror import Mirror

PAGE = 100  # no request is answered while a page is read
WATCH_SECONDS = 60  # bounds how long a connection can be dead unnoticed
_WATCH_TIMEOUT = aiohttp.ClientTimeout(total=WATCH_SECONDS + 15, sock_connect=10)


async def feed(client: Client, mirror: Mirror[Any]) -> None:
    """Runs until cancelled."""
    version, delays = "", iter(Backoff())
    async with client.session() as session:
        while True:
            try:
                version = version or await _list(client, mirror)
                async for event in _events(session, client.server, mirror, version):
                    version, delays = _apply(mirror, event), iter(Backoff())
            except ApiError as error:
                if error.status:  # such as 410: the server no longer has the changes since that version
                    version = ""
                mirror.report(str(error))
                await asyncio.sleep(max(next(delays), error.retry_after))
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                mirror.report(str(error) or "timed out")
                await asyncio.sleep(next(delays))


async def _list(client: Client, mirror: Mirror[Any]) -> str:
    """Returns the version to watch from."""
    gone, query = set(mirror.items), {"limit": str(PAGE), "fieldSelector": mirror.field_selector}
    while True:
        page = await client.call("GET", mirror.path, **query)
        for body in page.get("items") or []:
            mirror.put(body)
            gone.discard(body["metadata"]["uid"])
        if not (more := page["metadata"].get("continue")):
            break
        query["continue"] = more
    for uid in gone:
        mirror.remove(uid)
    mirror.listed = True
    return str(page["metadata"]["resourceVersion"])


async def _events(
    session: aiohttp.ClientSession, server: str, mirror: Mirror[Any], version: str
) -> AsyncIterator[Object]:
    query = {
        "watch": "true",
        "allowWatchBookmarks": "true",
        "resourceVersion": version,
        "fieldSelector": mirror.field_selector,
        "timeoutSeconds": str(WATCH_SECONDS),
    }
    async with session.get(server + mirror.path, params=query, timeout=_WATCH_TIMEOUT) as response:
        if not response.ok:
            raise await ApiError.of(response)
        mirror.report("")
        rest = b""
        async for chunk in response.content.iter_any():  # aiohttp's lines are too short for a large object
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                yield json.loads(line)


def _apply(mirror: Mirror[Any], event: Object) -> str:
    """Returns the version to go on from."""
    kind, body = event["type"], event["object"]
    if kind == "ERROR":
        raise ApiError(body.get("message", "the watch failed"), body.get("code", 500))
    if kind == "DELETED":
        mirror.remove(body["metadata"]["uid"])
    elif kind != "BOOKMARK":
        mirror.put(body)
    return str(body["metadata"]["resourceVersion"])
