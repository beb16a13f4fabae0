"""A simulated node whose agent is forked with its imports done."""

import os

from dev.forks import fork, run_corepin
from dev.simulation import SimulatedNode


class ForkedProcess:
    """Owns a forked `corepin`, and has the methods of Popen that the control plane calls."""

    def __init__(self, arguments, env, log):
        log.touch()
        self._process = fork(run_corepin, arguments, env, log)
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join()
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


class ForkedNode(SimulatedNode):
    def start(self, *flags, **env):
        assert not any(name.startswith("PYTHON") for name in env), "use make_node(forked=False)"
        cluster = self.cluster
        log = cluster.folder / f"{self.name}.log"
        cluster.processes[self.name] = ForkedProcess(self.arguments(*flags), cluster.env | env, log)
        return cluster.processes[self.name]
