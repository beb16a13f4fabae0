"""Reads each container's CPU and memory affinity from /proc, independently of what corepin wrote."""

import re
from typing import NamedTuple

from corepin.topology.cpuset import CPUSet

# A single grep reads all files, because the guest starts programs slowly.
# It fails on processes that have just exited, so its errors are ignored.
SURVEY = "grep -sE '_allowed_list|[0-9a-f]{64}' /proc/[0-9]*/status /proc/[0-9]*/cgroup || true"
TASKS = "grep -sE '^(Kthread:|Cpus_allowed_list:|0::)' /proc/[0-9]*/status /proc/[0-9]*/cgroup || true"


class Affinity(NamedTuple):
    cpus: CPUSet
    memory: CPUSet

    @classmethod
    def parse(cls, status: str) -> Affinity:
        lists = dict(re.findall(r"(Cpus|Mems)_allowed_list:\s*(\S+)", status))
        return cls(CPUSet.parse(lists["Cpus"]), CPUSet.parse(lists["Mems"]))


def by_container(survey: str) -> dict[str, Affinity]:
    """Parses the output of SURVEY. It maps each container id to the union of its processes' affinities."""
    owners = dict(re.findall(r"/proc/(\d+)/cgroup:.*([0-9a-f]{64})", survey))
    found: dict[str, Affinity] = {}
    for process, status in re.findall(r"/proc/(\d+)/status:(Cpus_.*\n.*Mems_.*)", survey):
        if owner := owners.get(process):
            affinity = Affinity.parse(status)
            others = found.get(owner, affinity)
            found[owner] = Affinity(affinity.cpus | others.cpus, affinity.memory | others.memory)
    return found


def user_tasks(survey: str) -> dict[str, CPUSet]:
    """Parses the output of TASKS. It maps each cgroup to the CPUs on which its user processes may run."""
    cgroups = dict(re.findall(r"/proc/(\d+)/cgroup:0::(.*)", survey))
    found: dict[str, CPUSet] = {}
    for process, cpus in re.findall(r"/proc/(\d+)/status:Kthread:\s*0\n.*/status:Cpus_.*:\s*(\S+)", survey):
        if cgroup := cgroups.get(process):
            found[cgroup] = found.get(cgroup, CPUSet()) | CPUSet.parse(cpus)
    return found
