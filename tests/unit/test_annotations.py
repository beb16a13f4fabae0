import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corepin.api.annotations import KEYS, KOORDINATOR, Annotations, Options, relevant
from corepin.api.policy import Burst
from corepin.planner.burst import Boost, Sample, allowance, step
from tests.unit.strategies import json_values

RESOURCE_SPEC, NUMA_SPEC = (
    "scheduling.koordinator.sh/resource-spec",
    "scheduling.koordinator.sh/numa-topology-spec",
)
CPU_BURST = "koordinator.sh/cpuBurst"


def read(annotations, container="app"):
    found = Annotations(annotations)
    return found.options(container), found.problems


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("pin", "true", Options()),
        ("pin", "False", Options(pin=False)),
        ("numa", " Single\n", Options(numa="single")),
        ("numa", "distribute", Options(numa="distribute")),
        ("cores", "WHOLE", Options(cores="whole")),
        ("cores", "spread", Options(cores="spread")),
        ("core-type", "Efficiency", Options(core_type="efficiency")),
        ("core-type", "mid2", Options(core_type="mid2")),
        ("memory", "bind", Options(memory="bind")),
        ("isolated", "true", Options(isolated=True)),
        ("cpu-burst", "kernel", Options(cpu_burst="kernel")),
        ("interrupts", "Away", Options(interrupts="away")),
        ("load-balancing", "FALSE", Options(load_balancing=False)),
        ("wake-latency", " 0 ", Options(wake_latency=0)),
        ("governor", "Performance", Options(governor="performance")),
    ],
)
def test_values_ignore_case_and_spaces(key, value, expected):
    assert read({f"corepin.dev/{key}": value}) == (expected, [])


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("cpu-load-balancing.crio.io", "disable", Options(load_balancing=False)),
        ("cpu-load-balancing.crio.io/app", "True", Options(load_balancing=False)),
        ("cpu-load-balancing.crio.io/other", "disable", Options()),
        ("irq-load-balancing.crio.io", "disable", Options(interrupts="away")),
        ("irq-load-balancing.crio.io/app", "housekeeping", Options(interrupts="housekeeping")),
        ("cpu-c-states.crio.io", "enable", Options()),
        ("cpu-c-states.crio.io", "disable", Options(wake_latency=0)),
        ("cpu-c-states.crio.io", "max_latency:10", Options(wake_latency=10)),
        ("cpu-freq-governor.crio.io", "performance", Options(governor="performance")),
        ("cpu-quota.crio.io", "disable", Options()),
    ],
)
def test_crios_annotations(key, value, expected):
    assert read(relevant({key: value})) == (expected, [])


def test_ours_win_over_crios_whose_bad_values_are_named():
    annotations = {"irq-load-balancing.crio.io": "disable", "corepin.dev/interrupts": "keep"}
    options, [problem] = read(annotations | {"cpu-c-states.crio.io": "max_latency:soon"})
    assert options == Options() and problem.endswith("enable, disable, max_latency:MICROSECONDS")


def test_a_container_overrides_its_pod_key_by_key():
    annotations = {"corepin.dev/numa": "single", "corepin.dev/cores": "whole", "db.corepin.dev/numa": "pack"}
    assert read(annotations, "db") == (Options(numa="pack", cores="whole"), [])
    assert read(annotations, "log") == (Options(numa="single", cores="whole"), [])


def test_a_bad_value_is_ignored_and_named_with_the_allowed_ones():
    assert read({"corepin.dev/numa": "single", "app.corepin.dev/numa": "tight"}) == (
        Options(numa="single"),
        [
            "app.corepin.dev/numa is 'tight', which is ignored;"
            " the allowed values are pack, distribute, single"
        ],
    )


def test_an_unknown_key_of_ours_is_named_and_other_peoples_are_left_alone():
    theirs = {"notcorepin.dev/numa": "single", "corepin.dev.io/numa": "single", "corepin.dev": "x"}
    options, [problem] = read({"corepin.dev/nuna": "single"} | theirs)
    assert options == Options() and "'corepin.dev/nuna'; the keys are pin, numa," in problem
    assert relevant({"db.corepin.dev/pin": "", CPU_BURST: ""} | theirs).keys() == {
        "db.corepin.dev/pin",
        CPU_BURST,
    }


