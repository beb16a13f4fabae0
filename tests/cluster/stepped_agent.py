"""The real agent in the test's own process. It does only the steps that the test asks for."""

import asyncio
import errno

from corepin.agent.options import Options
from corepin.agent.wiring import Agent
from corepin.host import files
from corepin.kube.events import Events
from corepin.nri.connection import ABSENT
from corepin.sources import host

MOST_PASSES = 50


class SteppedAgent:
    """Owns an agent's event loop, and records its Events and its writes. No watch or timer runs."""

    def __init__(self, node, patch, sys_admin=True):
        self.node, self.events, self.messages, self.written = node, [], [], []
        self.faults = {}  # It maps a file to an errno, or to the text that the file reads after any write.
        self._runner, self._write, self.parts = asyncio.Runner(), files.write, None
        patch.setattr(files, "write", self._faulty_write)
        patch.setattr(Events, "post", lambda _, pod, event: self._record(pod, event))
        patch.setattr(host, "_has_capability", lambda _: sys_admin)

    def start(self, without=()):
        """Starts a new agent in place of the last one, which gets no chance to clean up."""
        self._release()
        self.parts = self.call(Agent, Options(self.node.name, self.node.root), None)
        self.sync(without)
        return self

    def close(self):
        self._release()
        self._runner.close()

    def call(self, function, *args):
        async def in_loop():
            return function(*args)

        return self._runner.run(in_loop())

    def list(self, without=()):
        """Gives the informers new lists, except those of the plurals in `without`."""
        for informer in self.parts.informers:
            if informer.plural not in without:
                url = f"{informer.path}?fieldSelector={informer.field_selector}"
                informer.replace(self.node.cluster.get(url)["items"])

    def sync(self, without=()):
        self.list(without)
        self.settle()

    def confirm_undo(self):
        """Gives an undo what it waits for: a new list of pods, and word that NRI is off."""
        self.parts.reconciler.nri.state = ABSENT
        self.parts._sources.pods.confirmed = True
        self.sync()

    def poll(self):
        self.call(self.parts.poller.poll)
        self.settle()

    def audit(self, full=False):
        self.call(self.parts.auditor.audit, full)
        self.settle()

    def poll_irqbalance(self):
        self._runner.run(self.parts.irqbalance.poll())
        self.settle()

    def settle(self):
        """Reconciles until no more is asked for. `status` and `problems` are then what would be published."""
        queue = self.parts.queue
        for _ in range(MOST_PASSES):
            self.call(self.parts.reconciler.reconcile, queue.take())
            if not queue._woken.is_set():
                break
        else:
            raise AssertionError("the agent never comes to rest")
        publication = self.call(self.parts.reporter._describe)
        self.status = publication and publication.status
        self.problems = publication and {problem.reason: problem.message for problem in publication.problems}

    @property
    def view(self):
        return self.parts.reporter.view

    @property
    def mode(self):
        return self.view.decision.mode.reason

    def held(self):
        return {assignment.pod: assignment.cpus for assignment in self.status.assignments}

    def refuse(self, file, code=errno.EPERM):
        self.faults[str(file)] = code

    def _record(self, pod, event):
        self.events.append((pod.name, event.reason))
        self.messages.append(f"{event.reason}: {event.message}")

    def _faulty_write(self, path, value):
        if isinstance(fault := self.faults.get(path, value), int):
            raise OSError(fault, f"cannot write {path}: {errno.errorcode[fault]}")
        self.written.append(path)
        self._write(path, fault)

    def _release(self):
        """A real agent's lock and open files go with its process."""
        if self.parts:
            for _ in range(2):
                self.parts.auditor._files.close_unread()
        if (lock := self.node.root / "var/lib/corepin/lock").exists():
            lock.unlink()
