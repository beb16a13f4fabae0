"""Everything that follows a plan and needn't hold up a container: Events, the cache and what is published."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from corepin.agent import mode as modes
from corepin.agent.announcer import Announcer
from corepin.agent.cache import FILE, Cache
from corepin.agent.reconciler import Reconciler
from corepin.api.base import Object
from corepin.api.node_topology import Status
from corepin.cluster import nrt
from corepin.cluster.client import Client
from corepin.cluster.conditions import Problem, ready
from corepin.cluster.events import Events
from corepin.cluster.node import Node
from corepin.cluster.publisher import Publication, Publisher
from corepin.host import kubelet
from corepin.qos.report import report
from corepin.qos.suppression import narrow

QUIET_SECONDS, LONGEST_WAIT_SECONDS = 0.02, 0.15  # containers that start together go first


class Reporter:
    def __init__(self, agent: Reconciler, client: Client) -> None:
        self._agent = agent
        self.events = Events(client, agent.options.node_name)
        self.publisher = Publisher(client, agent.options.node_name, self._describe)
        self._announcer: Announcer | None = None
        self._reported: object = None
        self._due: asyncio.Handle | None = None
        self._latest = 0.0
        agent.reconciled = self._on_reconciled

    def _on_reconciled(self) -> None:
        loop = asyncio.get_running_loop()
        if self._due:
            self._due.cancel()
        else:
            self._latest = loop.time() + LONGEST_WAIT_SECONDS
        self._due = loop.call_at(min(loop.time() + QUIET_SECONDS, self._latest), self.report)

    def report(self) -> None:
        agent, self._due = self._agent, None
        node, pods = agent.policies.nodes.only, list(agent.inventory.stored.items.values())
        facts = (
            agent.plan,
            agent.pod_resources.latest,
            agent.mode,
            agent.load.news,
            self._blind(),
            list(self._problems()),
            node,
            pods,
        )
        if facts == self._reported:
            return
        self._reported = facts
        self.publisher.wake()
        if agent.state.locked and agent.knows_pods:
            self._announcer = announcer = self._announcer or Announcer(self.events.post, agent.cache.told)
            if agent.mode.enforcing:
                announcer.tell(agent.plan)
            self._save(announcer)

    def _save(self, announcer: Announcer) -> None:
        agent = self._agent
        cache = Cache.model_construct(
            policy=agent.policies.good,
            node_reserves=agent.policies.node_reserves,
            welcomed=agent.enforcer.cpusets.welcomed,
            pods=[each.pod for each in agent.inventory.workloads.values()],
            grants=[(*key, *grant) for key, grant in agent.holdings.grants.items()],
            told=announcer.told,
        )
        if cache != agent.cache or agent.state.trouble:
            agent.cache = cache
            agent.state.save(FILE, cache.model_dump_json().encode())

    def _describe(self) -> Publication | None:
        """None while a status would only say less than the one that is there."""
        agent, blind = self._agent, self._blind()
        starting = agent.mode == modes.STARTING or not (
            agent.inventory.stored.listed and agent.policies.stored.listed
        )
        if not (node := agent.policies.nodes.only) or (starting and not blind):
            return None
        if not (self.publisher.topologies.listed or blind):
            return None
        plan, news = agent.plan, agent.load.news
        pool = plan.room.best_effort
        plan = replace(
            plan,
            best_effort=narrow(plan.room, pool, news.best_effort_size) if news.best_effort_size else pool,
        )
        bursts = plan.room.policy.spec.burst.enabled and agent.mode.enforcing
        status = report(plan, agent.pod_resources.latest.devices).model_copy(
            update={
                "enforcement": agent.mode.enforcement,
                "share_pool": news.share_pool if bursts else None,
                "cgroup_version": agent.cgroups.version if agent.cgroups.tops else None,
                "conditions": [ready(blind), agent.mode.condition],
                "agent_pod": agent.options.agent_pod,
            }
        )
        in_charge = agent.mode != modes.OTHER_AGENT and bool(agent.policies.usable or agent.policies.trouble)
        return Publication(
            node, status, list(self._problems()), self._resource_topology(node, status), in_charge
        )

    def _resource_topology(self, node: Node, status: Status) -> Object | None:
        agent, spec = self._agent, status.policy.spec
        if not spec.node_resource_topology.enabled:
            return None
        if agent.mode.enforcing:
            policy, scope = (
                "single-numa-node" if spec.placement.numa == "single" else "best-effort",
                "container",
            )
        else:
            config = kubelet.read_config(agent.options.host_root) or kubelet.Config()
            policy, scope = config.topology_manager_policy, config.topology_manager_scope
        pods = [
            (pod.namespace, pod.name) for pod, pending in agent.inventory.stored.items.values() if not pending
        ]
        return nrt.document(node, status, policy, scope, pods)

    def _blind(self) -> str:
        agent = self._agent
        mirrors = (*agent.mirrors, self.publisher.topologies)
        return next((f"cannot watch {each.plural}: {each.trouble}" for each in mirrors if each.trouble), "")

    def _problems(self) -> Iterator[Problem]:
        agent = self._agent
        failures, spec = agent.enforcer.failures, agent.plan.room.policy.spec
        lacks_burst = agent.enforcer.quotas.lacks_burst and spec.burst.enabled
        beside_devices = agent.pod_resources.trouble and any(
            demand.container.devices for workload in agent.plan.workloads for demand in workload.claims
        )
        problems = {
            "InternalError": agent.fault,
            "BadPolicy": agent.policies.trouble,
            "WriteFailed": failures
            and min(failures) + f" (and {len(failures) - 1} more)" * (len(failures) > 1),
            "UnreadableTopology": agent.machine.trouble,
            "NRIFailing": agent.link.broken and agent.link.trouble,
            "WatchFailing": self._blind(),
            "NoDevices": beside_devices and f"{agent.pod_resources.trouble}; check the chart's host paths",
            "NoKernelBurst": lacks_burst
            and "this kernel has no CPU burst (Linux 5.14), so only quotas are raised",
            "NoState": agent.state.trouble,
        }
        return (Problem(reason, message) for reason, message in problems.items() if message)
