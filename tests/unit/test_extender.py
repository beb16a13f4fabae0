"""Filter and prioritize, on a cache that is told of objects directly."""

import asyncio
import random
from dataclasses import replace

import pytest

from corepin.api.manifest import read_pod
from corepin.api.policy import Policy
from corepin.kube.agents import AGENT_LABELS
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import classify
from corepin.planner.plan import plan
from corepin.planner.status import ResourceInfo
from corepin.scheduler.cache import SchedulerCache
from corepin.scheduler.extender import Extender, Unready
from corepin.scheduler.protocol import Candidates
from corepin.topology import CPUSet
from dev.machines import GIB, hybrid, server
from dev.manifests import container, pod
from dev.scheduler import published

TWO_ZONES = server(sockets=2, cores=8, threads=1)  # 0-7 and 8-15; CPU 0 is reserved
FOUR_ZONES = server(sockets=2, nodes=2, cores=4, threads=1)


def stored(manifest, node=None, created="2030-01-01T00:00:00Z"):
    manifest["metadata"] |= {"uid": manifest["metadata"]["name"], "creationTimestamp": created}
    manifest["spec"] |= {"nodeName": node} if node else {}
    return manifest


def classified_pod(manifest):
    return classify(read_pod(manifest))


class Scene:
    def __init__(self):
        self.cache = SchedulerCache()
        self.cache.topologies.synced = self.cache.pods.synced = True
        self.extender = Extender(self.cache, client=None)

    def node(self, name, free="", machine=TWO_ZONES, pods=(), devices=frozendict(), **status):
        capacity = NodeCapacity.empty(machine, Policy())
        if free:
            capacity = replace(
                capacity, free=CPUSet.parse(free), shared=CPUSet.parse(free) | capacity.reserved
            )
        body = published(name, plan(capacity, map(classified_pod, pods), {}), devices)
        return self.put(body | {"status": body["status"] | status})

    def put(self, body):
        body["metadata"].setdefault("uid", body["metadata"]["name"])
        self.cache.topologies.put(body)
        return body

    def ask(self, verb, manifest, names):
        return asyncio.run(verb(Candidates.model_validate({"Pod": manifest, "NodeNames": names})))

    def filter(self, manifest, *names):
        return self.ask(self.extender.filter, manifest, names)

    def refusal(self, manifest, name="a"):
        answer = self.filter(manifest, name)
        assert answer["NodeNames"] == [name] * (name not in answer["FailedAndUnresolvableNodes"])
        return answer["FailedAndUnresolvableNodes"].get(name, "")

    def scores(self, manifest, *names):
        return [priority["Score"] for priority in self.ask(self.extender.prioritize, manifest, names)]


@pytest.fixture
def scene():
    return Scene()


@pytest.mark.parametrize("machine", [server(sockets=2, nodes=2, memory=8 * GIB), hybrid()])
def test_a_node_passes_exactly_when_its_planner_would_pin(scene, machine):
    rng, empty = random.Random(0), NodeCapacity.empty(machine, Policy())
    choices = [{}, {"numa": "single"}, {"cores": "whole"}, {"memory": "bind"}, {"core_type": "efficiency"}]
    now, answers = plan(empty, [], {}), set()
    for number in range(150):
        sizes = [(str(rng.randint(1, 6)), f"{rng.randint(1, 9)}Gi") for _ in range(rng.randint(1, 2))]
        containers = [container(f"c{n}", *size) for n, size in enumerate(sizes)]
        manifest = stored(pod(f"p{number}", *containers, **rng.choice(choices)))
        scene.put(published("a", now))
        after = plan(empty, [*now.pods, classified_pod(manifest)], now.assignments)
        pinned = all(placement.pinned for placement in after.placements[f"p{number}"])
        assert (not scene.refusal(manifest)) == pinned
        answers.add(pinned)
        staying = [owner for owner in (after if pinned else now).pods if rng.random() < 0.8]
        now = plan(empty, staying, after.assignments)
    assert answers == {True, False}


def test_a_refusal_gives_the_planners_reason_and_the_container(scene):
    scene.node("a", free="5-10")
    manifest = pod("p", container("log", "100m"), container("db", "4"), numa="single")
    assert "no single NUMA node has more than 3 CPUs" in scene.refusal(manifest)
    assert "container db" in scene.refusal(manifest)


