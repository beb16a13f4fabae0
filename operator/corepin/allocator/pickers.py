"""The `cores` policies: how well a pool of free CPUs serves a count, and which of its threads to take."""

from dataclasses import dataclass
from math import inf

from corepin.allocator.cores import Cores, lowest
from corepin.allocator.request import CorePolicy


@dataclass(slots=True)
class Picker:
    """`cores=pack`: split as few cores as possible. The other policies override what differs."""

    cores: Cores
    held: int  # what the container has already

    def usable(self, free: int) -> int:
        return free

    def serves(self, pool: int, count: int) -> bool:
        return pool.bit_count() >= count

    def prime(self, pool: int) -> int:
        """The threads that can be taken without a flaw."""
        return self.cores.whole(pool)

    def flaws(self, pool: int, count: int) -> float:
        """How many cores `take` would split; infinite if the pool can't serve."""
        if pool.bit_count() < count:
            return inf
        whole = self.cores.whole(pool)
        if (short := count - whole.bit_count()) <= 0:
            return 0 if self.cores.add_up_to(whole, count) else 1
        if self.cores.widest <= 2:
            return short
        return self.cores.one_each(self._leftovers(pool ^ whole, short)).bit_count()

    def serves_as_well(self, part: int, pool: int, count: int) -> bool:
        """Whether giving up the rest of the pool is a fair price for using fewer sockets."""
        return self.serves(part, count)

    def take(self, pool: int, count: int) -> int:
        whole = self.cores.whole(pool)
        if self.cores.add_up_to(whole, count):
            return self.cores.take_whole(whole, count)
        most = (self.cores.totals(whole) & (1 << count) - 1).bit_length() - 1
        taken = self.cores.take_whole(whole, most)
        short, broken, spare = count - most, pool ^ whole, whole ^ taken
        rest = self._leftovers(broken, short)
        if spare and (rest.bit_count() < short or self.cores.one_each(rest).bit_count() > 1):
            rest = lowest(spare & self.cores.around(lowest(spare, 1)), short)
        return taken | rest

    def _leftovers(self, broken: int, count: int) -> int:
        """Up to `count` threads from the fewest of the cores that are split already."""
        if self.cores.widest <= 2:
            return lowest(broken, count)
        parts, taken = self.cores.parts(broken), 0
        while parts and (short := count - taken.bit_count()):
            if parts[-1].bit_count() >= short:
                return taken | lowest(next(part for part in parts if part.bit_count() >= short), short)
            taken |= parts.pop()
        return taken


class WholePicker(Picker):
    def usable(self, free: int) -> int:
        return self.cores.whole(free)

    def serves(self, pool: int, count: int) -> bool:
        return self.cores.add_up_to(pool, count)

    def flaws(self, pool: int, count: int) -> float:
        return 0 if self.cores.add_up_to(pool, count) else inf

    def take(self, pool: int, count: int) -> int:
        return self.cores.take_whole(pool, count)


class SpreadPicker(Picker):
    def prime(self, pool: int) -> int:
        return self.cores.one_each(pool & ~self.cores.around(self.held) if self.held else pool)

    def flaws(self, pool: int, count: int) -> float:
        """How many threads would share a core with another of the container's."""
        return inf if pool.bit_count() < count else max(count - self.prime(pool).bit_count(), 0)

    def serves_as_well(self, part: int, pool: int, count: int) -> bool:
        return self.flaws(part, count) == self.flaws(pool, count)

    def take(self, pool: int, count: int) -> int:
        prime = self.prime(pool)
        taken = lowest(prime & self.cores.whole(pool), count)  # an idle sibling is the point of spreading
        taken |= lowest(prime ^ taken, count - taken.bit_count())
        while short := count - taken.bit_count():
            taken |= lowest(self.cores.one_each(pool ^ taken), short)
        return taken


PICKERS: dict[CorePolicy, type[Picker]] = {"pack": Picker, "whole": WholePicker, "spread": SpreadPicker}
