"""HTTP sessions to the API server, for our own calls and for kopf's watches.

The Kubernetes client finds the credentials. Its generated API classes are not used:
they cost 25 MiB and a second of start-up.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from threading import Lock

lazy import aiohttp  # The commands use only this module's paths and its error.

from corepin.api.base import API_VERSION, Object
from corepin.kube.credentials import Credentials, NoCluster, load

NODE_TOPOLOGIES = f"/apis/{API_VERSION}/nodetopologies"
CPU_POLICIES = f"/apis/{API_VERSION}/cpupolicies"
JSON = "application/json"
MERGE_PATCH, JSON_PATCH = "application/merge-patch+json", "application/json-patch+json"
TIMEOUT, CONNECT_TIMEOUT = 30, 10  # seconds


class ApiError(Exception):
    """`status` is the HTTP status, or 0 if the server did not answer."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @classmethod
    def of(
        cls, request: str, status: int, reason: object, headers: Mapping[str, str], body: bytes
    ) -> ApiError:
        """Describes an HTTP error, in the API server's own words if the body has any."""
        with suppress(ValueError, LookupError, TypeError):
            reason = json.loads(body)["message"]
        wait = headers.get("Retry-After", "")
        return cls(f"{request}: {status} {reason}", status, int(wait) if wait.isdecimal() else 0)


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        async with response:
            request, body = f"{response.method} {response.url.path}", await response.read()
            raise ApiError.of(request, response.status, response.reason, response.headers, body)


class Client:
    """Owns the credentials, and the session for its own calls."""

    def __init__(self, credentials: Credentials, reload: Callable[[], Awaitable[Credentials]]) -> None:
        self.server = credentials.server
        self._credentials, self._reload = credentials, reload
        self._renewing, self._session = Lock(), self.session()

    def session(self, connections: int = 100) -> aiohttp.ClientSession:
        """Opens a session in the running loop. It raises ApiError for an HTTP error. The caller closes it."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._credentials.tls, limit=connections),
            headers={"User-Agent": "corepin"},
            middlewares=(self._authenticate,),
            raise_for_status=_raise_for_status,
            proxy=self._credentials.proxy,
            trust_env=True,
        )

    async def _authenticate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """The library renews only a pod's own token, so we reload other credentials after a 401."""
        request.headers.update(await self._credentials.headers())
        request.server_hostname = self._credentials.tls_server_name
        response = await send(request)
        if response.status == 401:
            await self._renew()
        return response

    async def _renew(self) -> None:
        """Only one reload runs at a time, in any thread, because each removes the others' temporary files."""
        if self._renewing.acquire(blocking=False):
            try:
                with suppress(NoCluster, TimeoutError):
                    self._credentials = await asyncio.wait_for(self._reload(), TIMEOUT)
            finally:
                self._renewing.release()

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = JSON,
        **query: str,
    ) -> Object:
        try:
            async with self._session.request(
                method,
                self.server + path,
                params=query,
                json=body,
                headers={"Content-Type": content_type},
                timeout=aiohttp.ClientTimeout(total=TIMEOUT, sock_connect=CONNECT_TIMEOUT),
            ) as response:
                return dict(await response.json())
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise ApiError(f"{method} {path}: {str(error) or 'timed out'}") from error

    async def pages(self, path: str, size: int, **query: str) -> AsyncIterator[Object]:
        """Yields the pages of one consistent list."""
        while True:
            page = await self.call("GET", path, limit=str(size), **query)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def items(self, path: str, **query: str) -> AsyncIterator[Object]:
        async for page in self.pages(path, 500, **query):
            for item in page.get("items") or []:
                yield item

    async def close(self) -> None:
        await self._session.close()


@asynccontextmanager
async def connect(kubeconfig: str | None = None, context: str | None = None) -> AsyncIterator[Client]:
    """Raises ApiError if there are no credentials."""
    reload = partial(load, kubeconfig, context)
    try:
        client = Client(await reload(), reload)
    except NoCluster as error:
        raise ApiError(str(error)) from error
    try:
        yield client
    finally:
        await client.close()