def test_many_refusals_share_few_reasons(scene):
    names = [scene.node(f"n{n}", free=f"1-{n}")["metadata"]["name"] for n in range(1, 15)]
    reasons = scene.filter(pod("p", "15"), *names)["FailedAndUnresolvableNodes"]
    assert list(reasons) == names
    assert "only 1 CPU free" in reasons["n1"]
    assert reasons["n13"] == reasons["n14"] == "cannot allocate 15 CPUs"


@pytest.mark.parametrize(
    "manifest",
    [pod("p"), pod("p", "1500m", numa="single"), pod("p", "4", pin="false"), pod("p", "4", qos="LS")],
)
def test_pods_that_need_no_cpus_pass_even_before_the_cluster_is_listed(scene, manifest):
    scene.node("a", free="1")
    scene.cache.pods.synced = False
    assert scene.filter(manifest, "a", "unknown")["NodeNames"] == ["a", "unknown"]
    assert scene.scores(manifest, "a", "unknown") == [0, 0]
    with pytest.raises(Unready, match="still listing pods"):
        scene.filter(pod("q", "4"), "a")


def test_a_node_critical_pod_is_never_refused(scene):
    scene.node("a", free="1")
    assert not scene.refusal(pod("p", "4", numa="single", spec={"priorityClassName": "system-node-critical"}))


def test_a_pooled_container_is_held_to_its_core_type(scene):
    scene.node("a", free="1-7", machine=hybrid())
    assert "has no efficiency cores" in scene.refusal(pod("p", "100m", core_type="efficiency"))
    assert not scene.refusal(pod("p", "100m", core_type="performance"))


STOOD_DOWN = {"type": "Enforcing", "status": "False", "reason": "KubeletStatic", "message": ""}


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        (None, "has no NodeTopology"),
        ({"agentPod": "corepin/agent"}, "stale"),
        ({"conditions": [STOOD_DOWN]}, "not enforcing (KubeletStatic)"),
        ({"conditions": [STOOD_DOWN | {"status": "True"}]}, "not ready"),
        ({"cpus": "many"}, "can't be read: cpus"),
        ({"cores": []}, "can't be planned with"),
    ],
)
def test_an_unenforced_node_passes_only_pods_with_no_hard_request(scene, status, reason):
    scene.node("a")
    scene.node("good", free="5-10")
    if status:
        scene.node("a", **status)
    else:
        scene.cache.topologies.remove("a")
    assert reason in scene.refusal(pod("p", "2", numa="single"))
    assert scene.filter(pod("p", "4", qos="LSE"), "a", "good")["NodeNames"] == ["a", "good"]
    assert scene.scores(pod("p", "4"), "a", "good") == [0, 10]


def test_a_node_is_fresh_while_its_agent_is_ready(scene):
    scene.node("a", agentPod="corepin/agent")
    agent = stored(pod("agent", namespace="corepin"), "a")
    agent["metadata"]["labels"] = AGENT_LABELS
    for ready in (True, False, True):
        scene.cache.pods.put(agent | {"status": {"conditions": [{"type": "Ready", "status": str(ready)}]}})
        assert (not scene.refusal(pod("p", "2", numa="single"))) == ready
    scene.cache.pods.remove("agent")
    assert "stale" in scene.refusal(pod("p", "2", numa="single"))


def test_a_topology_that_was_made_again_outlives_the_news_of_the_old_ones_end(scene):
    old = scene.node("a")
    scene.put(old | {"metadata": {"name": "a", "uid": "new"}})
    scene.cache.topologies.remove("a")
    assert not scene.refusal(pod("p", "2", numa="single"))


def test_fewer_zones_then_distance_then_a_tight_fit(scene):
    frees = ["4-6", "4-7", "3-5", "7-9", "3,7,11"]  # zones are 0-3 and 4-7, then across the socket 8-11
    names = [scene.node(free, free, FOUR_ZONES)["metadata"]["name"] for free in frees]
    scores = scene.scores(pod("p", "3"), *names)
    assert scores == sorted(set(scores), reverse=True)
    assert (scores[0], scores[-1] > 0) == (10, True)


def test_zones_are_matched_by_id_whatever_their_order(scene):
    scene.node("far", "7-9", FOUR_ZONES)
    near = scene.node("near", "3-5", FOUR_ZONES)
    zones = near["status"]["zones"]
    near["status"]["zones"] = [zones[n] | {"costs": zones[n]["costs"][::-1]} for n in (0, 2, 1, 3)]
    scene.put(near)
    assert scene.scores(pod("p", "3"), "far", "near") == [4, 10]


