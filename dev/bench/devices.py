"""Replays GPU pods on 8-GPU nodes, and counts those whose CPUs are all beside their GPUs.

The API server, the scheduler with its DRA plugin, the extender and the agents are real.
"""

import random
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack

from corepin import CPUSet, Topology
from corepin.api.manifest import read_pod
from corepin.api.policy import Policy
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import classify
from corepin.planner.plan import plan
from dev import dra
from dev.bench import Row
from dev.control_plane import ControlPlane, control_plane
from dev.machines import server
from dev.manifests import pod
from dev.scheduler import NAME, extender, scheduler
from dev.simulation import SimulatedNode
from dev.waiting import until

MACHINES = {"2 zones": server(sockets=2, cores=32), "8 zones": server(sockets=2, nodes=4, cores=8)}
NODES, GPUS, ARRIVALS, OCCUPANCY = 3, 8, 200, 0.8
GPU_WEIGHTS, CPUS_PER_GPU = {1: 10, 2: 4, 4: 1}, (4, 8, 12, 16)
PODS = "/api/v1/namespaces/default/pods"


def run() -> Iterator[Row]:
    for name, machine in MACHINES.items():
        alone, scored = (replay(machine, with_extender) for with_extender in (False, True))
        what = f"{name}: pods with all CPUs beside their GPUs"
        yield Row(f"{what}, device-blind", f"{alone['blind'] / alone['pods']:.1%}")
        for label, counts in (("corepin", alone), ("corepin with the extender", scored)):
            measured = f"{counts['ours'] / counts['pods']:.1%} of {counts['pods']}"
            yield Row(
                f"{what}, {label}", f"{measured}; {counts['ours']} of the {counts['possible']} possible"
            )


def replay(machine: Topology, with_extender: bool, seed: int = 0) -> Counter[str]:
    """Random pods leave to keep the occupancy. A device-blind planner places the same pods on the side."""
    rng, counts, empty = random.Random(seed), Counter[str](), NodeCapacity.empty(machine, Policy())
    gpu_zones = [machine.nodes[gpu * len(machine.nodes) // GPUS] for gpu in range(GPUS)]
    with ExitStack() as stack:
        cluster = stack.enter_context(control_plane())
        stack.enter_context(
            scheduler(cluster, stack.enter_context(extender(cluster)) if with_extender else None)
        )
        nodes = _start_nodes(cluster, machine, [zone.id for zone in gpu_zones])
        blind, running = dict.fromkeys(nodes, plan(empty, [], {})), dict[str, tuple[SimulatedNode, int]]()
        for number, gpus in enumerate(rng.choices(list(GPU_WEIGHTS), list(GPU_WEIGHTS.values()), k=ARRIVALS)):
            name, cpus = f"pod-{number}", gpus * rng.choice(CPUS_PER_GPU)
            while sum(held for _, held in running.values()) + gpus > OCCUPANCY * NODES * GPUS:
                _delete(running.pop(leaving := rng.choice(list(running)))[0], leaving)
            free = {
                node: CPUSet.parse(nodes[node].status()["pools"]["shared"]) & empty.free for node in nodes
            }
            if not (node := nodes.get(_schedule(cluster, name, gpus, cpus))):
                continue
            running[name] = node, gpus
            results = cluster.get(f"{dra.CLAIMS}/{name}")["status"]["allocation"]["devices"]["results"]
            beside = CPUSet.union(gpu_zones[int(result["device"][4:])].cpus for result in results)
            ours = _start(node, name, gpus)
            pods = [classify(read_pod(cluster.get(known.url))) for known in node.pods.values()]
            blind[node.name] = plan(empty, pods, blind[node.name].assignments)
            [theirs] = blind[node.name].placements[node.pods[name].model.uid]
            counts.update(pods=1, possible=len(free[node.name] & beside) >= cpus)
            counts.update(ours=bool(ours) and ours <= beside, blind=theirs.pinned and theirs.cpus <= beside)
    return counts


def _start_nodes(cluster: ControlPlane, machine: Topology, gpu_zones: list[int]) -> dict[str, SimulatedNode]:
    nodes = {f"node-{n}": SimulatedNode(cluster, f"node-{n}", machine) for n in range(NODES)}
    dra.create(cluster, dra.device_class())
    for node in nodes.values():
        dra.create(cluster, dra.resource_slice(node.name, map(dra.on_zone, gpu_zones)))
        node.start()
    until(lambda: all(node.status()["devices"] for node in nodes.values()), "the agents")
    return nodes


def _schedule(cluster: ControlPlane, name: str, gpus: int, cpus: int) -> str:
    """Returns the pod's node. A pod that fits nowhere is deleted, and has none."""

    def decided() -> list[str]:
        stored = cluster.get(f"{PODS}/{name}")
        messages = (c["message"] for c in stored["status"].get("conditions", []) if c["status"] == "False")
        # The scheduler may see the pod before its claim, and then tries again by itself.
        if "nodeName" in stored["spec"] or any("could not find" not in message for message in messages):
            return [stored["spec"].get("nodeName", "")]
        return []

    dra.create(cluster, dra.claim(name, gpu=gpus))
    cluster.call("POST", PODS, dra.using(pod(name, str(cpus), spec={"schedulerName": NAME}), name))
    [node] = until(decided, f"the scheduler to decide on {name}", poll=0.005)
    if not node:
        cluster.call("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")
        _delete_claim(cluster, name)
    return node


def _start(node: SimulatedNode, name: str, gpus: int) -> CPUSet:
    """Returns the pod's exclusive CPUs, once the agent has published the pod's devices."""
    node.admit(node.cluster.get(f"{PODS}/{name}"))
    user = [f"default/{name}/app"]
    until(
        lambda: sum(device.get("usedBy") == user for device in node.status()["devices"]) == gpus, poll=0.005
    )
    node.advance(name)
    return node.held().get(f"{name}/app", CPUSet())


def _delete(node: SimulatedNode, name: str) -> None:
    node.delete(name)
    _delete_claim(node.cluster, name)
    until(lambda: f"default/{name}/app" not in str(node.status()["devices"]), poll=0.005)


def _delete_claim(cluster: ControlPlane, name: str) -> None:
    """No controller manager runs, so this takes off the scheduler's finalizer."""
    cluster.call("PATCH", f"{dra.CLAIMS}/{name}", {"metadata": {"finalizers": None}})
    cluster.call("DELETE", f"{dra.CLAIMS}/{name}")
