"""A setting is the wanted value of one kernel file. Subclasses say which writes lead there, and when."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar, NamedTuple

from corepin.apply.journal import Original
from corepin.kube.conditions import Problem

Read = Callable[[str], bytes | None]
WRITE_FAILED = "WriteFailed"


class Phase(IntEnum):
    """The engine finishes a phase for all settings before the next, so a CPU is vacated before it is used."""

    RELEASE = 0
    SHRINK = 1
    GROW = 2
    ACQUIRE = 3


class Write(NamedTuple):
    phase: Phase
    rank: int  # Within a phase, lower ranks are written first.
    value: str


@dataclass(frozen=True, slots=True)
class Setting:
    path: str
    mark: str = ""  # The journal records this name before the first write.
    restores: bool = False  # This is the value without corepin, so the mark can go once it holds.
    must_exist: bool = True
    optional: bool = False  # A failure doesn't make the node Degraded.
    # The settings for these files must hold. They have the same owner and an earlier stage.
    requires: tuple[str, ...] = ()
    # This setting applies instead when a requirement fails.
    fallback: Setting | None = field(default=None, compare=False)
    needs_stored_mark: bool = False  # Nothing is written until the mark is on disk.

    stage: ClassVar[int] = 0
    # For a file of the host, the journal saves the content, and restores it when no setting names the file.
    saves_original: ClassVar[bool] = False
    lasting_errors: ClassVar[tuple[int, ...]] = ()  # Trying again soon after these errors is useless.

    def writes(self, content: bytes, read: Read) -> Iterable[Write]:
        """Returns nothing if the file's content is right. `read` gives other files that this depends on."""
        raise NotImplementedError

    def given(self, original: str) -> Setting:
        """With `saves_original`, the setting to apply if the file would hold `original` without corepin."""
        return self

    def original_of(self, content: str, originals: Mapping[str, Original]) -> str:
        """With `saves_original`, what the file would hold without corepin, if others have written it."""
        return content

    def after(self, code: int) -> Setting:
        """For tuning, the setting to try when the kernel has refused this one with that errno."""
        return self

    def substitute(self, original: str) -> str | None:
        """With `saves_original`, an equivalent of `original`, in case the kernel won't take that back."""
        return None

    def when_missing(self) -> Problem:
        return Problem(WRITE_FAILED, f"{self.path} is missing; enable its controller in the parent cgroup")

    @property
    def depth(self) -> int:
        return self.path.count("/")


@dataclass(frozen=True, slots=True, kw_only=True)
class TextSetting(Setting):
    value: str
    phase: Phase = Phase.GROW

    def writes(self, content: bytes, read: Read) -> Iterable[Write]:
        return () if text_of(content) == self.value else (Write(self.phase, self.depth, self.value),)


def text_of(content: bytes) -> str:
    return content.decode("utf-8", "replace").strip()
