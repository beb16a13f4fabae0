"""CPUs and memory land beside a pod's DRA devices, and no container waits for that."""

import json
import sys

import pytest

from corepin import CPUSet
from dev import dra, machines
from dev.manifests import container, pod
from dev.standins.background import in_background
from dev.standins.proxy import faulty_proxy
from dev.standins.runtime import simulated_runtime
from dev.waiting import until

FOUR_ZONES = machines.server(sockets=2, nodes=2)


@pytest.fixture
def node(make_node):
    """Its GPUs gpu-0 to gpu-3 are on the zones 0 to 3. No agent runs yet."""
    node = make_node(FOUR_ZONES)
    dra.create(node.cluster, dra.resource_slice(node.name, map(dra.on_zone, range(4))))
    yield node
    for path in (dra.CLAIMS, f"{dra.PATH}/resourceslices"):
        node.cluster.call("DELETE", path)


@pytest.fixture
def proxy(cluster):
    with in_background(faulty_proxy(cluster)) as proxy:
        yield proxy


def start(node, proxy):
    node.start(KUBECONFIG=str(node.cluster.write_kubeconfig(node.name, node.cluster.token, proxy.url)))


def zones(cpus):
    return [zone.id for zone in FOUR_ZONES.nodes_of(cpus)]


def free_gpus(node):
    return [r["available"] for z in node.status()["zones"] for r in z["resources"] if r["name"] == dra.DRIVER]


def test_each_container_starts_beside_its_own_request_of_a_claim(node, proxy):
    dra.allocate(node.cluster, "pair", node.name, left=1, right=3)
    containers = [container(name, "2") for name in ("helper", "left", "right")]
    manifest = dra.using(pod("model", *containers, memory="bind"), "pair", left="left", right="right")
    with simulated_runtime(node) as runtime:
        start(node, proxy)
        runtime.connect()
        until(lambda: free_gpus(node) == ["1"] * 4)
        runtime.run_sandbox(node.bind(manifest))
        until(lambda: free_gpus(node) == ["1", "0", "1", "0"])
        for name, expected in (("helper", [[1], [3]]), ("left", [[1]]), ("right", [[3]])):
            runtime.start("model", name)
            assert zones(cpus := node.cpus("model", name)) in expected
            assert runtime.environments["model", name]["COREPIN_CPUS"] == str(cpus)
            mems = node.file(node.cgroup("model", name), "cpuset.mems")
            assert list(CPUSet.parse(mems.read_text())) == zones(cpus)
        assert not runtime.records["model", "left"].linux.resources.cpu.cpus
    users = {device["name"]: device.get("usedBy") for device in node.status()["devices"]}
    assert (users["gpu-0"], users["gpu-3"]) == (None, ["default/model/right"])
    lists = [request for request in proxy.requests if "/resourceslices" in request]
    assert lists and all(f"spec.nodeName%3D{node.name}" in request for request in lists)


def test_a_shared_claim_serves_each_pod_and_is_read_again_for_the_next(node):
    node.start()
    dra.allocate(node.cluster, "shared", node.name, gpu=2)
    for name in ("a", "b"):
        node.admit(node.bind(dra.using(pod(name, "2"), "shared")))
        until(lambda name=name: zones(node.held()[f"{name}/app"]) == [2])
    node.delete("a")
    until(lambda: list(node.held()) == ["b/app"])
    assert free_gpus(node) == ["1", "1", "0", "1"]
    node.delete("b")
    node.cluster.call("DELETE", f"{dra.CLAIMS}/shared")
    dra.allocate(node.cluster, "shared", node.name, gpu=3)
    node.admit(node.bind(dra.using(pod("a", "2"), "shared")))
    until(lambda: zones(node.held()["a/app"]) == [3] and free_gpus(node) == ["1", "1", "1", "0"])


