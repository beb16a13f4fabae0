"""What must hold once the agent has settled, judged from the files and the published status alone.

No function here uses the agent's code. Each raises AssertionError.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import ceil

from corepin.api.base import Object
from corepin.topology import CPUSet
from dev.simulation import PAUSE
from dev.soak.kernel import EXCLUSIVE, PARTITION, SoakNode
from dev.soak.kubelet import Workload
from dev.soak.runtime import Runtime
from dev.soak.steps import Policy

Key = tuple[str, str]  # A pod's name and a container's name.


@dataclass
class Observed:
    node: SoakNode
    runtime: Runtime
    workloads: Mapping[str, Workload]
    policy: Policy
    status: Object

    @cached_property
    def assigned(self) -> dict[Key, CPUSet]:
        return {(a["pod"], a["container"]): CPUSet.parse(a["cpus"]) for a in self.status["assignments"]}

    @cached_property
    def pinned(self) -> dict[Key, CPUSet]:
        return {key: cpus for key, cpus in self.assigned.items() if key in self.runtime.records}

    @cached_property
    def reach(self) -> CPUSet:
        return self.node.effective(self.node.kubepods)

    @cached_property
    def degraded(self) -> str:
        return str(next(c["message"] for c in self.status["conditions"] if c["type"] == "Degraded"))

    def held(self, qos: str, pod: str = "") -> CPUSet:
        """Returns the CPUs of this class, in one pod or in all."""
        return CPUSet.union(
            cpus
            for (name, _), cpus in self.assigned.items()
            if pod in ("", name) and (self.workloads[name].kind == "LSR") == (qos == "LSR")
        )

    def pool(self, best_effort: bool) -> CPUSet:
        pool = self.reach - self.held("LSE") - (CPUSet() if best_effort else self.held("LSR"))
        if not self.policy.strict:
            return pool
        if self.reach - reserved(self.policy) <= self.held("LSE") | self.held("LSR"):
            return pool  # The pins are older than the reservation, and have left nothing else.
        return pool - reserved(self.policy)

    @cached_property
    def needed(self) -> int:
        """The CPUs that the containers of the shared pool request."""
        return ceil(sum(workload.pool_request for workload in self.workloads.values()) / 1000)

    def containers(self) -> Iterator[tuple[Key, str]]:
        """Yields the running containers and the pause containers, with their cgroups."""
        for name, pod in self.node.pods.items():
            for container in pod.ids:
                yield (name, container), self.node.cgroup(name, container)


def reserved(policy: Policy) -> CPUSet:
    return CPUSet.parse(policy.reserved or "0")


def check(seen: Observed, disk_fails: bool) -> None:
    if seen.policy.enforcement == "none":
        everything_is_back(seen)
    else:
        no_cpu_has_two_owners(seen)
        containers_that_fit_are_pinned(seen)
        cpusets_match_the_status(seen)
        if not disk_fails:  # The agent changes a file of the host only once it has saved the original.
            the_host_is_kept_off(seen)
    only_pinned_containers_lack_quotas(seen)
    if seen.node.partitions:
        exclusive_lists_name_the_lse_cpus(seen)


def no_cpu_has_two_owners(seen: Observed) -> None:
    free = seen.reach
    for (name, container), cpus in seen.assigned.items():
        workload = seen.workloads.get(name)
        assert workload and container in workload.unfinished, (
            f"{name}/{container} has ended, and holds {cpus}"
        )
        assert cpus <= free, f"{name}/{container} holds {cpus}, but only {free} are free"
        free -= cpus
        if kept := cpus & reserved(seen.policy):
            assert "keeps the reserved CPUs" in seen.degraded, f"nothing says that {name} keeps {kept}"
            pool = seen.pool(best_effort=False)
            spare = len(pool) - max(seen.needed, 1) if seen.policy.strict else len(pool)
            room = min(len(pool - reserved(seen.policy)), spare)
            assert len(kept) > room or not workload.initialized, f"{name} keeps {kept}, with room for {room}"


def containers_that_fit_are_pinned(seen: Observed) -> None:
    waiting = {(entry["pod"], entry["container"]) for entry in seen.status.get("waiting", ())}
    pool = seen.pool(best_effort=False)
    room = min(len(pool - reserved(seen.policy)), len(pool) - max(seen.needed, 1))
    for name, workload in seen.workloads.items():
        # Until then a pod's containers share CPUs, and the status lists each CPU once.
        for container in workload.unfinished if workload.initialized else ():
            key, count = (name, container), workload.exclusive_cpus(container)
            if key in seen.assigned:
                assert len(seen.assigned[key]) == count, f"{key} asks for {count}: {seen.assigned[key]}"
            elif count:
                assert key in waiting, f"{key} is neither pinned nor waiting"
                assert count > room, f"{key} waits for {count} CPUs, and there is room for {room}"


def cpusets_match_the_status(seen: Observed) -> None:
    is_short = len(seen.pool(best_effort=False)) < seen.needed
    assert is_short == ("its containers request" in seen.degraded), f"{seen.needed} needed: {seen.degraded}"
    for name, best_effort in (("shared", False), ("bestEffort", True)):
        published, pool = CPUSet.parse(seen.status["pools"][name]), seen.pool(best_effort)
        assert pool and published == pool, f"the {name} pool is {published}, and should be {pool}"
    for key, cgroup in seen.containers():
        cpus, pool = seen.node.effective(cgroup), seen.pool(seen.workloads[key[0]].kind == "besteffort")
        if key[1] == PAUSE:  # It sleeps, so it may be on its own pod's CPUs.
            allowed = pool | seen.held("LSE", key[0]) | seen.held("LSR", key[0])
            assert cpus and cpus <= allowed, f"{key} runs on {cpus}, outside {allowed}"
        else:
            wanted = seen.assigned.get(key, pool)
            assert cpus == wanted, f"{key} runs on {cpus}, and should run on {wanted}"


def the_host_is_kept_off(seen: Observed) -> None:
    has_partitions = seen.node.partitions and seen.policy.partitions
    wanted = seen.node.online - seen.held("LSR") - (CPUSet() if has_partitions else seen.held("LSE"))
    for cgroup in seen.node.host_cgroups:
        cpus = seen.node.effective(cgroup)
        assert cpus == wanted, f"{cgroup} runs on {cpus}, and should run on {wanted}"


def only_pinned_containers_lack_quotas(seen: Observed) -> None:
    """No simulated container is throttled, so no quota is raised."""
    bursts = seen.policy.burst and seen.policy.enforcement != "none"
    for name, workload in seen.workloads.items():
        running = [container for container in workload.sizes if (name, container) in seen.runtime.records]
        limits: dict[str | None, int] = {
            c: workload.limit(c) * ((name, c) not in seen.pinned) for c in running
        }
        if running:
            limits[None] = workload.pod_limit * all(limits.values())
        for container, limit in limits.items():
            quota, what = seen.node.quota(name, container), f"{name}/{container or ''}"
            assert quota == (limit * 100 or None), f"{what} has the quota {quota} for a limit of {limit}m"
            assert bursts or not seen.node.burst(seen.node.cgroup(name, container)), f"{what} has a burst"


def exclusive_lists_name_the_lse_cpus(seen: Observed) -> None:
    node, wanted, roots = seen.node, {}, {}
    if seen.policy.partitions:
        roots = {node.cgroup(*key): cpus for key, cpus in seen.pinned.items() if cpus <= seen.held("LSE")}
        wanted = {pod.cgroup: seen.held("LSE", name) for name, pod in node.pods.items()} | roots
        wanted[node.kubepods] = seen.held("LSE")
    for cgroup in node.cgroups():
        listed, cpus = node.listed(cgroup, EXCLUSIVE), wanted.get(cgroup, CPUSet())
        assert listed == cpus, f"{cgroup} lists '{listed}' as exclusive, and should list '{cpus}'"
        state = node.text(cgroup, PARTITION)
        assert state == ("root" if cgroup in roots else "member"), f"{cgroup} is a partition {state}"


def everything_is_back(seen: Observed) -> None:
    node = seen.node
    assert not seen.assigned, f"{seen.assigned} are still published"
    for cgroup in node.cgroups():
        assert node.effective(cgroup) == seen.reach, f"{cgroup} is still confined to {node.effective(cgroup)}"
    for key, record in seen.runtime.records.items():
        cpu = record.linux.resources.cpu
        assert not cpu.cpus or seen.reach <= CPUSet.parse(cpu.cpus), f"{key} has {cpu.cpus} on record"
        assert cpu.quota.value == seen.workloads[key[0]].limit(key[1]) * 100, (
            f"{key} has another quota on record"
        )
    state = node.root / "var/lib/corepin"
    left = [file.name for file in (*state.glob("marks/*"), *state.glob("originals.json"))]
    assert not left, f"the journal still has {left}"
