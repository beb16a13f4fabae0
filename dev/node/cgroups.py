"""Creates a private subtree in each cgroup hierarchy, so that tests touch no other cgroups."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dev.waiting import until

ROOT = Path("/sys/fs/cgroup")


class Cgroups(ABC):
    """Owns a test's private cgroup subtrees, one in each hierarchy."""

    mounts: dict[str, Path]  # It maps a mount point under ROOT to the top of its subtree.
    mount_script: str  # It mounts the subtrees in a cgroup namespace that is rooted at their tops.
    bandwidth_files: tuple[str, str]

    @property
    def tops(self) -> set[Path]:
        return set(self.mounts.values())

    @abstractmethod
    def top(self, controller: str) -> Path: ...

    @abstractmethod
    def make(self, path: str) -> None: ...

    @abstractmethod
    def delegate(self) -> None:
        """Prepares the top cgroups to have children. Call it after the runtime has joined them."""

    @abstractmethod
    def limit(self, path: str, shares: int, quota: int = 0) -> None: ...

    def remove(self, path: str) -> None:
        def removed() -> bool:
            for top in self.tops:
                for folder in sorted((top / path).glob("**/"), reverse=True):
                    folder.rmdir()
            return True

        until(removed, "the last processes to leave their cgroups")


class Version1(Cgroups):
    bandwidth_files = ("cpu.cfs_quota_us", "cpu.cfs_burst_us")

    def __init__(self, name: str) -> None:
        self.mounts, self.mount_script = {}, ""
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, options, own_cgroup = line.split(":", 2)
            if folder := options.removeprefix("name="):
                # The subtree is below this process's cgroup, so that cgroup's limits still apply.
                self.mounts |= dict.fromkeys(folder.split(","), ROOT / folder / own_cgroup.lstrip("/") / name)
                self.mount_script += f"mount --mkdir -t cgroup -o {options} cgroup {ROOT / folder}\n"
            elif (ROOT / "unified").is_dir():  # On a hybrid host, this hierarchy has the pressure files.
                self.mounts["unified"] = ROOT / "unified" / own_cgroup.lstrip("/") / name
                self.mount_script += f"mount --mkdir -t cgroup2 cgroup2 {ROOT / 'unified'}\n"

    def top(self, controller: str) -> Path:
        return self.mounts[controller]

    def make(self, path: str) -> None:
        for top in self.tops:
            (top / path).mkdir()
        cpuset = self.top("cpuset") / path
        for file in ("cpuset.cpus", "cpuset.mems"):  # No process can join while these are empty.
            if not (cpuset / file).read_text().strip():  # runc also copies only into an empty file.
                (cpuset / file).write_text((cpuset.parent / file).read_text())

    def delegate(self) -> None:
        """Does nothing, because a v1 cgroup may have both processes and children."""

    def limit(self, path: str, shares: int, quota: int = 0) -> None:
        (self.top("cpu") / path / "cpu.shares").write_text(str(shares))
        (self.top("cpu") / path / "cpu.cfs_quota_us").write_text(str(quota or -1))


class Version2(Cgroups):
    bandwidth_files = ("cpu.max", "cpu.max.burst")
    mount_script = f"mount -t cgroup2 cgroup2 {ROOT}"

    def __init__(self, name: str) -> None:
        # The subtree is at the root, because a v2 cgroup with processes can't delegate controllers.
        self.branch = ROOT / name
        self.mounts = {"": self.branch}

    def top(self, controller: str) -> Path:
        return self.branch

    def make(self, path: str) -> None:
        cgroup = self.branch / path
        cgroup.mkdir()
        if path:
            (cgroup.parent / "cgroup.subtree_control").write_text("+cpu +cpuset")

    def delegate(self) -> None:
        (self.branch / "runtime").mkdir()
        while processes := (self.branch / "cgroup.procs").read_text().split():
            (self.branch / "runtime/cgroup.procs").write_text(processes[0])

    def limit(self, path: str, shares: int, quota: int = 0) -> None:
        weight = 1 + (shares - 2) * 9999 // 262142  # The kubelet uses the same formula.
        (self.branch / path / "cpu.weight").write_text(str(weight))
        (self.branch / path / "cpu.max").write_text(str(quota or "max"))


@contextmanager
def private_cgroups() -> Iterator[Cgroups]:
    version = Version2 if (ROOT / "cgroup.controllers").exists() else Version1
    cgroups = version(f"corepin-test-{secrets.token_hex(4)}")
    try:
        cgroups.make("")
        yield cgroups
    finally:
        cgroups.remove("")
