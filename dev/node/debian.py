"""Builds Debian file trees from the mirror that this machine's apt uses."""

import os
from functools import cache
from pathlib import Path

from dev.node.cache import cached
from dev.node.commands import Failed, run
from dev.node.prerequisites import KEYRING

STABLE, TESTING = "trixie", "forky"  # Linux 6.12 with containerd 1.7, and Linux 7 with containerd 2
GUEST = os.environ.get("GUEST") or TESTING
NODE_PACKAGES = [
    "containerd",
    "containernetworking-plugins",
    "crun",
    "dbus",
    "iproute2",
    "iptables",
    "irqbalance",
    "linux-image-cloud-amd64",  # This kernel has NVMe and ext4 built in, so it needs no initramfs.
    "mount",
    "openssh-server",
    "runc",
    "systemd-sysv",
    "tiny-initramfs",  # The kernel package depends on an initramfs tool.
]


def mirror() -> str:
    if mirrors := run("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split():
        return mirrors[0]
    raise Failed("apt knows no Debian mirror: add one to its sources and run apt-get update")


def _tree(name: str, release: str, packages: list[str], variant: str = "essential", hook: str = "") -> Path:
    def bootstrap(folder: Path) -> None:
        # mmdebstrap doesn't read this machine's apt settings, and a mirror's index may have expired.
        expiry = run("apt-config", "dump", "Acquire::Check-Valid-Until").splitlines()
        run(
            *("unshare", "--mount", "mmdebstrap", f"--variant={variant}", f"--include={','.join(packages)}"),
            *(f"--aptopt={option}" for option in ('Acquire::Retries "5"', *expiry)),
            "--dpkgopt=force-unsafe-io",
            *([f"--customize-hook={hook}"] if hook else []),
            *(f"--dpkgopt=path-exclude=/usr/share/{unread}/*" for unread in ("doc", "locale", "man")),
            *(release, folder / "root", f"deb [signed-by={KEYRING}] {mirror()} {release} main"),
        )

    return cached(f"{name}-{release}", [variant, hook, *packages], bootstrap) / "root"


@cache
def guest_tree() -> Path:
    """Returns the emulated node's root tree, built from the release in the GUEST environment variable."""
    if GUEST not in (STABLE, TESTING):
        raise Failed(f"GUEST is {GUEST!r}, but must be {TESTING} or {STABLE}")
    return _tree("debian-guest", GUEST, NODE_PACKAGES)


@cache
def programs(release: str) -> Path:
    """Returns a folder with this release's containerd and busybox, which also run on the host."""
    return _tree("debian-programs", release, ["busybox-static", "containerd"], "extract") / "usr/bin"


@cache
def prometheus() -> Path:
    """conda-forge's build has no promtool, and installing Debian's package would start a daemon."""
    return _tree("debian-prometheus", STABLE, ["prometheus"], "extract") / "usr/bin"


@cache
def python_tree() -> Path:
    """Debian's own `python3` is older than corepin needs."""
    link = 'ln --symbolic --force python3.15 "$1/usr/bin/python3"'
    return _tree("debian-python", TESTING, ["python3.15-venv"], hook=link)
