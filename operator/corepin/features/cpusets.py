"""The cpusets of pods and containers.

On cgroup v2 the pod's own cgroup is confined too. That covers containers that are still to start, and most
pool containers then need no cpuset of their own. On v1 every container needs one.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from corepin.api.base import NO_CPUS
from corepin.apply.setting import Phase, Read, Setting, Write
from corepin.features.inputs import Context, Intent, PodInputs
from corepin.host.cgroups import parse_cpuset
from corepin.planner.plan import Placement
from corepin.topology import CPUSet

MARK = "cpusets"
FILE = "cpuset.cpus"
_AFTER_POOLS = 100  # This rank is above any depth.

_format = lru_cache(maxsize=2048)(CPUSet.__str__)


@dataclass(frozen=True, slots=True, kw_only=True)
class CpusetSetting(Setting):
    """The cpuset shrinks before any cpuset grows. Children shrink first, and parents grow first."""

    cpus: CPUSet
    mark: str = MARK
    last: bool = False  # It shrinks after the pools, so that they have left the CPUs that it keeps.
    inherits: bool = False  # An empty cpuset, which means the parent's, is right too.
    only_grows: bool = False
    bounds_children: bool = False  # On v1 a child can move to other CPUs only while its parent has both.
    also_within: CPUSet = NO_CPUS  # Any subset of these CPUs is right too.

    def writes(self, content: bytes, read: Read) -> Iterable[Write]:
        now = parse_cpuset(content)
        wanted = now | self.cpus if self.only_grows else self.cpus
        if now == wanted or (now <= self.also_within if now else self.inherits):
            return ()
        kept, writes = now & wanted if now else wanted, []
        if kept and kept != now:
            writes.append(Write(Phase.SHRINK, _AFTER_POOLS * self.last - self.depth, _format(kept)))
        if self.bounds_children and kept not in (now, wanted):
            writes.append(Write(Phase.GROW, self.depth, _format(now | wanted)))
            writes.append(Write(Phase.ACQUIRE, -self.depth, _format(wanted)))
        elif kept != wanted:
            writes.append(Write(Phase.GROW, self.depth, _format(wanted)))
        return writes


def for_pod(context: Context, pod: PodInputs) -> Iterable[Setting]:
    if context.intent is Intent.ENFORCE:
        return _confine(context, pod)
    return () if context.intent is Intent.HOLD else _release(context, pod)


def _confine(context: Context, pod: PodInputs) -> Iterator[Setting]:
    layout, children = context.layout, pod.cgroup.containers
    known = {placement.request.container.id: placement for placement in pod.placements}
    live = [placement for placement in pod.placements if not _has_finished(placement)]
    awaited = _awaited(context, pod, live)
    # A cgroup of no known container is the pause container's, or belongs to one that is awaited.
    others = awaited or next((p.cpus for p in pod.placements if p.qos == "BE"), context.shared)
    whole = CPUSet.union(placement.cpus for placement in live)
    if not (whole and children.keys() <= known.keys()):
        whole |= others
    yield CpusetSetting(
        layout.file(pod.cgroup.path, FILE),
        must_exist=bool(children),  # systemd enables the controller only while there is a container.
        cpus=_within_limit(context, pod, whole),
        last=any(placement.pinned for placement in live),
        inherits=context.topology.cpus <= whole,
        # On v1 a QoS cgroup can shrink only after its pods. Other pods need only hold their containers' CPUs.
        only_grows=layout.version == 1 and os.path.dirname(pod.cgroup.path) not in layout.qos,
        bounds_children=layout.version == 1,
    )
    is_agent = _is_agent(context, pod)
    for container_id, layers in children.items():
        placement = known.get(container_id)
        cpus, pinned = (placement.cpus, placement.pinned) if placement else (others, False)
        follows_pod = layout.version == 2 and not pinned and cpus == whole
        for cgroup in layers:
            inherits = follows_pod or cgroup != layers[0]
            yield CpusetSetting(
                layout.file(cgroup, FILE),
                must_exist=not inherits,
                optional=is_agent and not pinned,
                cpus=cpus if pinned else _within_limit(context, pod, cpus),
                last=pinned,
                inherits=inherits,
                also_within=NO_CPUS if placement else awaited,
            )


def _awaited(context: Context, pod: PodInputs, live: list[Placement]) -> CPUSet:
    """Without NRI, a new cgroup may belong to any container whose id the kubelet has yet to report."""
    if context.nri:
        return NO_CPUS
    unreported = (p.cpus for p in live if p.request.container.id not in pod.cgroup.containers)
    return CPUSet.union(unreported) - CPUSet.union(p.cpus for p, _ in pod.started() if p.pinned)


def _release(context: Context, pod: PodInputs) -> Iterator[Setting]:
    """Linux 6.12 refuses to empty the cpuset of a cgroup with processes, so this lists every CPU."""
    layout, cgroups = context.layout, [pod.cgroup.path]
    if context.intent is Intent.UNDO:
        cgroups += (cgroup for layers in pod.cgroup.containers.values() for cgroup in layers)
    for cgroup in cgroups:
        yield CpusetSetting(
            layout.file(cgroup, FILE),
            must_exist=False,
            optional=cgroup != pod.cgroup.path and _is_agent(context, pod),
            cpus=_within_limit(context, pod, context.unconfined),
            inherits=True,
            only_grows=True,
        )


def _within_limit(context: Context, pod: PodInputs, cpus: CPUSet) -> CPUSet:
    """cgroup v1 refuses CPUs that the parent lacks, where v2 ignores them."""
    if not context.qos_limits:
        return cpus
    return cpus & context.qos_limits.get(os.path.dirname(pod.cgroup.path), cpus) or cpus


def _is_agent(context: Context, pod: PodInputs) -> bool:
    """nsdelegate forbids the agent to write its own container's files, so its pod's cpuset has to do."""
    return pod.pod is not None and context.agent_pod == f"{pod.pod.namespace}/{pod.pod.name}"


def _has_finished(placement: Placement) -> bool:
    container = placement.request.container
    return container.finished and container.role in ("init", "ephemeral")
