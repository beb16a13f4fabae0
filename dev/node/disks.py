"""Builds the guest's two disks: the system disk, which seldom changes, and containerd's image store."""

import shutil
import signal
import subprocess
from functools import cache
from pathlib import Path

from dev import TOOLS
from dev.node import debian, images
from dev.node.cache import cached
from dev.node.commands import run
from dev.waiting import until

GUEST_FILES = Path(__file__).with_name("guest")
IDLE_UNITS = ["getty.target", "timers.target", "systemd-logind.service", "systemd-random-seed.service"]


def _pack(tree: Path, disk: Path) -> None:
    run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", tree, disk, "4G")
    shutil.rmtree(tree)


@cache
def system() -> Path:
    """Returns a folder with `disk.img`, its `kernel` and the ssh `key` that it accepts."""
    kubelet = TOOLS / "bin/kubelet"

    def build(folder: Path) -> None:
        root = folder / "root"
        run("cp", "--archive", debian.guest_tree(), root)
        shutil.copytree(GUEST_FILES, root, dirs_exist_ok=True)
        shutil.copy(kubelet, root / "usr/local/bin")
        shutil.copy(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
        run("install", "-D", "--mode=600", folder / "key.pub", root / "root/.ssh/authorized_keys")
        run("chroot", root, "systemctl", "enable", "devices.service", "long-slices.service")
        run("chroot", root, "systemctl", "disable", "containerd.service", "irqbalance.service")
        run("chroot", root, "systemctl", "mask", *IDLE_UNITS)
        _pack(root, folder / "disk.img")

    inputs: list[str | Path] = [str(debian.guest_tree()), kubelet, GUEST_FILES, Path(__file__)]
    return cached(f"disk-system-{debian.GUEST}", inputs, build)


@cache
def image_store() -> Path:
    """Builds the image store on the host, because unpacking images under emulation takes minutes."""
    archives = [images.pause(), images.busybox(), images.corepin(), images.released()]
    programs = debian.programs(debian.STABLE)  # containerd 2 reads the store of 1.7

    def build(folder: Path) -> None:
        config = folder / "containerd.toml"
        config.write_text(
            f'version = 2\nroot = "{folder}/root"\nstate = "/run/state"\ngrpc.address = "/run/store.sock"\n'
            'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
        )
        private = ["unshare", "--mount", "--net", "sh", "-c", 'mount -t tmpfs run /run && exec "$@"', "-"]
        with (
            (folder / "containerd.log").open("w") as log,
            subprocess.Popen([*private, programs / "containerd", "--config", config], stderr=log) as daemon,
        ):
            try:
                socket = Path(f"/proc/{daemon.pid}/root/run/store.sock")
                until(socket.exists, "containerd")
                for archive in archives:
                    run(programs / "ctr", "--address", socket, "-n", "k8s.io", "images", "import", archive)
            finally:
                daemon.send_signal(signal.SIGTERM)
        _pack(folder / "root", folder / "disk.img")

    return cached("disk-images", map(str, archives), build) / "disk.img"
