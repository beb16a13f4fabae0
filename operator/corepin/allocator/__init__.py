"""Chooses CPUs and NUMA nodes. Every function is pure: the same input gives the same answer."""

from corepin.allocator.allocation import allocate, resize, satisfies
from corepin.allocator.errors import AllocationError
from corepin.allocator.quality import Alignment, alignment, first_threads, is_as_good, siblings_of
from corepin.allocator.request import CachePolicy, CorePolicy, FillPolicy, NumaPolicy, Request
from corepin.allocator.zones import Fit, Zone, least_numa

__all__ = [
    "Alignment",
    "AllocationError",
    "CachePolicy",
    "CorePolicy",
    "FillPolicy",
    "Fit",
    "NumaPolicy",
    "Request",
    "Zone",
    "alignment",
    "allocate",
    "first_threads",
    "is_as_good",
    "least_numa",
    "resize",
    "satisfies",
    "siblings_of",
]
