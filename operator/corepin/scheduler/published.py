"""The part of each NodeTopology that the extender keeps."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

from pydantic import ValidationError

from corepin.api.base import GROUP, NO_CPUS, Object, describe
from corepin.api.node_topology import Status
from corepin.api.quantity import units
from corepin.planner.capacity import NodeCapacity
from corepin.planner.claims import Inventory
from corepin.planner.device_status import inventory_of
from corepin.planner.status import capacity_of, topology_of
from corepin.topology import CPUSet, NumaNode, Topology

FreeDevices = Mapping[str, Mapping[int, int]]  # The keys are a resource name and a zone id.
_shared_topologies: WeakValueDictionary[Hashable, Topology] = WeakValueDictionary()


@dataclass(frozen=True, slots=True)
class Published:
    node: str
    capacity: NodeCapacity | None = None  # This is None if the node assigns no CPUs.
    error: str = ""  # This says why `capacity` is None.
    # The CPUs of each pod that the agent has planned, by UID.
    pods: Mapping[str, CPUSet] = field(default_factory=dict)
    devices: FreeDevices = field(default_factory=dict)
    agent_pod: str | None = None
    inventory: Inventory = frozendict()


def read_published(body: Object) -> Published:
    """Never raises for a bad status, because the informer would then keep the previous status."""
    node = body["metadata"]["name"]
    if not body.get("status"):
        return Published(node, error="the node's NodeTopology has no status yet")
    try:
        return _read(node, Status.from_stored(body["status"]))
    except ValueError as error:
        cause = describe(error) if isinstance(error, ValidationError) else error
        return Published(node, error=f"the node's NodeTopology can't be read: {cause}")


def _read(node: str, status: Status) -> Published:
    for needed in ("Enforcing", "Ready"):
        if not status.holds(needed):
            reason = next(
                (condition.reason for condition in status.conditions if condition.type == needed), "Unknown"
            )
            return Published(node, error=f"the node's corepin agent is not {needed.lower()} ({reason})")
    pods = {waiting.uid: NO_CPUS for waiting in status.waiting}
    for assignment in status.assignments:
        pods[assignment.uid] = pods.get(assignment.uid, NO_CPUS) | assignment.cpus
    devices: dict[str, dict[int, int]] = {}
    for zone in status.zones:
        for resource in zone.resources:
            if "/" in resource.name and not resource.name.startswith(f"{GROUP}/"):
                devices.setdefault(resource.name, {})[zone.id] = units(resource.available)
    return Published(
        node,
        capacity_of(status, _shared_topology(topology_of(status))),
        "",
        pods,
        devices,
        status.agent_pod,
        inventory_of(status),
    )


def _shared_topology(machine: Topology) -> Topology:
    """Returns one Topology for all identical machines, so that they share the allocator's cached tables.

    It has no memory sizes. They differ a little between machines, and the planner reads them from
    NodeCapacity.
    """
    zones = tuple((node.id, node.cpus, *node.distances.items()) for node in machine.nodes)
    groups = (machine.cores, machine.sockets, machine.caches, machine.core_types, zones)
    bare = tuple(NumaNode(node.id, node.cpus, node.distances) for node in machine.nodes)
    key = (machine.cpus, machine.isolated, machine.offline, groups)
    return _shared_topologies.setdefault(key, replace(machine, nodes=bare))
