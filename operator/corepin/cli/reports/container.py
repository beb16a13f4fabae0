"""What `plan` and `explain` say about one container."""

from corepin.allocator import alignment
from corepin.api import node_topology as api
from corepin.api.annotations import QoSClass
from corepin.api.base import CPUList, Model
from corepin.planner.beside_devices import cpus_beside
from corepin.planner.classes import ContainerRequest
from corepin.topology import CPUSet, Topology


class Alignment(Model):
    zones: int
    fewest_zones: int
    caches: int
    fewest_caches: int
    split_cores: int
    optimal_distance: bool
    zone_ids: list[int]
    core_types: list[str]

    @classmethod
    def of(cls, topology: Topology, cpus: CPUSet) -> Alignment:
        return cls(
            **alignment(topology, cpus)._asdict(),
            zone_ids=[node.id for node in topology.nodes_of(cpus)],
            core_types=[kind.name for kind in topology.core_types if kind.cpus & cpus],
        )


class DeviceReport(Model):
    resource: str
    name: str
    zones: list[int]
    is_beside: bool | None  # whether the container has CPUs beside it; None unless it is pinned


def device_reports(
    topology: Topology, request: ContainerRequest, pinned: CPUSet | None
) -> list[DeviceReport] | None:
    return [
        DeviceReport(
            resource=device.resource,
            name=device.name,
            zones=list(device.zones),
            is_beside=bool(pinned & near) if pinned and (near := cpus_beside(topology, [device])) else None,
        )
        for device in request.container.attached
    ] or None


class ContainerReport(api.ContainerStatus):
    qos_class: QoSClass  # the class that it runs in
    cpus: CPUList | None = None  # None where corepin doesn't place it
    idle: CPUList | None = None  # sibling threads that it holds and doesn't run on
    devices: list[DeviceReport] | None = None
    memory_zones: CPUList | None = None
    alignment: Alignment | None = None  # only for a pinned container
    waiting: str | None = None  # why its request doesn't fit
    refused: bool = False

    @property
    def held(self) -> CPUSet:
        return CPUSet.union(filter(None, [self.cpus, self.idle]))
