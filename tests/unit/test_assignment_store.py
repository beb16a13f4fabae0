"""When a container may still move to devices that become known late."""

import pytest

from corepin.agent import assignments
from corepin.api.pod import Device
from corepin.planner.classes import classify
from corepin.planner.plan import plan
from dev.machines import server
from dev.manifests import pod
from tests.unit.planned_node import PlannedNode

GPU = (Device("gpu", "a", (1,)),)


@pytest.mark.parametrize(
    ("steps", "zone"),
    [
        pytest.param([(60, {"attached": GPU})], 1, id="not created yet"),
        pytest.param([(60, {"id": "c", "attached": GPU})], 1, id="created just then"),
        pytest.param([(60, {"id": "c"}), (64, {"attached": GPU})], 1, id="new, after a long image pull"),
        pytest.param([(1, {"id": "c"}), (7, {"attached": GPU})], 0, id="settled"),
        pytest.param([(1, {"id": "c"}), (60, {"id": "d"}), (61, {"attached": GPU})], 0, id="restarted"),
    ],
)
def test_only_a_new_container_moves(monkeypatch, steps, zone):
    node, store = PlannedNode(server(sockets=2)).run(pod("p", "2")), assignments.AssignmentStore()
    for now, changes in [(0, {}), *steps]:
        monkeypatch.setattr(assignments.time, "monotonic", lambda now=now: now)
        classified = classify(node.update("p", "app", **changes).pods["p"])
        pods = {classified.pod.uid: classified}
        store.commit(plan(node.capacity, [classified], store.to_keep(pods)).assignments, pods)
    [assignment] = store.current.values()
    assert assignment.cpus <= node.machine.nodes[zone].cpus
