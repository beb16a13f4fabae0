"""Converts a plan to a NodeTopology's status, and a status back to the node's capacity."""

from collections.abc import Iterator, Mapping

from corepin.api import node_topology as api
from corepin.api.base import GROUP, NO_CPUS
from corepin.api.quantity import format_units, is_memory, units
from corepin.planner.capacity import Memory, NodeCapacity, allocatable_memory
from corepin.planner.claims import Inventory
from corepin.planner.classes import ANY_TYPE
from corepin.planner.device_status import Devices, ResourceInfo, list_devices, with_dra
from corepin.planner.plan import Plan
from corepin.planner.waiting import identify, list_waiting
from corepin.topology import CoreType, CPUSet, NumaNode, Topology


def report(
    plan: Plan,
    devices: Devices = frozendict(),
    inventory: Inventory = frozendict(),
    mapped: Memory = frozendict(),
) -> api.Status:
    """`devices` are those of device plugins, and `mapped` are the hugepages in use."""
    capacity, topology = plan.capacity, plan.capacity.topology
    assignments = list(_assignments(plan))
    waiting, omitted = list_waiting(plan)
    memory, devices = allocatable_memory(topology), with_dra(devices, inventory)
    return api.Status(
        cpus=topology.cpus,
        offline=topology.offline,
        isolated=topology.isolated,
        fenced=capacity.fenced,
        sockets=list(topology.sockets),
        caches=list(topology.caches),
        cores=list(topology.cores),
        core_types=[api.CoreType(name=t.name, cpus=t.cpus, tier=t.tier) for t in topology.core_types],
        attributes=[
            api.Attribute(name=f"cpu_{kind.name}", value=str(kind.cpus))
            for kind in sorted(topology.core_types, key=lambda kind: kind.name)
        ],
        zones=[
            _zone(capacity, node, memory.get(node.id, {}), devices.get(node.id, {}), mapped.get(node.id, {}))
            for node in topology.nodes
        ],
        devices=list_devices((classified.pod for classified in plan.pods), inventory) or None,
        pools=api.Pools(
            reserved=capacity.reserved,
            shared=capacity.shared,
            best_effort=plan.best_effort,
            requests=list(_pool_requests(capacity, bool(waiting))) or None,
        ),
        assignments=assignments,
        waiting=waiting,
        waiting_omitted=omitted or None,
        policy=capacity.policy,
        summary=api.Summary(
            cpus=len(topology.cpus),
            sockets=len(topology.sockets),
            zones=len(topology.nodes),
            core_types=",".join(f"{kind.name}:{len(kind.cpus)}" for kind in topology.core_types) or "-",
            free=len(capacity.free),
            pinned=sum(len(assignment.cpus) for assignment in assignments),
        ),
    )


def _pool_requests(capacity: NodeCapacity, someone_waits: bool) -> Iterator[api.PoolRequest]:
    """Where the total is left out, a pod in the pool can come and go with no write to the API server."""
    topology = capacity.topology
    is_narrowed = capacity.policy.spec.reserved.strict or topology.isolated or capacity.fenced
    for core_type, millis in sorted(capacity.requests.items()):
        if topology.core_types if core_type else is_narrowed or someone_waits:
            yield api.PoolRequest(core_type=core_type or None, millicpus=millis)


def _assignments(plan: Plan) -> Iterator[api.Assignment]:
    # A CPU that an init container reuses is listed once, under the container that starts first.
    listed = NO_CPUS
    for classified, placement in plan:
        if placement.pinned and (cpus := placement.held - listed):
            listed |= cpus
            others = plan.placements[classified.pod.uid] if classified.max_cpus else ()
            later = {
                other.request.container.name: other.held & cpus
                for other in others
                if other.pinned and other is not placement and other.held & cpus
            }
            yield api.Assignment(
                **identify(classified, placement),
                qos_class=placement.qos,
                cpus=cpus,
                idle=placement.idle & cpus or None,
                later=later or None,
                memory_zones=placement.mems or None,
            )


