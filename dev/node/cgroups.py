"""A private branch of each cgroup hierarchy, so that a test's containers and agent can touch no other."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dev.waiting import until

ROOT = Path("/sys/fs/cgroup")


class Cgroups(ABC):
    mounts: dict[str, Path]  # the top of each branch, by where it belongs under ROOT
    mount_script: str  # puts them there, in a cgroup namespace that starts at those tops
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
        """Readies the tops for children, once the runtime has joined them."""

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
            _, options, own = line.split(":", 2)
            if folder := options.removeprefix("name="):
                # Below this process's own cgroups, whose limits then still hold.
                self.mounts |= dict.fromkeys(folder.split(","), ROOT / folder / own.lstrip("/") / name)
                self.mount_script += f"mount --mkdir -t cgroup -o {options} cgroup {ROOT / folder}\n"

    def top(self, controller: str) -> Path:
        return self.mounts[controller]

    def make(self, path: str) -> None:
        for top in self.tops:
            (top / path).mkdir()
        cpuset = self.top("cpuset") / path
        for file in ("cpuset.cpus", "cpuset.mems"):  # they start empty, and then no process can join
            (cpuset / file).write_text((cpuset.parent / file).read_text())

    def delegate(self) -> None:
        """A version 1 cgroup may have both processes and children."""

    def limit(self, path: str, shares: int, quota: int = 0) -> None:
        (self.top("cpu") / path / "cpu.shares").write_text(str(shares))
        (self.top("cpu") / path / "cpu.cfs_quota_us").write_text(str(quota or -1))


class Version2(Cgroups):
    bandwidth_files = ("cpu.max", "cpu.max.burst")
    mount_script = f"mount -t cgroup2 cgroup2 {ROOT}"

    def __init__(self, name: str) -> None:
        # Not below this process's own cgroup: one that has processes can't hand down controllers.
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
        weight = 1 + (shares - 2) * 9999 // 262142  # as the kubelet converts it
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
