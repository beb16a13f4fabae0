import pytest

from corepin.api.policy import Policy
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import MAX_EXCLUSIVE_CONTAINERS
from corepin.planner.plan import MAX_NOTICES, notices, plan
from dev.machines import hybrid, server
from dev.manifests import container, pod
from tests.unit.planned_node import classified_pod

OURS, KOORDINATORS = "corepin.dev/qos-class", "koordinator.sh/qosClass"
BURSTABLE_WHOLE = container(cpu="2", limit="2")  # with no memory limit
LOG = container("log", "100m")


def classes(classified):
    return [(request.qos, request.cpus) for request in classified.requests]


def reasons(classified, machine=None):
    return [notice.reason for notice in notices(machine or server(), Policy(), classified)]


@pytest.mark.parametrize(
    ("containers", "label", "expected", "warning"),
    [
        (["2", LOG], "", [("LSE", 2), ("LS", 0)], None),
        (["2000m"], "", [("LSE", 2)], None),
        (["1500m"], "", [("LS", 0)], None),
        ([BURSTABLE_WHOLE], "", [("LS", 0)], None),
        (["2", container("log")], "", [("LS", 0), ("LS", 0)], None),
        ([""], "", [("BE", 0)], None),
        (["2", LOG], " lsr ", [("LSR", 2), ("LS", 0)], None),
        ([BURSTABLE_WHOLE, container("log", "1", limit="2")], "LSE", [("LSE", 2), ("LS", 0)], None),
        (["2"], "LS", [("LS", 0)], None),
        (["2"], "system", [("SYSTEM", 0)], None),
        ([""], "BE", [("BE", 0)], None),
        (["2"], "BE", [("LSE", 2)], "IgnoredLabel"),
        *(([""], label, [("BE", 0)], "IgnoredLabel") for label in ("LSE", "LSR", "LS", "SYSTEM")),
        (["1500m"], "LSE", [("LS", 0)], "IgnoredLabel"),
        (["2"], "gold", [("LSE", 2)], "BadLabel"),
    ],
)
def test_the_class_of_each_container(containers, label, expected, warning):
    classified = classified_pod(pod("p", *containers, qos=label), object_uid="uid")
    assert (classes(classified), reasons(classified)) == (expected, [warning] if warning else [])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({KOORDINATORS: "LSR"}, ("LSR", KOORDINATORS)),
        ({KOORDINATORS: "LSR", OURS: "LS"}, ("LS", OURS)),
        ({KOORDINATORS: "LSR", OURS: "gold"}, ("LSR", KOORDINATORS)),
    ],
)
def test_our_label_decides_before_koordinators(labels, expected):
    classified = classified_pod(pod("p", "2"), labels=labels)
    assert (classified.qos, classified.label) == expected


def test_one_container_opts_out_of_pinning():
    manifest = pod("p", "2", container("log", "1"), annotations={"log.corepin.dev/pin": "false"})
    assert classes(classified_pod(manifest)) == [("LSE", 2), ("LS", 0)]


def test_an_ephemeral_container_runs_in_the_pool():
    manifest = pod("p", "2", spec={"ephemeralContainers": [{"name": "debug"}]})
    assert classes(classified_pod(manifest)) == [("LSE", 2), ("LS", 0)]


@pytest.mark.parametrize(
    ("cpu", "options", "hard"),
    [
        ("2", {"numa": "distribute", "cores": "spread", "memory": "free", "isolated": "false"}, False),
        ("2", {"numa": "single"}, True),
        ("2", {"cores": "whole"}, True),
        ("2", {"memory": "bind"}, True),
        ("2", {"isolated": "true"}, True),
        ("500m", {"numa": "single"}, False),
        ("500m", {"core_type": "efficiency"}, True),
    ],
)
def test_hard_requests(cpu, options, hard):
    assert classified_pod(pod("p", cpu, **options)).requests[0].hard == hard


def test_a_pod_with_a_kernel_of_its_own_is_left_alone():
    classified = classified_pod(pod("p", "2", spec={"runtimeClassName": "kata-qemu"}))
    assert (classified.requests, classified.exclusive, reasons(classified)) == ((), (), ["LeftAlone"])


def test_annotations_for_a_missing_container_are_a_mistake_only_once_all_are_known():
    manifest = pod("p", "2", annotations={"later.corepin.dev/pin": "false"})
    assert reasons(classified_pod(manifest)) == []
    assert reasons(classified_pod(manifest, object_uid="uid")) == ["BadAnnotation"]


def test_a_core_type_that_is_a_typo_is_named_with_this_machines_types():
    [notice] = notices(hybrid(), Policy(), classified_pod(pod("p", "2", core_type="atum")))
    assert notice.message.endswith("the allowed values are performance, efficiency, core, atom")
    assert reasons(classified_pod(pod("p", "2", core_type="atom")), hybrid()) == []
    assert reasons(classified_pod(pod("p", "2", core_type="efficiency"))) == []


def test_a_pod_cannot_flood_its_events():
    junk = {f"corepin.dev/junk-{n}": "" for n in range(500)}
    found = reasons(classified_pod(pod("p", "2", qos="gold", annotations=junk)))
    assert (len(found), found[0]) == (MAX_NOTICES, "BadLabel")


def test_a_pod_cannot_stall_the_planner_with_thousands_of_init_containers():
    classified = classified_pod(pod("p", "1", init=[container(f"init-{n}", "1") for n in range(2000)]))
    assignments = plan(NodeCapacity.empty(server(), Policy()), [classified], {}).assignments
    assert {name for _, name in assignments} == {f"init-{n}" for n in range(MAX_EXCLUSIVE_CONTAINERS)}
    assert reasons(classified) == ["TooManyContainers"]
