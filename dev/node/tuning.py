"""Reads the guest's interrupts and power settings, independently of what corepin wrote."""

import re
from pathlib import Path

from corepin import CPUSet
from dev.node.commands import run
from dev.node.emulated import EmulatedNode

TUNABLES = (
    "/proc/irq/*/smp_affinity_list /proc/irq/default_smp_affinity /sys/devices/virtual/workqueue/cpumask "
    "/sys/devices/system/cpu/cpu*/power/pm_qos_resume_latency_us /sys/fs/cgroup/cpuset.cpus.isolated"
)


def tunables(node: EmulatedNode) -> dict[str, str]:
    return parse_files(node.run(f"grep -H ^ {TUNABLES}"))


def parse_files(output: str) -> dict[str, str]:
    return dict(line.split(":", 1) for line in output.splitlines() if line.startswith("/"))


def movable(node: EmulatedNode) -> list[str]:
    """Returns the affinity files that the kernel lets a program write. It writes what each holds already."""
    script = (
        "for file in /proc/irq/*/smp_affinity_list; do read now <$file; echo $now >$file && echo $file; done"
    )
    return node.run(f"{script} 2>/dev/null; true").split()


def nic_interrupts(node: EmulatedNode) -> list[str]:
    """Returns the affinity files of the network card's queues."""
    folders = node.run("ls -d /proc/irq/*/virtio*-input.* /proc/irq/*/virtio*-output.*").split()
    return [f"{Path(folder).parent}/smp_affinity_list" for folder in folders]


def irqbalance_ban(node: EmulatedNode) -> CPUSet:
    """Asks irqbalance through its socket, which the guest's sshd opens as root."""
    theirs = node.run("echo /run/irqbalance/irqbalance$(systemctl show --value -p MainPID irqbalance).sock")
    ours = node.cluster.folder / Path(theirs.strip()).name
    if not ours.exists():
        node.guest.forward("-L", f"{ours}:{theirs.strip()}")
    reply = run("socat", "-t", "60", "-", f"UNIX-CONNECT:{ours}", stdin="setup")
    return CPUSet(int(re.findall(r"BANNED (\S+)", reply)[0].replace(",", ""), 16))
