"""A stand-in for irqbalance's socket. Like the real one, it applies a new ban only at its next scan."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

from corepin import CPUSet


class SimulatedIrqBalance:
    """Owns the ban in force, and the one that it was last told."""

    def __init__(self, configured: CPUSet) -> None:
        self.configured = self.banned = self.told = configured

    def scan(self) -> None:
        self.banned = self.told

    def serve(self, listener: socket.socket) -> None:
        with suppress(OSError):  # The listener has been closed.
            while True:
                with listener.accept()[0] as connection:
                    *command, cpus = connection.recv(16384).decode().split()
                    if command == ["settings", "cpus"]:
                        self.told = self.configured if cpus == "NULL" else CPUSet.parse(cpus)
                    else:
                        connection.sendall(f"SLEEP 3600 BANNED {self.banned.mask:08x}".encode())


@contextmanager
def simulated_irqbalance(root: Path, pid: int, configured: CPUSet) -> Iterator[SimulatedIrqBalance]:
    """Its socket stays behind, as a killed process's does."""
    daemon, folder = SimulatedIrqBalance(configured), root / "run/irqbalance"
    folder.mkdir(parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/irqbalance{pid}.sock")
        listener.listen()
        Thread(target=daemon.serve, args=[listener], daemon=True).start()
        yield daemon
        listener.shutdown(socket.SHUT_RDWR)
