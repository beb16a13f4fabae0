"""Lists a node's devices in its status, and reads them back."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from corepin.api import node_topology as api
from corepin.api.pod import Device, Pod
from corepin.planner.claims import Inventory
from corepin.topology import CPUSet

# These keep the object small. The zones' counts are always complete.
MOST_DEVICES, MOST_USES = 512, 1024


class ResourceInfo(NamedTuple):
    capacity: int
    allocatable: int
    available: int


Devices = Mapping[int, Mapping[str, ResourceInfo]]  # The keys are a zone id and a resource name.


def with_dra(devices: Devices, inventory: Inventory) -> Devices:
    """Adds each zone's DRA devices, under their driver's name."""
    total, free = Counter[tuple[int, str]](), Counter[tuple[int, str]]()
    for device, is_free in inventory.items():
        for zone in device.zones:
            total[zone, device.resource] += 1
            free[zone, device.resource] += is_free
    counts = {zone: dict(resources) for zone, resources in devices.items()}
    for (zone, driver), count in total.items():
        counts.setdefault(zone, {})[driver] = ResourceInfo(count, count, free[zone, driver])
    return counts


def list_devices(pods: Iterable[Pod], inventory: Inventory) -> list[api.Device]:
    users: dict[Device, list[str]] = defaultdict(list)
    uses = ((pod, c, device) for pod in pods for c in pod.containers for device in c.attached)
    for pod, container, device in islice(uses, MOST_USES):
        users[device].append(f"{pod.namespace}/{pod.name}/{container.name}")
    known = {**inventory, **{device: False for device in users if device not in inventory}}
    listed = set(sorted(known, key=lambda device: device not in users)[:MOST_DEVICES])
    return [
        api.Device(
            resource=device.resource,
            name=device.name[:253],
            pool=device.pool or None,
            zones=CPUSet.of(device.zones) or None,
            available=is_free,
            used_by=users.get(device),
        )
        for device, is_free in known.items()
        if device in listed
    ]


def inventory_of(status: api.Status) -> Inventory:
    return {_device(listed): listed.available for listed in status.devices or () if listed.pool}


def with_listed_devices(pod: Pod, status: api.Status) -> Pod:
    """Attaches the devices that the status says the pod has."""
    prefix, found = f"{pod.namespace}/{pod.name}/", defaultdict[str, list[Device]](list)
    for listed in status.devices or ():
        for user in listed.used_by or ():
            if user.startswith(prefix):
                found[user.removeprefix(prefix)].append(_device(listed))
    return pod.with_devices(found) if found else pod


def _device(listed: api.Device) -> Device:
    return Device(listed.resource, listed.name, tuple(listed.zones or ()), listed.pool or "")
