"""The one way through: what is known, to a plan, to the cgroups. It never waits, so it needs no lock."""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from corepin.agent import mode as modes
from corepin.agent.cache import Cache, read_cache
from corepin.agent.enforcer import Enforcer
from corepin.agent.holdings import Holdings
from corepin.agent.inventory import Inventory
from corepin.agent.link import Link
from corepin.agent.load import Load
from corepin.agent.metrics import RECONCILE_SECONDS
from corepin.agent.mode import Mode
from corepin.agent.options import Options
from corepin.agent.policies import Policies
from corepin.host import cpusets, kubelet
from corepin.host.cgroups import Cgroups
from corepin.host.machine import Machine
from corepin.host.nri.courier import Courier
from corepin.host.podresources import PodResources
from corepin.host.state import State
from corepin.qos.classes import Key
from corepin.qos.ledger import Grant
from corepin.qos.planner import Plan, as_it_stands, plan
from corepin.qos.room import Room

log = logging.getLogger(__name__)
OTHER_PLUGIN = "other-plugin"  # the mark of a node where one has been seen


class Reconciler:
    courier: Courier

    def __init__(self, options: Options) -> None:
        """Raises DiscoveryError."""
        self.options, root = options, options.host_root
        self.machine, self.cgroups, self.state = Machine(root), Cgroups(root), State(root)
        self.policies = Policies(options.node_name, options.fallback_policy, lambda _: self.wake())
        self.inventory = Inventory(options.node_name, self.cgroups, self.wake)
        self.link, self.pod_resources = Link(root, self.wake), PodResources(root, self._on_allocations)
        self.holdings, self.load = Holdings(self.cgroups), Load(root, self.cgroups)
        self.enforcer = Enforcer(self.cgroups, self.state)
        self.reconciled: Callable[[], None] = lambda: None
        self.cache, self.mode, self.fault = Cache(), modes.STARTING, ""
        self._recheck: set[str] = set()
        self._woken: asyncio.Handle | None = None
        self._inputs: object = None  # of the plan
        self._recorded: object = None  # what the courier was last sent out for
        self.look_around()
        self.plan = as_it_stands(self._room(), (), {})

    @property
    def knows_pods(self) -> bool:
        return self.inventory.stored.listed or self.link.connected

    def look_around(self) -> None:
        """Reads what sends no word when it changes."""
        before = self.machine.topology.cpus
        self.machine.poll()
        self.policies.poll()
        self.cpu_manager = kubelet.read_cpu_manager(self.options.host_root)
        if self.mode.enforcing and (returned := self.machine.topology.cpus - before):
            self.enforcer.cpusets.welcome(returned)
        self._fenced = self.cgroups.fenced(self.machine.topology.cpus)
        self._cgroup_trouble = self.cgroups.trouble
        if not (self.state.locked or self.options.publish_only) and self.state.lock():
            self.cache = cache = read_cache(self.state.folder)
            self.policies.good, self.policies.node_reserves = cache.policy, cache.node_reserves
            self.inventory.remember(cache.pods)
            self.holdings.grants = {(uid, name): Grant(cpus, mems) for uid, name, cpus, mems in cache.grants}

    def wake(self, *recheck: str) -> None:
        """Reconciles soon, and then also compares these pods with their cgroups."""
        self._recheck.update(recheck)
        self._woken = self._woken or asyncio.get_running_loop().call_soon(self.reconcile)

    def reconcile(self, recheck: Collection[str] = ()) -> None:
        if self._woken:
            self._woken.cancel()
        recheck, self._recheck, self._woken = self._recheck.union(recheck), set(), None
        try:
            with RECONCILE_SECONDS.time():
                self._reconcile(recheck)
            self.fault = ""
        except Exception as error:
            log.exception("reconciling failed, so containers are left as they are")
            self.fault, self.enforcer.placements = f"reconciling failed: {error!r}", {}
        self.reconciled()

    def try_plan(self) -> Plan:
        """The plan that would follow from the inventory as it is. Changes no container."""
        self._refresh()
        return plan(
            self._room(), self.inventory.workloads.values(), self.holdings.grants, self.load.best_effort_size
        )

    def _reconcile(self, recheck: set[str]) -> None:
        room, was = self._room(), self.mode
        self._refresh()
        self.mode = self._decide(room)
        if self.mode.enforcing and not was.enforcing:
            self._take_over(room)
        elif not self.mode.enforcing and self.knows_pods and self.enforcer.has_changed_anything:
            self._withdraw(room)
        if self.mode.reason != was.reason:
            log.info("%s: %s", self.mode.reason, self.mode.message)
        workloads = self.inventory.workloads
        held = self._kubelets() if self.cpu_manager.policy == "static" else None
        inputs = (room, workloads, self.mode, self.load.best_effort_size, held, self.pod_resources.latest)
        if inputs != self._inputs:
            self.plan = self.try_plan() if self.mode.enforcing else self._account(room, held)
            self._inputs = inputs
        if self.mode.enforcing:
            self.holdings.keep(self.plan.grants, workloads)
            self.enforcer.enforce(self.plan, self.load.raises, recheck, self.link.connected)
            left = self.plan.room
            self._record((left.shared, left.best_effort, left.policy, self.plan.grants))

    def _room(self) -> Room:
        return self.policies.room(self.machine.topology, self._fenced)

    def _refresh(self) -> None:
        if self.knows_pods:
            before, changed = self.inventory.workloads, self.inventory.refresh()
            self.holdings.reconsider(changed)
            wants_devices = any(each.devices for workload in changed for each in workload.pod.containers)
            has_some = self.pod_resources.latest.devices or self.cpu_manager.policy == "static"
            if wants_devices or (has_some and before is not self.inventory.workloads):
                self.pod_resources.refresh()

    def _on_allocations(self) -> None:
        self.inventory.give(self.pod_resources.latest.pods)
        self.wake()

    def _decide(self, room: Room) -> Mode:
        enforcement = room.policy.spec.enforcement
        mode = self._obstacle(room)
        self.link.want(
            (enforcement != "cgroup" and not mode) or (mode == modes.UNDOING and not self._is_anothers)
        )
        if mode:
            return mode
        if enforcement == "cgroup" and OTHER_PLUGIN in self.state.marks:
            self.state.unmark(OTHER_PLUGIN)
            self.state.mark(cpusets.CHANGED)
        if OTHER_PLUGIN in self.state.marks:
            return modes.OTHER_PLUGIN
        if self.link.connected:
            return modes.NRI
        if not self.knows_pods or not (self.link.trouble or enforcement == "cgroup"):
            # A change of the way alone is no reason to let go.
            return self.mode if self.knows_pods and self.mode.enforcing else modes.STARTING
        return modes.without_nri(room, self.link.trouble)

    def _obstacle(self, room: Room) -> Mode | None:
        if self.options.publish_only:
            return modes.PUBLISH_ONLY
        if not self.state.locked:
            return modes.OTHER_AGENT
        if not self.policies.usable:
            trouble = self.policies.trouble
            return Mode("BadPolicy", f"{trouble}; mend the policy") if trouble else modes.STARTING
        if room.policy.spec.enforcement == "none":
            return modes.UNDOING if self.enforcer.has_changed_anything else modes.DISABLED
        return modes.obstacle(room, self.cpu_manager, self._cgroup_trouble)

    @property
    def _is_anothers(self) -> bool:
        return self.cpu_manager.policy == "static" or OTHER_PLUGIN in self.state.marks

    def _take_over(self, room: Room) -> None:
        self.cgroups.scan()
        pinned = self.holdings.adopt(room, self.inventory.workloads.values())
        if not self.enforcer.has_changed_anything:
            self.enforcer.claim(pinned, kubelet.read_config(self.options.host_root))

    def _withdraw(self, room: Room) -> None:
        workloads = self.inventory.workloads.values()
        if not (self.mode == modes.UNDOING or self._is_anothers):
            return self.enforcer.stand_down(as_it_stands(room, workloads, self.holdings.grants))
        self.holdings.grants = {}
        self.enforcer.undo(room.topology, workloads, self._is_anothers)
        self._record(modes.UNDOING)
        recorded = self._is_anothers or (not self.courier.busy if self.link.connected else self.link.trouble)
        if recorded and not self.enforcer.failures:
            self.enforcer.finish_undoing()
            self.mode = self._decide(room)
        return None

    def _record(self, state: object) -> None:
        if self.link.connected and state != self._recorded:
            self._recorded = state
            self.courier.send()

    def _kubelets(self) -> Mapping[Key, Grant]:
        """What the kubelet's static policy has given out, by its checkpoint and by its API."""
        held = {key: Grant(cpus) for key, cpus in self.cpu_manager.assignments.items()}
        for uid, workload in self.inventory.workloads.items():
            given = self.pod_resources.latest.pods.get((workload.pod.namespace, workload.pod.name), {})
            held |= {(uid, name): Grant(each.cpus) for name, each in given.items() if each.cpus}
        return held

    def _account(self, room: Room, kubelets: Mapping[Key, Grant] | None) -> Plan:
        if kubelets is not None and (allocatable := self.pod_resources.latest.allocatable_cpus):
            room = replace(
                room, reserved=room.topology.cpus - allocatable, free=allocatable & room.topology.cpus
            )
        return as_it_stands(room, self.inventory.workloads.values(), kubelets or self.holdings.grants)
