"""Decides each container's QoS class and how many exclusive CPUs it requests.

LSE (latency-sensitive exclusive) containers have CPUs that no other container uses. LSR (latency-sensitive
reserved) containers have CPUs that only BE containers may also use. LS (latency-sensitive) containers run in
the shared pool. BE (best-effort) containers run in the shared pool and on LSR's CPUs. SYSTEM containers run
on the reserved CPUs if the policy allows it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from corepin.api.annotations import CLASS_LABELS, CLASSES, Annotations, Options, QoSClass, bad_value
from corepin.api.base import quote
from corepin.api.manifest import peak
from corepin.api.pod import Container, Device, Pod

EXCLUSIVE = ("LSE", "LSR")
# This limits one pod, because the time to place its containers grows with the square of their number.
MAX_EXCLUSIVE_CONTAINERS = 128
ANY_TYPE = ""  # As a core type, this stands for the whole shared pool.
Key = tuple[str, str]  # A pod's UID and a container's name.


class Notice(NamedTuple):
    """A problem with a pod that doesn't stop it from running."""

    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class ContainerRequest:
    key: Key
    container: Container
    qos: QoSClass
    cpus: int  # The number of exclusive CPUs. It is 0 for a container in a pool.
    options: Options
    position: int = 0  # The container's index in the pod's start order.
    # It is placed beside these devices: its own, or its pod's if it has none. Each has a zone.
    devices: tuple[Device, ...] = ()

    @property
    def has_own_devices(self) -> bool:
        return any(device.zones for device in self.container.attached)

    @property
    def hard(self) -> bool:
        """Whether the container's annotations set a requirement that some node could fail to meet."""
        return bool(self.cpus and self.is_exact) or self.options.core_type is not None

    @property
    def is_exact(self) -> bool:
        """Whether the annotations set a requirement for exclusive CPUs."""
        own = self.options
        return (
            "single" in (own.numa, own.cache) or own.cores == "whole" or own.memory == "bind" or own.isolated
        )


@dataclass(frozen=True)
class ClassifiedPod:
    pod: Pod
    qos: QoSClass
    label: str | None  # The label that set the class, or None if the Kubernetes QoS class did.
    # There is one request per container, in start order. A sandboxed pod has none.
    requests: tuple[ContainerRequest, ...]
    # These are in the order in which they are placed, which doesn't depend on their order in the pod.
    exclusive: tuple[ContainerRequest, ...]
    notices: tuple[Notice, ...]
    # The pod's effective request for exclusive CPUs. It is 0 unless `exclusive` has an init container.
    max_cpus: int = 0
    excluded: bool = False  # It would have exclusive CPUs, if the policy allowed that.

    @cached_property
    def in_pool(self) -> ClassifiedPod:
        """The pod as it is under a policy that doesn't pin it."""
        requests = tuple(replace(r, qos="LS", cpus=0) if r.cpus else r for r in self.requests)
        return replace(self, requests=requests, exclusive=(), max_cpus=0, excluded=bool(self.exclusive))

    @cached_property
    def pool_requests(self) -> tuple[tuple[str, int], ...]:
        """What Kubernetes counts for the pod beyond its exclusive CPUs, in all and for each core type."""
        containers = self.pod.containers if self.pod.sandboxed else (r.container for r in self.requests)
        left = [container for container in containers if not has_ended(self.pod, container)]
        exclusive = {request.container.name for request in self.exclusive}
        total = peak((c.role, c.request) for c in left)
        total -= peak((c.role, c.request) for c in left if c.name in exclusive)
        types = {r.container.name: r.options.core_type for r in self.requests if not r.cpus}
        amounts = {ANY_TYPE: total} | {
            core_type: min(total, peak((c.role, c.request) for c in left if types.get(c.name) == core_type))
            for core_type in set(types.values())
            if core_type
        }
        return tuple(item for item in amounts.items() if item[1])


