"""Keeps the journal's originals in step with the host's files, and makes the settings that restore them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from corepin.apply.journal import Journal, Original
from corepin.apply.setting import Phase, Read, Setting, Write, text_of

MOST_VALUES = 16  # A file that is slow to show a write may still show any of this many of our values.


@dataclass(frozen=True, slots=True, kw_only=True)
class Restore(Setting):
    """Writes the original, unless someone else has changed the file since we did."""

    original: Original

    def writes(self, content: bytes, read: Read) -> Iterable[Write]:
        value, substitute, ours, _ = self.original
        if (now := text_of(content)) in ours and now not in (value, substitute):
            return [Write(Phase.GROW, self.depth, text) for text in (substitute, value) if text is not None]
        return ()


def restores(journal: Journal, owner: str, wanted: Collection[str]) -> Iterator[Restore]:
    """Yields a setting for each file that the owner has changed and no longer wants."""
    for path, original in journal.originals.items():
        if original.owner == owner and path not in wanted:
            yield Restore(path, must_exist=False, original=original)


def find_original(journal: Journal, owner: str, setting: Setting, content: str) -> str:
    """Returns what the file would hold without corepin. Someone else's change replaces the saved value."""
    saved = journal.originals.get(setting.path)
    if saved and content in saved.ours:
        return saved.value
    value = setting.original_of(content, journal.originals)
    if value != content:
        journal.set_original(setting.path, Original(value, None, [content], owner))
    elif saved:
        journal.set_original(setting.path, None)
    return value


def note_writes(
    journal: Journal, owner: str, setting: Setting, content: str, writes: Sequence[Write], settled: bool
) -> None:
    """Call it after `find_original`, and before the writes."""
    saved = journal.originals.get(setting.path)
    value, earlier = saved.value if saved else content, saved.ours if saved and not settled else []
    ours = [*earlier, content, *(write.value for write in writes)][-MOST_VALUES:]
    journal.set_original(setting.path, Original(value, setting.substitute(value), ours, owner))