@pytest.mark.parametrize(
    ("key", "fields", "expected"),
    [
        (RESOURCE_SPEC, {"preferredCPUBindPolicy": "FullPCPUs"}, Options(cores="pack")),
        (RESOURCE_SPEC, {"preferredCPUBindPolicy": "SpreadByPCPUs"}, Options(cores="spread")),
        (
            RESOURCE_SPEC,
            {"requiredCPUBindPolicy": "FullPCPUs", "preferredCPUBindPolicy": "SpreadByPCPUs"},
            Options(cores="whole"),
        ),
        (
            RESOURCE_SPEC,
            {"requiredCPUBindPolicy": "Default", "preferredCPUExclusivePolicy": "None"},
            Options(),
        ),
        (NUMA_SPEC, {"numaTopologyPolicy": "SingleNUMANode"}, Options(numa="single")),
        (NUMA_SPEC, {"numaTopologyPolicy": "Restricted"}, Options(numa="pack")),
        (NUMA_SPEC, {"numaTopologyPolicy": ""}, Options()),
        (
            CPU_BURST,
            {"policy": "cpuBurstOnly", "cpuBurstPercent": 50},
            Options(cpu_burst="kernel", kernel_burst_percent=50),
        ),
        (
            CPU_BURST,
            {"policy": "cfsQuotaBurstOnly", "cfsQuotaBurstPercent": 200},
            Options(cpu_burst="quota", quota_percent=200),
        ),
        (CPU_BURST, {"cfsQuotaBurstPeriodSeconds": 0}, Options(burst_period_seconds=0)),
        (CPU_BURST, {"cfsQuotaBurstPeriodSeconds": -1}, Options()),
    ],
)
def test_koordinators_annotations_map_onto_ours(key, fields, expected):
    assert read({key: json.dumps(fields)}) == (expected, [])


def test_our_annotation_beats_koordinators():
    both = {"corepin.dev/numa": "distribute", NUMA_SPEC: '{"numaTopologyPolicy": "SingleNUMANode"}'}
    assert read(both) == (Options(numa="distribute"), [])


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "[" * 100_000,
        '{"policy": "always"}',
        '{"policy": ["auto"]}',
        '{"cpuBurstPercent": "50"}',
        '{"cpuBurstPercent": true}',
        '{"cpuBurstPercent": NaN}',
        f'{{"cfsQuotaBurstPeriodSeconds": {10**400}}}',  # more than a float holds
    ],
    ids=lambda text: text[:32],
)
def test_a_bad_annotation_of_koordinators_is_ignored_and_named(text):
    options, [problem] = read({CPU_BURST: text})
    assert options == Options() and CPU_BURST in problem


FIELDS = st.sampled_from([field for rows in KOORDINATOR.values() for field, _, _ in rows])
KNOWN_KEYS = [*KOORDINATOR, *(f"{scope}corepin.dev/{key}" for scope in ("", "app.") for key in KEYS)]


@given(
    st.dictionaries(
        st.sampled_from(KNOWN_KEYS) | st.text().map("corepin.dev/".__add__),
        st.text() | st.dictionaries(FIELDS, json_values).map(json.dumps),
    )
)
def test_any_annotations_give_short_one_line_problems_and_options_that_work(annotations):
    options, problems = read(annotations)
    assert all(problem.isprintable() and len(problem) < 1024 for problem in problems)
    boost = step(Boost(), allowance(Burst(enabled=True), options), "idle", Sample(1, 1, throttled=True))
    assert 1 <= boost.factor <= 3


@pytest.mark.parametrize(
    "annotations",
    [
        {"corepin.dev/numa": "x" * 250_000},
        {"corepin.dev/numa": "single" + " " * 250_000},
        {"corepin.dev/numa": "single" + " " * 250_000 + "x"},
        {"corepin.dev/notes": "x" * 250_000},
        {CPU_BURST: '{"policy": "auto"}' + " " * 250_000},
        {"corepin.dev/numa": "single"} | {f"corepin.dev/key-{number}": "" for number in range(10_000)},
        {"corepin.dev/numa": "single"} | {f"c{number}.corepin.dev/pin": "true" for number in range(10_000)},
    ],
)
def test_little_is_kept_of_huge_annotations_and_it_means_the_same(annotations):
    kept = relevant(annotations)
    assert len(str(kept)) < 10_000
    assert relevant(kept) == kept
    (options, problems), (all_options, all_problems) = read(kept), read(annotations)
    assert (options, bool(problems)) == (all_options, bool(all_problems))


def test_annotations_past_the_limit_are_reported():
    _, [problem] = read(relevant({f"c{number:03}.corepin.dev/pin": "false" for number in range(300)}))
    assert "can have 256" in problem and "'c256.corepin.dev/pin'" in problem
