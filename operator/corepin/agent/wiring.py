"""Builds the agent's parts, and gives each only the others that it needs."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from typing import Any

from corepin.agent.assignments import AssignmentStore
from corepin.agent.audit import Auditor
from corepin.agent.checkpoint import Checkpoint
from corepin.agent.decider import Decider
from corepin.agent.enforcer import Enforcer
from corepin.agent.options import Options
from corepin.agent.plugin import Plugin
from corepin.agent.poller import POLL_SECONDS, Poller
from corepin.agent.reconciler import Reconciler
from corepin.agent.reporter import Reporter
from corepin.agent.snapshot import Sources
from corepin.agent.starts import StartTracker
from corepin.agent.takeover import Takeover
from corepin.agent.tuner import Tuner
from corepin.agent.undo import Undo
from corepin.agent.usage_controller import UsageController
from corepin.agent.work_queue import WorkQueue
from corepin.apply.engine import TUNING, Engine
from corepin.apply.journal import Journal, boot_id
from corepin.host.cgroups import Cgroups
from corepin.host.irqbalance import IrqBalance
from corepin.host.lock import try_lock
from corepin.host.open_files import OpenFiles
from corepin.host.tunables import Tunables
from corepin.host.watcher import Watcher
from corepin.kube.client import Client
from corepin.kube.informer import Informer
from corepin.kube.watch import watch
from corepin.nri.connection import NRIConnection
from corepin.nri.other_plugin import OtherPlugin
from corepin.nri.records import Records
from corepin.planner.accumulator import Assignment
from corepin.sources.devices import PodResources
from corepin.sources.dra import DRASource
from corepin.sources.handover import Handover
from corepin.sources.host import HostSource
from corepin.sources.pods import PodStore
from corepin.sources.policy import PolicySource

Job = Coroutine[Any, Any, None]


class Agent:
    """Owns all the parts. Only `main` and tests hold it."""

    def __init__(self, options: Options, client: Client) -> None:
        """Raises DiscoveryError."""
        self._options, self._client, root = options, client, options.host_root
        self.queue = queue = WorkQueue()
        self._watcher = Watcher()
        cgroups, open_files = Cgroups(root), OpenFiles(self._watcher)
        journal = Journal(options.state_folder, boot_id(root))
        sockets = options.irqbalance_folder or root / "run/irqbalance"
        self.irqbalance = IrqBalance(str(sockets), partial(queue.wake, TUNING))
        tunables = Tunables(str(root).rstrip("/"), self.irqbalance)
        self.reporter = Reporter(options, client)

        pods = PodStore(options.node_name, cgroups, queue.wake)
        policy = PolicySource(options.node_name, options.fallback_policy, queue.wake)
        self.informers: list[Informer[Any]] = [
            pods.informer,
            policy.policies,
            policy.nodes,
            self.reporter.publisher.topologies,
        ]
        nri = NRIConnection(root, self._terminating_pods, queue.wake)
        devices, usage = PodResources(root, queue.wake), UsageController(root, cgroups)
        self._sources = Sources(
            HostSource(root, cgroups),
            policy,
            pods,
            nri,
            devices,
            DRASource(options.node_name, root, queue.wake),
            usage,
            Handover(),
            journal,
            options.publish_only,
        )

        self._assignments, other_plugin = AssignmentStore(), OtherPlugin(journal)
        decider = Decider(self._sources, self._assignments, Takeover(cgroups, journal), other_plugin)
        engine, records = Engine(journal, open_files, tunables), Records(journal)
        self._tuner = Tuner(engine, journal, tunables)
        self._enforcer, self._starts = (
            Enforcer(cgroups, engine, journal, options.agent_pod),
            StartTracker(cgroups),
        )
        self.reconciler = Reconciler(
            decider,
            self._enforcer,
            self._tuner,
            engine,
            Undo(journal, engine, records, pods),
            self._assignments,
            self._starts,
            nri,
            usage,
            queue,
            self.reporter.update,
        )
        urgent = partial(self.reconciler.reconcile, backlog=0)
        self._plugin = Plugin(
            pods.runtime,
            records,
            other_plugin,
            self._starts,
            cgroups,
            devices,
            self._sources.dra,
            decider,
            queue,
            urgent,
            lambda: self.reporter.was_enforcing() or self._sources.handover.is_pending,
        )
        self.poller = Poller(self._sources, decider, self._assignments, queue)
        self.auditor = Auditor(cgroups, engine, journal, open_files, self._tuner, queue)
        self._has_lock = options.publish_only or self._take_lock()
        queue.wake()

    def jobs(self) -> list[Job]:
        """These run until the agent is told to stop."""
        return [
            self._wait_for_lock(),
            self.queue.run(self.reconciler.reconcile),
            self.poller.run(),
            self.auditor.run(),
            self.auditor.follow(self._watcher),
            self.irqbalance.run(lambda: self._tuner.is_needed),
            watch(self._client, self.informers),
            self._sources.pods.confirm(self._client),
            self._sources.devices.run(),
            self._sources.dra.watch_slices(self._client),
            self._sources.dra.read_claims(self._client),
            self._sources.nri.run(self._plugin),
            self.reporter.watch_resource_topologies(),
            self.reporter.publisher.run(),
            self.reporter.events.run(),
        ]

    async def stop(self) -> None:
        """No agent may follow, so no quota may stay raised. Pinned containers keep their CPUs."""
        self._sources.usage.stop()
        self.reconciler.reconcile(backlog=2**31)
        await self.reporter.announce_stop()

    def _terminating_pods(self) -> list[str] | None:
        pods = self._sources.pods.terminating()
        return pods if pods or all(informer.synced or informer.error for informer in self.informers) else None

    async def _wait_for_lock(self) -> None:
        while not self._has_lock:
            await asyncio.sleep(POLL_SECONDS)
            self._has_lock = self._take_lock()

    def _take_lock(self) -> bool:
        """The state folder is read only with the lock held, since another agent may be writing it before."""
        if not try_lock(self._options.state_folder):
            return False
        checkpoint = Checkpoint.load(self._options.state_folder)
        self._sources.journal.load()
        self._sources.policy.restore(checkpoint.policy, checkpoint.node_reserves)
        self._sources.pods.restore(checkpoint.pods)
        self._sources.handover.restore(checkpoint.kubelet)
        assignments = {(uid, name): Assignment(*sets) for uid, name, *sets in checkpoint.assignments}
        self._assignments.restore(assignments, checkpoint.repacked)
        self._enforcer.restore(checkpoint.known_cpus)
        self._starts.restore(checkpoint.started_pinned)
        self.reporter.restore(checkpoint)
        self.queue.wake()
        return True
