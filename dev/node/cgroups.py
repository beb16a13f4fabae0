"""A private branch of each cgroup v1 hierarchy, so that a test's containers and agent can touch no other."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dev.waiting import until

ROOT = Path("/sys/fs/cgroup")


class Cgroups:
    def __init__(self) -> None:
        name = f"corepin-test-{secrets.token_hex(4)}"
        memberships = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
        # Below this process's own cgroups, whose limits then still hold.
        self.branches = {
            options: ROOT / options.removeprefix("name=") / path.lstrip("/") / name
            for _, options, path in memberships
            if options
        }
        self.controllers = {
            each: top for options, top in self.branches.items() for each in options.split(",")
        }

    def make(self, path: str) -> None:
        for top in self.branches.values():
            (top / path).mkdir()
        cpuset = self.controllers["cpuset"] / path
        for file in ("cpuset.cpus", "cpuset.mems"):  # they start empty, and then no process can join
            (cpuset / file).write_text((cpuset.parent / file).read_text())

    def remove(self, path: str) -> None:
        def removed() -> bool:
            for top in self.branches.values():
                for folder in sorted((top / path).glob("**/"), reverse=True):
                    folder.rmdir()
            return True

        until(removed, "the last processes to leave their cgroups")


@contextmanager
def private_cgroups() -> Iterator[Cgroups]:
    cgroups = Cgroups()
    try:
        cgroups.make("")
        yield cgroups
    finally:
        cgroups.remove("")
