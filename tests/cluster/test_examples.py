"""Each example, applied to a real API server with its controllers, is placed as its comments say."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml

from corepin import CPUSet, alignment
from dev import PROJECT
from dev.control_plane import Refused
from dev.demo import EXAMPLES, staged
from dev.waiting import until


@pytest.fixture(scope="module")
def demo():
    with staged() as running:
        yield running


def pods_of(demo, workload):
    return [(node, name) for name, node in demo.running().items() if name.startswith(workload)]


def assert_aligned(node, name, container, size, bound):
    cpus = node.cpus(name, container)
    found = alignment(node.topology, cpus)
    assert (len(cpus), found.zones, found.split_cores) == (size, 1, 0)
    assert node.held()[f"{name}/{container}"] == cpus
    until(lambda: node.quota(name, container) is None, "the quota to be removed")
    mems = node.file(node.cgroup(name, container), "cpuset.mems").read_text().strip()
    assert mems == (str(node.topology.nodes_of(cpus)[0].id) if bound else "")


def database(demo):
    [(node, name)] = pods_of(demo, "db-")
    assert_aligned(node, name, "postgres", 4, bound=True)
    assert str(node.cpus(name, "exporter")) == node.status()["pools"]["shared"]


def gpu_inference(demo):
    [(node, name)] = pods_of(demo, "inference-")
    assert_aligned(node, name, "server", 8, bound=False)
    assert node.cpus(name, "server") <= node.topology.nodes[1].cpus  # where the GPU is


def dra_inference(demo):
    [(node, name)] = pods_of(demo, "chat-")
    assert_aligned(node, name, "model", 4, bound=True)
    assert node.cpus(name, "model") <= node.topology.nodes[1].cpus  # where the GPU is


def dpdk(demo):
    [(node, name)] = pods_of(demo, "forwarder")
    assert_aligned(node, name, "testpmd", 4, bound=True)
    asked = {"interrupts": "away", "wake-latency": "0", "governor": "performance"}.items()
    assert (
        asked
        <= next(entry["tuning"] for entry in node.status()["assignments"] if entry["pod"] == name).items()
    )
    assert "interrupts=away" in demo.cluster.run(sys.executable, "-m", "corepin", "explain", name)


def batch_beside_service(demo):
    [(node, first), (_, second)], [(_, job), _] = pods_of(demo, "web-"), pods_of(demo, "batch-")
    service = node.cpus(first, "nginx") | node.cpus(second, "nginx")
    assert len(service) == 4 and service <= node.cpus(job, "crunch")
    assert not service & CPUSet.parse(node.status()["pools"]["shared"])


def hybrid_edge(demo):
    node = demo.nodes["edge-1"]
    assert_aligned(node, "control", "loop", 2, bound=False)
    assert node.cpus("control", "loop") <= node.topology.cpus_of_type("performance")
    assert node.cpus("telemetry", "upload") == node.topology.cpus_of_type("efficiency")


CHECKS = {
    check.__name__: check
    for check in (database, gpu_inference, dra_inference, dpdk, batch_beside_service, hybrid_edge)
}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_placed_as_it_says(demo, example):
    demo.apply(example)
    CHECKS[example.stem.replace("-", "_")](demo)


def guarded_pod():
    """Returns the pod with the guard from the docs."""
    section = (PROJECT / "docs/classes.md").read_text().partition("## Never start unpinned")[2]
    return yaml.safe_load(re.search("```yaml\n(.*?)```", section, re.DOTALL)[1])


def test_the_guard_passes_the_restricted_pod_security_level(demo):
    demo.cluster.kubectl("create", "namespace", "strict")  # the controller manager adds its ServiceAccount
    demo.cluster.kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
    path = "/api/v1/namespaces/strict/pods?dryRun=All"
    unconfined = guarded_pod()
    del unconfined["spec"]["securityContext"]

    def is_enforced():
        try:
            demo.cluster.call("POST", path, unconfined)
        except Refused as error:
            return "violates PodSecurity" in str(error)
        return False

    until(is_enforced, "the namespace's level to count")
    admitted = demo.cluster.call("POST", path, guarded_pod())
    assert "COREPIN_CPUS" in admitted["spec"]["containers"][0]["command"][2]


@pytest.mark.parametrize(
    ("example", "program", "arguments"),
    [
        (None, "my-app", "--port 8080"),
        ("dpdk", "dpdk-testpmd", "-l 2-3,10-11 -- --stats-period 10"),
        ("database", "docker-entrypoint.sh", "postgres"),
    ],
)
def test_the_guard_runs_the_program_only_when_pinned(tmp_path, example, program, arguments):
    manifest = (
        yaml.safe_load((PROJECT / f"examples/{example}.yaml").read_text()) if example else guarded_pod()
    )
    command = manifest["spec"].get("template", manifest)["spec"]["containers"][0]["command"]
    (tmp_path / "sh").symlink_to(shutil.which("sh"))
    (tmp_path / program).write_text('#!/bin/sh\necho "$*"\n')
    (tmp_path / program).chmod(0o755)

    def run(**env):
        return subprocess.run(command, env={"PATH": str(tmp_path)} | env, capture_output=True, text=True)

    for unpinned in (run(), run(COREPIN_CPUS="")):
        assert unpinned.returncode and not unpinned.stdout and "not pinned yet" in unpinned.stderr
    pinned = run(COREPIN_CPUS="2-3,10-11")
    assert (pinned.returncode, pinned.stdout) == (0, f"{arguments}\n")
