"""HTTP sessions to the API server, for our own calls and for kopf's watches.

The Kubernetes client finds the credentials. Its generated API classes are not used:
they cost 25 MiB and a second of start-up.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, cast

import aiohttp
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from corepin.api.base import API_VERSION, Object
from corepin.kube import credentials

NODE_TOPOLOGIES = f"/apis/{API_VERSION}/nodetopologies"
CPU_POLICIES = f"/apis/{API_VERSION}/cpupolicies"
JSON = "application/json"
MERGE_PATCH, JSON_PATCH = "application/merge-patch+json", "application/json-patch+json"
TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=10)


class ApiError(Exception):
    """`status` is the HTTP status, or 0 if the server did not answer."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @classmethod
    async def of(cls, response: aiohttp.ClientResponse) -> ApiError:
        try:
            message = (await response.json(content_type=None))["message"]
        except ValueError, LookupError, TypeError:
            message = response.reason
        wait = response.headers.get("Retry-After", "")
        what = f"{response.method} {response.url.path}: {response.status} {message}"
        return cls(what, response.status, int(wait) if wait.isdecimal() else 0)


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        async with response:
            raise await ApiError.of(response)


class Client:
    """Owns the credentials, and the session for its own calls."""

    def __init__(self, configuration: Configuration, reload: Callable[[], Awaitable[Configuration]]) -> None:
        self.server = str(configuration.host).rstrip("/")
        self._configuration, self._reload = configuration, reload
        self._tls = RESTClientObject(configuration).ssl_context
        self._session = self.session()

    def session(self, connections: int = 100) -> aiohttp.ClientSession:
        """Opens a session in the running loop. It raises ApiError for an HTTP error. The caller closes it."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, limit=connections),
            headers={"User-Agent": "corepin"},
            middlewares=(self._authenticate,),
            raise_for_status=_raise_for_status,
            proxy=self._configuration.proxy,
            trust_env=True,
        )

    async def _authenticate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """The library renews only a pod's own token, so we reload other credentials after a 401."""
        for setting in cast(Mapping[str, Any], await self._configuration.auth_settings()).values():
            request.headers[setting["key"]] = setting["value"].strip()
        request.server_hostname = self._configuration.tls_server_name
        response = await send(request)
        if response.status == 401:
            with suppress(credentials.NoCluster):
                self._configuration = await self._reload()
        return response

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
                timeout=TIMEOUT,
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
    load = partial(credentials.load, kubeconfig, context)
    try:
        client = Client(await load(), load)
    except (credentials.NoCluster, OSError) as error:
        raise ApiError(str(error)) from error
    try:
        yield client
    finally:
        await client.close()
