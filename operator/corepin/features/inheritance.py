"""On cgroup v1, has the kernel give a new cgroup its parent's cpuset, wherever we shrink the parent.

Otherwise the kubelet and runc copy that cpuset themselves. If it shrinks between their read and their
write, the kernel refuses the write, and the pod fails to start.
"""

import os
from collections.abc import Iterator

from corepin.apply.setting import Phase, Setting, TextSetting
from corepin.features.cpusets import MARK
from corepin.features.inputs import Context, Intent, NodeInputs, PodInputs


def for_node(context: Context, node: NodeInputs) -> Iterator[Setting]:
    for cgroup in context.layout.qos:
        yield from _setting(context, cgroup)


def for_pod(context: Context, pod: PodInputs) -> Iterator[Setting]:
    """A new pod inherits the flag. An older one needs it only while a container is still to start."""
    all_started = all(p.request.container.id in pod.cgroup.containers for p in pod.placements)
    is_needless = context.intent is Intent.ENFORCE and all_started
    if not is_needless and os.path.dirname(pod.cgroup.path) in context.layout.qos:
        yield from _setting(context, pod.cgroup.path)


def _setting(context: Context, cgroup: str) -> Iterator[Setting]:
    if context.layout.version == 1 and context.intent is not Intent.HOLD:
        path = f"{context.layout.folder(cgroup)}/cgroup.clone_children"
        value = "1" if context.intent is Intent.ENFORCE else "0"
        yield TextSetting(path, MARK, must_exist=False, value=value, phase=Phase.RELEASE)
