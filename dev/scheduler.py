"""The stock kube-scheduler on a local control plane, with or without the extender."""

import json
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corepin.api.base import Object
from corepin.api.node_topology import Condition, node_topology
from corepin.planner.claims import Inventory
from corepin.planner.device_status import Devices
from corepin.planner.plan import Plan
from corepin.planner.status import report
from dev.control_plane import GROUP, ControlPlane, Refused, free_port
from dev.waiting import until

NAME = "corepin"  # Pods set this as their schedulerName.
# The scheduler doesn't watch NodeTopologies, so by default it retries a refused pod only after five minutes.
FLAGS = ("--pod-max-in-unschedulable-pods-duration=10s",)
_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def extender_configuration(url: str) -> Object:
    """Returns one entry for the `extenders` list of a KubeSchedulerConfiguration."""
    return {
        "urlPrefix": url,
        "filterVerb": "filter",
        "prioritizeVerb": "prioritize",
        "bindVerb": "bind",
        "weight": 2,  # Node affinity and topology spread have the same weight.
        "nodeCacheCapable": True,
        "ignorable": False,  # If true, the scheduler may bind a pod that the bind verb has refused.
        "httpTimeout": "10s",
    }


def ask(url: str, body: object = None) -> bytes:
    """Sends the extender a GET, or a POST if there is a body. An error status raises urllib's HTTPError."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    with _opener.open(url, data, timeout=60) as response:
        return bytes(response.read())


@contextmanager
def extender(cluster: ControlPlane, kubeconfig: Path | None = None) -> Iterator[str]:
    """Starts the extender, and yields its URL once it is ready."""
    port = free_port()
    command = (sys.executable, "-m", "corepin", "extender", f"--port={port}")
    cluster.spawn("extender", *command, KUBECONFIG=str(kubeconfig or cluster.kubeconfig))
    try:
        until(lambda: ask(f"http://127.0.0.1:{port}/readyz"), "the extender", timeout=300, poll=0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        cluster.stop("extender")


@contextmanager
def scheduler(cluster: ControlPlane, extender_url: str | None = None) -> Iterator[None]:
    configuration = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(cluster.kubeconfig), "qps": 500, "burst": 500},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": NAME}],
        "extenders": [extender_configuration(extender_url)] if extender_url else [],
    }
    path = cluster.folder / "scheduler.json"
    path.write_text(json.dumps(configuration))
    cluster.spawn("kube-scheduler", "kube-scheduler", f"--config={path}", "--secure-port=0", *FLAGS)
    try:
        yield
    finally:
        cluster.stop("kube-scheduler")


def published(
    name: str, plan: Plan, devices: Devices = frozendict(), inventory: Inventory = frozendict()
) -> Object:
    """Returns the NodeTopology that an agent would publish while it enforces this plan."""
    conditions = [
        Condition(type="Ready", status="True", reason="Published", message=""),
        Condition(type="Enforcing", status="True", reason="Cgroup", message=""),
    ]
    return node_topology(name, report(plan, devices, inventory).model_copy(update={"conditions": conditions}))


def publish(cluster: ControlPlane, topology: Object) -> None:
    """Creates or updates the NodeTopology of a node that runs no agent."""
    path = f"{GROUP}/nodetopologies/{topology['metadata']['name']}/status"
    try:
        cluster.call("PATCH", path, {"status": topology["status"]})
    except Refused:
        cluster.call("POST", f"{GROUP}/nodetopologies", topology)
        cluster.call("PATCH", path, {"status": topology["status"]})
