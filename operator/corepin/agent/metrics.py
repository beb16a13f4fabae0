"""The metrics of the agent and its node. Those of each container are in `measuring`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from corepin.agent.view import AgentView
from corepin.allocator import alignment
from corepin.api.node_topology import Status
from corepin.planner.plan import Plan
from corepin.topology import CPUSet, Topology

_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 2)  # NRI gives up at 2 s.
_REGISTRY = CollectorRegistry()
ProcessCollector(registry=_REGISTRY)
NRI_SECONDS = Histogram(
    "corepin_nri_request_seconds",
    "Time to answer the runtime.",
    ["method"],
    registry=_REGISTRY,
    buckets=_BUCKETS,
)
RECONCILE_SECONDS = Histogram(
    "corepin_reconcile_seconds",
    "Time to plan and to write what differs.",
    registry=_REGISTRY,
    buckets=_BUCKETS,
)


def render(view: AgentView | None, published: Status | None) -> bytes:
    return generate_latest(_REGISTRY) + (generate_latest(_ViewCollector(view, published)) if view else b"")


@dataclass(frozen=True)
class _ViewCollector(Collector):
    view: AgentView
    published: Status | None

    def collect(self) -> Iterator[Metric]:
        decision, counters, status = self.view.decision, self.view.counters, self.published
        yield from _plan_metrics(decision.plan)
        conditions = {
            "Ready": bool(status and status.holds("Ready")),
            "Enforcing": decision.mode.enforcing,
            "Degraded": not status or status.holds("Degraded"),
        }
        yield _gauge("condition", "1 where the condition holds.", "type", conditions)
        yield from _enforcement_metrics(self.view)
        raised = sum(
            given.quota > 1 for pod in decision.snapshot.usage.raises.values() for given in pod.values()
        )
        yield GaugeMetricFamily("corepin_bursting_containers", "Containers whose quota is raised.", raised)
        yield GaugeMetricFamily(
            "corepin_share_pool_load_ratio", "How busy the shared CPUs are.", counters.share_pool_load
        )
        for name, meaning, value in (
            (
                "repairs",
                "Cgroup files that something else changed, and that were put right.",
                counters.repairs,
            ),
            ("nri_timeouts", "Times that the runtime dropped the late plugin.", counters.nri_timeouts),
            ("write_errors", "Cgroup writes that were refused.", counters.write_errors),
        ):
            yield CounterMetricFamily(f"corepin_{name}", meaning, value)


def _enforcement_metrics(view: AgentView) -> Iterator[Metric]:
    """Each is left out where the agent doesn't try, so that 0 always means that it wants to and can't."""
    decision = view.decision
    partitions = decision.plan.capacity.policy.spec.partitions
    if decision.mode.wants_nri:
        meaning = "1 while the runtime calls the NRI plugin."
        yield GaugeMetricFamily("corepin_nri_connected", meaning, decision.snapshot.nri.connected)
    if decision.mode.enforcing and (not partitions or partitions.enabled):
        meaning = "1 while cpuset partitions keep all other tasks off LSE CPUs."
        yield GaugeMetricFamily("corepin_kernel_exclusivity", meaning, not view.enforced.no_partitions)


def _plan_metrics(plan: Plan) -> Iterator[Metric]:
    capacity, topology = plan.capacity, plan.capacity.topology
    pinned = [assignment.cpus for assignment in plan.assignments.values()]
    pools = {
        "reserved": capacity.reserved,
        "shared": capacity.shared,
        "best_effort": plan.best_effort,
        "pinned": CPUSet.union(pinned),
    }
    yield _gauge("pool_cpus", "CPUs in each pool.", "pool", {name: len(cpus) for name, cpus in pools.items()})
    free = GaugeMetricFamily("corepin_free_cpus", "CPUs left to pin.", labels=["zone", "core_type"])
    core_types = {kind.name: kind.cpus for kind in topology.core_types} or {"": topology.cpus}
    for node in filter(lambda node: node.cpus, topology.nodes):
        for name, cpus in core_types.items():
            free.add_metric([str(node.id), name], len(capacity.free & node.cpus & cpus))
    yield free
    aligned = Counter({"aligned": 0, "extra_caches": 0, "extra_zones": 0})
    aligned.update(alignment_of(topology, cpus) for cpus in pinned)
    yield _gauge("pinned_containers", "Against what an empty machine would need.", "alignment", aligned)
    waiting = Counter({"refused": 0, "shared": 0})
    waiting.update("refused" if placement.held_back else "shared" for _, placement in plan if placement.unmet)
    yield _gauge("waiting_containers", "Containers whose demand doesn't fit.", "state", waiting)


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"corepin_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def alignment_of(topology: Topology, cpus: CPUSet) -> str:
    found = alignment(topology, cpus)
    if found.zones > found.fewest_zones:
        return "extra_zones"
    return "extra_caches" if found.caches > found.fewest_caches else "aligned"
