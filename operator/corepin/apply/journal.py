"""What corepin has changed on this node and must put back. It is on disk before the change is made.

A pod's original values follow from the pod, which may be resized meanwhile, so for a pod the journal keeps
only a mark: an empty file `marks/KIND.UID`. For a file of the host it keeps the content, until the
next boot.
"""

import json
import logging
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from corepin.host import files
from corepin.topology import sysfs

log = logging.getLogger(__name__)
ORIGINALS = "originals.json"
BOOT_ID = "proc/sys/kernel/random/boot_id"


class Original(NamedTuple):
    value: str
    substitute: str | None
    ours: list[str]  # Any other content is someone else's change, and replaces `value`.
    owner: str


def boot_id(host_root: Path) -> str:
    """The chart doesn't mount this file, because a container's own /proc has the host's value."""
    return sysfs.read(f"{host_root}/{BOOT_ID}") or sysfs.read(f"/{BOOT_ID}")


class Journal:
    """Owns the marks and the originals. Whatever can't be written stays in memory until `flush` succeeds."""

    def __init__(self, folder: Path, boot: str) -> None:
        self._folder, self._boot = folder, boot
        self.marks: frozenset[str] = frozenset()
        self.originals: dict[str, Original] = {}  # by path
        self._stored_marks: set[str] = set()
        self._stored_originals: dict[str, Original] = {}
        self.loaded = False
        self.error = ""

    def load(self) -> None:
        """Call it with the node's lock held. Nothing is written before."""
        self.loaded = True
        self._stored_marks = set(files.names(f"{self._folder}/marks"))
        self.marks |= self._stored_marks
        try:
            stored = json.loads((self._folder / ORIGINALS).read_bytes())
            self._stored_originals = {path: Original(*fields[:4]) for path, fields in stored["files"].items()}
            if stored["boot"] == self._boot:  # A reboot has reset the files.
                self.originals = dict(self._stored_originals)
        except FileNotFoundError:
            pass
        except (OSError, ValueError, TypeError, AttributeError, KeyError) as error:
            log.warning("%s can't be read, so the files that it lists stay as they are: %s", ORIGINALS, error)

    def mark(self, *names: str) -> None:
        if not self.marks.issuperset(names):
            self.marks = self.marks.union(names)
            self.flush()

    def unmark(self, *names: str) -> None:
        if not self.marks.isdisjoint(names):
            self.marks = self.marks.difference(names)
            self.flush()

    def is_stored(self, name: str) -> bool:
        return name in self._stored_marks

    def marked_pods(self, kind: str) -> set[str]:
        return {name.removeprefix(f"{kind}.") for name in self.marks if name.startswith(f"{kind}.")}

    def retain_pods(self, uids: Collection[str]) -> None:
        """Drops the marks of all other pods."""
        self.unmark(*(name for name in self.marks if "." in name and name.partition(".")[2] not in uids))

    def set_original(self, path: str, original: Original | None) -> None:
        """The change reaches the disk with the next `flush`, since a pass can make thousands."""
        if original:
            self.originals[path] = original
        else:
            self.originals.pop(path, None)

    def store_originals(self) -> bool:
        """Returns whether they are on disk."""
        self.flush()
        return self.originals == self._stored_originals

    def flush(self) -> None:
        if not self.loaded:
            return
        try:
            self._flush_marks()
            self._flush_originals()
            self.error = ""
        except OSError as error:
            self.error = f"cannot keep state on the host: {error}"

    def _flush_marks(self) -> None:
        folder = self._folder / "marks"
        for name in self.marks - self._stored_marks:
            os.makedirs(folder, exist_ok=True)
            (folder / name).touch()
            self._stored_marks.add(name)
        for name in self._stored_marks - self.marks:
            (folder / name).unlink(missing_ok=True)
            self._stored_marks.remove(name)

    def _flush_originals(self) -> None:
        if self.originals == self._stored_originals:
            return
        if self.originals:
            stored = {"boot": self._boot, "files": self.originals}
            files.replace(self._folder / ORIGINALS, json.dumps(stored).encode())
        else:
            (self._folder / ORIGINALS).unlink(missing_ok=True)
        self._stored_originals = dict(self.originals)
