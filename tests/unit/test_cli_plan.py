"""`corepin plan` on saved nodes, and the remedies that `explain` offers."""

import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from corepin import CPUSet
from corepin.api.manifest import read_pod
from corepin.api.node_topology import Waiting, node_topology
from corepin.api.policy import Policy
from corepin.cli import main
from corepin.cli.inputs.target import Target
from corepin.cli.reports.remedies import remedies
from corepin.cli.reports.what_if import what_if
from corepin.planner import plan as planner
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import classify
from corepin.planner.status import report
from dev import machines
from dev.manifests import container, pod

SERVER = machines.server(sockets=2)  # zones 0-3,8-11 and 4-7,12-15


def published(*pods, topology=SERVER, **spec):
    workloads = [classify(read_pod(each)) for each in pods]
    return report(planner.plan(NodeCapacity.empty(topology, Policy.read("", spec)), workloads, {}))


def saved(*pods, name="saved", topology=SERVER, **spec):
    return node_topology(name, published(*pods, topology=topology, **spec))


def policy(name="mine", **spec):
    return {
        "apiVersion": "corepin.dev/v1alpha1",
        "kind": "CPUPolicy",
        "metadata": {"name": name},
        "spec": spec,
    }


def plan(*documents, flags=("-o", "json")):
    text = "\n---\n".join(map(json.dumps, documents))
    return CliRunner().invoke(main, ["plan", "-f-", *flags], input=text, catch_exceptions=False)


def answer(*documents):
    return json.loads(plan(*documents).stdout)


def test_a_saved_node_gives_what_its_own_planner_would():
    isolating = replace(SERVER, isolated=CPUSet.parse("7,15"))
    old = [pod("a", "3"), pod("b", "2", qos="LSR"), pod("c", "2", isolated="true")]
    new = [pod("d", "4", cores="whole"), pod("e")]
    found = answer(saved(*old, topology=isolating, isolated={"manage": True}), *new)
    expected = published(*old, *new, topology=isolating, isolated={"manage": True}).dump()
    for each in (*found["status"]["assignments"], *expected["assignments"]):
        del each["uid"]
    assert found["status"] == expected
    assert [each["pod"] for each in found["containers"]] == ["d", "e"]
    assert (found["fits"], found["moves"]) == (True, [])


def test_memory_that_a_saved_node_has_given_stays_given():
    def big(name):
        return pod(name, container(cpu="2", memory="40Gi"), memory="bind", numa="single")

    [second, third] = answer(saved(big("first")), big("second"), big("third"))["containers"]
    assert second["memoryZones"] == "1"
    assert third["refused"] and "cannot bind 40Gi memory" in third["waiting"]


def test_what_does_not_fit_exits_with_3_and_says_why():
    result = plan(saved(), pod("wide", "10", numa="single"), pod("soft", "20"), flags=())
    assert result.exit_code == 3
    assert (
        "default/wide/app (kept from starting)\n    cannot allocate 10 CPUs with numa=single" in result.stdout
    )
    assert "default/soft/app (in a pool meanwhile)" in result.stdout


def test_a_node_without_nri_keeps_nothing_from_starting():
    node = saved()
    node["status"]["enforcement"] = "cgroup"
    [wide] = answer(node, pod("wide", "10", numa="single"))["containers"]
    assert (wide["refused"], wide["cpus"], bool(wide["waiting"])) == (False, "0-15", True)


def test_a_pod_of_the_same_name_is_resized_in_place():
    found = answer(saved(pod("a", "2"), pod("b", "2")), pod("b", "4"))
    assert [(move["pod"], move["before"], move["after"]) for move in found["moves"]] == [
        ("b", "2,10", "2-3,10-11")
    ]


def test_a_new_reservation_moves_only_those_on_it():
    documents = saved(pod("a", "2"), pod("b", "2")), policy(reserved={"cpus": "0-1,8-9"})
    assert [move["pod"] for move in answer(*documents)["moves"]] == ["a"]
    assert "(moved from 1,9)" in plan(*documents, flags=()).stdout


def test_a_reservation_that_a_container_is_in_the_way_of_does_not_fit():
    result = plan(saved(pod("a", "12")), policy(reserved={"count": 8}), flags=())
    assert result.exit_code == 3 and "Loses its CPUs" not in result.stdout
    assert "Degraded: the pod default/a keeps the reserved CPUs" in words(result)


def test_a_policy_that_releases_a_container_says_so():
    result = plan(saved(pod("a", "12")), policy(pinning={"namespaces": ["other"]}), flags=())
    assert "Loses its CPUs\n  default/a/app" in result.stdout


def test_without_a_nodes_labels_the_highest_priority_applies():
    high = policy("high", priority=1, nodeSelector={"matchLabels": {"pool": "db"}})
    assert answer(saved(), policy("a-low"), high)["status"]["policy"]["name"] == "high"


def test_a_policy_that_is_wrong_for_the_node_is_an_error():
    result = plan(saved(), policy(reserved={"cpus": "99"}))
    assert result.exit_code == 1
    assert "CPUPolicy mine reserves CPUs 99, which this node lacks" in result.stderr


def test_one_of_several_saved_nodes_is_chosen_by_name():
    documents = saved(name="one"), saved(name="two"), pod("a", "1")
    assert "choose one with --node" in plan(*documents).stderr
    assert plan(*documents, flags=["--node", "two"]).stdout.startswith("two\n")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cores": ["0-1"]}, "status.cores: must hold each CPU"),
        ({"zones": []}, "status.zones: must hold each CPU"),
        ({"cpus": "many"}, "status.cpus: 'many' is not a CPU"),
        ({"zones": [{"name": "node-0", "id": 0, "cpus": "0-15"}]}, "status.zones: each must have a cost"),
    ],
)
def test_a_damaged_saved_node_is_refused(change, message):
    node = saved()
    node["status"] |= change
    assert f"standard input, document 1: {message}" in plan(node, pod("a", "1")).stderr


