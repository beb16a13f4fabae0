"""Reads what tuning must know about the host: its interrupts and its frequency policies."""

from collections.abc import Mapping

from corepin.apply.journal import Journal
from corepin.apply.setting import text_of
from corepin.features.inputs import FrequencyPolicy, HostTunables
from corepin.host import files
from corepin.host.cgroups import parse_cpuset
from corepin.host.masks import parse_mask
from corepin.host.tunables import DEFAULT_AFFINITY, INTERRUPTS, WORKQUEUE_MASK, Tunables
from corepin.topology import CPUSet, sysfs


class TunableSource:
    """Owns each interrupt's NUMA node, which is read once, and which interrupts are late."""

    def __init__(self, tunables: Tunables, journal: Journal) -> None:
        self._tunables, self._journal, self._root = tunables, journal, tunables.root
        self._names: list[str] = []
        self.interrupts: Mapping[str, int | None] = {}
        self._late: frozenset[str] = frozenset()

    def list_interrupts(self, steering: bool, fresh: bool = False) -> None:
        """`steering` says whether the default mask was narrowed since the last call.

        With `fresh` every NUMA node is read again, because another device may have taken over a number.
        """
        names, known = files.names(f"{self._root}/{INTERRUPTS}"), self.interrupts
        if fresh or names != self._names:
            self._names = names
            self.interrupts = {
                number: known[number] if number in known and not fresh else self._zone(number)
                for number in filter(str.isdigit, names)
            }
            self._late = self._late.intersection(self.interrupts).union(self.interrupts.keys() - known.keys())
        if not steering:
            self._late = frozenset()

    def read(self, governed: CPUSet) -> HostTunables:
        """Reads the frequency policies of only the `governed` CPUs."""
        return HostTunables(
            self._root,
            self.interrupts,
            self._late,
            parse_mask(self._original(f"{self._root}/{DEFAULT_AFFINITY}")),
            {path: parse_cpuset(self._original(path).encode()) for path in self._tunables.irqbalance.sockets},
            parse_mask(sysfs.read(f"{self._root}/{WORKQUEUE_MASK}_isolated")),
            {cpu: self._frequency_policy(cpu) for cpu in governed},
        )

    def describe(self, folder: str) -> tuple[str, CPUSet]:
        """Returns the names of an interrupt's handlers, and the CPUs on which it fires."""
        lists = (files.read(f"{folder}/{kind}_affinity_list") for kind in ("effective", "smp"))
        cpus = next(filter(None, map(parse_cpuset, lists)), CPUSet())
        return ", ".join(sorted(files.folders(folder))), cpus

    def _original(self, path: str) -> str:
        saved = self._journal.originals.get(path)
        return saved.value if saved else text_of(self._tunables.read(path) or b"")

    def _zone(self, number: str) -> int | None:
        text = sysfs.read(f"{self._root}/{INTERRUPTS}/{number}/node")
        return int(text) if text.isdigit() else None  # It is -1 if the device has no NUMA node.

    def _frequency_policy(self, cpu: int) -> FrequencyPolicy:
        folder = f"{self._root}/{sysfs.CPUS}/cpu{cpu}/cpufreq"
        related = parse_cpuset(",".join(sysfs.read(f"{folder}/related_cpus").split()).encode())
        return FrequencyPolicy(related, tuple(sysfs.read(f"{folder}/scaling_available_governors").split()))
