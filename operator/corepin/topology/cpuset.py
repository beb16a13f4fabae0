"""A set of CPU or NUMA node ids. It is stored as a bit mask and written as a kernel cpulist."""

import re
from collections.abc import Iterable, Iterator

ID_LIMIT = 16_384  # This is twice the kernel's largest NR_CPUS.
_RANGE = re.compile(r"\s*([0-9]{1,20})\s*(?:-\s*([0-9]{1,20})\s*)?")


class CPUSet:
    """An immutable set. `mask` has bit N set when N is a member."""

    __slots__ = ("mask",)

    def __init__(self, mask: int = 0) -> None:
        self.mask = mask

    @classmethod
    def of(cls, ids: Iterable[int]) -> CPUSet:
        return cls(sum({1 << member for member in ids}))

    @classmethod
    def union(cls, sets: Iterable[CPUSet]) -> CPUSet:
        mask = 0
        for cpus in sets:
            mask |= cpus.mask
        return cls(mask)

    @classmethod
    def parse(cls, cpulist: str) -> CPUSet:
        """Reads a list such as `0-3, 8`. Raises ValueError for anything else."""
        mask = 0
        for part in filter(str.strip, cpulist.split(",")):
            if not (match := _RANGE.fullmatch(part)):
                raise ValueError(f"{part.strip()[:40]!r} is not a CPU or a range of CPUs, as in 0-3,8")
            first, last = int(match[1]), int(match[2] or match[1])
            if first > last:
                raise ValueError(f"the CPU range {first}-{last} runs backwards")
            if last >= ID_LIMIT:
                raise ValueError(f"CPU {last} is past the highest id, {ID_LIMIT - 1}")
            mask |= (2 << last) - (1 << first)
        return cls(mask)

    def _runs(self) -> Iterator[tuple[int, int]]:
        edges = self.mask ^ self.mask << 1  # A bit is set at the start of each range, and just past its end.
        while edges:
            edges ^= (start := edges & -edges)
            edges ^= (end := edges & -edges)
            yield start.bit_length() - 1, end.bit_length() - 1

    def __str__(self) -> str:
        return ",".join(
            [f"{start}-{end - 1}" if end - start > 1 else str(start) for start, end in self._runs()]
        )

    def __repr__(self) -> str:
        return f"CPUSet.parse('{self}')"

    def __iter__(self) -> Iterator[int]:
        return (member for run in self._runs() for member in range(*run))

    def __len__(self) -> int:
        return self.mask.bit_count()

    def __bool__(self) -> bool:
        return self.mask != 0

    def __contains__(self, member: int) -> bool:
        return member >= 0 and bool(self.mask >> member & 1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CPUSet) and self.mask == other.mask

    def __hash__(self) -> int:
        return hash(self.mask)

    def __le__(self, other: CPUSet) -> bool:
        return self.mask & other.mask == self.mask

    def __lt__(self, other: CPUSet) -> bool:
        return self.mask != other.mask and self <= other

    def __or__(self, other: CPUSet) -> CPUSet:
        return CPUSet(self.mask | other.mask)

    def __and__(self, other: CPUSet) -> CPUSet:
        return CPUSet(self.mask & other.mask)

    def __sub__(self, other: CPUSet) -> CPUSet:
        return CPUSet(self.mask & ~other.mask)
