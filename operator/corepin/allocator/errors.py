"""Why a request doesn't fit."""

from corepin.allocator.layout import Layout
from corepin.allocator.request import Request
from corepin.topology import CPUSet, Topology

NODES_SHOWN = 4


class AllocationError(Exception):
    """The request doesn't fit. This is common, so the message is built only when it is read."""

    def __init__(self, topology: Topology, available: CPUSet, request: Request) -> None:
        self.topology, self.available, self.request = topology, available, request

    def __str__(self) -> str:
        return f"cannot allocate {self._asked()}: {self._unmet()} ({self._free()})"

    def __repr__(self) -> str:
        return f"AllocationError({str(self)!r})"

    def _asked(self) -> str:
        request = self.request
        options = {"numa": request.numa, "cores": request.cores, "core-type": request.core_type}
        options["cache"] = request.cache
        chosen = [f"{name}={value}" for name, value in options.items() if value not in ("pack", None)]
        return _cpus(request.cpus) + (f" with {', '.join(chosen)}" if chosen else "")

    def _unmet(self) -> str:
        """Applies the requirements one by one, and describes the first that leaves too few CPUs."""
        topology, request = self.topology, self.request
        free = self.available & topology.cpus
        if request.core_type is not None:
            if not (of_type := topology.cpus_of_type(request.core_type)):
                names = ", ".join(kind.name for kind in topology.core_types) or "one kind of core"
                return f"this machine has no {request.core_type} cores, only {names}"
            if len(free) >= request.cpus > len(free := free & of_type):
                return f"only {_cpus(len(free))} free on {request.core_type} cores"
        if len(free) < request.cpus:
            return f"only {_cpus(len(free))} free"
        if request.cores == "whole":
            cores = topology.derived(Layout).cores
            if len(free := CPUSet(cores.whole(free.mask))) < request.cpus:
                return f"only {_cpus(len(free))} free in whole cores"
            if not cores.add_up_to(free.mask, request.cpus):
                sizes = " or ".join(
                    str(size) for size, number in cores.count_by_size(free.mask).items() if number
                )
                return f"free whole cores of {sizes} threads don't add up to {request.cpus}"
        where, groups = "NUMA node", [node.cpus for node in topology.nodes]
        if request.cache == "single" and request.numa == "single":
            where = "last-level cache within a NUMA node"
            groups = [cache & node for cache in topology.caches for node in groups]
        elif request.cache == "single":
            where, groups = "last-level cache", list(topology.caches)
        if (most := max(len(free & group) for group in groups)) < request.cpus:
            return f"no single {where} has more than {_cpus(most)} that would do"
        return f"no single {where} has free whole cores that add up to {request.cpus}"

    def _free(self) -> str:
        counts = [(len(node.cpus & self.available), node.id) for node in self.topology.nodes]
        largest = sorted((pair for pair in counts if pair[0]), key=lambda pair: -pair[0])
        places = [f"{count} on node {node}" for count, node in largest[:NODES_SHOWN]]
        if others := largest[NODES_SHOWN:]:
            places.append(f"{sum(count for count, _ in others)} elsewhere")
        unknown = self.available - self.topology.cpus
        note = f"; ignored {_cpus(len(unknown))} offline or not on this machine" if unknown else ""
        return f"free: {', '.join(places) or 'none'}{note}"


def _cpus(count: int) -> str:
    return "1 CPU" if count == 1 else f"{count} CPUs"
