"""Cgroup files that are read often stay open, because opening one costs far more than reading it."""

import os
import resource
from contextlib import suppress

from corepin.host import files
from corepin.host.watcher import Watcher

MOST_OPEN = 2048  # Each takes a page of kernel memory. Any further files are opened for each read.


class OpenFiles(files.Files):
    """Owns the file descriptors. With a watcher, it has every open file watched."""

    def __init__(self, watcher: Watcher | None = None) -> None:
        allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._most = min(MOST_OPEN, allowed // 3)  # Sockets and the usage counters need descriptors too.
        self._watcher = watcher
        self._open: dict[str, int] = {}
        self._unread: set[str] = set()

    def read(self, path: str) -> bytes | None:
        """Returns what is at the path now, or None if it can't be read."""
        self._unread.discard(path)
        content = self._read_again(path) if path in self._open else None
        return self._open_and_read(path) if content is None else content

    def close_unread(self) -> None:
        """Closes the files that were not read since the last call."""
        for path in self._unread:
            self._close(path)
        self._unread = set(self._open)

    def _close(self, path: str) -> None:
        if self._watcher:
            self._watcher.remove(path)
        os.close(self._open.pop(path))

    def _read_again(self, path: str) -> bytes | None:
        """Reading a removed cgroup's file fails. An ordinary file that was replaced has no link left."""
        file = self._open[path]
        try:
            if os.fstat(file).st_nlink:
                return os.pread(file, files.LARGEST, 0)
        except OSError:
            pass
        self._close(path)
        return None

    def _open_and_read(self, path: str) -> bytes | None:
        if len(self._open) >= self._most:
            return files.read(path)
        with suppress(OSError):
            self._open[path] = os.open(path, os.O_RDONLY)
            if self._watcher:
                self._watcher.add(path)
            return self._read_again(path)
        return None
