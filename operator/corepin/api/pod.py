"""The model of a pod, whether it comes from the API server, the runtime or a file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

KubernetesQoS = Literal["Guaranteed", "Burstable", "BestEffort"]
Role = Literal["init", "sidecar", "app", "ephemeral"]
_SANDBOXED = re.compile("kata|firecracker|gvisor|runsc", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Device:
    resource: str  # a DRA driver, or a device plugin's extended resource
    name: str
    zones: tuple[int, ...] = ()  # the NUMA zones that it is attached to, if they are known
    pool: str = ""  # Only a DRA device has one.


@dataclass(frozen=True, slots=True)
class ClaimReference:
    """Names a ResourceClaim in the pod's namespace."""

    alias: str  # the pod's own name for it
    name: str = ""  # It is empty until the claim has been made from its template.
    template: str = ""


@dataclass(frozen=True, slots=True)
class Container:
    name: str
    role: Role = "app"
    request: int = 0  # thousandths of a CPU
    limit: int = 0  # thousandths of a CPU; 0 means no limit
    next_limit: int = 0  # the limit that a pending resize asks for
    memory: Mapping[str, int] = field(default_factory=dict)  # bytes of memory and hugepages requested
    devices: Mapping[str, int] = field(default_factory=dict)  # extended resources requested
    claims: tuple[tuple[str, str], ...] = ()  # each a claim's alias, and one request of it or ""
    attached: tuple[Device, ...] = ()  # the devices that it was given
    id: str = ""  # the runtime's ID for its latest run
    running: bool = False
    finished: bool = False  # it has ended, and is not waiting to be restarted

    @property
    def wants_devices(self) -> bool:
        return bool(self.devices or self.claims)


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
    claims: tuple[ClaimReference, ...] = ()

    def with_devices(self, devices: Mapping[str, Sequence[Device]]) -> Pod:
        """Attaches devices, given by container name."""
        containers = (replace(c, attached=tuple(devices.get(c.name, ()))) for c in self.containers)
        return replace(self, containers=tuple(containers))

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
