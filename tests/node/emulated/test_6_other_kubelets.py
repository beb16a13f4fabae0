"""The same machine with the cgroupfs driver, and kubelets that are set up otherwise."""

import json
import re

import pytest

from corepin import CPUSet
from dev import PROJECT
from dev.node.node import Bandwidth
from dev.node.pods import WATCH, burstable, guaranteed, pod
from dev.node.qemu import CORES, ONLINE

STATE = "/var/lib/kubelet/cpu_manager_state"


@pytest.fixture(scope="module")
def cgroupfs(booted):
    if booted.installed:
        booted.uninstall()
    booted.delete(*booted.pod_names())
    booted.switch_to_cgroupfs()
    booted.restart_kubelet(cpuCFSQuota=False)
    booted.install()
    booted.wait_until_enforcing("NRI")
    return booted


@pytest.fixture
def node(cgroupfs):
    cgroupfs.delete(*cgroupfs.pod_names())
    return cgroupfs


def test_pinning_needs_neither_the_systemd_driver_nor_cfs_quotas(node):
    node.start(pod("web", burstable(limit="500m")), pod("half", guaranteed("2500m")))
    node.start(pod("db", guaranteed(2)))
    db = node.at_start("db").cpus
    assert node.cgroup("db").startswith("/sys/fs/cgroup/kubepods/pod")
    assert db in CORES
    assert node.cpus("web") == node.cpus("half") == ONLINE - db
    assert node.partitioned() == db

    node.set_policy(enforcement="none")
    node.wait_until_enforcing("Disabled", "False")
    assert node.cpus("db") == node.cpus("web") == ONLINE
    assert node.bandwidth("db") == node.bandwidth("web") == Bandwidth(None)
    node.set_policy()


def test_beside_the_static_policy_the_agent_only_reports_and_then_takes_over_by_the_documented_steps(node):
    node.run(f"systemctl stop kubelet; rm {STATE}")
    node.restart_kubelet(cpuManagerPolicy="static", reservedSystemCPUs="0-5")
    node.wait_until_enforcing("KubeletStaticPolicy", "False")
    node.start(pod("db", guaranteed(2), then=WATCH), pod("labelled", burstable(2, 2), qos_class="LSE"))

    (entry,) = json.loads(node.run(f"cat {STATE}"))["entries"].values()
    db = CPUSet.parse(entry["main"])
    node.until(lambda: node.assignments() == {"db/main": db})
    assert node.cpus("db") == db
    node.until(lambda: node.cpus("labelled") == ONLINE - db)
    assert node.bandwidth("labelled") == Bandwidth(200_000)

    [steps] = re.findall(
        r"```sh\n( *systemctl stop kubelet.*?)```", (PROJECT / "docs/migrating.md").read_text(), re.S
    )
    node.configure_kubelet(cpuManagerPolicy="none", reservedSystemCPUs="0-5")
    node.run(steps)
    node.wait_until_enforcing("NRI")
    node.until(lambda: node.assignments() == {"db/main": db, "labelled/main": node.cpus("labelled")})
    assert node.published()["pools"]["reserved"] == "0-5" and not node.cpus("labelled") & CPUSet.parse("0-5")
    node.until(lambda: node.partitioned() == db | node.cpus("labelled"))
    assert node.cpus_over_time("db") == [db]
