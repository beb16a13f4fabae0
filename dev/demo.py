"""`make demo`: the real agent on two simulated machines, placing the pods in examples/."""

import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import click

from corepin.api.base import Object
from corepin.api.node_topology import Status
from corepin.cli.answers.what_if import Target, what_if
from corepin.cli.sources.manifests import Manifests
from dev import PROJECT, TOOLS, machines
from dev.control_plane import ControlPlane, Refused, control_plane
from dev.simulation import SimulatedNode
from dev.waiting import until

EXAMPLES = sorted((PROJECT / "examples").glob("*.yaml"))
PROGRAMS = f"{Path(sys.executable).parent}:{TOOLS / 'bin'}"


@dataclass
class Demo:
    """Plays the scheduler, which here minds only a pod's nodeSelector, and the nodes' kubelets."""

    cluster: ControlPlane
    nodes: dict[str, SimulatedNode]

    def apply(self, example: Path) -> None:
        """Returns once each of its pods runs, and the agents have placed them."""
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
        """Takes each pod one step on, and says how many run."""
        for pod in self.cluster.get("/api/v1/pods")["items"]:
            name, node = pod["metadata"]["name"], self.nodes.get(pod["spec"].get("nodeName", ""))
            with suppress(Refused):  # it has just been deleted
                if not node:
                    self._schedule(pod)
                elif name not in node.pods:
                    node.admit(pod)
                    node.advance(name)
                elif node.pods[name].model.object_uid != pod["metadata"]["uid"]:
                    continue  # a simulated node knows its pods by name alone
                elif "deletionTimestamp" in pod["metadata"]:
                    node.delete(name)
                elif pod["status"]["phase"] == "Pending":
                    node.advance(name)
        return len(self.running())

    def _schedule(self, pod: Object) -> None:
        for name in self.nodes:
            labels = self.cluster.get(f"/api/v1/nodes/{name}")["metadata"]["labels"]
            if pod["spec"].get("nodeSelector", {}).items() <= labels.items():
                path = "/api/v1/namespaces/{namespace}/pods/{name}/binding".format_map(pod["metadata"])
                binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": name}}
                self.cluster.call("POST", path, binding)
                return


def _is_placed(node: SimulatedNode) -> bool:
    """Whether the published assignments and the cgroups are both what the planner makes of its pods."""
    status = Status.model_validate(node.status())
    answer = what_if(Target(node.name, status), [pod.model for pod in node.pods.values()], {})
    return answer.status.pools == status.pools and all(
        node.cpus(each.pod, each.container) == each.cpus for each in answer.containers
    )


@contextmanager
def staged() -> Iterator[Demo]:
    server = machines.server(sockets=2, caches=2)
    hugepages = {"hugepages-1Gi": 4 * machines.GIB}
    server = replace(server, nodes=tuple(replace(node, hugepages=hugepages) for node in server.nodes))
    with control_plane() as cluster:
        cluster.start_controller_manager()
        topologies = {"server-1": server, "edge-1": machines.hybrid()}
        nodes = {name: SimulatedNode(cluster, name, topology) for name, topology in topologies.items()}
        for node in nodes.values():
            node.start()
        cluster.kubectl("label", "node", "edge-1", "node-role.kubernetes.io/edge=")
        for node in nodes.values():
            node.wait_until_enforcing()
        yield Demo(cluster, nodes)


def _show(demo: Demo, command: str) -> None:
    click.secho(f"\n$ {command}", bold=True)
    path = f"{PROGRAMS}:{demo.cluster.env['PATH']}"
    subprocess.run(shlex.split(command), env=demo.cluster.env | {"PATH": path}, check=True)


def _stay(demo: Demo) -> None:
    click.echo("\nThe cluster stays up until Ctrl-C. Pods that you apply go to server-1 unless they select")
    click.echo("another node. In a second terminal:\n")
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
        signal.signal(ending, signal.default_int_handler)  # so that the cluster is cleaned up
    click.echo("Starting a real etcd, kube-apiserver and controller manager, and two real corepin agents.")
    click.echo("The machines are simulated: their sysfs and cgroups are plain files, and no container runs.")
    with suppress(KeyboardInterrupt), staged() as demo:
        click.echo()
        for example in EXAMPLES:
            click.secho(f"$ kubectl apply -f {example.relative_to(PROJECT)}", bold=True)
            demo.apply(example)
        _show(demo, "kubectl get nodetopology")
        for name in demo.nodes:
            _show(demo, f"kubectl corepin show {name}")
        _show(demo, "kubectl corepin explain db-0")
        click.secho("\nWhere each container runs, read back from its cgroup:", bold=True)
        for name, node in demo.running().items():
            for each in node.pods[name].model.containers:
                click.echo(f"  {node.name:10}{f'{name}/{each.name}':36}{node.cpus(name, each.name)}")
        if stay:
            _stay(demo)
        click.echo("\nTo keep the cluster up for your own kubectl: make demo STAY=1")


if __name__ == "__main__":
    main()
