"""The model of a pod, whether it comes from the API server, the runtime or a file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

KubernetesQoS = Literal["Guaranteed", "Burstable", "BestEffort"]
Role = Literal["init", "sidecar", "app", "ephemeral"]
_SANDBOXED = re.compile("kata|firecracker|gvisor|runsc", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Container:
    name: str
    role: Role = "app"
    request: int = 0  # thousandths of a CPU
    limit: int = 0  # thousandths of a CPU; 0 means no limit
    next_limit: int = 0  # the limit that a pending resize asks for
    memory: Mapping[str, int] = field(default_factory=dict)  # bytes of memory and hugepages requested
    devices: Mapping[str, int] = field(default_factory=dict)  # extended resources requested
    device_zones: frozenset[int] = frozenset()  # the NUMA zones of its allocated devices
    id: str = ""  # the runtime's ID for its latest run
    running: bool = False
    finished: bool = False  # it has ended, and is not waiting to be restarted


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str  # as the runtime knows it
    namespace: str
    name: str
    qos: KubernetesQoS
    containers: tuple[Container, ...] = ()  # in the order in which they start
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    created: str = ""  # RFC 3339, so that text order is age; a pod with none is the newest
    limit: int = 0  # pod-level, in thousandths of a CPU
    overhead: int = 0
    runtime: str = ""  # its RuntimeClass or handler
    critical: bool = False  # static or node-critical
    ended: bool = False
    terminating: bool = False  # the kubelet stops its containers, or is about to
    object_uid: str = ""  # the UID of its API object, which for a static pod is the mirror pod
    released: tuple[str, ...] = ()  # containers that have been given `pin: "false"` since the pod started

    @property
    def sandboxed(self) -> bool:
        """Whether the pod runs in a VM or gVisor, where the host's cgroups don't control each container."""
        return bool(self.runtime and _SANDBOXED.search(self.runtime))

    @property
    def cgroup_limit(self) -> int:
        """The CPU limit that the kubelet puts on the pod's cgroup; 0 is none."""
        if self.limit:
            return self.limit + self.overhead
        running = peak = 0
        for container in self.containers:
            if container.role == "ephemeral":
                continue
            if not container.limit:
                return 0
            peak = max(peak, running + container.limit)
            running += container.limit * (container.role != "init")
        return peak and peak + self.overhead
