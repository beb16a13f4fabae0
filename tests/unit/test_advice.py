"""Which figures lead to which advice."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corepin.agent.measuring.cpus import ROUNDING, Sum
from corepin.api.usage import Reading
from corepin.cli.reports.advice import advise_on
from corepin.cli.reports.usage import ContainerUsage, NodeUsage, compare
from corepin.cli.terminal import echo
from corepin.cli.views.advice import draw_advice

THROTTLED = {"limit": 500, "throttled": 0.3, "throttled_periods": 40, "throttled_time": 0.2, "wait": 0.2}


def shared(use, **figures):
    usual = {"qos_class": "LS", "request": 500, "wait": 0, "throttled": 0, "throttled_periods": 0}
    names = {"node": "a", "namespace": "shop", "pod": "web", "container": "app"}
    return ContainerUsage(**names | usual | {"use": use, "throttled_time": 0} | figures)


def pinned(use, cpus="2-5", qos_class="LSE", wait=0, request=4000, **figures):
    usual = {"cpus": cpus, "siblings": "", "others": 0, "interrupts": 0, "stolen": 0, "device_interrupts": 0}
    return shared(use, qos_class=qos_class, wait=wait, request=request, pin=usual | figures)


def advice(*containers, namespace=None, limit=0, **facts):
    usual = {
        "name": "a",
        "seconds": 30,
        "busy": {0: 1},
        "shared_busy": 0.8,
        "shared_load": 0.8,
        "free_cpus": 8,
    }
    node = NodeUsage(**usual | {"policy": "CPUPolicy default"} | facts, containers=containers)
    return advise_on([node], namespace, limit)


@pytest.mark.parametrize(
    ("container", "facts", "action", "words"),
    [
        (shared(0.4, wait=0.2), {}, "pin", "request and limit to 1."),
        (shared(0.4, wait=0.2), {"free_cpus": 0}, "pin", "0 CPUs left"),
        (shared(0.4, wait=0.2), {"not_enforcing": "it only publishes"}, "pin", "it only publishes"),
        (shared(1.4, wait=0.3, request=2000, limit=2000, obstacle="no room"), {}, "pin", "LSE. This is in"),
        (shared(0.2, **THROTTLED), {}, "burst", "burst.enabled to true in CPUPolicy default"),
        (shared(0.2, **THROTTLED), {"burst_enabled": True}, "burst", "cpu-burst: auto"),
        (shared(0.2, bursts=True, **THROTTLED), {"burst_enabled": True}, "resize", "limit to 1,"),
        (shared(0.49, **THROTTLED), {}, "resize", "all the time"),
        (pinned(0.001, others=0.5), {}, "unpin", 'app.corepin.dev/pin: "false"'),
        (pinned(0.3), {}, "resize", "limit to 1."),
        (pinned(0.3, step=2), {}, "resize", "limit to 2."),
        (pinned(0.3, request=8000), {}, "resize", "limit to 2."),  # It keeps a thread of each core idle.
        (pinned(3.9, wait=0.6), {}, "resize", "limit to 8,"),
        (pinned(2, others=0.1), {"no_partitions": "this is cgroup v1"}, "isolate", "but this is cgroup v1"),
        (pinned(2, others=0.1, partitioned=True), {}, "isolate", "tuning.enabled"),
        (pinned(2, qos_class="LSR", others=0.4, wait=0.3), {}, "isolate", "qos-class: LSE"),
        (pinned(2, device_interrupts=4000, busiest_interrupts=["31 eth0"]), {}, "isolate", "IRQ 31 eth0"),
        (pinned(2, device_interrupts=400, interrupts=0.1), {}, "isolate", "interrupts: away"),
        (pinned(2, siblings="6", sibling_load=0.7), {}, "isolate", "cores: whole"),
        (pinned(2, siblings="6-9", holds_siblings=True, sibling_load=0.7), {}, "isolate", "host's programs"),
        (pinned(2, stolen=0.1), {}, "isolate", "hypervisor"),
    ],
)
def test_a_need_is_named_with_its_change(container, facts, action, words):
    (suggestion,) = advice(container, **facts).suggestions
    assert suggestion.action == action
    assert words in f"{suggestion.evidence} {suggestion.change}"


@pytest.mark.parametrize(
    ("container", "facts"),
    [
        (shared(0.4, wait=0.01), {}),
        (shared(0.01, wait=0.2), {}),  # Its pin would sit idle.
        (shared(0.4, wait=0.2), {"shared_busy": 0.1}),
        (shared(0.9, wait=0.5), {}),
        (shared(0.4, wait=0.6, qos_class="BE", request=0), {}),
        (shared(0.01, limit=100, throttled=1, throttled_periods=1), {}),
        (pinned(4), {}),  # It polls.
        (pinned(0.1, cpus="2", request=1000), {}),
        (pinned(2, qos_class="LSR", others=0.5), {}),
        (pinned(2, interrupts=0.2), {}),  # No device is involved, so these are its own softirqs.
    ],
)
def test_others_are_left_alone(container, facts):
    assert advice(container, **facts).suggestions == []


def test_waste_is_added_up_and_gaps_are_named(capsys):
    containers = pinned(0), pinned(0.3), shared(0.9, wait=0.5), shared(0.4, wait=None)
    echo(draw_advice(advice(*containers, too_new=["shop/new/app"], omitted=3)))
    shown = " ".join(capsys.readouterr().out.split())
    for words in (
        "waste 7 CPUs",
        "shop/new/app started",
        "PSI",
        "3 containers more",
        "Left out: 1 container",
    ):
        assert words in shown
    short = advice(*reversed(containers), limit=1)
    assert ([found.action for found in short.suggestions], short.omitted) == (["unpin"], {"idle": 1})
    assert short.wasted_cpus == 7
    elsewhere = advice(*containers, namespace="other", too_new=["shop/new/app"])
    assert (elsewhere.containers, elsewhere.too_little_data) == (0, [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"series": "new"}, "restarted"), ({"seconds": 0}, "no newer reading"), ({"busy": {}}, "/proc/stat")],
)
def test_readings_that_cannot_be_compared(change, cause):
    before = Reading(series="old", seconds=0, node={}, busy={0: 0}, containers=[])
    assert cause in compare("a", before, before.model_copy(update={"seconds": 9} | change)).cause


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.floats(0, ROUNDING), max_size=50))
def test_rounding_errors_neither_add_up_nor_make_a_counter_fall(errors):
    total = Sum()
    for before, after in zip([0, *errors], errors, strict=False):
        value = total.value
        total.add(after - before)
        assert value <= total.value <= ROUNDING + 1e-9
