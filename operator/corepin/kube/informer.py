"""A local cache of one kind of API object, kept current by lists and watch events.

Lists, events and the replies to our own writes can overtake each other. Their resource versions put
them in order, so old data never replaces newer data.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable

from corepin.api.base import Object
from corepin.kube.client import Client

log = logging.getLogger(__name__)
PAGE_SIZE = 5  # A page is in memory several times over, and one pod can have 256 KiB of annotations.


class Informer[T]:
    """Owns what `read` returns for each object, and never keeps the object itself.

    It calls `changed` with the UID of an item that was added, changed or removed. It calls `changed`
    with "" after a whole list, and when `error` changes.
    """

    def __init__(
        self,
        api_version: str,
        plural: str,
        read: Callable[[Object], T],
        changed: Callable[[str], None],
        field_selector: str = "",
    ) -> None:
        self.api_version, self.plural, self.field_selector = api_version, plural, field_selector
        self._read, self._changed = read, changed
        self.items: dict[str, T] = {}  # The keys are UIDs.
        self.synced = False  # Until the first whole list, `items` may be incomplete.
        self.error = ""  # While the watch fails, this says why, and `items` may be out of date.
        self.list_version = 0  # This is the resource version of the last whole list.
        self._versions: dict[str, int] = {}  # These items are newer than that list.
        self._last_deleted = ("", 0)  # The reply to a write can arrive just after the object's deletion.
        self._listing = asyncio.Lock()
        self._seen_while_listing: dict[str, int] = {}  # This includes deletions.

    @property
    def group_path(self) -> str:
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}"

    @property
    def path(self) -> str:
        return f"{self.group_path}/{self.plural}"

    @property
    def only(self) -> T | None:
        """The item, if the selector names one object. While that is being recreated, the new one."""
        return next(reversed(self.items.values()), None)

    def apply(self, event: Object) -> None:
        """Applies a watch event that adds, modifies or deletes an object."""
        body = event["object"]
        if event["type"] == "DELETED":
            self.remove(body["metadata"]["uid"], _version(body))
        else:
            self.put(body)

    def put(self, body: Object) -> None:
        uid, version = body["metadata"]["uid"], _version(body)
        deleted_uid, deleted_version = self._last_deleted
        if (uid != deleted_uid or version >= deleted_version) and self._accept(uid, version):
            for item in self._read_all([body]).values():
                self._store(uid, item)

    def remove(self, uid: str, version: int = 0) -> None:
        if self._accept(uid, version):
            self._versions.pop(uid, None)
            self._last_deleted = (uid, version)
            self._drop(uid)

    def replace(self, bodies: Iterable[Object]) -> None:
        """Replaces all items with these objects, whatever their resource versions."""
        self._commit(self._read_all(bodies), 0, {})

    async def refresh(self, client: Client, page_size: int = PAGE_SIZE) -> None:
        """Makes `items` at least as new as the API server was at the time of the call.

        Raises ApiError, and then changes nothing. `error` is about the watch, so it stays as it is.
        """
        async with self._listing:
            self._seen_while_listing.clear()
            items: dict[str, T] = {}
            async for page in client.pages(self.path, page_size, fieldSelector=self.field_selector):
                items |= self._read_all(page.pop("items") or [])
                version = _version(page)
            # Versions from before the list don't count, because restoring etcd sets them back.
            newer = {uid: seen for uid, seen in self._seen_while_listing.items() if seen > version}
            self._commit(items, version, newer)

    def reset(self) -> None:
        """Call it when the watch ends for a while, since `items` then goes out of date."""
        self.synced = False

    def set_error(self, error: str) -> None:
        if error != self.error:
            self.error = error
            log.warning("watching %s: %s", self.plural, error or "working again")
            self._changed("")

    def _accept(self, uid: str, version: int) -> bool:
        """Records the version, unless it is out of date. A change without a version is always accepted."""
        if not version:
            return True
        if version <= self.list_version or version < self._versions.get(uid, 0):
            return False
        self._versions[uid] = version
        if self._listing.locked():
            self._seen_while_listing[uid] = version
        return True

    def _read_all(self, bodies: Iterable[Object]) -> dict[str, T]:
        """An object that can't be read keeps its previous item, if it has one."""
        items = {}
        for body in bodies:
            uid = body["metadata"]["uid"]
            try:
                items[uid] = self._read(body)
            except ValueError as error:
                log.warning("skipping %s %s: %s", self.plural, body["metadata"].get("name"), error)
            # Reusing an equal item keeps a second list from doubling the memory.
            if uid in self.items and (uid not in items or items[uid] == self.items[uid]):
                items[uid] = self.items[uid]
        return items

    def _commit(self, items: dict[str, T], version: int, newer: dict[str, int]) -> None:
        """Applies a whole list, except to the objects in `newer`."""
        self.list_version, self._versions, self._last_deleted = version, newer, ("", 0)
        for uid, item in items.items():
            if uid not in newer:
                self._store(uid, item)
        for uid in self.items.keys() - items.keys() - newer.keys():
            self._drop(uid)
        self.synced = True
        self._changed("")

    def _store(self, uid: str, item: T) -> None:
        if uid not in self.items or self.items[uid] != item:
            self.items[uid] = item
            self._changed(uid)

    def _drop(self, uid: str) -> None:
        if uid in self.items:
            del self.items[uid]
            self._changed(uid)


def _version(body: Object) -> int:
    return int(body["metadata"].get("resourceVersion") or 0)
