"""What a plan falls short of, because it unpins no running container for a policy or for the pools."""

from collections.abc import Iterator

from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import ANY_TYPE, Notice
from corepin.planner.floors import floors
from corepin.planner.plan import Plan

OVERBOOKED, PENDING = "PoolOverbooked", "ReservationPending"


def shortages(empty: NodeCapacity, plan: Plan, node_reserves: int) -> Iterator[Notice]:
    """`plan` was made from `empty`. `node_reserves` is the Node's CPU capacity less its allocatable."""
    yield from _reservation(empty, plan, node_reserves)
    for floor in floors(plan.capacity):
        # A core type that the pool lacks altogether makes its containers wait instead.
        if 0 < len(floor.cpus) < floor.needed:
            missing = floor.needed - len(floor.cpus)
            remedy = f"move pods that hold or request {missing} of those CPUs to other nodes"
            if floor.minimum == floor.needed > floor.requested / 1000:
                remedy = f"lower it to {len(floor.cpus)}, or unpin pods that hold {missing} more"
            yield Notice(
                OVERBOOKED, f"{floor.name} has {_cpus(len(floor.cpus))}, but {floor.cause}; {remedy}"
            )
    system = plan.capacity.reserved - plan.capacity.fenced
    entitled = (pod for pod in plan.pods if pod.qos == "SYSTEM" and empty.reserves_for(pod.pod.namespace))
    requested = sum(dict(pod.pool_requests).get(ANY_TYPE, 0) for pod in entitled)
    if 0 < len(system) * 1000 < requested:
        cause = f"SYSTEM containers request {requested / 1000:g}, and have {_cpus(len(system))}"
        yield Notice(OVERBOOKED, f"{cause}; reserve that many, or take the SYSTEM label off some pods")


def _reservation(empty: NodeCapacity, plan: Plan, node_reserves: int) -> Iterator[Notice]:
    for classified, placement in plan if empty.reserved != plan.capacity.reserved else ():
        if placement.pinned and (held := placement.held & empty.reserved):
            holder = f"{classified.pod.namespace}/{classified.pod.name}"
            cause = f"the pod {holder} keeps the reserved CPUs {held} until others can replace them"
            yield Notice(PENDING, f"{cause}; delete that pod, or reserve other CPUs")
    if not empty.policy.spec.reserved.strict:
        return
    if plan.capacity.shared & empty.reserved:
        cause = "the pools stay on the strictly reserved CPUs, because all others are pinned"
        yield Notice(PENDING, f"{cause}; unpin a pod")
    if (count := len(empty.reserved - empty.fenced)) > node_reserves:
        cause = f"the strict reservation is {_cpus(count)}, but the kubelet holds back {node_reserves}"
        remedy = f"set the kubelet's reservedSystemCPUs to {empty.reserved}, or set reserved.strict to false"
        yield Notice("ReservationTooLarge", f"{cause}, so the scheduler can overbook this node; {remedy}")


def _cpus(count: int) -> str:
    return f"{count} CPU{'s' * (count != 1)}"
