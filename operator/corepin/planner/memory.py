"""Counts each NUMA zone's free memory and hugepages while a plan is built."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from corepin.allocator.distances import UNKNOWN_DISTANCE
from corepin.planner.capacity import Memory, NodeCapacity
from corepin.planner.classes import ClassifiedPod, ContainerRequest, Key, has_ended
from corepin.topology import CPUSet


class _Charge(NamedTuple):
    zone: int
    resource: str
    amount: int


class _Holder(NamedTuple):
    request: ContainerRequest
    cpus: CPUSet
    mems: CPUSet
    charges: Sequence[_Charge]


class ZoneMemory:
    """Owns what is `free` in each zone, and what each pinned container has been charged there."""

    def __init__(self, capacity: NodeCapacity) -> None:
        self._topology, self._mapped = capacity.topology, capacity.mapped_pages
        self.free = {zone: dict(amounts) for zone, amounts in capacity.memory.items()}
        self._holders: dict[Key, _Holder] = {}
        self._unexplained: list[_Charge] = []  # No pod in a pool requests enough to have mapped these.

    def charge(self, request: ContainerRequest, cpus: CPUSet, mems: CPUSet) -> None:
        """The kernel takes pages from the zones of the CPUs first, and then from the closest allowed."""
        local = [node.id for node in self._topology.nodes_of(cpus)]
        charges = []
        for resource, amount in request.container.memory.items():
            zones = [zone for zone in local if zone in mems] if mems else local
            if mems or resource != "memory":
                zones = [*zones, *self._closest_others(local, mems)]
            for zone in zones:
                if part := self._take(zone, resource, amount):
                    amount -= part
                    charges.append(_Charge(zone, resource, part))
        self._holders[request.key] = _Holder(request, cpus, mems, charges)

    def refund(self, key: Key) -> None:
        for zone, resource, amount in self._holders.pop(key).charges if key in self._holders else ():
            self.free[zone][resource] += amount

    def without(self, keys: Iterable[Key]) -> Memory:
        """Returns what would be free without these containers."""
        return self._plus(
            charge for key in keys if key in self._holders for charge in self._holders[key].charges
        )

    def unexplained(self, request: ContainerRequest) -> Memory:
        """Returns what would be free if this container had mapped the pages that no other explains."""
        own = [charge for charge in self._unexplained if charge.resource in request.container.memory]
        return self._plus(own) if own else {}

    def count_others_pages(self, pods: Sequence[ClassifiedPod]) -> None:
        """Takes out the hugepages that the host and unpinned containers have mapped.

        The kernel says only how many pages of a zone are mapped. Running pinned containers may have mapped up
        to their charges. Where it is unclear, the pages count as those of the pods in the pools, up to their
        requests, so that no page is promised twice.
        """
        if not self._mapped:
            return
        holders, pinned, requested = list(self._holders.values()), Counter[tuple[int, str]](), Counter[str]()
        for holder in holders:
            self.refund(holder.request.key)
            if holder.request.container.running:
                pinned.update({(zone, resource): amount for zone, resource, amount in holder.charges})
        for classified in pods:
            in_pool = (request.container for request in classified.requests if not request.cpus)
            for container in classified.pod.containers if classified.pod.sandboxed else in_pool:
                if not has_ended(classified.pod, container):
                    requested.update(container.memory)
        mapped = [_Charge(zone, *item) for zone, amounts in self._mapped.items() for item in amounts.items()]
        certain = [max(amount - pinned[zone, resource], 0) for zone, resource, amount in mapped]
        for (_, resource, _), others in zip(mapped, certain, strict=True):
            requested[resource] -= others
        for (zone, resource, amount), others in zip(mapped, certain, strict=True):
            taken = self._take(zone, resource, min(amount, others + max(requested[resource], 0)))
            if requested[resource] < 0:
                self._unexplained.append(_Charge(zone, resource, min(taken, -requested[resource])))
        for holder in sorted(holders, key=lambda holder: not holder.mems):  # Bound memory can't go elsewhere.
            self.charge(*holder[:3])

    def _take(self, zone: int, resource: str, most: int) -> int:
        if part := min(self.free.get(zone, {}).get(resource, 0), most):
            self.free[zone][resource] -= part
        return part

    def _plus(self, charges: Iterable[_Charge]) -> Memory:
        memory = {zone: dict(amounts) for zone, amounts in self.free.items()}
        for zone, resource, amount in charges:
            memory[zone][resource] += amount
        return memory

    def _closest_others(self, local: list[int], mems: CPUSet) -> list[int]:
        others = [n for n in self._topology.nodes if n.id not in local and (not mems or n.id in mems)]
        others.sort(
            key=lambda node: min((node.distances.get(zone, UNKNOWN_DISTANCE) for zone in local), default=0)
        )
        return [node.id for node in others]
