"""The kubelet's PodResources API: devices, their NUMA nodes and their users. Nothing waits for it."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from google.protobuf.message import DecodeError
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError

from corepin.api.pod import Device
from corepin.planner.device_status import Devices, ResourceInfo
from corepin.sources import kubelet
from corepin.sources import podresources_pb2 as api
from corepin.topology import CPUSet
from corepin.topology.cpuset import ID_LIMIT

SERVICE = "/v1.PodResourcesLister"
POLL_SECONDS, TIMEOUT_SECONDS = 10, 10
PAUSE_SECONDS = 0.05  # The kubelet serves 100 calls a second to all its clients together.


class ContainerAllocation(NamedTuple):
    devices: tuple[Device, ...]
    cpus: CPUSet  # Only the kubelet's static policy sets them.


PodAllocations = Mapping[
    tuple[str, str], Mapping[str, ContainerAllocation]
]  # by namespace, pod and container


@dataclass(frozen=True)
class Allocations:
    devices: Devices = field(default_factory=dict)
    pods: PodAllocations = field(default_factory=dict)
    allocatable_cpus: CPUSet = field(default_factory=CPUSet)  # Only the kubelet's static policy sets them.


class PodResources:
    """Owns the kubelet's latest answer. It calls `changed` when that or `error` changes."""

    def __init__(self, host_root: Path, changed: Callable[[], None]) -> None:
        self._socket = host_root / kubelet.FOLDER / "pod-resources/kubelet.sock"
        self._changed, self._asked = changed, asyncio.Event()
        self.latest = Allocations()
        self.error = ""

    def refresh(self) -> None:
        self._asked.set()

    async def run(self) -> None:
        """While the kubelet is down, its last answer stays."""
        while True:
            self._asked.clear()
            before = self.latest, self.error
            try:
                self.latest, self.error = await self._ask(), ""
            except (OSError, GRPCError, ProtocolError, StreamTerminatedError, DecodeError) as error:
                cause = getattr(error, "strerror", None) or getattr(error, "message", None) or "no answer"
                self.error = f"cannot ask the kubelet about devices at {self._socket}: {cause}"
            if (self.latest, self.error) != before:
                self._changed()
            await asyncio.sleep(PAUSE_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), POLL_SECONDS)

    async def _ask(self) -> Allocations:
        async with asyncio.timeout(TIMEOUT_SECONDS), Channel(path=str(self._socket)) as channel:
            everything = UnaryUnaryMethod(
                channel, f"{SERVICE}/GetAllocatableResources", api.Request, api.Allocatable
            )
            in_use = UnaryUnaryMethod(channel, f"{SERVICE}/List", api.Request, api.Allocated)
            return read(await everything(api.Request()), await in_use(api.Request()))


def read(allocatable: api.Allocatable, allocated: api.Allocated) -> Allocations:
    pods: dict[tuple[str, str], dict[str, ContainerAllocation]] = defaultdict(dict)
    in_use: list[api.Devices] = []
    for pod in allocated.pods:
        for container in pod.containers:
            in_use += container.devices
            given = ContainerAllocation(_devices(container.devices), _cpus(container.cpus))
            if any(given):
                pods[pod.namespace, pod.name][container.name] = given
    healthy, taken = _by_zone(allocatable.devices), _by_zone(in_use)
    devices: dict[int, dict[str, ResourceInfo]] = defaultdict(dict)
    for zone, resource in sorted(healthy.keys() | taken.keys()):
        usable, used = healthy[zone, resource], taken[zone, resource]
        devices[zone][resource] = ResourceInfo(len(usable | used), len(usable), len(usable - used))
    return Allocations(dict(devices), dict(pods), _cpus(allocatable.cpus))


def _devices(entries: Iterable[api.Devices]) -> tuple[Device, ...]:
    """The kubelet lists a device once for each of its NUMA nodes, in any order."""
    zones: dict[tuple[str, str], set[int]] = defaultdict(set)
    for entry in entries:
        for name in entry.ids:
            zones[entry.resource, name].update(_cpus(node.id for node in entry.topology.nodes))
    return tuple(Device(*key, tuple(sorted(zones[key]))) for key in sorted(zones) if zones[key])


def _by_zone(devices: Iterable[api.Devices]) -> dict[tuple[int, str], set[str]]:
    ids: dict[tuple[int, str], set[str]] = defaultdict(set)
    for device in devices:
        for node in device.topology.nodes:
            ids[node.id, device.resource].update(device.ids)
    return ids


def _cpus(ids: Iterable[int]) -> CPUSet:
    return CPUSet.of(cpu for cpu in ids if 0 <= cpu < ID_LIMIT)
