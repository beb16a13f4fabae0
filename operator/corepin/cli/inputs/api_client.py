"""A synchronous client for any object of the Kubernetes API."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote as escape

from corepin.api.base import Object
from corepin.cli.inputs.connection import CONNECTIONS, Connection
from corepin.cli.progress import progress
from corepin.kube.client import JSON, ApiError

PAGE_SIZE = 500
_TABLE = f"{JSON};as=Table;g=meta.k8s.io;v=v1"


class ApiClient:
    """Owns one command's connection, and the threads for requests that run at the same time."""

    def __init__(self, connection: Connection, namespace: str) -> None:
        self._connection, self._threads = connection, ThreadPoolExecutor(CONNECTIONS)
        self.server, self.namespace = connection.server, namespace

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._connection.close()

    def get(self, path: str, name: str = "") -> Object:
        path = f"{path}/{escape(name, safe='')}".rstrip("/")
        return _parse(f"GET {path}", self._connection.request("GET", path))

    def get_each[Key](
        self, paths: Mapping[Key, str], timeout: float
    ) -> Iterator[tuple[Key, bytes | ApiError]]:
        """GETs the paths concurrently, and yields each one's body or error in their order.

        A path may have a query. Each request fails with the status 0 after `timeout` seconds of silence.
        """

        def attempt(path: str) -> bytes | ApiError:
            try:
                return self._connection.request("GET", path, timeout=timeout)
            except ApiError as error:
                return error

        return zip(paths, self.concurrently(attempt, paths.values()), strict=True)

    def concurrently[T, R](self, call: Callable[[T], R], arguments: Iterable[T]) -> Iterator[R]:
        """Works like `map`. The calls may make single requests, but not lists, which need a thread too."""
        return self._threads.map(call, arguments, buffersize=16 * CONNECTIONS)

    def find(self, path: str, name: str) -> Object | None:
        try:
            return self.get(path, name) if name else None
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def post(self, path: str, body: Object) -> Object:
        return _parse(f"POST {path}", self._connection.request("POST", path, body=body))

    def items(self, path: str, **query: str) -> list[Object]:
        return list(self.stream(path, **query))

    def stream(self, path: str, **query: str) -> Iterator[Object]:
        """Only one page is in memory at a time."""
        return self._list(path, query, JSON, "items")

    def names(self, path: str) -> Iterator[str]:
        """Asks for the table that kubectl prints, which is far smaller than the objects."""
        return (row["cells"][0] for row in self._list(path, {"includeObject": "None"}, _TABLE, "rows"))

    def _list(self, path: str, query: dict[str, str], accept: str, field: str) -> Iterator[Object]:
        """Yields one consistent list. The next page is fetched while the caller works on this one."""

        def fetch(token: str = "") -> bytes:
            paging = {"limit": str(PAGE_SIZE)} | ({"continue": token} if token else {})
            return self._connection.request("GET", path, query | paging, accept=accept)

        page, done = _parse(f"GET {path}", fetch()), 0
        with progress(path.rpartition("/")[2]) as show:
            while token := page["metadata"].get("continue"):
                following, left = (
                    self._threads.submit(fetch, token),
                    page["metadata"].get("remainingItemCount"),
                )
                done += len(page.get(field) or [])
                show(done, left and done + left)
                yield from page.pop(field, None) or []
                page = _parse(f"GET {path}", following.result())
            yield from page.get(field) or []


def _parse(request: str, body: bytes) -> Object:
    try:
        return dict(json.loads(body))
    except ValueError, TypeError:
        raise ApiError(f"{request}: the answer is not a JSON object, so this is no API server") from None
