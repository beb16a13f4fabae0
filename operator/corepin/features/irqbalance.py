"""Adds the CPUs that are to have no interrupts to irqbalance's ban, or it would move interrupts back."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from corepin.apply.journal import Original
from corepin.apply.setting import WRITE_FAILED
from corepin.features.inputs import TuningInputs
from corepin.features.tuning import TuningSetting
from corepin.host.cgroups import parse_cpuset
from corepin.kube.conditions import Problem


@dataclass(frozen=True, slots=True, kw_only=True)
class BanSetting(TuningSetting):
    def value_for(self, original: str) -> str:
        return str(parse_cpuset(original.encode()) | self.cpus)

    def original_of(self, content: str, originals: Mapping[str, Original]) -> str:
        """Whoever adds a CPU to the ban sends the whole list, so it has our CPUs too."""
        if not (saved := originals.get(self.path)):
            return content
        ban, ours, theirs = (parse_cpuset(text.encode()) for text in (content, saved.ours[-1], saved.value))
        return str(ban - (ours - theirs)) if ours <= ban else content

    def when_missing(self) -> Problem:
        return Problem(WRITE_FAILED, f"irqbalance does not report its ban at {self.path}")


def for_tuning(tuning: TuningInputs) -> Iterator[TuningSetting]:
    if quiet := tuning.quiet:
        for socket in tuning.host.irqbalance:
            yield BanSetting(socket, annotation="interrupts", cpus=quiet)
