"""`plan` places pods beside their DRA devices, and names those."""

import json

import pytest

from corepin import CPUSet
from dev import dra
from dev.manifests import pod
from tests.unit.test_cli_plan import SERVER, answer, plan, saved, words

GPUS = dra.resource_slice("saved", map(dra.on_zone, [1, 0]))


def replicas(count, name, **how):
    template = dra.using(pod("x", "2"), name, **how)
    spec = {"replicas": count, "template": {"spec": template["spec"]}}
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "model"}, "spec": spec}


def placed(report):
    return [
        (
            [node.id for node in SERVER.nodes_of(CPUSet.parse(c["cpus"]))],
            [d["name"] for d in c.get("devices", [])],
        )
        for c in report["containers"]
    ]


def test_each_replica_of_a_template_takes_the_next_device_until_none_is_left():
    files = [dra.device_class("gpu"), dra.template("one", "gpu"), replicas(3, "one", from_template=True)]
    report = answer(saved(), GPUS, *files)
    assert placed(report) == [([1], ["gpu-0"]), ([0], ["gpu-1"]), ([0], [])]
    assert report["warnings"] == [
        "the ResourceClaimTemplate 'one' has no free device on this node, so CPUs are chosen without it"
    ]


def test_the_replicas_of_a_shared_claim_have_the_same_device():
    files = (saved(), GPUS, dra.claim("shared"), replicas(2, "shared"))
    assert placed(answer(*files)) == [([1], ["gpu-0"])] * 2
    text = words(plan(*files, flags=()))
    assert "node-0 gpu.example.com 1 of 1 free: gpu-1" in text
    assert "0 of 1 free gpu-0 is used by default/model-0/app, default/model-1/app" in text


def test_a_missing_claim_is_named():
    assert "ResourceClaim 'lost' was not found" in answer(saved(), GPUS, replicas(1, "lost"))["warnings"][0]


@pytest.mark.parametrize(
    ("document", "old", "new", "message"),
    [
        (GPUS, '"driver"', '"drivers"', "spec.driver: Field required"),
        (dra.template("one"), '"count": 1', '"count": "two"', "spec.spec.devices.requests[0].exactly.count"),
    ],
)
def test_a_mistake_in_a_dra_object_names_the_field(document, old, new, message):
    result = plan(saved(), json.loads(json.dumps(document).replace(old, new)), pod("p", "1"))
    assert result.exit_code == 1 and message in result.output


def test_idle_threads_are_drawn_and_are_no_change_of_place():
    quiet = pod("db", "4", smt="idle")
    assert "1-2,9-10 (9-10 idle, drawn as -)" in words(plan(saved(), quiet, flags=()))
    report = answer(saved(quiet), quiet)
    assert (report["containers"][0]["cpus"], report["containers"][0]["idle"], report["moves"]) == (
        "1-2",
        "9-10",
        [],
    )
