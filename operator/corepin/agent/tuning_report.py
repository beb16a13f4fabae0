"""Says for each tuned container what is in force, and warns of what is not. Nothing here does I/O."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from corepin.agent.enforcer import Enforced
from corepin.api.node_topology import TuningSupport
from corepin.features.inputs import TunedContainer
from corepin.features.tuning import Shortfall
from corepin.kube.conditions import Problem
from corepin.planner.classes import Key, Notice
from corepin.planner.plan import Plan
from corepin.planner.tuning import IGNORED, asked, housekeeping_cpus
from corepin.topology import CPUSet

MOST_NAMED = 16


class Unmovable(NamedTuple):
    """An interrupt whose affinity the kernel manages."""

    number: int
    handlers: str  # It is empty if no driver uses the interrupt.
    cpus: CPUSet


class ContainerTuning(NamedTuple):
    in_force: Mapping[str, str]
    notices: tuple[Notice, ...]


class Tuned(NamedTuple):
    """What the host's files for tuning were read back to hold."""

    containers: Mapping[Key, ContainerTuning] = {}
    problems: tuple[Problem, ...] = ()
    support: TuningSupport | None = None


def report(
    containers: Sequence[TunedContainer],
    shortfalls: Sequence[Shortfall],
    unmovable: Sequence[Unmovable],
    enforced: Enforced,
    plan: Plan,
) -> dict[Key, ContainerTuning]:
    topology, reports = plan.capacity.topology, {}
    for container in containers:
        in_force, own = asked(container.options), list(shortfalls)
        # The CPUs of `isolcpus` have no load balancing anyway.
        if container.key not in enforced.partitioned and not container.cpus <= topology.isolated:
            in_force.pop("load-balancing", None)
            if enforced.no_partitions and container.key in enforced.pinned:
                cause = f"it needs a cpuset partition, and {enforced.no_partitions}"
                own.append(Shortfall("load-balancing", container.cpus, cause))
        ignored = dict(_ignored(container, own))
        quiet = container.cpus - housekeeping_cpus(topology, container.options, container.cpus)
        staying = _staying(container, quiet, unmovable) if container.options.interrupts != "keep" else []
        reports[container.key] = ContainerTuning(
            {name: value for name, value in in_force.items() if name not in ignored},
            (*ignored.values(), *staying),
        )
    return reports


def _ignored(container: TunedContainer, shortfalls: Sequence[Shortfall]) -> Iterator[tuple[str, Notice]]:
    for annotation, value in asked(container.options).items():
        if own := [s for s in shortfalls if s.annotation == annotation and s.cpus & container.cpus]:
            cpus = CPUSet.union(shortfall.cpus for shortfall in own) & container.cpus
            message = f"container {container.key[1]} runs without {annotation}={value} on CPUs {cpus}"
            yield annotation, Notice(IGNORED, f"{message}: {own[0].cause}")


def _staying(container: TunedContainer, quiet: CPUSet, unmovable: Sequence[Unmovable]) -> list[Notice]:
    names = [
        f"{irq.handlers} (IRQ {irq.number})" for irq in sorted(unmovable) if irq.handlers and irq.cpus & quiet
    ]
    if not names:
        return []
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    message = (
        f"the kernel won't move these interrupts off the CPUs of container {container.key[1]}: "
        f"{', '.join(names[:MOST_NAMED])}{more}; the boot argument isolcpus=managed_irq,{quiet} "
        "moves those whose queue also serves other CPUs"
    )
    return [Notice("UnmovableInterrupts", message)]
