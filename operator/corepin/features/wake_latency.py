"""Keeps a container's CPUs out of the sleep states that take too long to wake from."""

from collections.abc import Iterator

from corepin.features.inputs import TuningInputs
from corepin.features.tuning import TuningSetting, ValueSetting
from corepin.topology import CPUSet, sysfs


def for_tuning(tuning: TuningInputs) -> Iterator[TuningSetting]:
    done = CPUSet()
    for container in tuning.containers:
        if (latency := container.options.wake_latency) is None:
            continue
        value = str(latency or "n/a")  # To the kernel, 0 allows every sleep state, and n/a allows none.
        # An idle thread that never slept would poll, and take cycles from the container's thread.
        for cpu in container.cpus - container.idle - done:
            path = f"{tuning.host.root}/{sysfs.CPUS}/cpu{cpu}/power/pm_qos_resume_latency_us"
            yield ValueSetting(path, annotation="wake-latency", cpus=CPUSet.of([cpu]), value=value)
        done |= container.cpus
