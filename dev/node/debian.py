"""Debian file trees, from the mirror that this machine's apt uses."""

from functools import cache
from pathlib import Path

from dev.node.cache import cached
from dev.node.commands import Failed, run
from dev.node.prerequisites import KEYRING

RELEASE = "trixie"
NODE_PACKAGES = [
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "crun",
    "dbus",
    "iproute2",
    "iptables",
    "linux-image-cloud-amd64",  # has NVMe and ext4 built in, so it boots with no initramfs
    "openssh-server",
    "runc",
    "systemd-sysv",
    "tiny-initramfs",  # the kernel package insists on one such tool
]


def mirror() -> str:
    if mirrors := run("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split():
        return mirrors[0]
    raise Failed("apt knows no Debian mirror: add one to its sources and run apt-get update")


def _tree(name: str, packages: list[str]) -> Path:
    def bootstrap(folder: Path) -> None:
        run(
            *("unshare", "--mount", "mmdebstrap", "--variant=essential", f"--include={','.join(packages)}"),
            '--aptopt=Acquire::Retries "5"',
            "--dpkgopt=force-unsafe-io",
            *(f"--dpkgopt=path-exclude=/usr/share/{unread}/*" for unread in ("doc", "locale", "man")),
            *(RELEASE, folder / "root", f"deb [signed-by={KEYRING}] {mirror()} {RELEASE} main"),
        )

    return cached(name, [RELEASE, *packages], bootstrap) / "root"


@cache
def node_tree() -> Path:
    """The guest's system. The native node borrows its containerd, which is recent enough to have NRI."""
    return _tree("debian-node", NODE_PACKAGES)


@cache
def python_tree() -> Path:
    return _tree("debian-python", ["python3-venv"])
