"""`make demo`: the real agent on two simulated machines, placing the pods in examples/."""

import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click

from corepin.api.base import Object
from corepin.api.manifest import read_pod
from corepin.api.node_topology import Status
from corepin.api.pod import Pod
from corepin.cli.inputs.manifests import Manifests
from corepin.cli.inputs.target import Target
from corepin.cli.reports.what_if import what_if
from dev import PROJECT, TOOLS, dra, machines, manifests
from dev.control_plane import ControlPlane, Refused, control_plane, free_port
from dev.simulation import SimulatedNode
from dev.standins.background import in_background
from dev.standins.load import running_load
from dev.standins.pod_network import agent_pod, pod_network
from dev.standins.pod_resources import PodResources, devices, pod_resources
from dev.waiting import until

EXAMPLES = sorted((PROJECT / "examples").glob("*.yaml"))
PROGRAMS = f"{Path(sys.executable).parent}:{TOOLS / 'bin'}"
GPU_DRIVER = "gpu.nvidia.com"

# By container or pod: the CPUs that it uses, and the share of the time that it waits.
LOADS = {
    "postgres": (2.6, 0.01),
    "exporter": (0.01, 0),
    "testpmd": (3.95, 0),
    "server": (0.9, 0),
    "model": (2.4, 0),
    "nginx": (1.1, 0.01),
    "crunch": (2.6, 0.4),
    "loop": (1.2, 0),
    "upload": (0.1, 0),
    "checkout": (0.8, 0.31),
    "search": (0.3, 0.12),
}


@dataclass
class Demo:
    """Acts as the scheduler and as the nodes' kubelets. It schedules by nodeSelector only."""

    cluster: ControlPlane
    nodes: dict[str, SimulatedNode]
    kubelets: dict[str, PodResources]

    def apply(self, example: Path) -> None:
        """Applies an example, and waits until its pods run and the agents have placed them."""
        wanted = len(self.running()) + len(Manifests.read([str(example)]).pods("default"))
        self.cluster.kubectl("apply", "-f", example)
        until(lambda: self.tend() >= wanted, f"the pods of {example.name}", poll=0.1)
        until(
            lambda: all(map(_is_placed, self.nodes.values())),
            f"the agents to place the pods of {example.name}",
        )

    def running(self) -> dict[str, SimulatedNode]:
        return {name: node for node in self.nodes.values() for name in node.pods}

    def tend(self) -> int:
        """Advances each pod by one lifecycle step, and returns the number of running pods."""
        for pod in self.cluster.get("/api/v1/pods?fieldSelector=spec.schedulerName!=none")["items"]:
            name, node = pod["metadata"]["name"], self.nodes.get(pod["spec"].get("nodeName", ""))
            with suppress(Refused):  # The pod has just been deleted.
                if not node:
                    self._schedule(pod)
                elif name not in node.pods:
                    node.admit(pod)
                    node.advance(name)
                elif node.pods[name].model.object_uid != pod["metadata"]["uid"]:
                    continue  # A simulated node keys its pods by name, and another pod has this name.
                elif "deletionTimestamp" in pod["metadata"]:
                    node.delete(name)
                elif pod["status"]["phase"] == "Pending":
                    node.advance(name)
        return len(self.running())

    def _schedule(self, pod: Object) -> None:
        for name in self.nodes:
            labels = self.cluster.get(f"/api/v1/nodes/{name}")["metadata"]["labels"]
            if pod["spec"].get("nodeSelector", {}).items() <= labels.items():
                if not all(claim.name for claim in read_pod(pod).claims):
                    return  # The controller manager has yet to make the claim from its template.
                self._allocate_devices(name, read_pod(pod))
                path = "/api/v1/namespaces/{namespace}/pods/{name}/binding".format_map(pod["metadata"])
                binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": name}}
                self.cluster.call("POST", path, binding)
                return

    def _allocate_devices(self, node: str, pod: Pod) -> None:
        """Puts every device on the last NUMA node, which the allocator would otherwise choose last."""
        for claim in pod.claims:
            path = f"{dra.PATH}/namespaces/{pod.namespace}/resourceclaims/{claim.name}/status"
            self.cluster.call("PATCH", path, {"status": dra.allocation(node, {"gpu": 0}, GPU_DRIVER)})
        zone = self.nodes[node].topology.nodes[-1].id
        pod_devices = self.kubelets[node].allocated.pods.add(name=pod.name, namespace=pod.namespace)
        for container in pod.containers:
            pod_devices.containers.add(
                name=container.name,
                devices=[devices(kind, zone, f"device-{pod.uid[:4]}") for kind in container.devices],
            )


