"""Sets the frequency governor of a container's CPUs, where that changes no other CPU."""

from collections.abc import Iterator

from corepin.features.inputs import TuningInputs
from corepin.features.tuning import Shortfall, TuningSetting, ValueSetting
from corepin.topology import CPUSet, sysfs

ANNOTATION = "governor"


def for_tuning(tuning: TuningInputs) -> Iterator[TuningSetting | Shortfall]:
    done = CPUSet()
    for container in tuning.containers:
        if not (governor := container.options.governor):
            continue
        for cpu in container.cpus - done:
            policy, own = tuning.host.frequency_policies[cpu], CPUSet.of([cpu])
            if not policy.governors:
                yield Shortfall(ANNOTATION, own, "the kernel has no cpufreq driver for them")
            elif governor not in policy.governors:
                yield Shortfall(ANNOTATION, own, f"their governors are {', '.join(policy.governors)}")
            elif others := (policy.cpus & tuning.topology.cpus) - container.cpus:
                yield Shortfall(ANNOTATION, own, f"their frequency policy also covers CPUs {others}")
            else:
                path = f"{tuning.host.root}/{sysfs.CPUS}/cpu{cpu}/cpufreq/scaling_governor"
                yield ValueSetting(path, annotation=ANNOTATION, cpus=own, value=governor)
        done |= container.cpus
