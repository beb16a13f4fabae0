"""What the features for tuning have in common."""

import errno
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

from corepin.apply.setting import WRITE_FAILED, Setting, TextSetting
from corepin.host.masks import format_mask, parse_mask
from corepin.kube.conditions import Problem
from corepin.topology import CPUSet


class Shortfall(NamedTuple):
    """Says why an annotation is not in force on some CPUs. Their container gets a Warning, and runs."""

    annotation: str
    cpus: CPUSet
    cause: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TuningSetting(Setting):
    """A file of the host that serves an annotation on some CPUs. A failure becomes a `Shortfall`."""

    annotation: str
    cpus: CPUSet
    optional: bool = True

    saves_original: ClassVar[bool] = True
    # Depending on the kernel's version, a managed interrupt gives one of the first three.
    lasting_errors: ClassVar[tuple[int, ...]] = (
        errno.EIO,
        errno.EPERM,
        errno.EACCES,
        errno.EROFS,
        errno.ENOENT,
    )

    def given(self, original: str) -> Setting:
        return _text(self.value_for(original))

    def value_for(self, original: str) -> str:
        raise NotImplementedError

    def when_missing(self) -> Problem:
        return Problem(WRITE_FAILED, f"the kernel has no {self.path}")


@dataclass(frozen=True, slots=True, kw_only=True)
class ValueSetting(TuningSetting):
    value: str

    def value_for(self, original: str) -> str:
        return self.value


@dataclass(frozen=True, slots=True, kw_only=True)
class MaskSetting(TuningSetting):
    """Takes CPUs out of the administrator's hexadecimal mask. If no online CPU is left, `spare` applies."""

    excluded: CPUSet
    online: CPUSet
    spare: CPUSet

    def value_for(self, original: str) -> str:
        left = parse_mask(original) - self.excluded
        return format_mask(left if left & self.online else self.spare, like=original)


@lru_cache(maxsize=2048)
def _text(value: str) -> Setting:
    """Thousands of interrupts share a few values."""
    return TextSetting("", value=value)
