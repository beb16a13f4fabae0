"""A node's devices and a container's, in words."""

from collections.abc import Iterator

from corepin.api.base import GROUP
from corepin.api.node_topology import Device, Status, zone_name
from corepin.api.quantity import is_memory
from corepin.cli.reports.container import DeviceReport
from corepin.cli.terminal import Line, Span, Styled, heading, some, table


def draw_devices(status: Status) -> Iterator[Line]:
    """A device plugin's free devices have only a count, and a device with no known zone has only a name."""
    counts = {
        (zone.name, resource.name): f"{resource.available} of {resource.capacity} free"
        for zone in status.zones
        for resource in zone.resources
        if not (resource.name == "cpu" or is_memory(resource.name) or resource.name.startswith(f"{GROUP}/"))
    }
    named: dict[tuple[str, str], list[Device]] = {key: [] for key in counts}
    for device in status.devices or ():
        for zone in [*map(zone_name, device.zones or ())] or ["no zone"]:
            named.setdefault((zone, device.resource), []).append(device)
    rows: list[list[Span]] = []
    for key, devices in named.items():
        free = some([device.name for device in devices if device.available], 8)
        summary = ": ".join(filter(None, [counts.get(key, "free" * bool(free)), free]))
        uses = [f"{d.name} is used by {some(d.used_by)}" for d in devices if d.used_by]
        first, *others = [*filter(None, [summary]), *uses] or ["in use"]
        rows.append([*key, first])
        rows += (["", "", text] for text in others)
    if rows:
        yield from heading("Devices")
        yield from table(rows, indent=2)


def describe(device: DeviceReport) -> Span:
    where = f"on {', '.join(map(zone_name, device.zones))}" if device.zones else "whose driver names no zone"
    text = f"{device.name} of {device.resource}, {where}"
    if device.is_beside is False:
        return Styled(f"{text}; none of its CPUs is beside it", "yellow")
    return text + ", beside its CPUs" * bool(device.is_beside)
