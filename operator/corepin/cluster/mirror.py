"""What the API server last said of one kind of object."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from corepin.api.base import Object

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(eq=False)
class Mirror(Generic[T]):
    """Keeps only what `read` makes of each object, and calls `changed` with the UID when that differs."""

    api_version: str
    plural: str
    read: Callable[[Object], T]
    changed: Callable[[str], None]
    field_selector: str = ""
    items: dict[str, T] = field(default_factory=dict)  # by UID
    listed: bool = False  # until then `items` is partial
    trouble: str = ""  # why it may be out of date

    @property
    def group_path(self) -> str:
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}"

    @property
    def path(self) -> str:
        return f"{self.group_path}/{self.plural}"

    @property
    def only(self) -> T | None:
        """For a selector that names one object. While it is being made again, the new one."""
        return next(reversed(self.items.values()), None)

    def put(self, body: Object) -> None:
        uid = body["metadata"]["uid"]
        try:
            item = self.read(body)
        except ValueError as error:
            log.warning("skipping %s %s: %s", self.plural, body["metadata"].get("name"), error)
            return
        if uid not in self.items or self.items[uid] != item:
            self.items[uid] = item
            self.changed(uid)

    def remove(self, uid: str) -> None:
        if uid in self.items:
            del self.items[uid]
            self.changed(uid)

    def replace(self, bodies: Iterable[Object]) -> None:
        """Takes a whole list, which is the only news of a deletion that the watch missed."""
        gone = set(self.items)
        for body in bodies:
            self.put(body)
            gone.discard(body["metadata"]["uid"])
        for uid in gone:
            self.remove(uid)
        self.listed = True
        self.changed("")

    def report(self, trouble: str) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            log.warning("watching %s: %s", self.plural, trouble or "working again")
            self.changed("")
