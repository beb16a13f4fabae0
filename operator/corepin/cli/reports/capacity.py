"""How many free CPUs each node has, and how fragmented they are."""

from collections.abc import Container, Iterable

from corepin.api.base import Model
from corepin.api.node_topology import Status
from corepin.cli.inputs.cluster import is_stale
from corepin.cli.inputs.status import agent_stopped
from corepin.planner.status import capacity_of
from corepin.planner.waiting import unpinned


class NodeSummary(Model):
    name: str
    cpus: int
    pinned: int
    free: int
    split: int  # free CPUs on cores that are partly taken
    largest_zone: int  # the most free CPUs in one zone
    waiting: int
    state: str


class Capacity(Model):
    nodes: list[NodeSummary]


def capacity(statuses: Iterable[tuple[str, Status]], ready_agents: Container[str] | None) -> Capacity:
    nodes = (_of_node(name, status, is_stale(status, ready_agents)) for name, status in statuses)
    return Capacity(nodes=sorted(nodes, key=lambda node: node.name))


def _of_node(name: str, status: Status, stale: bool) -> NodeSummary:
    free = capacity_of(status).free
    return NodeSummary(
        name=name,
        cpus=len(status.cpus),
        pinned=status.summary.pinned,
        free=len(free),
        split=sum(len(core & free) for core in status.cores if not core <= free),
        largest_zone=max(len(zone.cpus & free) for zone in status.zones),
        waiting=len(unpinned(status)) + (status.waiting_omitted or 0),
        state=_state(status, stale),
    )


def _state(status: Status, stale: bool) -> str:
    if agent_stopped(status):
        return "stopped"
    if stale:
        return "stale"
    if not status.holds("Ready"):
        return "not ready"
    if status.holds("Degraded"):
        return "degraded"
    return status.enforcement if status.holds("Enforcing") else "not enforcing"
