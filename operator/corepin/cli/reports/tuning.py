"""`doctor`'s checks of a node whose policy enables tuning."""

from collections.abc import Iterator

from corepin.api.node_topology import Status
from corepin.cli.reports.finding import Finding, failed, ok, warning
from corepin.topology import CPUSet

CHECK = "Tuning"


def check_tuning(status: Status) -> Iterator[Finding]:
    if not (support := status.tuning):
        return
    if not support.mounted:
        message = "the policy enables it, but the host's files for it are not mounted"
        yield failed(CHECK, message, "set the chart's agent.tuningMounts to true")
    # Without a tuned container, any CPU that can be pinned may be the next to be tuned.
    pinnable = status.cpus - status.pools.reserved - status.fenced
    cpus = CPUSet.union(assignment.cpus for assignment in status.assignments if assignment.tuning) or pinnable
    arguments = {
        "nohz_full=": ("the timer tick", support.nohz_full),
        "rcu_nocbs=": ("RCU callbacks", support.rcu_nocbs),
        "isolcpus=managed_irq,": ("managed interrupts", support.managed_irq),
    }
    if lacking := {name: work for name, (work, covered) in arguments.items() if not cpus <= covered}:
        message = f"only boot arguments keep these off tuned CPUs: {', '.join(lacking.values())}"
        yield warning(CHECK, message, f"boot with {' '.join(f'{name}{pinnable}' for name in lacking)}")
    elif support.mounted:
        yield ok(CHECK, "enabled, and the boot arguments cover the tuned CPUs")