def test_peoples_text_reaches_the_terminal_as_text():
    nasty = "[red]a\x1b[2J\x9b\u202e\nb"
    for result in (
        plan(saved(pod(nasty, "2"), name=nasty), pod("a", "2", numa=nasty), flags=()),
        plan(saved(), pod(nasty, "2")),
        plan(saved(), policy(nasty, reserved={"count": 99})),
    ):
        assert r"[red]a\x1b[2J\x9b\u202e\nb" in result.output
        assert result.output.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("waiting", "expected"),
    [
        (
            pod("w", "6", numa="single"),
            ["set corepin.dev/numa to pack", "ask for 4 CPUs", "end one of the pods default/a, default/b"],
        ),
        (pod("w", "3", cores="whole"), ["set corepin.dev/cores to pack", "ask for 2 CPUs"]),
        (pod("w", "11"), ["ask for 7 CPUs", "end one of the pods default/a, default/b"]),
        (pod("w", "2", isolated="true"), ["remove corepin.dev/isolated"]),
        (
            pod("w", "6", cache="single"),
            ["set corepin.dev/cache to pack", "ask for 4 CPUs", "end one of the pods default/a, default/b"],
        ),
        (pod("w", "3", smt="idle"), ["set corepin.dev/smt to use", "ask for 2 CPUs"]),
    ],
)
def test_only_remedies_that_work_are_offered(waiting, expected):
    status, workload = published(pod("a", "4"), pod("b", "4")), classify(read_pod(waiting))
    *found, last = remedies(Target("node", status), workload.pod, workload.requests[0])
    assert found == expected
    assert "pin to false" in last


def words(result):
    return " ".join(result.stdout.split())


@pytest.mark.parametrize(("init", "cpus"), [("4", "1-2,9-10"), ("2", "1-2,9-10")])
def test_a_container_behind_an_init_container_is_listed_with_all_its_cpus(init, cpus):
    result = plan(saved(), pod("db", "4", init=(container("setup", init),)), flags=())
    assert f"before them have finished default/db/app LSE {cpus}" in words(result)


def custom(cpu):
    spec = {"workers": [{"template": {"spec": pod("", cpu)["spec"]}}]}
    return {"apiVersion": "example.com/v1", "kind": "Fleet", "metadata": {"name": "llm"}, "spec": spec}


def test_a_skipped_template_that_asks_for_cpus_of_its_own_is_not_said_to_fit():
    result = plan(saved(), pod("router", "100m"), custom("125"), flags=())
    assert result.exit_code == 3
    assert "May not fit: the pods of Fleet llm are not planned" in words(result)
    pooled = answer(saved(), pod("router", "100m"), custom("500m"))
    assert (pooled["fits"], pooled["warnings"]) == (True, ["skipped what holds a pod template: Fleet llm"])


def not_enforcing(reason, **spec):
    node = saved(**spec)
    node["status"]["conditions"] = [
        {"type": "Enforcing", "status": "False", "reason": reason, "message": reason}
    ]
    return node


ISOLATING = replace(SERVER, isolated=CPUSet.parse("7,15"))


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([saved(topology=ISOLATING)], "set isolated.manage"),
        ([saved(), policy(enforcement="none")], "the enforcement of CPUPolicy mine is none"),
        ([not_enforcing("OtherPlugin"), policy()], "OtherPlugin"),
        ([not_enforcing("Disabled"), policy()], "Disabled"),  # installed to publish only
        ([not_enforcing("NRIUnavailable", enforcement="nri")], "NRIUnavailable"),
        ([not_enforcing("NRIUnavailable", enforcement="nri"), policy()], None),
        ([not_enforcing("Disabled", enforcement="none"), policy()], None),
        ([not_enforcing("IsolatedCPUs", topology=ISOLATING), policy(isolated={"manage": True})], None),
    ],
)
def test_nothing_fits_where_the_agent_would_stand_down(documents, cause):
    result = plan(*documents, pod("db", "2"), flags=())
    verdict = " ".join(result.stdout.rpartition("\n\n")[2].split())
    assert result.exit_code == (3 if cause else 0)
    assert verdict.startswith("Not enforced: " if cause else "Fits: ") and (cause or "") in verdict
    assert answer(*documents, pod("web", "100m"))["fits"]


def test_a_published_reservation_is_kept_unless_a_policy_names_another():
    room = NodeCapacity.empty(SERVER, Policy(), kubelet_reserved=CPUSet.parse("3,7"))
    node = node_topology("saved", report(planner.plan(room, [], {})))
    for more, reserved in (([], "3,7"), ([policy()], "3,7"), ([policy(reserved={"count": 1})], "0")):
        assert answer(node, pod("a", "2"), *more)["status"]["pools"]["reserved"] == reserved
    assert "reservedSystemCPUs" in answer(saved(reserved={"count": 1}), policy())["warnings"][0]


def test_a_new_policy_moves_neither_a_refused_resize_nor_a_container_behind_an_init_container():
    behind = pod("b", "4", init=(container("setup", "2"),))
    reason = "its resize is refused: too many"
    refusal = Waiting(namespace="default", pod="a", uid="default/a", container="app", reason=reason)
    status = published(pod("a", "2"), behind).model_copy(update={"waiting": [refusal]})
    found = what_if(Target("live", status, pods=[read_pod(pod("a", "99")), read_pod(behind)]), [], {"p": {}})
    assert (found.fits, found.moves) == (True, [])
