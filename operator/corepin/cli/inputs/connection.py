"""The commands' HTTP connections to the API server.

The agent's client is not used here, because importing aiohttp takes longer than a whole run of kubectl.
"""

import asyncio
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from threading import Lock
from typing import Any
from urllib.parse import unquote, urlencode
from urllib.request import getproxies, proxy_bypass

import urllib3

from corepin.kube.client import CONNECT_TIMEOUT, JSON, TIMEOUT, ApiError
from corepin.kube.credentials import Credentials, NoCluster, load

CONNECTIONS = 32


class Connection:
    """Owns the credentials and a pool of connections. Several threads may use it at once."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        """Raises NoCluster."""
        self._choice, self._renewing = (kubeconfig, context), Lock()
        credentials, self._headers = asyncio.run(self._load())
        self.server, self.namespace = credentials.server, credentials.namespace
        self._pool = _pool(credentials)

    async def _load(self) -> tuple[Credentials, dict[str, str]]:
        credentials = await load(*self._choice)
        usual = {"User-Agent": "corepin", "Accept-Encoding": "gzip", "Content-Type": JSON}
        return credentials, usual | await credentials.headers()

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: object = None,
        accept: str = "*/*",
        timeout: float = TIMEOUT,
    ) -> Iterator[bytes]:
        """Yields the answer as it arrives, or raises ApiError. A refused token is renewed once."""
        request, url = f"{method} {path}", self.server + path + (f"?{urlencode(query)}" if query else "")

        def send(headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
            return self._pool.request(
                method,
                url,
                body=None if body is None else json.dumps(body).encode(),
                headers=headers | {"Accept": accept},
                timeout=urllib3.Timeout(total=timeout, connect=CONNECT_TIMEOUT),
                preload_content=False,
            )

        try:
            response = send(used := self._headers)
            if response.status == 401 and (renewed := self._renew(used)) != used:
                response.drain_conn()
                response = send(renewed)
            with response:
                if (status := response.status) >= 300:
                    raise ApiError.of(request, status, response.reason, response.headers, response.read())
                yield from response.stream(2**18, decode_content=True)
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            raise ApiError(f"{request}: {self._describe(error)}") from error

    def _renew(self, refused: dict[str, str]) -> dict[str, str]:
        with self._renewing, suppress(NoCluster):
            if self._headers is refused:  # Otherwise another thread has just loaded them.
                _, self._headers = asyncio.run(self._load())
        return self._headers

    def _describe(self, error: BaseException) -> str:
        """urllib3 wraps the cause several times, and its messages contain the reprs of its objects."""
        if isinstance(error, urllib3.exceptions.MaxRetryError) and error.reason:
            error = error.reason
        cause = error
        while inner := cause.__cause__ or cause.__context__:
            cause = inner
        match error:
            case urllib3.exceptions.ProxyError():
                return f"Cannot connect through the proxy: {cause}"
            case urllib3.exceptions.ConnectTimeoutError() | urllib3.exceptions.SSLError():
                return f"Cannot connect to host {self.server.rpartition('//')[2]}: {cause}"
            case urllib3.exceptions.ReadTimeoutError():
                return "timed out"
        return str(cause)

    def close(self) -> None:
        self._pool.clear()


def _pool(credentials: Credentials) -> urllib3.PoolManager:
    """Uses the kubeconfig's proxy, or else the one that HTTPS_PROXY and NO_PROXY give."""
    scheme, _, address = credentials.server.partition("://")
    usual = None if proxy_bypass(address.partition("/")[0]) else getproxies().get(scheme)
    settings: dict[str, Any] = {
        "maxsize": CONNECTIONS,
        "retries": urllib3.Retry(None, 0, 0, redirect=10, other=0, respect_retry_after_header=False),
        "ssl_context": credentials.tls,
        "cert_reqs": credentials.tls.verify_mode,
        "server_hostname": credentials.tls_server_name,
    }
    # kubectl gives no warning for insecure-skip-tls-verify either.
    urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    if not (proxy := credentials.proxy or usual):
        return urllib3.PoolManager(**settings)
    try:
        login = urllib3.util.parse_url(proxy).auth
        headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
        return urllib3.ProxyManager(proxy, proxy_headers=headers, **settings)
    except ValueError:  # Its message may contain the password.
        raise NoCluster("the proxy's URL must start with http:// or https://, and name a host") from None
