"""Presents each irqbalance process as a file that holds its banned CPUs. The file's path is its socket.

irqbalance takes one command for each connection, and applies a new ban only at its next scan. A pass never
waits, so a read gives what irqbalance last reported, or else what it has been told and will report soon.
"""

import asyncio
import os
import re
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from corepin.host import files
from corepin.host.masks import parse_mask

POLL_SECONDS = 1.0  # A new process first moves an interrupt after 10 s.
SCANS_TO_SETTLE = 2
_SOCKET = re.compile(r"irqbalance[0-9]+\.sock")
_SETUP = re.compile(r"SLEEP ([0-9]{1,9}) .*BANNED ([0-9a-f,]+)")


@dataclass
class _Process:
    reported: str | None = None  # It is None if the process gives no answer that we understand.
    told: str | None = None  # It is None once the process has reported this ban, or has failed to in time.
    scan_seconds: int = 0
    unsettled_since: float | None = None

    @property
    def state(self) -> tuple[str | None, bool]:
        return self.reported if self.told is None else self.told, self.unsettled_since is None


class IrqBalance(files.Files):
    """Owns what each irqbalance process has reported and has been told. It calls `changed` after a change."""

    def __init__(self, folder: str, changed: Callable[[], None]) -> None:
        self.folder, self._changed = folder, changed
        self._processes: dict[str, _Process] = {}
        self._has_polled = False

    @property
    def sockets(self) -> tuple[str, ...]:
        return tuple(self._processes)

    def read(self, path: str) -> bytes | None:
        ban = self._processes[path].state[0] if path in self._processes else None
        return None if ban is None else ban.encode()

    def write(self, path: str, value: str) -> None:
        try:
            _send(path, f"settings cpus {value or 'NULL'}").close()
        except OSError as error:
            raise OSError(error.errno, f"cannot tell irqbalance at {path}: {error.strerror}") from None
        self._processes[path].told, self._processes[path].unsettled_since = value, time.monotonic()

    def is_settled(self, path: str) -> bool:
        return self._has_polled and (path not in self._processes or self._processes[path].state[1])

    async def run(self, is_needed: Callable[[], bool]) -> None:
        while True:
            if is_needed():
                await self.poll()
            await asyncio.sleep(POLL_SECONDS)

    async def poll(self) -> None:
        before = self._states()
        found = {f"{self.folder}/{name}" for name in files.names(self.folder) if _SOCKET.fullmatch(name)}
        for path in sorted(found.union(self._processes)):
            try:
                self._update(path, await _ask(path, "setup"))
            except BlockingIOError:  # The process is busy, and has other connections waiting.
                pass
            except ConnectionRefusedError, FileNotFoundError:  # The process has ended.
                self._processes.pop(path, None)
            except OSError:
                self._update(path, "")
        self._has_polled = True
        if self._states() != before:
            self._changed()

    def _states(self) -> tuple[bool, dict[str, tuple[str | None, bool]]]:
        return self._has_polled, {path: process.state for path, process in self._processes.items()}

    def _update(self, path: str, reply: str) -> None:
        # A process is unsettled at first, because an earlier agent may just have told it a ban.
        process = self._processes.setdefault(path, _Process(unsettled_since=time.monotonic()))
        setup = _SETUP.match(reply)
        process.reported = str(parse_mask(setup[2])) if setup else None
        process.scan_seconds = int(setup[1]) if setup else process.scan_seconds
        waited = time.monotonic() - (process.unsettled_since or 0)
        if (setup and process.reported == process.told) or waited > SCANS_TO_SETTLE * process.scan_seconds:
            process.told = process.unsettled_since = None


def _send(path: str, command: str) -> socket.socket:
    """Never blocks. irqbalance obeys only a message that carries root's credentials."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    credentials = struct.pack("iII", os.getpid(), os.getuid(), os.getgid())
    try:
        connection.connect(path)
        connection.sendmsg([command.encode()], [(socket.SOL_SOCKET, socket.SCM_CREDENTIALS, credentials)])
    except OSError:
        connection.close()
        raise
    return connection


async def _ask(path: str, command: str) -> str:
    """There is no timeout, because answering a closed connection can end irqbalance with SIGPIPE."""
    reply = b""
    with _send(path, command) as connection, suppress(ConnectionResetError):
        while len(reply) < files.LARGEST and (
            data := await asyncio.get_running_loop().sock_recv(connection, files.LARGEST)
        ):
            reply += data
    return reply.decode(errors="replace")