def classify(pod: Pod) -> ClassifiedPod:
    annotations = Annotations(pod.annotations)
    notices: list[Notice] = []
    qos, label = _class_of(pod, notices)
    notices += (Notice("BadAnnotation", problem) for problem in annotations.problems)
    notices += (
        Notice("BadAnnotation", f"annotations name the container {quote(name)}, which the pod doesn't have")
        for name in sorted(annotations.containers - {container.name for container in pod.containers})
        if pod.object_uid  # Only the API server knows the containers that are not created yet.
    )
    devices = _located(device for container in pod.containers for device in container.attached)
    requests = tuple(
        _container_request(pod, position, qos, annotations.options(container.name), devices)
        for position, container in enumerate(pod.containers)
    )
    if (
        label
        and qos in EXCLUSIVE
        and pod.object_uid
        and not any(_has_whole_cpus(container) for container in pod.containers)
    ):
        cause = "no container has a whole CPU request that equals its limit, so all run as LS"
        notices.append(Notice("IgnoredLabel", f"{label} is {qos}, but {cause}"))
    if pod.sandboxed:
        cause = f"the runtime {quote(pod.runtime)} has a kernel of its own, so the pod is not pinned"
        notices += [Notice("LeftAlone", cause)] * any(request.cpus for request in requests)
        requests = ()
    exclusive = [request for request in requests if request.cpus and not has_ended(pod, request.container)]
    if len(exclusive) > MAX_EXCLUSIVE_CONTAINERS:
        limit = MAX_EXCLUSIVE_CONTAINERS
        cause = f"{len(exclusive)} containers ask for CPUs of their own; all but the first {limit} run as LS"
        notices.append(Notice("TooManyContainers", cause))
        del exclusive[limit:]
    exclusive.sort(key=_placement_order)
    most = (
        peak((request.container.role, request.cpus) for request in requests)
        if exclusive and _is_init(exclusive[-1])
        else 0
    )
    return ClassifiedPod(pod, qos, label, requests, tuple(exclusive), tuple(notices), most)


def has_ended(pod: Pod, container: Container) -> bool:
    """Whether the container will never run again. Any other stopped container may be restarted."""
    return pod.ended or (container.role == "init" and container.finished)


def _class_of(pod: Pod, notices: list[Notice]) -> tuple[QoSClass, str | None]:
    for label in CLASS_LABELS:
        if label not in pod.labels:
            continue
        qos = next((name for name in CLASSES if name == pod.labels[label].strip().upper()), None)
        if qos is None:
            notices.append(Notice("BadLabel", bad_value(label, pod.labels[label], CLASSES)))
        elif (qos == "BE") != (pod.qos == "BestEffort"):
            rule = "BE is the class of BestEffort pods, all of them and no others"
            notices.append(Notice("IgnoredLabel", f"{label} is {qos} on a {pod.qos} pod, but {rule}"))
        else:
            return qos, label
    return "LSE" if pod.qos == "Guaranteed" else "LS" if pod.qos == "Burstable" else "BE", None


def _container_request(
    pod: Pod, position: int, qos: QoSClass, options: Options, pod_devices: tuple[Device, ...]
) -> ContainerRequest:
    container = pod.containers[position]
    key = (pod.uid, container.name)
    if container.name in pod.released:
        options = options._replace(pin=False)
    if qos not in EXCLUSIVE:
        return ContainerRequest(key, container, qos, 0, options, position)
    if options.pin and _has_whole_cpus(container):
        devices = pod_devices and (_located(container.attached) or pod_devices)
        return ContainerRequest(key, container, qos, container.request // 1000, options, position, devices)
    return ContainerRequest(key, container, "LS", 0, options, position)


def _has_whole_cpus(container: Container) -> bool:
    return container.request == container.limit > 0 and container.request % 1000 == 0


def _is_init(request: ContainerRequest) -> bool:
    return request.container.role == "init"


def _located(devices: Iterable[Device]) -> tuple[Device, ...]:
    return tuple(dict.fromkeys(device for device in devices if device.zones))


def _placement_order(request: ContainerRequest) -> tuple[bool, bool, int, bool, int, str]:
    """Those with the fewest choices go first. Init containers reuse the others' CPUs, so they go last."""
    zones = len({zone for device in request.container.attached for zone in device.zones})
    return _is_init(request), not zones, zones, not request.hard, -request.cpus, request.container.name
