"""The chart's second scheduler and extender: the real programs, with its configuration and its rights."""

import sys

import pytest
import yaml

from dev import chart, machines, scheduler
from dev.control_plane import control_plane, free_port
from dev.manifests import pod
from dev.simulation import SimulatedNode
from dev.waiting import until

PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def cluster(port):
    with control_plane(crds=False) as cluster:
        chart.install(cluster, scheduler={"enabled": True}, extender={"port": port, "nodes": ["control"]})
        node = SimulatedNode(cluster, "worker", machines.server(sockets=2))
        node.start()
        node.wait_until_enforcing()
        yield cluster


@pytest.fixture
def start_extender(cluster):
    def start(workload):
        made = chart.make_pod(cluster, workload, "control")
        probe = made["spec"]["containers"][-1]["readinessProbe"]["exec"]["command"]
        chart.run_corepin(cluster, "extender", made)
        until(lambda: cluster.run(sys.executable, *probe[1:]) == "", "the extender's probe", poll=0.2)
        return made

    yield start
    for name in ("kube-scheduler", "extender"):
        cluster.stop(name)
    cluster.call("DELETE", f"{PODS}?gracePeriodSeconds=0")


def check_scheduling(cluster):
    """The node has two zones of eight CPUs, so only the extender knows that nine don't fit in one."""
    for name, cpus in (("fits", "4"), ("wide", "9")):
        cluster.call("POST", PODS, pod(name, cpus, numa="single", spec={"schedulerName": "corepin"}))
    assert until(lambda: cluster.get(f"{PODS}/fits")["spec"]["nodeName"]) == "worker"
    (refusal,) = until(lambda: cluster.get(f"{PODS}/wide")["status"]["conditions"])
    assert "numa=single" in refusal["message"]
    assert "forbidden" not in cluster.log("extender") + cluster.log("kube-scheduler")


def test_the_second_scheduler(cluster, start_extender, port):
    made = start_extender("deployments/corepin-scheduler")
    stock, _ = made["spec"]["containers"]
    assert stock["image"] == f"registry.k8s.io/kube-scheduler:{cluster.get('/version')['gitVersion']}"
    assert set(scheduler.FLAGS) <= set(stock["command"])
    root, kubeconfig = chart.mount(cluster, made, stock), chart.kubeconfig_of(cluster, made)
    file = root / "etc/corepin/config.yaml"
    configuration = yaml.safe_load(file.read_text())
    assert configuration["extenders"] == [scheduler.extender_configuration(f"http://127.0.0.1:{port}")]

    # In a pod it finds these credentials by itself.
    file.write_text(yaml.dump(configuration | {"clientConnection": {"kubeconfig": str(kubeconfig)}}))
    credentials = [f"--{use}-kubeconfig={kubeconfig}" for use in ("authentication", "authorization")]
    command = [each.replace("=/", f"={root}/") for each in stock["command"]]
    serving = ["--bind-address=127.0.0.1", f"--secure-port={free_port()}"]
    cluster.spawn("kube-scheduler", *command, *credentials, *serving)
    check_scheduling(cluster)
    lease = f"/apis/coordination.k8s.io/v1/namespaces/{chart.NAMESPACE}/leases/corepin-scheduler"
    assert cluster.get(lease)["spec"]["holderIdentity"]


def test_the_extender_alone(cluster, start_extender, port):
    deployments = cluster.get(f"{chart.APPS}/deployments")["items"]
    (alone,) = (each for each in deployments if each["spec"]["template"]["spec"].get("hostNetwork"))
    assert alone["spec"]["template"]["spec"]["nodeName"] == "control"
    made = start_extender(f"deployments/{alone['metadata']['name']}")
    assert "--address=127.0.0.1" in made["spec"]["containers"][0]["args"]
    with scheduler.scheduler(cluster, f"http://127.0.0.1:{port}"):
        check_scheduling(cluster)
