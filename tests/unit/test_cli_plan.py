"""`corepin plan` on saved nodes, and the remedies that `explain` offers."""

import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from corepin import CPUSet
from corepin.api.manifest import read_pod
from corepin.api.node_topology import node_topology
from corepin.api.policy import Policy
from corepin.cli import main
from corepin.cli.answers.remedies import remedies
from corepin.qos import planner
from corepin.qos.classes import classify
from corepin.qos.report import report
from corepin.qos.room import Room
from dev import machines
from dev.manifests import container, pod

SERVER = machines.server(sockets=2)  # zones 0-3,8-11 and 4-7,12-15


def published(*pods, topology=SERVER):
    workloads = [classify(read_pod(each)) for each in pods]
    return report(planner.plan(Room.empty(topology, Policy()), workloads, {}))


def saved(*pods, name="saved", topology=SERVER):
    return node_topology(name, published(*pods, topology=topology))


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
    found = answer(saved(*old, topology=isolating), *new)
    expected = published(*old, *new, topology=isolating).dump()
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


def test_a_policy_that_takes_a_containers_cpus_does_not_fit():
    result = plan(saved(pod("a", "12")), policy(reserved={"count": 8}), flags=())
    assert result.exit_code == 3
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
        plan(
            saved(name=nasty), pod(nasty, "2", numa=nasty), pod(nasty + "2"), pod(nasty + "3", "99"), flags=()
        ),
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
    ],
)
def test_only_remedies_that_work_are_offered(waiting, expected):
    status, workload = published(pod("a", "4"), pod("b", "4")), classify(read_pod(waiting))
    *found, last = remedies(status, workload, workload.demands[0])
    assert found == expected
    assert "pin to false" in last
