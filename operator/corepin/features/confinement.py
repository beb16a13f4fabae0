"""Keeps the host's processes and new pods off the pinned CPUs that no partition protects.

Those are the CPUs of LSR containers, idle threads, and all pinned CPUs on a node without partitions. The QoS
cgroups are confined, and on cgroup v2 the host's top-level cgroups too. Guaranteed pods have no QoS cgroup.

On v1 every cpuset lists its CPUs, and hotplug rewrites the list. So a QoS cgroup simply follows kubepods,
unless the administrator had narrowed it when the agent took over.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

from corepin.apply.journal import Original
from corepin.apply.setting import Setting
from corepin.features.cpusets import FILE, MARK, CpusetSetting
from corepin.features.inputs import Context, Intent, NodeInputs
from corepin.host.cgroups import parse_cpuset
from corepin.topology import CPUSet

LIMITED = "limited"  # With the name of a QoS class, it marks a v1 cgroup that the administrator has narrowed.


@dataclass(frozen=True, slots=True, kw_only=True)
class ConfinementSetting(Setting):
    """Takes CPUs out of whatever cpuset the administrator has set, unless no online CPU would be left."""

    excluded: CPUSet
    unconfined: CPUSet
    online: CPUSet
    saves_original: ClassVar[bool] = True

    def given(self, original: str) -> Setting:
        allowed = parse_cpuset(original.encode()) or self.unconfined
        left = allowed - self.excluded
        return CpusetSetting(self.path, cpus=left if left & self.online else allowed)

    def substitute(self, original: str) -> str | None:
        """Linux 6.12 refuses to empty the cpuset of a cgroup with processes."""
        return None if original else str(self.unconfined)


@dataclass(frozen=True, slots=True, kw_only=True)
class V1ConfinementSetting(ConfinementSetting):
    def given(self, original: str) -> Setting:
        allowed = parse_cpuset(original.encode()) & self.unconfined
        return CpusetSetting(
            self.path, cpus=allowed - self.excluded or allowed, last=True, bounds_children=True
        )

    def original_of(self, content: str, originals: Mapping[str, Original]) -> str:
        """Hotplug changes the list that we wrote, so the CPUs that we took out still belong in it."""
        if not (saved := originals.get(self.path)):
            return content
        now, theirs, ours = (parse_cpuset(text.encode()) for text in (content, saved.value, saved.ours[-1]))
        return str(now | (theirs - ours)) if now <= ours else content


def for_node(context: Context, node: NodeInputs) -> Iterator[Setting]:
    layout = context.layout
    for cgroup in (*layout.qos, *layout.host):
        excluded = _excluded(context, node, cgroup)
        path = layout.file(cgroup, FILE)
        if layout.version == 1 and cgroup not in context.qos_limits and (excluded or MARK in node.marks):
            cpus = context.unconfined - excluded
            yield CpusetSetting(path, optional=bool(excluded), cpus=cpus, last=True, bounds_children=True)
        elif excluded:
            yield (ConfinementSetting if layout.version == 2 else V1ConfinementSetting)(
                path,
                MARK,
                must_exist=False,
                excluded=excluded,
                unconfined=context.unconfined,
                online=context.topology.cpus,
            )


def _excluded(context: Context, node: NodeInputs, cgroup: str) -> CPUSet:
    shares_lsr = context.layout.qos.get(cgroup) == "besteffort"
    return node.unpartitioned & CPUSet.union(
        placement.idle if shares_lsr and placement.qos == "LSR" else placement.held
        for pod_cgroup, placement in (node.pinned if context.intent is Intent.ENFORCE else ())
        if os.path.dirname(pod_cgroup) != cgroup
    )
