"""Advice for a pinned container: are its CPUs too many, too few, or disturbed?"""

from collections.abc import Iterator

from corepin.api.base import GROUP
from corepin.cli.reports.pool_advice import is_delayed
from corepin.cli.reports.suggestion import Suggestion, percent, size_for
from corepin.cli.reports.usage import ContainerUsage, NodeUsage, PinUsage
from corepin.cli.terminal import count

IDLE = 0.02  # CPUs. It is well below WORTH_A_PIN, so that following advice doesn't bring the opposite advice.
LIGHTLY_USED, FULLY_USED = 0.2, 0.9  # shares of its CPUs
DISTURBED, BUSY_SIBLINGS = 0.05, 0.25
# These are for each CPU and second. The lower rate counts if the interrupts also take time.
MANY_INTERRUPTS, SOME_INTERRUPTS = 1000, 100
WHOLE_CORES = f"Annotate the pod with {GROUP}/cores: whole, and request all the threads of its cores."


def suggest(node: NodeUsage, container: ContainerUsage) -> Iterator[Suggestion]:
    if not (pin := container.pin):
        return
    if sized := _size(container, pin):
        yield sized
    if container.use >= IDLE:
        for evidence, change in _disturbances(node, container, pin):
            yield Suggestion(
                problem="disturbed", action="isolate", evidence=evidence, change=change, measured=container
            )


def _size(container: ContainerUsage, pin: PinUsage) -> Suggestion | None:
    """Sibling threads that a container keeps idle on purpose are not in `pin.cpus`, and are no waste."""
    cpus, use = len(pin.cpus), container.use
    evidence = f"It used {use:.2f} of its {count(cpus, 'CPU')}."
    if use < IDLE:
        change = (
            "Unless it is on standby, lower its CPU request and limit to a fraction, such as 100m."
            " To share its CPUs at its present size, annotate the pod with"
            f' {container.container}.{GROUP}/pin: "false".'
        )
        return Suggestion(
            problem="idle",
            action="unpin",
            evidence=evidence,
            change=change,
            wasted_cpus=cpus,
            measured=container,
        )
    enough = size_for(use, pin.step)
    request = enough * max(container.request // 1000, cpus) // cpus
    if use < LIGHTLY_USED * cpus and enough < cpus:
        return Suggestion(
            problem="idle",
            action="resize",
            evidence=evidence,
            change=f"If this was its peak, lower its CPU request and limit to {request}.",
            cpus=request,
            wasted_cpus=cpus - enough,
            measured=container,
        )
    if use >= FULLY_USED * cpus and is_delayed(container):
        return Suggestion(
            problem="waits",
            action="resize",
            evidence=f"{evidence} Its threads still waited {percent(container.wait or 0)} of the time.",
            change=f"Raise its CPU request and limit to {request}, or have it run fewer threads.",
            cpus=request,
            measured=container,
        )
    return None


def _disturbances(node: NodeUsage, container: ContainerUsage, pin: PinUsage) -> Iterator[tuple[str, str]]:
    taken = f"took {percent(pin.others)} of CPUs {pin.cpus}"
    if pin.others >= DISTURBED and container.qos_class != "LSR":
        culprit = "Kernel threads" if pin.partitioned else "The host's programs or kernel threads"
        yield f"{culprit} {taken}.", _against_tasks(node, pin)
    elif pin.others >= DISTURBED and is_delayed(container):
        yield (
            f"BestEffort pods or the host {taken}, and it waited {percent(container.wait or 0)} of the time.",
            f"Label the pod {GROUP}/qos-class: LSE.",
        )
    rate = pin.device_interrupts or 0
    if rate / len(pin.cpus) >= (SOME_INTERRUPTS if pin.interrupts >= DISTURBED else MANY_INTERRUPTS):
        most = f", most of them IRQ {', '.join(pin.busiest_interrupts)}" * bool(pin.busiest_interrupts)
        yield (
            f"Devices sent {rate:,.0f} interrupts a second to CPUs {pin.cpus}{most}."
            f" Interrupts took {percent(pin.interrupts)} of their time.",
            _interrupts_away(node, container.qos_class),
        )
    if (pin.sibling_load or 0) >= BUSY_SIBLINGS:
        yield (
            f"CPUs {pin.siblings}, which share its cores, were {percent(pin.sibling_load or 0)} busy.",
            _against_tasks(node, pin) if pin.holds_siblings else WHOLE_CORES,
        )
    if pin.stolen >= DISTURBED:
        yield (
            f"The hypervisor took {percent(pin.stolen)} of CPUs {pin.cpus}.",
            "Move it to a machine whose virtual CPUs have cores of their own.",
        )


def _against_tasks(node: NodeUsage, pin: PinUsage) -> str:
    if pin.partitioned:
        return _interrupts_away(node, "LSE")
    if node.not_enforcing:
        return f"Keep the host's programs off those CPUs, or let the agent enforce: {node.not_enforcing}."
    cause = node.no_partitions and f" A cpuset partition would do that, but {node.no_partitions}."
    return f"Keep the host's programs on the reserved CPUs, as with systemd's CPUAffinity.{cause}"


def _interrupts_away(node: NodeUsage, qos_class: str) -> str:
    needs = f", label it {GROUP}/qos-class: LSE" * (qos_class != "LSE")
    needs += f", and set tuning.enabled to true in {node.policy}" * (not node.tuning_enabled)
    return (
        f"Annotate the pod with {GROUP}/interrupts: away{needs}. `corepin explain` names what can't be moved."
    )
