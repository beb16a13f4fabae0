"""What a real containerd's containers go through when something on the node stops, or meddles."""

import shutil

from corepin import CPUSet
from dev.node.commands import run
from dev.node.native import ONLINE, RESERVED, SPARE, native_node
from dev.node.node import Bandwidth
from dev.node.pods import burstable, guaranteed, pod
from dev.node.usual_plugin import start_usual_plugin

EVERY_SPARE_CPU = guaranteed(len(SPARE))


def test_pins_outlive_the_agent_and_its_cache_and_what_started_meanwhile_is_repaired(node):
    node.start(pod("db", EVERY_SPARE_CPU), pod("web", burstable()))
    node.stop_agent()
    shutil.rmtree(node.runtime.folder / "var/lib/corepin")
    node.start(pod("unseen", EVERY_SPARE_CPU))
    assert [node.cpus(name) for name in ("db", "web", "unseen")] == [SPARE, RESERVED, ONLINE]
    node.start_agent()
    node.until(lambda: node.cpus("unseen") == RESERVED)
    assert node.cpus("db") == SPARE


def test_the_agent_moves_to_cgroups_and_back_as_nri_goes_and_comes(node):
    node.start(pod("db", EVERY_SPARE_CPU), pod("web", burstable()))
    node.runtime.restart(nri=False)
    node.wait_until_enforcing("Cgroup")
    assert [node.cpus("db"), node.cpus("web")] == [SPARE, RESERVED]

    node.delete("db")
    node.until(lambda: node.cpus("web") == ONLINE)
    node.start(pod("cache", EVERY_SPARE_CPU))
    node.until(lambda: [node.cpus("cache"), node.cpus("web")] == [SPARE, RESERVED])
    node.until(lambda: node.bandwidth("cache") == Bandwidth(None))

    node.runtime.restart(nri=True)
    node.wait_until_enforcing("NRI")
    node.start(pod("batch"))
    assert [node.cpus("cache"), node.at_start("batch").cpus] == [SPARE, RESERVED]


def test_a_cpuset_that_something_else_rewrote_is_repaired(node):
    node.start(pod("db", EVERY_SPARE_CPU))
    cpuset = node.cgroup("cpuset", "db")
    for cgroup in (cpuset.parent, cpuset):
        (cgroup / "cpuset.cpus").write_text(str(ONLINE))
    node.until(lambda: node.cpus("db") == SPARE)


def test_no_file_of_a_deleted_pod_stays_open(node):
    node.set_policy(burst={"enabled": True})
    node.start(pod("web", burstable(limit="500m")))
    uid, descriptors = node.pod("web")["metadata"]["uid"], f"/proc/{node.cluster.processes[node.name].pid}/fd"
    node.until(lambda: uid in run("find", descriptors, "-ignore_readdir_race", "-printf", "%l"))
    node.delete("web")
    node.until(lambda: uid not in run("find", descriptors, "-ignore_readdir_race", "-printf", "%l"))


def test_enforcement_none_gives_back_cpus_and_quotas_for_good(node):
    node.start(pod("db", EVERY_SPARE_CPU), pod("web", burstable(limit="500m")))
    node.until(lambda: node.bandwidth("db", of_pod=True) == Bandwidth(None))
    node.set_policy(enforcement="none")
    node.until(lambda: {each.cpus for each in node.affinities().values()} == {ONLINE})
    limit = Bandwidth(len(SPARE) * 100_000)
    node.until(lambda: node.bandwidth("db") == node.bandwidth("db", of_pod=True) == limit)

    node.wait_until_enforcing("Disabled", "False")
    node.stop_agent()
    node.resize("web", burstable(limit="300m"))  # the runtime writes again what it has on record
    assert node.cpus("web") == ONLINE


def test_a_read_only_cgroup_mount_is_reported_until_it_is_writable(node):
    node.stop_agent()
    node.start(pod("db", EVERY_SPARE_CPU))
    top = node.cgroups.top("cpuset")
    pid = node.start_agent(
        under=["unshare", "--mount", "sh", "-ec", f'mount --bind -o ro {top} {top}; exec "$@"', "-"]
    )
    node.wait_until_enforcing("NoCgroups", "False")
    assert "read-only" in node.condition("Enforcing")["message"] and node.cpus("db") == ONLINE
    run("nsenter", f"--target={pid}", "--mount", "umount", top)
    node.until(lambda: node.cpus("db") == SPARE)


def test_the_agent_stands_down_beside_another_plugin_that_pins(node):
    start_usual_plugin(node)
    node.start(pod("db", EVERY_SPARE_CPU), pod("web", burstable()))
    node.wait_until_enforcing("OtherPlugin", "False")
    assert [node.at_start("db").cpus, node.at_start("web").cpus] == [SPARE, RESERVED]


def test_an_administrators_cpuset_of_a_qos_cgroup_holds(cluster):
    with native_node(cluster) as node:
        (limit := node.cgroups.top("cpuset") / "kubepods/burstable/cpuset.cpus").write_text(str(RESERVED))
        node.start_agent()
        node.wait_until_enforcing("NRI")
        node.start(pod("web", burstable()), pod("db", guaranteed(len(SPARE))), pod("batch"))
        node.delete("db")
        node.until(lambda: node.cpus("batch") == ONLINE)
        node.set_policy(enforcement="none")
        node.wait_until_enforcing("Disabled", "False")
        assert node.cpus("web") == CPUSet.parse(limit.read_text()) == RESERVED
