"""Counts each NUMA zone's free memory and hugepages while a plan is built."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from corepin.allocator.distances import UNKNOWN_DISTANCE
from corepin.planner.capacity import Memory, NodeCapacity
from corepin.planner.classes import ClassifiedPod, ContainerRequest, Key, has_ended
from corepin.topology import CPUSet

type _Charge = tuple[int, str, int]  # A zone, a resource and a number of bytes.


class ZoneMemory:
    """Owns what is `free` in each zone, and what each pinned container has been charged there."""

    def __init__(self, capacity: NodeCapacity) -> None:
        self._topology, self._mapped = capacity.topology, capacity.mapped_pages
        self.free = {zone: dict(amounts) for zone, amounts in capacity.memory.items()}
        self._holders: dict[Key, tuple[ContainerRequest, CPUSet, CPUSet]] = {}  # The arguments of `charge`.
        self._charges: dict[Key, list[_Charge]] = {}
        self._unexplained: list[_Charge] = []  # No pod in a pool requests enough to have mapped these.

    def charge(self, request: ContainerRequest, cpus: CPUSet, mems: CPUSet) -> None:
        """The kernel takes pages from the zones of the CPUs first, and then from the closest allowed."""
        local = [node.id for node in self._topology.nodes_of(cpus)]
        charges = []
        for resource, amount in request.container.memory.items():
            zones = [zone for zone in local if zone in mems] if mems else local
            for zone in (
                chain(zones, self._closest_others(local, mems)) if mems or resource != "memory" else zones
            ):
                if part := self._take(zone, resource, amount):
                    charges.append((zone, resource, part))
                if not (amount := amount - part):
                    break
        self._holders[request.key], self._charges[request.key] = (request, cpus, mems), charges

    def refund(self, key: Key) -> None:
        self._holders.pop(key, None)
        for zone, resource, amount in self._charges.pop(key, ()):
            self.free[zone][resource] += amount

    def without(self, keys: Iterable[Key]) -> Memory:
        """Returns what would be free without these containers."""
        return self._plus(charge for key in keys for charge in self._charges.get(key, ()))

    def unexplained(self, request: ContainerRequest) -> Memory:
        """Returns what would be free if this container had mapped the pages that no other explains."""
        own = [charge for charge in self._unexplained if charge[1] in request.container.memory]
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
        for request, _, _ in holders:
            if request.container.running:
                pinned.update({(zone, resource): part for zone, resource, part in self._charges[request.key]})
            self.refund(request.key)
        for classified in pods:
            in_pool = (request.container for request in classified.requests if not request.cpus)
            for container in classified.pod.containers if classified.pod.sandboxed else in_pool:
                if not has_ended(classified.pod, container):
                    requested.update(container.memory)
        mapped = [(zone, *item) for zone, amounts in self._mapped.items() for item in amounts.items()]
        certain = [max(amount - pinned[zone, resource], 0) for zone, resource, amount in mapped]
        for (_, resource, _), others in zip(mapped, certain, strict=True):
            requested[resource] -= others
        for (zone, resource, amount), others in zip(mapped, certain, strict=True):
            taken = self._take(zone, resource, min(amount, others + max(requested[resource], 0)))
            if taken and requested[resource] < 0:
                self._unexplained.append((zone, resource, min(taken, -requested[resource])))
        for holder in sorted(holders, key=lambda holder: not holder[2]):  # Bound memory can't go elsewhere.
            self.charge(*holder)

    def _take(self, zone: int, resource: str, most: int) -> int:
        if part := min(self.free.get(zone, {}).get(resource, 0), most):
            self.free[zone][resource] -= part
        return part

    def _plus(self, charges: Iterable[_Charge]) -> Memory:
        memory = {zone: dict(amounts) for zone, amounts in self.free.items()}
        for zone, resource, amount in charges:
            memory[zone][resource] += amount
        return memory

    def _closest_others(self, local: list[int], mems: CPUSet) -> Iterator[int]:
        others = [n for n in self._topology.nodes if n.id not in local and (not mems or n.id in mems)]
        others.sort(
            key=lambda node: min((node.distances.get(zone, UNKNOWN_DISTANCE) for zone in local), default=0)
        )
        yield from (node.id for node in others)
