"""A node's remaining capacity: its pools, its free CPUs and the free memory of its NUMA zones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Self

from corepin.api.base import NO_CPUS
from corepin.api.policy import Policy, PolicyError
from corepin.topology import CPUSet, Topology

Memory = Mapping[int, Mapping[str, int]]  # Bytes of memory and hugepages, by zone and resource.


@dataclass(frozen=True, slots=True)
class NodeCapacity:
    topology: Topology
    policy: Policy
    reserved: CPUSet
    free: CPUSet  # These CPUs can be assigned exclusively. They include the isolated CPUs.
    shared: CPUSet
    best_effort: CPUSet
    memory: Memory
    fenced: CPUSet = NO_CPUS
    # What the shared pool's containers request, by core type. No placement in a pool depends on it.
    requests: Mapping[str, int] = field(default=frozendict(), compare=False)
    # The hugepages that the kernel has handed out, to anyone. `memory` does not yet count them.
    mapped_pages: Memory = frozendict()

    def reserves_for(self, namespace: str) -> bool:
        """Whether SYSTEM pods of this namespace run on the reserved CPUs."""
        spec = self.policy.spec
        return (
            spec.reserved.explicit
            and namespace in spec.system_namespaces
            and bool(self.reserved - self.fenced)
        )

    @classmethod
    def empty(
        cls,
        topology: Topology,
        policy: Policy,
        node_reserves: int = 0,
        fenced: CPUSet = NO_CPUS,
        kubelet_reserved: CPUSet = NO_CPUS,
    ) -> Self:
        """Returns the capacity of a node with no pods. Raises PolicyError if the policy can't apply to it.

        `node_reserves` is the Node's CPU capacity minus its allocatable CPU, rounded up. Pods can't use the
        `fenced` CPUs. `kubelet_reserved` is the kubelet's reservedSystemCPUs, which apply unless the policy
        sets a reservation.
        """
        reserved = _reserve(topology, policy, node_reserves, kubelet_reserved)
        usable = topology.cpus - fenced
        pool = usable - topology.isolated - (reserved if policy.spec.reserved.strict else NO_CPUS)
        if not pool:
            raise PolicyError(f"{policy} leaves no CPU to share: all are strictly reserved or isolated")
        memory = allocatable_memory(topology)
        return cls(topology, policy, reserved, usable - reserved, pool, pool, memory, topology.cpus - usable)


def allocatable_memory(topology: Topology) -> dict[int, dict[str, int]]:
    """Returns the memory of each zone that has some. Every zone lists all of the machine's hugepage sizes."""
    sizes = dict.fromkeys(sorted({size for node in topology.nodes for size in node.hugepages}), 0)
    return {
        node.id: {"memory": max(node.memory - sum(node.hugepages.values()), 0), **sizes, **node.hugepages}
        for node in topology.nodes
        if node.memory
    }


def _reserve(topology: Topology, policy: Policy, node_reserves: int, kubelet_reserved: CPUSet) -> CPUSet:
    wanted = policy.spec.reserved
    if not wanted.explicit and (online := kubelet_reserved & topology.cpus):
        return online
    if wanted.cpus is not None:
        if missing := wanted.cpus - topology.cpus - topology.offline:
            raise PolicyError(
                f"{policy} reserves CPUs {missing}, which this node lacks: it has {topology.cpus}"
            )
        reserved = wanted.cpus & topology.cpus
    else:
        count = max(1, node_reserves) if wanted.count is None else wanted.count
        by_core = chain.from_iterable(core - topology.isolated for core in topology.cores)
        reserved = CPUSet.of(islice(by_core, count))
    if wanted.explicit and (reserved == topology.cpus or len(reserved) < (wanted.count or 0)):
        raise PolicyError(
            f"{policy} reserves all of this node's {len(topology.cpus - topology.isolated)} CPUs"
        )
    return reserved
