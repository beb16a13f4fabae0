"""Finds the NUMA node of a PCI device, for DRA drivers that give only its address."""

import re

from corepin.topology import sysfs

# NVML pads the domain to eight digits, and some tools leave it out.
_ADDRESS = re.compile(r"(?:0*([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")
_ROOT = re.compile(r"pci[0-9a-f]{4,8}:[0-9a-f]{2}")


def pci_zone(root: str, name: str) -> int | None:
    """`name` is an address such as 0000:3b:00.0, or a root complex such as pci0000:3a."""
    name, folders = name.strip().lower(), []
    if address := _ADDRESS.fullmatch(name):
        folders = [f"{root}/sys/bus/pci/devices/{address[1] or '0000'}:{address[2]}"]
    elif _ROOT.fullmatch(name):  # Only the devices below a root complex say where it is.
        complex_ = f"{root}/sys/devices/{name}"
        folders = [f"{complex_}/{child}" for child in sysfs.entries(complex_, r"([0-9a-f:]+\.[0-7])")]
    zones = (sysfs.read(f"{folder}/numa_node") for folder in folders)
    return next((int(zone) for zone in zones if zone.isdecimal()), None)
