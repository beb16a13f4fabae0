from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from corepin import Zone, least_numa


def two_sockets(*free):
    """Eight zones: 10 to itself, 12 within a socket of four, 32 across."""
    return [
        Zone(a, {"cpu": cpus}, {b: 10 if a == b else 12 if a // 4 == b // 4 else 32 for b in range(8)})
        for a, cpus in enumerate(free)
    ]


@given(st.permutations(two_sockets(4, 4, 0, 0, 1, 4, 0, 1)))
def test_eight_zones_listed_out_of_order(zones):
    # https://github.com/kubernetes-sigs/scheduler-plugins/issues/614
    assert least_numa(zones, {"cpu": 11}) == ((0, 1, 5), False)


def test_a_zone_without_memory_is_no_candidate_even_if_the_sum_would_fit():
    # https://github.com/kubernetes-sigs/scheduler-plugins/issues/626
    both = {"cpu": 2, "memory": 8}
    zones = [Zone(0, both, {}), Zone(1, {"cpu": 2}, {}), Zone(2, both, {})]
    assert least_numa(zones, {"cpu": 4, "memory": 1}).zones == (0, 2)
    assert least_numa(zones, {"cpu": 5, "memory": 1}) is None


@st.composite
def zone_lists(draw):
    ids = draw(st.lists(st.integers(0, 300), max_size=6, unique=True))
    amount, cost = st.integers(0, 4), st.sampled_from([10, 12, 32, None])
    available = st.fixed_dictionaries({"cpu": amount, "memory": amount}, optional={"gpu": amount})
    return [Zone(a, draw(available), {b: value for b in ids if (value := draw(cost))}) for a in ids]


@given(
    zone_lists(), st.dictionaries(st.sampled_from(["cpu", "memory", "gpu"]), st.integers(1, 8), min_size=1)
)
def test_against_trying_every_subset(zones, wanted):
    def rank(subset):
        distance = sum(a.costs.get(b.id, 255) for a in subset for b in subset)
        return len(subset), distance, tuple(sorted(zone.id for zone in subset))

    candidates = [zone for zone in zones if wanted.keys() <= zone.available.keys()]
    fitting = [
        rank(subset)
        for size in range(1, 7)
        for subset in combinations(candidates, size)
        if all(sum(zone.available[name] for zone in subset) >= wanted[name] for name in wanted)
    ]
    expected = None
    if fitting:
        size, distance, ids = min(fitting)
        expected = (ids, distance == min(rank(subset)[1] for subset in combinations(zones, size)))
    assert least_numa(zones, wanted) == expected


def test_the_zones_that_suit_one_resource_must_still_cover_the_other():
    zones = [
        Zone(n, {"cpu": cpu, "memory": memory}, {})
        for n, (cpu, memory) in enumerate([(2, 4), (2, 4), (4, 0)])
    ]
    assert least_numa(zones, {"cpu": 6, "memory": 8}).zones == (0, 1, 2)
