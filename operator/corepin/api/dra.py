"""Reads the ResourceSlices, ResourceClaims and DeviceClasses of Dynamic Resource Allocation (DRA)."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

from corepin.api.base import Object
from corepin.api.pod import Device
from corepin.topology.cpuset import ID_LIMIT

API_VERSION = "resource.k8s.io/v1"
# The first attribute that gives a zone wins. A name without a domain belongs to the device's driver.
ZONE_ATTRIBUTES = ("resource.kubernetes.io/numaNode", "dra.net/numaNode", "numaNode")
PCI_ATTRIBUTES = (
    *("resource.kubernetes.io/pciBusID", "dra.net/pciAddress", "pciBusID", "pciAddr", "pciAddress"),
    *("resource.kubernetes.io/pcieRoot", "pcieRoot"),
)
PciZone = Callable[[str], int | None]
DeviceId = tuple[str, str, str]  # A driver, a pool and a device's name.


def id_of(device: Device) -> DeviceId:
    return device.resource, device.pool, device.name


class Slice(NamedTuple):
    name: str
    pool: tuple[str, str]  # The driver's name and the pool's.
    generation: int
    devices: Mapping[Device, bool]  # It is true for a device that several claims can have at once.

    @classmethod
    def read(cls, body: Object, pci_zone: PciZone) -> Self:
        spec = body["spec"]
        driver, pool, devices = spec["driver"], spec["pool"]["name"], {}
        for device in spec.get("devices") or ():
            zone = _zone(device.get("attributes") or {}, driver, pci_zone)
            located = Device(driver, device["name"], () if zone is None else (zone,), pool)
            devices[located] = bool(device.get("allowMultipleAllocations"))
        return cls(
            body["metadata"].get("name", ""), (driver, pool), spec["pool"].get("generation", 0), devices
        )


def current_devices(slices: Iterable[Slice]) -> dict[Device, bool]:
    """Returns the devices of each pool's highest generation, in the order that the scheduler tries."""
    ordered = sorted(slices, key=lambda part: (part.pool, part.generation, part.name))
    newest = {part.pool: part.generation for part in ordered}
    current = (part for part in ordered if part.generation == newest[part.pool])
    return {device: is_shared for part in current for device, is_shared in part.devices.items()}


class DeviceRequest(NamedTuple):
    name: str
    # Each choice is a DeviceClass and a count, where 0 means all. The first that can be met is taken.
    choices: tuple[tuple[str, int], ...]


class Claim(NamedTuple):
    requests: tuple[DeviceRequest, ...]
    # Each result has a request's name and a device. There are none until the claim is allocated.
    results: tuple[tuple[str, DeviceId], ...] | None = None
    users: frozenset[str] = frozenset()  # While it is reserved for these pods, its allocation can't change.

    @classmethod
    def read(cls, body: Object) -> Self:
        """Reads a ResourceClaim or a ResourceClaimTemplate."""
        spec, status = body.get("spec") or {}, body.get("status") or {}
        requests = ((spec.get("spec") or spec).get("devices") or {}).get("requests") or ()
        results = None
        if (allocation := status.get("allocation")) is not None:
            results = tuple(
                (result["request"].partition("/")[0], (result["driver"], result["pool"], result["device"]))
                for result in (allocation.get("devices") or {}).get("results") or ()
                if not result.get("adminAccess")  # A monitoring pod sees every device, and uses none.
            )
        users = frozenset(user["uid"] for user in status.get("reservedFor") or ())
        return cls(tuple(map(_request, requests)), results, users)

    @property
    def device_classes(self) -> set[str]:
        return {name for request in self.requests for name, _ in request.choices}


def driver_of(device_class: Object) -> str:
    """A DeviceClass selects by a CEL expression, which in practice compares the driver's name."""
    for selector in (device_class.get("spec") or {}).get("selectors") or ():
        if found := re.search(r"""device\.driver\s*==\s*["']([^"']+)""", selector["cel"]["expression"]):
            return found[1]
    return str(device_class["metadata"]["name"])


def _request(request: Object) -> DeviceRequest:
    choices = (
        (
            choice["deviceClassName"],
            0 if choice.get("allocationMode") == "All" else int(choice.get("count", 1)),
        )
        for choice in request.get("firstAvailable") or filter(None, [request.get("exactly")])
        if not choice.get("adminAccess")
    )
    return DeviceRequest(request["name"], tuple(choices))


def _zone(attributes: Mapping[str, Object], driver: str, pci_zone: PciZone) -> int | None:
    def text(name: str) -> str:
        """An attribute's one field is named after its type. A list begins with the physical NUMA node."""
        value = next(iter((attributes.get(name) or attributes.get(f"{driver}/{name}") or {}).values()), "")
        return str(next(iter(value), "") if isinstance(value, list) else value)

    for name in ZONE_ATTRIBUTES:
        if (zone := text(name)).isdecimal() and int(zone) < ID_LIMIT:  # It is -1 if it is unknown.
            return int(zone)
    return next((found for name in PCI_ATTRIBUTES if (found := pci_zone(text(name))) is not None), None)
