"""What `plan` and `explain` say about one container."""

from corepin.allocator import alignment
from corepin.api import node_topology as api
from corepin.api.annotations import QoSClass
from corepin.api.base import CPUList, Model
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


class ContainerReport(api.ContainerStatus):
    qos_class: QoSClass  # the class that it runs in
    cpus: CPUList | None = None  # None where corepin doesn't place it
    memory_zones: CPUList | None = None
    alignment: Alignment | None = None  # only for a pinned container
    waiting: str | None = None  # why its request doesn't fit
    refused: bool = False
