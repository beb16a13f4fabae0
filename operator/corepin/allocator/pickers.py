"""The `cores` policies. Each rates a pool of free CPUs for a count, and chooses the threads to take."""

from dataclasses import dataclass
from math import inf

from corepin.allocator.cores import Cores, lowest
from corepin.allocator.request import CorePolicy


@dataclass(slots=True)
class Picker:
    """`cores=pack`: split as few cores as possible. The other policies override what differs."""

    cores: Cores
    assigned: int  # The CPUs that the container already has.
    balance: bool = False  # The emptiest of equally good pools wins, and not the tightest.

    def usable(self, free: int) -> int:
        return free

    def serves(self, pool: int, count: int) -> bool:
        return pool.bit_count() >= count

    def preferred(self, pool: int) -> int:
        """Returns the threads that can be taken without a penalty."""
        return self.cores.whole(pool)

    def penalty(self, pool: int, count: int) -> float:
        """Returns how many cores `take` would split, or infinity if the pool is too small."""
        if pool.bit_count() < count:
            return inf
        whole = self.cores.whole(pool)
        if (short := count - whole.bit_count()) <= 0:
            return 0 if self.cores.add_up_to(whole, count) else 1
        if self.cores.widest <= 2:
            return short
        return self.cores.one_per_core(self._leftovers(pool ^ whole, short)).bit_count()

    def serves_as_well(self, part: int, pool: int, count: int) -> bool:
        """Whether this part of the pool, which spans fewer sockets, is an acceptable substitute for it."""
        return self.serves(part, count)

    def take(self, pool: int, count: int) -> int:
        whole = self.cores.whole(pool)
        if self.cores.add_up_to(whole, count):
            return self.cores.take_whole(whole, count)
        most = (self.cores.totals(whole) & (1 << count) - 1).bit_length() - 1
        taken = self.cores.take_whole(whole, most)
        short, split, spare = count - most, pool ^ whole, whole ^ taken
        rest = self._leftovers(split, short)
        if spare and (rest.bit_count() < short or self.cores.one_per_core(rest).bit_count() > 1):
            rest = lowest(spare & self.cores.around(lowest(spare, 1)), short)
        return taken | rest

    def _leftovers(self, split: int, count: int) -> int:
        """Returns up to `count` threads from as few already split cores as possible."""
        if self.cores.widest <= 2:
            return lowest(split, count)
        parts, taken = self.cores.parts(split), 0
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

    def penalty(self, pool: int, count: int) -> float:
        return 0 if self.cores.add_up_to(pool, count) else inf

    def take(self, pool: int, count: int) -> int:
        return self.cores.take_whole(pool, count)


class SpreadPicker(Picker):
    def preferred(self, pool: int) -> int:
        return self.cores.one_per_core(pool & ~self.cores.around(self.assigned) if self.assigned else pool)

    def penalty(self, pool: int, count: int) -> float:
        """Returns how many threads would share a core with another thread of the container."""
        return inf if pool.bit_count() < count else max(count - self.preferred(pool).bit_count(), 0)

    def serves_as_well(self, part: int, pool: int, count: int) -> bool:
        return self.penalty(part, count) == self.penalty(pool, count)

    def take(self, pool: int, count: int) -> int:
        preferred = self.preferred(pool)
        # Idle cores go first, because spreading is meant to leave the sibling thread idle.
        taken = lowest(preferred & self.cores.whole(pool), count)
        taken |= lowest(preferred ^ taken, count - taken.bit_count())
        while short := count - taken.bit_count():
            taken |= lowest(self.cores.one_per_core(pool ^ taken), short)
        return taken


PICKERS: dict[CorePolicy, type[Picker]] = {"pack": Picker, "whole": WholePicker, "spread": SpreadPicker}
