"""A machine's cores, arranged so that a few integer operations answer for all of them at once.

Here and in the other inner modules a set of CPUs is a bare bit mask.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from corepin.topology import CPUSet


class Shape(NamedTuple):
    """The cores whose threads lie at the same offsets from their first. Most machines have one shape."""

    threads: int
    offsets: tuple[int, ...]
    pattern: int  # a mask of first threads, times this, is the mask of their cores
    firsts: int

    def inside(self, cpus: int) -> int:
        """The first threads of the cores that lie wholly in `cpus`."""
        firsts = self.firsts
        for offset in self.offsets:
            firsts &= cpus >> offset
        return firsts


class Cores:
    def __init__(self, cores: Iterable[CPUSet]) -> None:
        firsts: dict[int, int] = defaultdict(int)
        for core in cores:
            first = core.mask & -core.mask
            firsts[core.mask // first] |= first
        shapes = (Shape(p.bit_count(), tuple(CPUSet(p)), p, mask) for p, mask in firsts.items())
        self.shapes = sorted(shapes, reverse=True)
        self.sizes = sorted({shape.threads for shape in self.shapes}, reverse=True)
        self.widest = self.sizes[0]

    def whole(self, cpus: int) -> int:
        """The cores that lie wholly in `cpus`."""
        whole = 0
        for shape in self.shapes:
            whole |= shape.inside(cpus) * shape.pattern
        return whole

    def around(self, cpus: int) -> int:
        """The cores that `cpus` touches, as all their threads."""
        cores = 0
        for shape in self.shapes:
            cores |= (shape.firsts ^ shape.inside(~cpus)) * shape.pattern
        return cores

    def one_each(self, cpus: int) -> int:
        """The lowest thread that `cpus` has of each core."""
        threads = 0
        for _, offsets, _, waiting in self.shapes:
            for offset in offsets:
                served = waiting & cpus >> offset
                threads |= served << offset
                waiting ^= served
        return threads

    def parts(self, cpus: int) -> list[int]:
        """What `cpus` has of each core that it touches, smallest part first."""
        parts = [
            pattern << first & cpus
            for _, _, pattern, firsts in self.shapes
            for first in CPUSet(firsts & self.around(cpus))
        ]
        return sorted(sorted(parts), key=int.bit_count)

    def census(self, cpus: int) -> dict[int, int]:
        """How many whole cores of each size `cpus` has, widest first."""
        counts = dict.fromkeys(self.sizes, 0)
        for shape in self.shapes:
            counts[shape.threads] += shape.inside(cpus).bit_count()
        return counts

    def totals(self, cpus: int) -> int:
        """Has bit N set if some whole cores of `cpus` add up to exactly N threads."""
        totals = 1
        for size, number in self.census(cpus).items():
            totals = _with_cores(totals, size, number)
        return totals

    def add_up_to(self, cpus: int, count: int) -> bool:
        if len(self.sizes) == 1:
            return count % self.widest == 0 and self.whole(cpus).bit_count() >= count
        return bool(self.totals(cpus) >> count & 1)

    def take_whole(self, cpus: int, count: int) -> int:
        """Whole cores of exactly `count` threads, which must be possible; wide ones first, then low ones."""
        taken = 0
        for shape in self.shapes:
            firsts = shape.inside(cpus)
            cpus ^= firsts * shape.pattern
            number = min(firsts.bit_count(), count // shape.threads)
            while (left := count - number * shape.threads) and not self.add_up_to(cpus, left):
                number -= 1
            taken |= lowest(firsts, number) * shape.pattern
            if not (count := left):
                break
        return taken


def lowest(cpus: int, count: int) -> int:
    """The `count` lowest of `cpus`, or all if there are fewer."""
    if count >= cpus.bit_count():
        return cpus
    rest = cpus
    for _ in range(count):
        rest &= rest - 1
    return cpus ^ rest


def _with_cores(totals: int, size: int, number: int) -> int:
    batch = 1
    while number:  # batches of 1, 2, 4, ... cores can make up any number of them
        totals |= totals << size * batch
        number -= batch
        batch = min(2 * batch, number)
    return totals
