"""Each example, applied to a real API server with its controllers, is placed as its comments say."""

import pytest

from corepin import CPUSet, alignment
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


def dpdk(demo):
    [(node, name)] = pods_of(demo, "forwarder")
    assert_aligned(node, name, "testpmd", 4, bound=True)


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
    check.__name__: check for check in (database, gpu_inference, dpdk, batch_beside_service, hybrid_edge)
}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_placed_as_it_says(demo, example):
    demo.apply(example)
    CHECKS[example.stem.replace("-", "_")](demo)
