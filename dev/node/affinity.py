"""Where the kernel lets each container's processes run, read from /proc and not from what corepin wrote."""

import re
from typing import NamedTuple

from corepin.topology.cpuset import CPUSet

# One program, as the guest is slow to start each. It complains of processes that have just ended.
SURVEY = "grep -sE '_allowed_list|[0-9a-f]{64}' /proc/[0-9]*/status /proc/[0-9]*/cgroup || true"


class Affinity(NamedTuple):
    cpus: CPUSet
    memory: CPUSet

    @classmethod
    def parse(cls, status: str) -> "Affinity":
        lists = dict(re.findall(r"(Cpus|Mems)_allowed_list:\s*(\S+)", status))
        return cls(CPUSet.parse(lists["Cpus"]), CPUSet.parse(lists["Mems"]))


def by_container(survey: str) -> dict[str, Affinity]:
    """From the output of SURVEY: each container's id, with all that any of its processes is allowed."""
    owners = dict(re.findall(r"/proc/(\d+)/cgroup:.*([0-9a-f]{64})", survey))
    found: dict[str, Affinity] = {}
    for process, status in re.findall(r"/proc/(\d+)/status:(Cpus_.*\n.*Mems_.*)", survey):
        if owner := owners.get(process):
            own = Affinity.parse(status)
            others = found.get(owner, own)
            found[owner] = Affinity(own.cpus | others.cpus, own.memory | others.memory)
    return found
