"""Keeps the kernel's unbound workqueues off the CPUs that are to have no interrupts."""

from collections.abc import Iterator

from corepin.features.inputs import TuningInputs
from corepin.features.tuning import MaskSetting, TuningSetting
from corepin.host.tunables import WORKQUEUE_MASK
from corepin.topology import CPUSet


def for_tuning(tuning: TuningInputs) -> Iterator[TuningSetting]:
    """Any write can let workqueues back into isolated partitions, so the mask leaves those out too."""
    unbalanced = CPUSet.union(c.cpus for c in tuning.containers if not c.options.load_balancing)
    if excluded := tuning.quiet | unbalanced:
        yield MaskSetting(
            f"{tuning.host.root}/{WORKQUEUE_MASK}",
            annotation="interrupts",
            cpus=tuning.quiet,
            excluded=excluded | tuning.host.isolated,
            online=tuning.topology.cpus,
            spare=tuning.unpinned,
        )