def _zone(
    capacity: NodeCapacity,
    node: NumaNode,
    memory: Mapping[str, int],
    devices: Mapping[str, ResourceInfo],
    mapped: Mapping[str, int],
) -> api.Zone:
    def count(cpus: CPUSet) -> ResourceInfo:
        return ResourceInfo(
            len(cpus), len(cpus - capacity.reserved - capacity.fenced), len(cpus & capacity.free)
        )

    infos = {"cpu": count(node.cpus)} if node.cpus else {}
    for name, amount in memory.items():
        total = node.memory if name == "memory" and node.memory else amount
        infos[name] = ResourceInfo(total, amount, capacity.memory[node.id][name])
    infos |= dict(sorted(devices.items()))
    infos |= {
        f"{GROUP}/cpu-{t.name}": count(t.cpus & node.cpus) for t in capacity.topology.core_types if node.cpus
    }
    return api.Zone(
        name=api.zone_name(node.id),
        id=node.id,
        cpus=node.cpus,
        costs=capacity.topology.derived(_costs)[node.id],
        resources=[
            api.Resource(
                name=name,
                mapped=format_units(mapped[name], True) if name in mapped else None,
                **{k: format_units(v, is_memory(name)) for k, v in info._asdict().items()},
            )
            for name, info in infos.items()
        ],
    )


def _costs(topology: Topology) -> dict[int, list[api.Cost]]:
    return {
        node.id: [api.Cost(name=api.zone_name(to), value=cost) for to, cost in sorted(node.distances.items())]
        for node in topology.nodes
    }


def topology_of(status: api.Status) -> Topology:
    """Zones and costs are matched by id and name, whatever the order of the lists."""
    ids = {zone.name: zone.id for zone in status.zones}

    def node(zone: api.Zone) -> NumaNode:
        sizes = {
            assignment.name: units(assignment.capacity)
            for assignment in zone.resources
            if is_memory(assignment.name)
        }
        distances = {ids[cost.name]: cost.value for cost in zone.costs if cost.name in ids}
        memory = sizes.pop("memory", None)
        return NumaNode(zone.id, zone.cpus, distances, memory, {name: n for name, n in sizes.items() if n})

    return Topology(
        cpus=status.cpus,
        cores=tuple(status.cores),
        sockets=tuple(status.sockets),
        caches=tuple(status.caches),
        nodes=tuple(node(zone) for zone in sorted(status.zones, key=lambda zone: zone.id)),
        core_types=tuple(CoreType(kind.name, kind.cpus, kind.tier) for kind in status.core_types),
        isolated=status.isolated,
        offline=status.offline,
    )


def mapped_pages_of(status: api.Status) -> Memory:
    found = {z.id: {r.name: units(r.mapped) for r in z.resources if r.mapped} for z in status.zones}
    return {zone: amounts for zone, amounts in found.items() if amounts}


def capacity_of(status: api.Status, topology: Topology | None = None) -> NodeCapacity:
    """Returns the capacity that the node's planner had left. Pass `topology` to avoid rebuilding it."""
    pools = status.pools
    lsr = (
        CPUSet.union(a.cpus - (a.idle or NO_CPUS) for a in status.assignments if a.qos_class == "LSR")
        - status.isolated
    )
    memory = {
        zone.id: amounts
        for zone in status.zones
        if (
            amounts := {
                resource.name: units(resource.available)
                for resource in zone.resources
                if is_memory(resource.name)
            }
        )
    }
    topology = topology or topology_of(status)
    assigned = CPUSet.union(assignment.cpus for assignment in status.assignments)
    free = (pools.shared | status.isolated) - pools.reserved - assigned - status.fenced
    requests = {request.core_type or ANY_TYPE: request.millicpus for request in pools.requests or ()}
    return NodeCapacity(
        topology,
        status.policy,
        pools.reserved,
        free,
        pools.shared,
        pools.shared | lsr,
        memory,
        status.fenced,
        requests,
    )
