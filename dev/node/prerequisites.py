"""Checks host prerequisites. As a program it prints what is missing, or all packages with --packages."""

import os
import shutil
import sys
from pathlib import Path

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
# This maps each Debian package to a program or file that shows that it is installed.
PACKAGES = {
    "buildah": "buildah",
    "debian-archive-keyring": str(KEYRING),
    "e2fsprogs": "mke2fs",
    "iproute2": "ip",
    "mmdebstrap": "mmdebstrap",
    "openssh-client": "ssh",
    "qemu-system-x86": "qemu-system-x86_64",
    "runc": "runc",
    "socat": "socat",
}


def lacking() -> str:
    """Returns the reason why this host can't run a node, or an empty string."""
    missing = [name for name, sign in PACKAGES.items() if not shutil.which(sign, os.F_OK)]
    needs = ["root"] if os.geteuid() else []
    if len(os.sched_getaffinity(0)) < 2:
        needs.append("two CPUs")
    if missing:
        needs.append(f"Debian packages: apt-get install {' '.join(missing)}")
    return f"needs {' and '.join(needs)}" if needs else ""


if __name__ == "__main__":
    if sys.argv[1:] == ["--packages"]:
        print(*PACKAGES)
    elif reason := lacking():
        sys.exit(f"A real node {reason}")
