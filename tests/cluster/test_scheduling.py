"""The stock kube-scheduler, the extender and real agents on simulated machines."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from dev import dra
from dev.control_plane import control_plane
from dev.machines import server
from dev.manifests import pod
from dev.scheduler import NAME, extender, scheduler
from dev.waiting import until

PODS = "/api/v1/namespaces/default/pods"
TWO_ZONES = server(sockets=2, cores=8, threads=1)  # 0-7 and 8-15; CPU 0 is reserved


@pytest.fixture(scope="module")
def cluster():
    """Its own, as a scheduler sees every Node."""
    with control_plane() as running, extender(running) as url, scheduler(running, url):
        yield running


@pytest.fixture
def start(make_node):
    def start(*machines):
        nodes = [make_node(machine) for machine in machines]
        for node in nodes:
            node.start()
        for node in nodes:
            node.wait_until_enforcing()
        return nodes

    return start


def submit(cluster, name, *containers, spec=None, **options):
    manifest = pod(name, *containers, spec={"schedulerName": NAME, **(spec or {})}, **options)
    return cluster.call("POST", PODS, manifest)


def scheduled(cluster, name):
    return until(lambda: cluster.get(f"{PODS}/{name}")["spec"]["nodeName"], f"{name} to be scheduled")


def start_pod(node, name):
    node.admit(node.cluster.get(f"{PODS}/{name}"))
    node.advance(name)


def zones(node, name):
    cpus = until(lambda: node.held()[f"{name}/app"], f"{name} to be pinned")
    return [zone.id for zone in node.topology.nodes_of(cpus)]


def occupy(node, name, cpus):
    node.run(pod(name, str(cpus)))
    return zones(node, name)


def fragment(node):
    """Leaves 3 and 4 CPUs free."""
    assert (occupy(node, "left", 4), occupy(node, "right", 4)) == ([0], [1])


def test_a_fragmented_node_loses_to_a_whole_one_unless_the_pod_prefers_it(cluster, start):
    fragmented, whole = start(TWO_ZONES, TWO_ZONES)
    fragment(fragmented)
    occupy(whole, "one", 7)
    whole.bind(pod("ballast", "2500m"))  # the scheduler alone would choose the emptier

    submit(cluster, "indifferent", "6")
    assert scheduled(cluster, "indifferent") == whole.name
    start_pod(whole, "indifferent")
    assert zones(whole, "indifferent") == [1]
    whole.delete("indifferent")
    until(lambda: "indifferent/app" not in whole.held())

    term = {"key": "kubernetes.io/hostname", "operator": "In", "values": [fragmented.name]}
    preferred = [{"weight": 1, "preference": {"matchExpressions": [term]}}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    submit(cluster, "choosy", "6", spec={"affinity": affinity})
    assert scheduled(cluster, "choosy") == fragmented.name


def test_eight_zones_listed_out_of_order_give_0_1_5(cluster, start):
    def eight(closest):
        """On a ring but for one triangle."""

        def distance(a, b):
            return 10 if a == b else 16 if {a, b} <= closest else 20 + min((a - b) % 8, (b - a) % 8)

        machine = server(nodes=8, cores=4, threads=1)
        rows = (replace(z, distances={b: distance(z.id, b) for b in range(8)}) for z in machine.nodes)
        return replace(machine, nodes=tuple(rows))

    right, wrong = start(eight({0, 1, 5}), eight({0, 1, 4}))
    for node in (right, wrong):  # which leaves only `right` its triangle
        node.set_policy(reserved={"cpus": "16-19"})
        until(lambda node=node: node.status()["pools"]["reserved"] == "16-19")
        node.kill()
        listed = node.status()["zones"]
        shuffled = [listed[n] | {"costs": listed[n]["costs"][::-1]} for n in (6, 0, 7, 2, 1, 4, 3, 5)]
        path = f"/apis/corepin.dev/v1alpha1/nodetopologies/{node.name}/status"
        cluster.call("PATCH", path, {"status": {"zones": shuffled}})
    # The scheduler alone would choose `wrong`, as the emptier.
    right.bind(pod("ballast", "2500m"))

    submit(cluster, "wide", "12")
    assert scheduled(cluster, "wide") == right.name
    right.start()
    start_pod(right, "wide")
    assert zones(right, "wide") == [0, 1, 5]


def test_single_waits_with_its_reason_and_is_scheduled_when_room_appears(cluster, start):
    [node] = start(TWO_ZONES)
    fragment(node)
    submit(cluster, "single", "6", numa="single")
    until(lambda: "no single NUMA node has more than 4 CPUs" in cluster.kubectl("describe", "pod", "single"))
    assert "nodeName" not in cluster.get(f"{PODS}/single")["spec"]

    node.delete("right")
    assert scheduled(cluster, "single") == node.name
    start_pod(node, "single")
    assert zones(node, "single") == [1]


def test_fifty_pods_at_once_all_end_up_aligned(cluster, start):
    """Zones of six CPUs leave scraps that add up to room for more pods, so the scheduler's totals mislead."""
    scrappy, even = server(nodes=8, cores=3), server(nodes=7, cores=6)
    nodes = {node.name: node for node in start(scrappy, scrappy, even, even)}
    names = [f"burst-{number}" for number in range(50)]
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda name: submit(cluster, name, "4"), names))
    homes = {name: nodes[scheduled(cluster, name)] for name in names}
    for name, node in homes.items():
        start_pod(node, name)
    assert {name: found for name, node in homes.items() if len(found := zones(node, name)) > 1} == {}


def test_a_dra_pod_goes_where_cpus_are_free_beside_the_gpu_that_it_will_get(cluster, start):
    crowded, roomy = start(TWO_ZONES, TWO_ZONES)
    dra.create(cluster, dra.device_class("accelerator"), dra.template("one-gpu", "accelerator"))
    for node, gpu_zones in ((crowded, (0, 1)), (roomy, (1, 0))):
        dra.create(cluster, dra.resource_slice(node.name, map(dra.on_zone, gpu_zones)))
        until(lambda node=node: len(node.status()["devices"]) == 2)
        assert occupy(node, f"on-{node.name}", 6) == [0]
    # Without its device, the pod would fit most tightly on the crowded node.
    assert occupy(crowded, "more", 4) == [1]
    cluster.start_controller_manager()  # It makes the claim from the template.
    manifest = pod("model", "4", spec={"schedulerName": NAME})
    cluster.call("POST", PODS, dra.using(manifest, "one-gpu", from_template=True))
    assert scheduled(cluster, "model") == roomy.name
    cluster.stop("kube-controller-manager")
    until(lambda: roomy.status()["devices"][0]["usedBy"] == ["default/model/app"])
    assert zones(roomy, "model") == [1]
