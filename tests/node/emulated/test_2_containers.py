"""What the kubelet does with a pod's containers: in turn, again and again, resized, or with a device."""

from corepin import CPUSet
from dev import dra
from dev.node import affinity
from dev.node.device_plugin import RESOURCE, offer_device
from dev.node.dra_driver import start_driver
from dev.node.node import PODS, Bandwidth
from dev.node.pods import container, guaranteed, pod
from dev.node.qemu import CORES, ONLINE, ZONES


def test_an_init_container_hands_its_cpus_on_and_a_sidecar_keeps_its_own(node):
    """Of the 13 free CPUs, the pod could not have 2 + 10 + 8 at once."""
    first = [
        container("proxy", guaranteed(2), restartPolicy="Always"),
        container("setup", guaranteed(10), then="exit"),
    ]
    then = [container("main", guaranteed(8)), container("logger", guaranteed("500m"))]
    node.start(pod("app", qos_class="LSE", initContainers=first, containers=then))

    proxy, setup, main = (node.at_start("app", name).cpus for name in ("proxy", "setup", "main"))
    assert [len(proxy), len(setup), len(main)] == [2, 10, 8]
    assert not proxy & (setup | main)
    assert not node.at_start("app", "logger").cpus & (proxy | main)
    db = node.cpus("db")
    node.until(lambda: node.assignments() == {"db/main": db, "app/proxy": proxy, "app/main": main})
    node.until(lambda: node.cpus("app", "logger") == node.cpus("web") == ONLINE - db - proxy - main)
    assert node.partitioned() == db | proxy | main


def test_a_crash_looping_container_keeps_its_cpus(node):
    node.start(pod("early", guaranteed(2)))
    node.submit(pod("crashing", guaranteed(2), then="exit 1"))
    own = node.at_start("crashing").cpus
    assert own in CORES
    node.delete("early")  # the CPUs that a new container would be given
    restarts = node.container_status("crashing")["restartCount"]
    node.until(lambda: node.container_status("crashing")["restartCount"] > restarts + 1)
    assert node.at_start("crashing").cpus == node.assignments()["crashing/main"] == own


def test_a_resize_adds_cpus_and_takes_them_away_in_place(node):
    node.start(pod("app", guaranteed(2)))
    before = node.cpus("app")
    for count in (4, 1):
        node.resize("app", guaranteed(count))
        node.until(lambda count=count: len(node.cpus("app")) == count)
        after = node.cpus("app")
        assert before <= after or after <= before
        node.until(lambda: node.cpus("web") == ONLINE - node.cpus("db") - node.cpus("app"))
        node.until(lambda: node.bandwidth("app") == node.bandwidth("app", of_pod=True) == Bandwidth(None))
        node.until(lambda after=after: node.partitioned() == node.cpus("db") | after)
        before = after
    assert node.container_status("app")["restartCount"] == 0


def test_pod_level_resources_give_no_container_cpus_that_it_did_not_ask_for(node):
    """The kubelet hands the pod's limit to a container that has none, so that it looks like a demand."""
    room = {"cpu": "3", "memory": "128Mi"}
    containers = [container("helper"), container("main", guaranteed(2))]
    node.start(pod("app", resources={"requests": room, "limits": room}, containers=containers))
    db, main = node.cpus("db"), node.at_start("app").cpus
    assert main in CORES
    node.until(lambda: node.assignments() == {"db/main": db, "app/main": main})
    node.until(lambda: node.cpus("app", "helper") == ONLINE - db - main)


def test_a_pod_of_a_vm_runtime_is_not_pinned_and_stays_off_pinned_cpus(node):
    node.start(pod("vm", guaranteed(2), runtimeClassName="kata"))
    node.until(lambda: node.cluster.get("/api/v1/events?fieldSelector=reason=LeftAlone")["items"])
    assert node.at_start("vm").cpus == node.cpus("vm") == ONLINE - node.cpus("db")
    assert node.bandwidth("vm") == Bandwidth(200_000)
    assert list(node.assignments()) == ["db/main"]


def test_cpus_follow_a_device_and_its_zone_lists_it(node):
    def listed():
        return {
            zone["id"]: (each["capacity"], each["available"])
            for zone in node.published()["zones"]
            for each in zone["resources"]
            if each["name"] == RESOURCE and each["capacity"] != "0"
        }

    offer_device(node.guest, zone=2)
    node.until(lambda: listed() == {2: ("1", "1")})
    node.until(lambda: node.cluster.get(f"/api/v1/nodes/{node.name}")["status"]["allocatable"][RESOURCE])
    needs = {kind: amounts | {RESOURCE: "1"} for kind, amounts in guaranteed(2).items()}
    node.start(pod("trainer", needs))
    assert node.at_start("trainer").cpus <= ZONES[2]
    node.until(lambda: listed() == {2: ("1", "0")})


def test_cpus_and_memory_start_beside_a_dra_device_and_idle_threads_stay_idle(node):
    start_driver(node.guest)
    node.run("echo 3 >/sys/bus/pci/devices/0000:00:00.0/numa_node")
    gpus = dra.resource_slice(node.name, [{"resource.kubernetes.io/pciBusID": {"string": "0000:00:00.0"}}])
    dra.create(node.cluster, gpus, dra.device_class(), dra.template("one-gpu"))
    manifest = pod("model", guaranteed(4), asks={"memory": "bind", "smt": "idle"})
    node.cluster.call("POST", PODS, dra.using(manifest, "one-gpu", from_template=True))
    node.wait_until_running("model")
    assert node.at_start("model") == (CPUSet.parse("12,14"), CPUSet.of([3]))
    node.until(lambda: node.published()["devices"][0]["usedBy"] == ["default/model/main"])
    assert node.partitioned() == node.cpus("db") | node.cpus("model")
    tasks = affinity.user_tasks(node.run(affinity.TASKS))
    assert [cgroup for cgroup, cpus in tasks.items() if cpus & CPUSet.parse("13,15")] == []


def test_hugepages_that_the_host_has_mapped_are_not_available(node):
    def published():
        resources = node.published()["zones"][1]["resources"]
        return [(r["capacity"], r["available"]) for r in resources if r["name"] == "hugepages-2Mi"]

    pool = "/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages"
    node.run(f"echo 4 >{pool}; mount --mkdir -t hugetlbfs none /run/pages; fallocate -l 6M /run/pages/file")
    node.until(lambda: published() == [("8Mi", "2Mi")])
    node.run("umount /run/pages")
    node.until(lambda: published() == [("8Mi", "8Mi")])
    node.run(f"echo 0 >{pool}")
