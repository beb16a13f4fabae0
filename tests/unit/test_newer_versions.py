"""Reading what a newer corepin, or the API server under its CRDs, has stored."""

import json

import pytest
from click.testing import CliRunner

from corepin.agent.checkpoint import FILE, Checkpoint
from corepin.api.crds import schema_of
from corepin.api.manifest import read_pod
from corepin.api.node_topology import Status
from corepin.api.policy import Policy, PolicyError, select_policy
from corepin.cli import main
from corepin.cli.inputs.status import read_status
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import classify
from corepin.planner.plan import plan
from corepin.scheduler.published import read_published
from dev import machines
from dev.manifests import pod
from dev.scheduler import published

SELECTOR = {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}
SPEC = {"nodeSelector": SELECTOR, "pinning": {}, "reserved": {"count": 2}, "placement": {"cores": "whole"}}
POLICY = Policy.read("p", SPEC)
MAPS = {"matchLabels", "match_labels", "labels", "annotations", "memory", "devices", "told", "startedPinned"}


def with_new_fields(value):
    """Adds a field to every object at any depth, but no key to a map."""
    if isinstance(value, list):
        return [with_new_fields(item) for item in value]
    if isinstance(value, dict):
        known = {key: child if key in MAPS else with_new_fields(child) for key, child in value.items()}
        return known | {"future": {"enabled": True}}
    return value


def enum_paths(schema, path=()):
    if "enum" in schema:
        yield path
    if "items" in schema:
        yield from enum_paths(schema["items"], (*path, 0))
    for name, child in schema.get("properties", {}).items():
        yield from enum_paths(child, (*path, name))


def node_topology():
    room = NodeCapacity.empty(machines.hybrid(), POLICY)
    body = published("edge", plan(room, [classify(read_pod(pod("db", "2")))], {}))
    body["status"]["conditions"].insert(
        0, {"type": "Degraded", "status": "False", "reason": "", "message": ""}
    )
    return body


def plan_on(*documents):
    text = "\n---\n".join(map(json.dumps, (*documents, pod("new", "2"))))
    return CliRunner().invoke(main, ["plan", "-f-"], input=text, catch_exceptions=False)


def select(spec):
    return select_policy([{"metadata": {"name": "p"}, "spec": spec}], {"pool": "a"})


def test_new_fields_in_a_policy_and_its_selector_are_skipped():
    assert select(with_new_fields(SPEC)) == POLICY


def test_a_new_value_in_a_policy_takes_the_default_and_spares_the_other_settings():
    assert select(SPEC | {"placement": {"cores": "whole", "numa": "future"}}) == POLICY


def test_a_new_way_to_enforce_is_not_guessed():
    with pytest.raises(PolicyError, match=r"^CPUPolicy p: spec\.enforcement: .* 'future'"):
        select({"enforcement": "future"})


def test_new_fields_in_a_node_topology_are_skipped():
    body = node_topology()
    newer = body | {"status": with_new_fields(body["status"])}
    assert read_published(newer).capacity.policy == POLICY
    assert read_status(newer, "") == read_status(body, "")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "path", list(enum_paths(schema_of(Status))), ids=lambda path: ".".join(map(str, path))
)
def test_a_new_enum_value_leaves_a_node_topology_usable(path):
    body = node_topology()
    free = read_published(body).capacity.free
    parent = body["status"]
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = "Future"
    assert read_published(body).capacity.free == free
    assert plan_on(body).exit_code == 0
    assert read_status(body, "").dump()["cpus"] == body["status"]["cpus"]


def test_a_policy_among_the_files_of_a_plan_stays_strict():
    policy = {"apiVersion": "corepin.dev/v1alpha1", "kind": "CPUPolicy", "spec": {"future": True}}
    policy["metadata"] = {"name": "p", "resourceVersion": "7"}
    assert "spec.future: unknown field" in plan_on(node_topology(), policy).stderr


def test_new_fields_in_the_cache_are_skipped(tmp_path):
    cache = Checkpoint(policy=POLICY, pods=[read_pod(pod("db", "2"))], grants=[("db", "app", "2-3", "0")])
    (tmp_path / FILE).write_text(json.dumps(with_new_fields(cache.model_dump(mode="json", by_alias=True))))
    assert Checkpoint.load(tmp_path) == cache


def test_a_setting_that_nobody_set_is_not_written_to_the_cache():
    written = json.loads(Checkpoint(policy=POLICY).model_dump_json())
    assert written["policy"]["spec"]["reserved"] == {"count": 2, "strict": False}