def test_show_explain_and_plan_name_the_devices(node):
    def corepin(*arguments, stdin=None):
        return " ".join(node.cluster.run(sys.executable, "-m", "corepin", *arguments, stdin=stdin).split())

    node.start()
    dra.allocate(node.cluster, "first", node.name, gpu=0)
    dra.create(node.cluster, dra.claim("second"))
    node.run(dra.using(pod("model", "2"), "first"))
    until(lambda: node.status()["devices"][0]["usedBy"])
    assert "node-0 gpu.example.com 0 of 1 free gpu-0 is used by default/model/app" in corepin(
        "show", node.name
    )
    assert "Device gpu-0 of gpu.example.com, on node-0, beside its CPUs" in corepin("explain", "model")
    planned = corepin(
        "plan", "--node", node.name, "-f-", stdin=json.dumps(dra.using(pod("next", "2"), "second"))
    )
    assert "default/next/app LSE 4,20" in planned and "gpu-1 is used by default/next/app" in planned


def test_a_pod_whose_claim_is_late_keeps_no_other_from_its_device(node):
    node.start()
    node.admit(node.bind(dra.using(pod("late", "8"), "late")))
    [taken] = zones(until(lambda: node.held()["late/app"]))
    dra.allocate(node.cluster, "prompt", node.name, gpu=taken)
    node.admit(node.bind(dra.using(pod("prompt", "8"), "prompt")))
    until(lambda: free_gpus(node)[taken] == "0")
    dra.allocate(node.cluster, "late", node.name, gpu=3)
    until(lambda: [zones(node.held()[f"{name}/app"]) for name in ("prompt", "late")] == [[taken], [3]])


@pytest.mark.parametrize("fault", ["slow", 403, 404])
def test_no_container_waits_for_the_dra_api(node, proxy, fault):
    dra.allocate(node.cluster, "gpu", node.name, gpu=3)
    if fault == "slow":
        proxy.stall = "/resource.k8s.io/"
    else:
        proxy.refuse = {"/resource.k8s.io/": fault}
    with simulated_runtime(node) as runtime:
        start(node, proxy)
        runtime.connect()
        node.wait_for("Degraded", "Healthy")
        runtime.run_sandbox(node.bind(dra.using(pod("model", "2"), "gpu")))
        runtime.start("model")
        assert len(node.cpus("model")) == 2
        if fault == "slow":
            proxy.stall = ""
            node.admit(node.bind(dra.using(pod("next", "2"), "gpu")))
            until(lambda: zones(node.held()["next/app"]) == [3])
        else:
            assert f"resourceslices: {fault}" in node.wait_for("Degraded", "NoClaims")
        assert node.condition("Ready")["status"] == "True"


def test_pages_that_a_pod_in_the_pool_has_mapped_are_not_promised(make_node):
    node = make_node(machines.with_hugepages(machines.server(sockets=2), "hugepages-1Gi", 4 * machines.GIB))
    node.start()
    node.wait_until_enforcing()
    machines.write(
        node.root / "sys/devices/system/node/node0/hugepages/hugepages-1048576kB/free_hugepages", 1
    )
    app = container(cpu="2")
    app["resources"]["limits"]["hugepages-1Gi"] = "2Gi"
    node.run(pod("poller", app, memory="bind"))
    assert node.pinned("poller", 2) <= node.topology.nodes[1].cpus
    pages = [r for zone in node.status()["zones"] for r in zone["resources"] if r["name"] == "hugepages-1Gi"]
    assert [(r["available"], r.get("mapped")) for r in pages] == [("1Gi", "3Gi"), ("2Gi", None)]


def test_idle_threads_stay_idle_across_a_restart_that_has_lost_its_state(make_node):
    node = make_node(partitions=True)
    node.start()
    for manifest in (pod("batch"), pod("first", "4"), pod("db", "4", smt="idle")):
        node.run(manifest)
    held = until(lambda: node.held()["db/app"])
    node.delete("first")
    node.kill()
    (node.root / "var/lib/corepin/cache.json").unlink()
    node.start()
    until(lambda: node.held() == {"db/app": held} and node.cpus("batch") == node.online - held)
    [assignment] = node.status()["assignments"]
    assert node.cpus("db") == held - CPUSet.parse(assignment["idle"]) and len(node.cpus("db")) == 2
