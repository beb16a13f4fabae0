"""One HTTP session to the API server, for kopf's watches and for our own calls.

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
from corepin.cluster import credentials

NODE_TOPOLOGIES = f"/apis/{API_VERSION}/nodetopologies"
CPU_POLICIES = f"/apis/{API_VERSION}/cpupolicies"
JSON = "application/json"
MERGE_PATCH, JSON_PATCH = "application/merge-patch+json", "application/json-patch+json"
TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=10)


class ApiError(Exception):
    """`status` is the HTTP status, or 0 where there was no answer."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @classmethod
    async def of(cls, response: aiohttp.ClientResponse) -> "ApiError":
        try:
            message = (await response.json(content_type=None))["message"]
        except (ValueError, LookupError, TypeError):
            message = response.reason
        wait = response.headers.get("Retry-After", "")
        what = f"{response.method} {response.url.path}: {response.status} {message}"
        return cls(what, response.status, int(wait) if wait.isdecimal() else 0)


class Client:
    def __init__(self, configuration: Configuration, reload: Callable[[], Awaitable[Configuration]]) -> None:
        self.server = str(configuration.host).rstrip("/")
        self._configuration, self._reload = configuration, reload
        self._tls = RESTClientObject(configuration).ssl_context
        self._session = self.session()

    def session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """A further session with the same credentials, which the caller closes."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls),
            headers={"User-Agent": "corepin"},
            middlewares=(*middlewares, self._authenticate),
            proxy=self._configuration.proxy,
            trust_env=True,
        )

    async def _authenticate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """The library renews only a pod's own token, so the others are read again once they are refused."""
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
                if not response.ok:
                    raise await ApiError.of(response)
                return dict(await response.json())
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise ApiError(f"{method} {path}: {str(error) or 'timed out'}") from error

    async def items(self, path: str, **query: str) -> AsyncIterator[Object]:
        """A whole list, a page at a time."""
        page = await self.call("GET", path, limit="500", **query)
        while True:
            for item in page.get("items") or []:
                yield item
            if not (more := page["metadata"].get("continue")):
                return
            page = await self.call("GET", path, limit="500", **query | {"continue": more})

    async def close(self) -> None:
        await self._session.close()


@asynccontextmanager
async def connect(kubeconfig: str | None = None, context: str | None = None) -> AsyncIterator[Client]:
    """Raises ApiError where there are no credentials."""
    load = partial(credentials.load, kubeconfig, context)
    try:
        client = Client(await load(), load)
    except (credentials.NoCluster, OSError) as error:
        raise ApiError(str(error)) from error
    try:
        yield client
    finally:
        await client.close()