def _is_placed(node: SimulatedNode) -> bool:
    """Returns whether the published pools and the cgroups match the plan for the node's pods."""
    status = Status.model_validate(node.status())
    expected = what_if(Target(node.name, status, pods=[]), [pod.model for pod in node.pods.values()], {})
    with_devices = [
        (name, c.name) for name, pod in node.pods.items() for c in pod.model.containers if c.wants_devices
    ]
    users = {user for device in status.devices or () for user in device.used_by or ()}
    return (
        all(f"{node.pods[pod].model.namespace}/{pod}/{name}" in users for pod, name in with_devices)
        and expected.status.pools == status.pools
        and all(
            node.cpus(container.pod, container.container) == container.cpus
            for container in expected.containers
        )
        and all(node.cpus(*key) <= node.topology.nodes[-1].cpus for key in with_devices)
    )


@contextmanager
def staged() -> Iterator[Demo]:
    server = machines.with_hugepages(machines.server(sockets=2, caches=2), "hugepages-1Gi", 4 * machines.GIB)
    with pod_network() as flags, control_plane(flags) as cluster, ExitStack() as stack:
        cluster.start_controller_manager()
        topologies = {"server-1": server, "edge-1": machines.hybrid()}
        nodes = {name: SimulatedNode(cluster, name, topology) for name, topology in topologies.items()}
        kubelets = {
            name: stack.enter_context(in_background(pod_resources(nodes[name].root))) for name in nodes
        }
        dra.create(cluster, dra.resource_slice("server-1", [dra.on_zone(1)], GPU_DRIVER))
        machines.write_tunables(nodes["server-1"].root, server, interrupts=8)
        nodes["server-1"].set_policy(tuning={"enabled": True}, priority=-1)
        for node in nodes.values():
            node.start(*agent_pod(cluster, node.name, free_port()))
            stack.callback(node.kill)
        cluster.kubectl("label", "node", "edge-1", "node-role.kubernetes.io/edge=")
        for node in nodes.values():
            node.wait_until_enforcing()
        yield Demo(cluster, nodes, kubelets)


@contextmanager
def _made_up_load(demo: Demo) -> Iterator[None]:
    """Adds two services to server-1, and keeps both nodes' counters running."""
    server = demo.nodes["server-1"]
    for name, request, limit in (("checkout", "1500m", ""), ("search", "500m", "500m")):
        server.run(manifests.pod(name, manifests.container(cpu=request, limit=limit)))
    with running_load(server, every=0.02) as on_server, running_load(demo.nodes["edge-1"]) as on_edge:
        for load in (on_server, on_edge):
            load.waiting = {}
            for name, pod in load.node.pods.items():
                for container in pod.model.containers:
                    key = f"{name}/{container.name}"
                    load.usage[key], load.waiting[key] = LOADS.get(container.name) or LOADS[name]
        on_server.throttled = {"search/app"}
        on_server.interrupts = {min(server.cpus("db-0", "postgres")): 24_000}
        yield


def _show(demo: Demo, command: str) -> None:
    click.secho(f"\n$ {command}", bold=True)
    path = f"{PROGRAMS}:{demo.cluster.env['PATH']}"
    subprocess.run(shlex.split(command), env=demo.cluster.env | {"PATH": path}, check=True)


def _stay(demo: Demo) -> None:
    click.echo("\nThe cluster stays up until Ctrl-C. Pods that you apply go to server-1 unless")
    click.echo("they select another node. In a second terminal:\n")
    click.echo(f"  export KUBECONFIG={shlex.quote(str(demo.cluster.kubeconfig))}")
    click.echo(f'  export PATH={shlex.quote(PROGRAMS)}:"$PATH"')
    click.echo("  kubectl scale deployment web --replicas 4 && kubectl corepin show server-1")
    while True:
        demo.tend()
        time.sleep(0.25)


@click.command()
@click.option("--stay", is_flag=True, help="Keep the cluster up for your own kubectl, until Ctrl-C.")
def main(stay: bool) -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)  # This lets the cluster be cleaned up.
    click.echo("Starting a real Kubernetes control plane, and two real corepin agents.")
    click.echo("The machines are simulated: their sysfs and cgroups are plain files, and no")
    click.echo("container runs. The GPUs and the NIC of server-1 are on its NUMA zone node-1.")
    with suppress(KeyboardInterrupt), staged() as demo:
        click.echo()
        for example in EXAMPLES:
            click.secho(f"$ kubectl apply -f {example.relative_to(PROJECT)}", bold=True)
            demo.apply(example)
        _show(demo, "kubectl get nodetopology")
        for name in demo.nodes:
            _show(demo, f"kubectl corepin show {name}")
        click.secho("\nWhere each container runs, read back from its cgroup:", bold=True)
        for name, node in demo.running().items():
            for container in node.pods[name].model.containers:
                click.echo(
                    f"  {node.name:10}{f'{name}/{container.name}':36}{node.cpus(name, container.name)}"
                )
        with _made_up_load(demo):
            click.secho("\nTwo more services now run on server-1. All load is made up.", bold=True)
            _show(demo, "kubectl corepin explain db-0")
            _show(demo, "kubectl corepin top server-1")
            _show(demo, "kubectl corepin advise server-1 --duration 5s")
            if stay:
                _stay(demo)
        click.echo("\nTo keep the cluster up for your own kubectl: make demo STAY=1")


if __name__ == "__main__":
    main()
