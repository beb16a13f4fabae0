"""Runs the real agent in a forked process, with short timers and a state disk that can be made to fail."""

import errno
import os
import sys
from itertools import repeat
from multiprocessing.process import BaseProcess
from pathlib import Path
from unittest.mock import patch

from corepin.agent.main import main
from corepin.agent.options import Options
from dev.forks import fork
from dev.soak.kernel import SoakNode

REPLACED = {
    "corepin.agent.poller.POLL_SECONDS": 0.05,
    "corepin.agent.audit.AUDIT_SECONDS": 0.15,
    "corepin.sources.policy.API_PATIENCE_SECONDS": 0.5,
    "corepin.nri.connection.POD_LIST_SECONDS": 0.5,
    "corepin.kube.backoff.Backoff.__iter__": lambda _: repeat(0.05),
    # Plain files need no capability, so a seed does the same for root and for other users.
    "corepin.sources.host._has_capability": lambda _: True,
}
DISK_EVENTS = ("open", "os.mkdir", "os.remove", "os.rename", "os.utime")


class AgentProcess:
    """Owns the agent's process, its log, and the file whose presence makes its state disk fail."""

    def __init__(self, node: SoakNode, kubeconfig: Path) -> None:
        self._node, self._kubeconfig = node, kubeconfig
        self._process: BaseProcess | None = None
        self._starts = 0
        self.overrides: dict[str, object] = {}  # The next start replaces these names too.
        self.log, self.disk_fault = node.root / "agent.log", node.root / "disk-fails"
        self.log.touch()

    @property
    def pod(self) -> str:
        """Each start has a name of its own, which shows whose status is published."""
        return f"corepin/agent-{self._starts}"

    @property
    def has_crashed(self) -> bool:
        return bool(self._process and not self._process.is_alive())

    def start(self) -> None:
        if not self._process:
            self._starts += 1
            options = Options(self._node.name, self._node.root, agent_pod=self.pod)
            self._process = fork(_run, options, self._kubeconfig, self.log, self.disk_fault, self.overrides)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self._process = None


def _run(
    options: Options, kubeconfig: Path, log: Path, disk_fault: Path, overrides: dict[str, object]
) -> None:
    state = str(options.state_folder)

    def fail_writes(event: str, arguments: tuple[object, ...]) -> None:
        if event in DISK_EVENTS and str(arguments[0]).startswith(state) and disk_fault.exists():
            flags = arguments[-1]
            if event != "open" or (isinstance(flags, int) and flags & os.O_ACCMODE):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    os.environ["KUBECONFIG"] = str(kubeconfig)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    for name, value in (REPLACED | overrides).items():
        patch(name, value).start()
    sys.addaudithook(fail_writes)
    main(options)