def test_a_node_with_free_cpus_beside_the_device_wins(scene):
    gpu = {1: {"example.com/gpu": ResourceInfo(2, 2, 1)}}
    scene.node("apart", free="1-4", devices=gpu)
    scene.node("beside", free="8-15", devices=gpu)
    manifest = pod("p", "4")
    assert scene.scores(manifest, "apart", "beside") == [10, 8]
    manifest["spec"]["containers"][0]["resources"]["limits"]["example.com/gpu"] = "1"
    assert scene.scores(manifest, "apart", "beside") == [4, 10]


def test_a_bound_pod_counts_once_before_and_after_it_is_published(scene):
    first = stored(pod("first", "8"), "a")

    def most():
        return max(size for size in range(1, 16) if not scene.refusal(pod("p", str(size))))

    scene.node("a")
    scene.cache.pods.put(first)
    assert most() == 7
    scene.node("a", pods=[first])
    assert most() == 7


def test_an_assumed_pod_counts_until_the_api_server_is_believed_again(scene):
    scene.node("a")
    scene.cache.assume("a", classified_pod(stored(pod("first", "8"))))
    assert scene.refusal(pod("p", "8"))
    scene.cache.recheck("first")
    assert not scene.refusal(pod("p", "8"))


def test_a_pod_is_retried_only_while_the_cpus_that_it_needs_are_being_freed(scene):
    first = stored(pod("first", "8"), "a")
    scene.cache.pods.put(first)
    scene.node("a", pods=[first])
    assert not scene.filter(pod("p", "8"), "a")["Error"]
    scene.cache.pods.remove("first")
    assert "waiting for a" in scene.filter(pod("p", "8"), "a")["Error"]
    assert not scene.filter(pod("p", "9", numa="single"), "a")["Error"]
    scene.node("a", pods=[first], agentPod="corepin/dead")
    assert not scene.filter(pod("p", "8", numa="single"), "a")["Error"]
    scene.node("a")
    assert not scene.refusal(pod("p", "8"))


def test_an_older_pod_may_not_take_what_a_bound_one_is_due(scene):
    scene.node("a", free="4-13")  # 4 and 6
    for name, size in (("four", "4"), ("three", "3")):
        scene.cache.pods.put(stored(pod(name, size), "a"))
    node = scene.cache.node("a")
    assert not node.would_displace(classified_pod(stored(pod("late", "3"))))
    assert node.would_displace(classified_pod(stored(pod("late", "3"), created="2029-01-01T00:00:00Z")))


def test_pods_left_out_of_the_waiting_list_and_refused_resizes_hold_nothing_more(scene):
    refusal = {"namespace": "default", "pod": "db", "uid": "db", "container": "app"}
    waiting = [refusal | {"reason": "its resize is refused: too many"}]
    scene.node("a", pods=[stored(pod("db", "4"))], waiting=waiting, waitingOmitted=1)
    scene.cache.pods.put(stored(pod("db", "10"), "a"))
    scene.cache.pods.put(stored(pod("unlisted", "12"), "a"))
    assert not scene.refusal(stored(pod("fits", "11")))
    assert scene.refusal(stored(pod("too-large", "12")))


def test_a_container_that_only_waits_for_its_init_container_passes(scene):
    scene.node("a", machine=hybrid())
    kinds = {"init.corepin.dev/core-type": "efficiency", "app.corepin.dev/core-type": "performance"}
    assert not scene.refusal(stored(pod("db", "2", init=(container("init", "2"),), annotations=kinds)))


def test_the_policys_pinning_section_is_followed():
    scene, web = Scene(), stored(pod("web", container(cpu="5", limit="")))
    policies = {
        "tenants": {"pinning": {"namespaces": ["other"]}},
        "minimum": {"pinning": {"minShared": 9}},
        "strict": {"reserved": {"count": 4, "strict": True}},
    }
    for name, spec in policies.items():
        scene.put(
            published(
                name, plan(NodeCapacity.empty(TWO_ZONES, Policy.read("p", spec)), [classified_pod(web)], {})
            )
        )

    def accepted(cpus):
        return scene.ask(scene.extender.filter, stored(pod("db", cpus, qos="LSE")), list(policies))[
            "NodeNames"
        ]

    assert (accepted("7"), accepted("8"), accepted("99")) == (list(policies), ["tenants"], ["tenants"])
