"""Counts the device interrupts and context switches on a container's CPUs in the emulated node, under load.

The container sleeps, so every context switch there is someone else's. Before each container starts, the
network card's interrupts are put on the CPUs that it will get, as irqbalance does with idle CPUs.
"""

from collections import Counter
from collections.abc import Iterator

from corepin import CPUSet
from dev.bench import Row
from dev.node.emulated import EmulatedNode, emulated_node
from dev.node.pods import guaranteed, pod
from dev.node.prerequisites import lacking
from dev.node.tuning import movable, nic_interrupts

CPUS = CPUSet.parse("2-3")
ASKS = {"interrupts": "away", "load-balancing": "false", "wake-latency": "0"}
# Four writers share the disk, and the output crosses the network card.
LOAD = """for n in 1 2 3 4; do
  dd if=/dev/zero of=/var/lib/containerd/load$n bs=16k count=2000 oflag=direct status=none &
done; head -c 20M /dev/zero; wait"""


def run() -> Iterator[Row]:
    if reason := lacking():
        yield Row("interrupts on the emulated node", f"not measured: {reason}")
        return
    with emulated_node() as node:
        node.run("echo 1 >/proc/sys/kernel/sched_schedstats")
        yield _measure(node, "unpinned, on two of its CPUs")
        node.install(policy={"tuning": {"enabled": True}})
        node.wait_until_enforcing("NRI")
        yield _measure(node, "pinned")
        yield _measure(node, "tuned", ASKS)
        node.uninstall()
        node.run("systemctl stop kubelet; rm /var/lib/kubelet/cpu_manager_state")
        node.restart_kubelet(cpuManagerPolicy="static", reservedSystemCPUs="0")
        yield _measure(node, "the kubelet's static policy")


def _measure(node: EmulatedNode, what: str, asks: dict[str, str] | None = None) -> Row:
    for file in nic_interrupts(node):
        node.run(f"echo {CPUS} >{file}")
    node.start(pod("poller", guaranteed(2), asks=asks))
    assert not CPUS - node.cpus("poller")
    can_move = {file.split("/")[3] for file in movable(node)}
    node.run(LOAD)  # x86 moves an interrupt only when it next fires.
    interrupts, switches = _interrupts(node), _switches(node)
    node.run(LOAD)
    fired, switches = _interrupts(node) - interrupts, _switches(node) - switches
    node.delete("poller")
    moving = sum(fired[number] for number in can_move)
    counts = (
        f"{moving:,} movable and {fired.total() - moving:,} other device interrupts, {switches:,} switches"
    )
    return Row(what, counts, "no movable interrupt" if asks else "")


def _interrupts(node: EmulatedNode) -> Counter[str]:
    rows = map(str.split, node.run("grep '^ *[0-9]*:' /proc/interrupts").splitlines())
    return Counter({number[:-1]: sum(int(counts[cpu]) for cpu in CPUS) for number, *counts in rows})


def _switches(node: EmulatedNode) -> int:
    """Counts the scheduler's calls that ran a task: all calls, less those that left the CPU idle."""
    rows = {
        name: counts for name, *counts in map(str.split, node.run("grep ^cpu /proc/schedstat").splitlines())
    }
    return sum(int(rows[f"cpu{cpu}"][2]) - int(rows[f"cpu{cpu}"][3]) for cpu in CPUS)
