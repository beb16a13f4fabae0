"""Counts the interrupts of devices on each CPU, from /proc/interrupts."""

from array import array
from collections import Counter
from collections.abc import Generator, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from corepin.topology import CPUSet

LONGEST_NAME = 60


class _Row(NamedTuple):
    digest: int  # Most lines don't change, and a line can have thousands of columns.
    counts: array[int]


class InterruptCounter:
    """Owns the last count of each interrupt on each CPU."""

    def __init__(self, host_root: Path) -> None:
        self._path = host_root / "proc/interrupts"
        self._cpus: list[int] = []
        self._rows: dict[bytes, _Row] = {}

    def read[K](self, groups: Mapping[K, CPUSet]) -> Generator[None, None, dict[K, Counter[str]]]:
        """Returns how often each interrupt has fired on each group of CPUs since the last call.

        It returns no groups if the file can't be read. It yields after each line, as there can be megabytes.
        """
        before, self._rows = self._rows, {}
        try:
            with self._path.open("rb") as file:
                cpus = [int(word.removeprefix(b"CPU")) for word in file.readline().split()]
                before, self._cpus = before if cpus == self._cpus else {}, cpus
                owners = {cpu: key for key, group in groups.items() for cpu in group}
                columns = [(column, owners[cpu]) for column, cpu in enumerate(cpus) if cpu in owners]
                fired = {key: Counter[str]() for key in groups if cpus}
                for line in file if columns else ():
                    self._count(line, before, columns, fired)
                    yield
                return fired
        except OSError, ValueError, OverflowError:
            return {}

    def _count[K](
        self,
        line: bytes,
        before: Mapping[bytes, _Row],
        columns: Iterable[tuple[int, K]],
        fired: Mapping[K, Counter[str]],
    ) -> None:
        number, _, rest = line.lstrip().partition(b":")
        if not number.isdigit():  # The others, such as the timer's, follow from what a CPU itself does.
            return
        old, digest = before.get(number), hash(rest)
        if old and old.digest == digest:
            self._rows[number] = old
            return
        words = rest.split(maxsplit=len(self._cpus))
        counts = array("I", map(int, words[: len(self._cpus)]))
        if len(counts) < len(self._cpus):
            return
        self._rows[number] = _Row(digest, counts)
        if old:
            handler = words[-1].split()[-1][:LONGEST_NAME] if len(words) > len(counts) else b""
            name = (b"%b %b" % (number, handler)).decode(errors="replace").rstrip()
            for column, key in columns:
                if counts[column] > old.counts[column]:  # A count can wrap, or restart for a new device.
                    fired[key][name] += counts[column] - old.counts[column]
