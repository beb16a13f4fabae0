"""Makes each LSE container's cgroup a cpuset partition, so the kernel keeps all other tasks off its CPUs.

The CPUs must be listed in `cpuset.cpus.exclusive` of every cgroup from the top down to the container's.
Siblings' lists must not overlap, so all lists shrink before any grows. Linux 6.12 also wants no sibling's
`cpuset.cpus` to overlap, so the partition is made last. A partition can fail or turn invalid later. That
is no fault of the node: `confinement` then covers its CPUs, and the engine tries again.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from corepin.api.base import NO_CPUS
from corepin.apply.setting import Phase, Read, Setting, Write, text_of
from corepin.features.inputs import Context, Intent, NodeInputs, PodInputs
from corepin.host.cgroups import ancestors, parse_cpuset
from corepin.planner import tuning
from corepin.planner.plan import Placement
from corepin.topology import CPUSet

KIND = "partition"
FILE, EXCLUSIVE_FILE = "cpuset.cpus.partition", "cpuset.cpus.exclusive"
_OUTERMOST = 1000  # This rank is beyond any depth.


@dataclass(frozen=True, slots=True, kw_only=True)
class ExclusiveSetting(Setting):
    cpus: CPUSet

    def writes(self, content: bytes, read: Read) -> Iterable[Write]:
        now = parse_cpuset(content)
        kept = now & self.cpus
        if kept != now:
            yield Write(Phase.RELEASE, -self.depth, str(kept))
        if kept != self.cpus:
            yield Write(Phase.ACQUIRE, self.depth, str(self.cpus))


@dataclass(frozen=True, slots=True, kw_only=True)
class PartitionSetting(Setting):
    state: str

    def writes(self, content: bytes, read: Read) -> Iterable[Write]:
        """An invalid partition reads "root invalid (CAUSE)", and becomes valid only by way of `member`."""
        if (now := text_of(content)) == self.state:
            return
        if now != "member" and not {now, self.state} <= {"root", "isolated"}:
            yield Write(Phase.RELEASE, -_OUTERMOST, "member")
        if self.state != "member":
            yield Write(Phase.ACQUIRE, _OUTERMOST, self.state)


def for_pod(context: Context, pod: PodInputs) -> Iterator[Setting]:
    mark = f"{KIND}.{pod.uid}"
    exclusive = [placement for placement in pod.placements if context.partitions and placement.qos == "LSE"]
    if context.intent is Intent.HOLD and pod.placements:
        return
    if not exclusive and mark not in pod.marks:
        return
    yield _exclusive(context, pod.cgroup.path, mark, CPUSet.union(placement.cpus for placement in exclusive))
    own = {placement.request.container.id: placement for placement in exclusive}
    for container_id, (cgroup, *_) in pod.cgroup.containers.items():
        placement = own.get(container_id)
        cpus, state = (placement.cpus, _state(context, pod, placement)) if placement else (NO_CPUS, "member")
        yield _exclusive(context, cgroup, mark, cpus)
        path = context.layout.file(cgroup, FILE)
        yield PartitionSetting(path, mark, not cpus, bool(cpus), optional=bool(cpus), state=state)


def for_node(context: Context, node: NodeInputs) -> Iterator[Setting]:
    if context.intent is Intent.HOLD and node.pinned:
        return
    listed = dict.fromkeys(context.layout.above_pods if KIND in node.marks else (), NO_CPUS)
    for pod_cgroup, placement in node.pinned:
        if context.partitions and placement.qos == "LSE":
            for cgroup in ancestors(pod_cgroup):
                listed[cgroup] = listed.get(cgroup, NO_CPUS) | placement.cpus
    for cgroup, cpus in listed.items():
        yield _exclusive(context, cgroup, KIND, cpus)


def _state(context: Context, pod: PodInputs, placement: Placement) -> str:
    """An isolated partition has no load balancing. The kernel allows the CPUs of `isolcpus` in no other."""
    asks = not placement.request.options.load_balancing
    tuned = asks and pod.pod and tuning.allows(context.policy, pod.pod.namespace)
    return "isolated" if tuned or placement.cpus & context.topology.isolated else "root"


def _exclusive(context: Context, cgroup: str, mark: str, cpus: CPUSet) -> Setting:
    path = context.layout.file(cgroup, EXCLUSIVE_FILE)
    return ExclusiveSetting(path, mark, not cpus, must_exist=False, optional=bool(cpus), cpus=cpus)
