"""Reads the ResourceSlices, ResourceClaims and DeviceClasses of Dynamic Resource Allocation (DRA)."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

from corepin.api.base import Object
from corepin.api.pod import Device
from corepin.topology.cpuset import ID_LIMIT
lazy from corepin.api import dra_schema as schema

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
    node: str
    pool: tuple[str, str]  # The driver's name and the pool's.
    generation: int
    devices: Mapping[Device, bool]  # It is true for a device that several claims can have at once.

    @classmethod
    def read(cls, body: Object, pci_zone: PciZone) -> Self:
        """Raises pydantic's ValidationError, as the other readers here do."""
        part = schema.ResourceSlice.model_validate(body)
        driver, pool, devices = part.spec.driver, part.spec.pool, {}
        for device in part.spec.devices:
            zone = _zone(device.attributes, driver, pci_zone)
            located = Device(driver, device.name, () if zone is None else (zone,), pool.name)
            devices[located] = bool(device.allow_multiple_allocations)
        return cls(part.metadata.name, part.spec.node_name, (driver, pool.name), pool.generation, devices)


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
        is_template = body.get("kind") == "ResourceClaimTemplate"
        claim = (
            schema.ResourceClaimTemplate.model_validate(body).spec
            if is_template
            else schema.ResourceClaim.model_validate(body)
        )
        results = None
        if allocation := claim.status.allocation:
            results = tuple(
                (result.request.partition("/")[0], (result.driver, result.pool, result.device))
                for result in allocation.devices.results
                if not result.admin_access  # A monitoring pod sees every device, and uses none.
            )
        users = frozenset(user.uid for user in claim.status.reserved_for)
        return cls(tuple(map(_request, claim.spec.devices.requests)), results, users)

    @property
    def device_classes(self) -> set[str]:
        return {name for request in self.requests for name, _ in request.choices}


def driver_of(device_class: Object) -> str:
    """A DeviceClass selects by a CEL expression, which in practice compares the driver's name."""
    found = re.search(r"""device\.driver\s*==\s*\\?["']([-\w.]+)""", str(device_class.get("spec")))
    return found[1] if found else str(device_class["metadata"]["name"])


def _request(request: schema.Request) -> DeviceRequest:
    choices = (
        (choice.device_class_name, 0 if choice.allocation_mode == "All" else choice.count or 1)
        for choice in request.first_available or filter(None, [request.exactly])
        if not choice.admin_access
    )
    return DeviceRequest(request.name, tuple(choices))


def _zone(attributes: Mapping[str, Object], driver: str, pci_zone: PciZone) -> int | None:
    def text(name: str) -> str:
        """An attribute's one field is named after its type. A list begins with the physical NUMA node."""
        value = next(iter((attributes.get(name) or attributes.get(f"{driver}/{name}") or {}).values()), "")
        return str(next(iter(value), "") if isinstance(value, list) else value)

    for name in ZONE_ATTRIBUTES:
        if (zone := text(name)).isdecimal() and int(zone) < ID_LIMIT:  # It is -1 if it is unknown.
            return int(zone)
    return next((found for name in PCI_ATTRIBUTES if (found := pci_zone(text(name))) is not None), None)
