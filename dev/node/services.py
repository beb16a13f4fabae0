"""Services with known needs, for the native node, and what `corepin advise` says about them."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from corepin import CPUSet
from dev import PROJECT
from dev.control_plane import Object, control_plane, free_port
from dev.node import images
from dev.node.commands import run as run_command
from dev.node.native import ONLINE, RESERVED, SPARE, NativeNode, native_node
from dev.node.pods import BUSY, burstable, container, guaranteed, pod
from dev.standins.pod_network import agent_pod, pod_network
from dev.waiting import until

SERVICE = (PROJECT / "dev/bench/_service.py").read_text()
# Each has the seconds between its requests, the CPU time of one, and the requests in a round.
STEADY, SPIKY = (0.02, 0.005, 200), (0.4, 0.018, 15)


def service(resources: Object, interval: float, work: float, requests: int, name: str = "service") -> Object:
    command = ["python3", "-c", SERVICE, str(interval), str(work), str(requests)]
    return pod(name, containers=[container("main", resources, image=images.PYTHON, command=command)])


def finish_round(node: NativeNode, name: str = "service") -> float:
    """Waits until the service has finished a round, and returns that round's p99 in seconds."""
    done = max(len(node.log(name).split()), 1)  # The first line says that it has started.
    # The poll is slow because reading the log takes CPU time from the service.
    return float(until(lambda: node.log(name).split()[done], "a round", timeout=300, poll=1))


@contextmanager
def daemons_on_reserved_cpus(node: NativeNode) -> Iterator[None]:
    """Moves the daemons to the reserved CPUs, as on a tuned node.

    Otherwise the kernel moves the control plane away from the busy pods and onto the service's CPU.
    """
    daemons = [os.getpid(), *(process.pid for process in node.cluster.processes.values())]

    def move_to(cpus: CPUSet) -> None:
        for pid in daemons:
            run_command("taskset", "--all-tasks", "--cpu-list", "--pid", str(cpus), str(pid))

    move_to(RESERVED)
    try:
        yield
    finally:
        move_to(ONLINE)


@contextmanager
def node_with_a_mix() -> Iterator[NativeNode]:
    """`unused` holds all CPUs but one and sleeps, `steady` waits for that one, and `spiky` is throttled.

    The other pods need nothing: `quiet` sleeps, and the rest take whatever CPU time they can get.
    """
    with pod_network() as flags, control_plane(flags) as cluster, native_node(cluster) as node:
        node.runtime.load(images.python())
        node.cgroups.limit("", shares=4096)  # The pods must get their CPU on a busy machine too.
        node.start_agent(flags=agent_pod(cluster, node.name, free_port()))
        node.wait_until_enforcing("NRI")
        node.start(
            pod("unused", guaranteed(len(SPARE))),
            pod("quiet", burstable("50m", "100m")),
            service(burstable("250m"), *STEADY, name="steady"),
            service(burstable("100m", "100m"), *SPIKY, name="spiky"),
        )
        # Python's start is no part of what they need.
        node.until(lambda: node.log("steady") and node.log("spiky"), "the services to start")
        node.start(
            *(pod(f"busy-{n}", burstable("60m"), then=BUSY) for n in range(2)), pod("batch", then=BUSY)
        )
        yield node


def advise(node: NativeNode, seconds: int) -> Object:
    command = (sys.executable, "-m", "corepin", "advise", f"--duration={seconds}", "--output=json")
    return dict(json.loads(node.cluster.run(*command)))


def follow(node: NativeNode, advice: Object) -> None:
    """Makes the changes that the advice names, as a user would."""
    by_action = {suggestion["action"]: suggestion for suggestion in advice["suggestions"]}
    unused, steady = (by_action[action]["measured"]["pod"] for action in ("unpin", "pin"))
    node.resize(unused, guaranteed("100m"))
    node.until(lambda: not node.assignments(), f"{unused} to be released")
    node.delete(steady)
    pinned = service(guaranteed(by_action["pin"]["cpus"]), *STEADY, name=steady)
    pinned["metadata"]["labels"] = {"corepin.dev/qos-class": "LSE"}
    node.start(pinned)
    node.set_policy(burst={"enabled": "burst" in by_action})
    node.until(lambda: node.bandwidth("spiky").burst, "the burst")
