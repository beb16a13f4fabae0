"""Giving containers CPUs of their own: first keep, then mend, then place what is new, oldest first."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from corepin.allocator import AllocationError, Request, resize, satisfies
from corepin.api.annotations import KEYS
from corepin.api.base import NO_CPUS
from corepin.qos.classes import Demand, Key, Workload
from corepin.qos.ledger import Grant, Ledger
from corepin.qos.locality import Unmet, choose, covers
from corepin.topology import CPUSet, Topology

_request = lru_cache(maxsize=256)(Request)


def grant(ledger: Ledger, workloads: Sequence[Workload], held: Mapping[Key, Grant]) -> dict[Key, str]:
    """Enters the grants in the ledger, and returns why each of the others doesn't fit."""
    claims = [(workload, demand) for workload in workloads for demand in workload.claims]
    hurt = [(w, demand) for w, demand in claims if demand.key in held and not _keep(ledger, w, demand, held)]
    for position, (workload, demand) in enumerate(hurt):
        spoken_for = CPUSet.union(held[later.key].cpus for _, later in hurt[position + 1 :])
        _mend(ledger, workload, demand, held[demand.key], spoken_for)
    unmet = {}
    for workload, demand in (*hurt, *claims):  # who had CPUs goes before who was waiting
        if demand.key not in ledger.grants and demand.key not in unmet:
            try:
                _place(ledger, workload, demand)
            except (AllocationError, Unmet) as error:
                unmet[demand.key] = _explain(ledger, demand, error)
    return unmet


def core_type_of(topology: Topology, demand: Demand) -> str | None:
    """The type that confines it: none on a CPU that isn't hybrid, and none for a name that is a typo."""
    name = demand.options.core_type
    known = name and topology.core_types and (name in KEYS["core-type"] or topology.cpus_of_type(name))
    return name if known else None


def request_of(ledger: Ledger, demand: Demand) -> Request:
    own, default = demand.options, ledger.room.policy.spec.placement
    core_type = core_type_of(ledger.topology, demand)
    return _request(demand.cpus, own.numa or default.numa, own.cores or default.cores, core_type)


def binds(ledger: Ledger, demand: Demand) -> bool:
    return (demand.options.memory or ledger.room.policy.spec.placement.memory) == "bind"


def _keep(ledger: Ledger, workload: Workload, demand: Demand, held: Mapping[Key, Grant]) -> bool:
    """Only the pod's own demands count here, so that a change of the policy's defaults moves nobody."""
    own, had = demand.options, held[demand.key]
    request = _request(
        demand.cpus, own.numa or "pack", own.cores or "pack", core_type_of(ledger.topology, demand)
    )
    valid = (
        had.cpus <= ledger.available(workload, demand)
        and satisfies(ledger.topology, had.cpus, request)
        and not ledger.empties_pool(had.cpus)
        and (
            covers(ledger.room.memory, had.mems, demand.container.memory)
            if had.mems
            else own.memory != "bind"
        )
    )
    if valid:
        ledger.take(demand, had)
    return valid


def _mend(ledger: Ledger, workload: Workload, demand: Demand, had: Grant, spoken_for: CPUSet) -> None:
    """After a resize or a lost CPU. A container that can keep nothing is placed afresh instead."""
    available = ledger.available(workload, demand)
    with suppress(AllocationError):
        others = available - had.cpus - spoken_for
        cpus = resize(ledger.topology, others, had.cpus & available, request_of(ledger, demand))
        bound = had.mems or demand.options.memory == "bind"
        mems = had.mems | CPUSet.of(node.id for node in ledger.topology.nodes_of(cpus)) if bound else NO_CPUS
        fits = not bound or covers(ledger.memory_for(workload, demand), mems, demand.container.memory)
        if fits and cpus & had.cpus and not ledger.empties_pool(cpus):
            ledger.take(demand, Grant(cpus, mems))


def _place(ledger: Ledger, workload: Workload, demand: Demand) -> None:
    request, bind = request_of(ledger, demand), binds(ledger, demand)
    if not bind and (borrowed := ledger.borrowable(workload, demand)):
        available = ledger.available(workload, demand)
        chosen = Grant(resize(ledger.topology, available - borrowed, available & borrowed, request))
    else:
        chosen = choose(ledger, workload, demand, request, bind)
    if ledger.empties_pool(chosen.cpus):
        raise Unmet(f"cannot allocate CPUs {chosen.cpus}: that would leave the shared pool empty")
    ledger.take(demand, chosen)


def _explain(ledger: Ledger, demand: Demand, error: Exception) -> str:
    if not demand.options.isolated:
        return str(error)
    return f"{error}; it asks for isolated CPUs, of which this node has {len(ledger.topology.isolated)}"
