"""The host's files for interrupts, workqueues and power."""

import os

from corepin.host import files
from corepin.host.irqbalance import IrqBalance

INTERRUPTS = "proc/irq"
DEFAULT_AFFINITY = f"{INTERRUPTS}/default_smp_affinity"
WORKQUEUE_MASK = "sys/devices/virtual/workqueue/cpumask"


class Tunables(files.Files):
    """Keeps no file open, because a node can have thousands of interrupts."""

    def __init__(self, root: str, irqbalance: IrqBalance) -> None:
        self.root, self.irqbalance = root, irqbalance
        self._sockets, self._workqueue_mask = f"{irqbalance.folder}/", f"{root}/{WORKQUEUE_MASK}"

    @property
    def mounted(self) -> bool:
        return os.path.isdir(f"{self.root}/{INTERRUPTS}")

    def read(self, path: str) -> bytes | None:
        if path.startswith(self._sockets):
            return self.irqbalance.read(path)
        if path == self._workqueue_mask:  # The file itself leaves out the CPUs of isolated partitions.
            return files.read(f"{path}_requested") or files.read(path)
        return files.read(path)

    def write(self, path: str, value: str) -> None:
        (self.irqbalance.write if path.startswith(self._sockets) else files.write)(path, value)

    def is_settled(self, path: str) -> bool:
        """A file that can't be read may come back with our value, as an offline CPU's governor does."""
        if path.startswith(self._sockets):
            return self.irqbalance.is_settled(path)
        return self.read(path) is not None or (self.mounted and not os.path.exists(path))
