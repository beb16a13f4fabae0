"""A synchronous client for any object of the Kubernetes API."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote as escape

from corepin.api.base import Object
from corepin.cli.inputs.connection import CONNECTIONS, Connection
from corepin.cli.inputs.json_stream import array_items
from corepin.cli.progress import progress
from corepin.kube.client import JSON, ApiError

PAGE_SIZE, SHORT_LIST = 500, 100
_TABLE = f"{JSON};as=Table;g=meta.k8s.io;v=v1"


class ApiClient:
    """Owns one command's connection, and the threads for requests that run at the same time."""

    def __init__(self, connection: Connection, namespace: str | None) -> None:
        self._connection, self._threads = connection, ThreadPoolExecutor(CONNECTIONS)
        self.server, self.namespace = connection.server, namespace or connection.namespace or "default"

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
                return b"".join(self._connection.request("GET", path, timeout=timeout))
            except ApiError as error:
                return error

        return zip(paths, self.concurrently(attempt, paths.values()), strict=True)

    def concurrently[T, R](self, call: Callable[[T], R], arguments: Iterable[T]) -> Iterator[R]:
        """Works like `map`, for calls that make requests."""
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
        """Yields one consistent list. Only one page is in memory at a time."""
        done = 0
        with progress(path.rpartition("/")[2]) as show:
            while True:
                page = self._page(path, query, JSON, PAGE_SIZE)
                yield from (items := page.get("items") or [])
                if not (token := page["metadata"].get("continue")):
                    return
                query["continue"] = token
                show(done := done + len(items), _total(page, done))

    def scan(self, path: str, **query: str) -> Iterator[Object]:
        """Like `stream`, for a list with one object for each node.

        A long list comes from the API server's cache, which may be a moment behind. That costs the server a
        quarter of the time, but it can't be paged, so it doesn't suit a list of all pods.
        """
        return self._scan(path, query, JSON, "items")

    def names(self, path: str) -> Iterator[str]:
        """Scans the table that kubectl prints, which is far smaller than the objects."""
        return (row["cells"][0] for row in self._scan(path, {"includeObject": "None"}, _TABLE, "rows"))

    def _scan(self, path: str, query: dict[str, str], accept: str, field: str) -> Iterator[Object]:
        page = self._page(path, query, accept, SHORT_LIST)
        if not page["metadata"].get("continue"):
            yield from page.get(field) or []
            return
        chunks = self._connection.request("GET", path, query | {"resourceVersion": "0"}, accept=accept)
        with progress(path.rpartition("/")[2]) as show:
            try:
                for done, item in enumerate(array_items(chunks, field)):
                    if done % SHORT_LIST == 0:
                        show(done, _total(page, SHORT_LIST))
                    yield item
            except ValueError as error:
                raise ApiError(f"GET {path}: {error}") from None

    def _page(self, path: str, query: dict[str, str], accept: str, size: int) -> Object:
        chunks = self._connection.request("GET", path, query | {"limit": str(size)}, accept=accept)
        return _parse(f"GET {path}", chunks)


def _total(page: Object, done: int) -> int | None:
    """The API server doesn't count the rest of a list that has a selector."""
    left: int | None = page["metadata"].get("remainingItemCount")
    return left and done + left


def _parse(request: str, chunks: Iterable[bytes]) -> Object:
    try:
        return dict(json.loads(b"".join(chunks)))
    except ValueError, TypeError:
        raise ApiError(f"{request}: the answer is not a JSON object, so this is no API server") from None
