"""The fewest and closest NUMA zones for several resources at once."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from corepin.allocator.distances import UNKNOWN_DISTANCE, Distances
from corepin.allocator.search import Room, Search, least_cost


class Zone(NamedTuple):
    id: int
    available: Mapping[str, int]  # by resource name
    costs: Mapping[int, int]  # by zone id


class Fit(NamedTuple):
    zones: tuple[int, ...]  # ids, sorted
    optimal: bool  # no set of as many zones, with room or without, is closer


def least_numa(zones: Iterable[Zone], request: Mapping[str, int]) -> Fit | None:
    """The fewest zones that cover the request, then the closest, then the lowest ids; None if none do.

    A zone that doesn't list every requested resource is no candidate.
    """
    ordered = sorted(zones, key=lambda zone: zone.id)
    need = tuple(request.values())
    rooms = {
        node: tuple([min(zone.available[name], amount) for name, amount in request.items()])
        for node, zone in enumerate(ordered)
        if request.keys() <= zone.available.keys()
    }
    if fit := _one_zone(ordered, rooms, need):
        return fit
    distances = Distances({zone.id: zone.costs for zone in ordered})
    if not (found := Search(distances, rooms, need).fewest()):
        return None
    nodes = found[0]
    optimal = distances.cost(nodes) <= least_cost(distances, len(nodes))
    return Fit(tuple(ordered[node].id for node in nodes), optimal)


def _one_zone(zones: list[Zone], rooms: Mapping[int, Room], need: Room) -> Fit | None:
    """The usual case, which needs no distance matrix."""
    costs = [zone.costs.get(zone.id, UNKNOWN_DISTANCE) for zone in zones]
    best = min((node for node, room in rooms.items() if room == need), key=costs.__getitem__, default=None)
    return None if best is None else Fit((zones[best].id,), costs[best] == min(costs))
