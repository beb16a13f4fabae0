"""Changes a container's CPUs as little as possible."""

from contextlib import suppress
from functools import partial

from corepin.allocator import AllocationError
from corepin.api.base import NO_CPUS
from corepin.planner.accumulator import Accumulator, Assignment
from corepin.planner.beside_devices import device_weights, resize_beside
from corepin.planner.classes import ClassifiedPod, ContainerRequest
from corepin.planner.memory_fit import covers
from corepin.planner.placing import cpu_request_of, zones_of
from corepin.planner.reserved_siblings import avoid_reserved_siblings
from corepin.topology import CPUSet


def repair(
    accumulator: Accumulator,
    classified: ClassifiedPod,
    request: ContainerRequest,
    current: Assignment,
    kept_by_others: CPUSet = NO_CPUS,
    reserved: CPUSet = NO_CPUS,
) -> None:
    """Repairs an assignment after a resize or the loss of a CPU.

    If the container can keep none of its CPUs, it stays unassigned and is placed like a new container.
    It may keep the `reserved` CPUs.
    """
    cpu_request = cpu_request_of(accumulator, request)
    bound = current.mems or request.options.memory == "bind"
    available = accumulator.available(classified, request) | reserved
    reusable = accumulator.reusable(classified, request) & available

    def resized(free: CPUSet, base: CPUSet, scope: CPUSet) -> Assignment | None:
        cpus = resize_beside(accumulator.topology, free & scope, base & scope, cpu_request, request.devices)
        mems = accumulator.host_zones(request, current) | zones_of(accumulator, cpus) if bound else NO_CPUS
        valid = (
            cpus & current.cpus
            and not (accumulator.leaves_no_pool(cpus) or accumulator.exceeds_pod(classified, cpus))
            and not accumulator.starved(cpus, current.cpus, kept_by_others)
            and (
                not bound
                or covers(accumulator.memory_for(classified, request), mems, request.container.memory)
            )
        )
        return Assignment(cpus, mems) if valid else None

    kept, others = current.cpus & available, available - current.cpus - kept_by_others
    choices = [(others, kept)]
    if reusable:  # These choices reuse more of the pod's other CPUs, to stay within its effective request.
        choices += [(kept, kept & reusable), (reusable, kept), (others, kept | reusable)]
    if needed := accumulator.needed_by_core_types(kept | kept_by_others):
        choices.append((others - needed, kept))
    zones = device_weights(accumulator.topology, request.devices)
    for free, base in choices:
        choose = partial(resized, free, base)
        with suppress(AllocationError):
            if first := choose(available):
                best = avoid_reserved_siblings(
                    accumulator,
                    classified,
                    request,
                    cpu_request,
                    first,
                    choose,
                    keep=(kept, reusable, *zones),
                )
                accumulator.take(request, best)
                return
