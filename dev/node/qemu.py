"""A virtual machine with 2 sockets, 4 NUMA nodes and SMT, emulated in software and driven over ssh."""

import itertools
import shlex
from contextlib import suppress
from pathlib import Path

from corepin.topology.cpuset import CPUSet
from dev.control_plane import SERVICE_ADDRESS, ControlPlane, free_port
from dev.node import disks
from dev.node.commands import run
from dev.waiting import until

# Each zone has two cores, and a core's two threads have consecutive ids.
ZONES = [CPUSet.parse(cpus) for cpus in ("0-3", "4-7", "8-11", "12-15")]
CORES = [CPUSet.of([first, first + 1]) for first in range(0, 16, 2)]
ONLINE = CPUSet.union(ZONES)
KERNEL_ARGUMENTS = (
    "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet "
    # These options turn off checks that only waste time under emulation, or that a busy host would trigger.
    "mitigations=off cryptomgr.notests audit=0 apparmor=0 nowatchdog no_timer_check tsc=reliable "
    "numa_balancing=disable init_on_alloc=0 selinux=0 preempt=none "
    # Address randomization is off, because qemu translates a program again for each load address.
    "norandmaps"
)


def _numa_options() -> list[str]:
    options = []
    for zone, cpus in enumerate(ZONES):
        options += ["-object", f"memory-backend-ram,id=ram{zone},size=1G"]
        options += ["-numa", f"node,nodeid={zone},cpus={cpus},memdev=ram{zone}"]
    for one, other in itertools.combinations(range(len(ZONES)), 2):
        same_socket = one // 2 == other // 2
        options += ["-numa", f"dist,src={one},dst={other},val={12 if same_socket else 32}"]
    return options


class Guest:
    """Owns the qemu process and its ssh connection, which both stop with the cluster.

    The guest can reach only the cluster's API server.
    """

    def __init__(self, cluster: ControlPlane) -> None:
        self.cluster = cluster
        self.port = free_port()
        self.ssh: list[str | Path] = [
            *("ssh", "-F", "none", "-i", disks.system() / "key", "-p", str(self.port), "root@127.0.0.1"),
            *("-S", cluster.folder / "ssh.sock", "-oBatchMode=yes", "-oLogLevel=error"),
            *("-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"),
        ]

    def boot(self) -> None:
        system = disks.system()
        network = (
            f"user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{self.port}-:22,"
            f"guestfwd=tcp:{SERVICE_ADDRESS}:443-cmd:socat - TCP:127.0.0.1:{self.cluster.port}"
        )
        self.cluster.spawn(
            *("qemu", "qemu-system-x86_64", "-machine", "q35", "-nodefaults"),
            # With a thread for each CPU, the guest's kernel sometimes panics while it patches itself.
            *("-accel", "tcg,thread=single", "-display", "none", "-serial", "stdio"),
            *("-cpu", "Nehalem", "-smp", "16,sockets=2,cores=4,threads=2", "-m", "4G", *_numa_options()),
            *("-kernel", system / "kernel", "-append", KERNEL_ARGUMENTS, "-snapshot"),
            *("-drive", f"file={system}/disk.img,format=raw,if=none,id=system"),
            *("-device", "nvme,drive=system,serial=system,max_ioqpairs=1"),
            *("-drive", f"file={disks.image_store()},format=raw,if=virtio"),
            *("-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile="),
            *("-device", "virtio-rng-pci"),  # Nothing needs this device, so a test can reset it.
        )
        until(self._connected, "ssh in the guest", timeout=600, poll=0.2)

    def reboot(self) -> None:
        """Kills all processes, unmounts the disks and resets the machine."""
        with suppress(OSError):  # The connection ends with the guest's processes.
            self.run("systemctl reboot --force")
        self.cluster.stop("ssh")
        (self.cluster.folder / "ssh.sock").unlink(missing_ok=True)
        until(self._connected, "ssh in the guest", timeout=600, poll=0.2)

    def _connected(self) -> bool:
        """Keeps one ssh connection open for all commands, because a key exchange takes the guest seconds."""
        if self.cluster.processes["qemu"].poll() is not None:
            raise RuntimeError(f"the guest has stopped:\n{self.cluster.log('qemu')}")
        master = self.cluster.processes.get("ssh")
        if not master or master.poll() is not None:
            self.cluster.spawn("ssh", *self.ssh, "-M", "-N", "-oConnectTimeout=5")
        return (self.cluster.folder / "ssh.sock").exists()

    def run(self, script: str, stdin: str = "") -> str:
        return run(*self.ssh, script, stdin=stdin)

    def write(self, path: str, text: str) -> None:
        self.run(f"cat >{shlex.quote(path)}", stdin=text)

    def forward(self, *forwardings: str) -> None:
        """Adds forwardings to the ssh connection. They are given as ssh's -L and -R options."""
        run(*self.ssh, "-O", "forward", *forwardings)
