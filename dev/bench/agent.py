"""Measures the agent in cgroup mode on a simulated node, with 100 and with 1,000 containers."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import mean, median

from corepin.topology import CPUSet
from dev import machines
from dev.bench import Row
from dev.bench._process import cpu_share, mebibytes
from dev.control_plane import GROUP, control_plane
from dev.manifests import container, pod
from dev.simulation import SimulatedNode
from dev.standins.load import running_load
from dev.waiting import until

SIZES = {100: machines.server(2, 4, 2, 3), 1000: machines.server(4, 4, 4, 8)}


def run() -> Iterator[Row]:
    pins = {}
    for count, machine in SIZES.items():
        with control_plane() as cluster:
            node, small = SimulatedNode(cluster, "node", machine), count == min(SIZES)
            for number in range(count):
                node.run(
                    pod(f"crowd-{number}", "2" if number % 10 == 5 else container(cpu="100m", limit="1"))
                )
            what = f"{count:,} containers, {len(machine.cpus):,} CPUs"
            yield Row(
                f"{what}: from start to Ready",
                f"{median(_start(node) for _ in range(5)):.2f} s",
                "at most 2 s",
            )
            pins[count], published = map(
                median, zip(*(_pin(node, f"timed-{n}") for n in range(9)), strict=True)
            )
            yield Row(f"{what}: a new pod pinned", f"{pins[count] * 1e3:.0f} ms", "at most 25 ms" * small)
            yield Row(f"{what}: and published", f"{published * 1e3:.0f} ms", "at most 50 ms" * small)
            for burst, target in ((True, "under 2%"), (False, "under 0.5%")):
                share = f"{_share_of_a_cpu(node, burst):.2%}"
                yield Row(
                    f"{what}: share of one CPU, burst {'on' if burst else 'off'}", share, target * small
                )
            slowest = max(_seconds(partial(node.wait_for_audit, "crowd-5")) for _ in range(3))
            yield Row(f"{what}: drift repaired, at worst", f"{slowest:.1f} s", "at most 3 s")
            yield Row(f"{what}: an offline CPU replaced", f"{_hotplug(node):.1f} s", "at most 3 s")
            peak = mebibytes(cluster.processes[node.name].pid)
            yield Row(f"{what}: peak memory", f"{peak:.0f} MiB", f"at most {85 if small else 120} MiB")
            size = len(cluster.text(f"{GROUP}/nodetopologies/{node.name}"))
            yield Row(f"{what}: size of the NodeTopology", f"{size / 1024:.0f} KiB")
    yield Row(
        "ten times the containers: time to pin", f"{pins[1000] / pins[100]:.1f} times", "at most 10 times"
    )


def _seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def _start(node: SimulatedNode) -> float:
    node.kill()
    node.cluster.call("DELETE", f"{GROUP}/nodetopologies")
    node.start()
    return _seconds(node.wait_until_enforcing)


def _pin(node: SimulatedNode, name: str) -> tuple[float, float]:
    """Returns the seconds from a pod's creation until it is pinned, and until the pin is published.

    The pod's cgroups are created at once. It counts as pinned when a shared container has left its CPUs.
    """
    with node.cluster.watch(f"{GROUP}/nodetopologies") as topologies:
        next(topologies)
        time.sleep(0.5)
        api_pod = node.bind(pod(name, "2"))
        started = time.monotonic()
        node.admit(api_pod)
        node.advance(name)
        until(lambda: len(cpus := node.cpus(name)) == 2 and not cpus & node.cpus("crowd-99"), poll=0.002)
        pinned = time.monotonic() - started
        next(t for t in topologies if any(held["pod"] == name for held in t["status"]["assignments"]))
        return pinned, time.monotonic() - started


def _share_of_a_cpu(node: SimulatedNode, burst: bool) -> float:
    """Measures the agent's CPU use while the containers are throttled in turn, a tenth at a time.

    With burst on, this keeps some CFS quota changing all the time.
    """
    node.set_policy(burst={"enabled": burst})
    names, shares = [name for name in node.pods if name.startswith("crowd-")], []
    with running_load(node, every=0.5) as load:
        load.usage = dict.fromkeys(names, 0.1)
        for turn in range(5):
            load.throttled = set(names[turn::10])
            shares.append(cpu_share(node.cluster.processes[node.name].pid, seconds=7.5))
    return mean(shares[1:])  # The first sample includes the policy change.


def _hotplug(node: SimulatedNode) -> float:
    node.set_offline(CPUSet.of([max(node.cpus("crowd-5"))]))
    return _seconds(lambda: node.pinned("crowd-5", 2))
