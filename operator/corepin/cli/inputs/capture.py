"""A tar archive of the sysfs files that discovery reads, and no others: no serial numbers, no names."""

import io
import lzma
import re
import tarfile
import zlib
from pathlib import Path

from corepin.topology import DiscoveryError, sysfs

MOST_BYTES = 128 * 2**20  # unpacked; a capture of 8192 CPUs is about as large
_HUGEPAGES = "hugepages/hugepages-*/nr_hugepages"
_GLOBS = [
    *(f"{sysfs.CPUS}/{name}" for name in ("online", "present", "isolated")),
    *(f"{sysfs.CPUS}/cpu[0-9]*/{name}" for name in ("cpu_capacity", "topology/*_siblings*")),
    *(f"{sysfs.CPUS}/cpu[0-9]*/cache/index*/{name}" for name in ("level", "type", "shared_cpu_*")),
    f"{sysfs.NODES}/online",
    *(f"{sysfs.NODES}/node*/{name}" for name in ("cpulist", "cpumap", "distance", "meminfo", _HUGEPAGES)),
    "sys/devices/cpu_*/cpus",
    f"sys/kernel/mm/{_HUGEPAGES}",
    "proc/meminfo",
]


def pack(root: Path) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path in sorted(path for glob in _GLOBS for path in root.glob(glob)):
            value = f"{sysfs.read(str(path))}\n".encode()  # the size that sysfs gives a file is not its own
            member = tarfile.TarInfo(str(path.relative_to(root)))
            member.size = len(value)
            archive.addfile(member, io.BytesIO(value))
    return packed.getvalue()


def unpack(path: Path, folder: Path) -> None:
    """Writes only plain files with the expected names, because the archive is untrusted."""
    expected = re.compile("|".join(glob.replace("*", "[^/]*") for glob in _GLOBS))
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.offset_data + member.size > MOST_BYTES:
                    raise DiscoveryError(f"{path} unpacks to more than {MOST_BYTES // 2**20} MiB")
                name = member.name.removeprefix("./")
                if member.isfile() and expected.fullmatch(name) and (file := archive.extractfile(member)):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_bytes(file.read(2**16))
    except tarfile.TarError, EOFError, zlib.error, lzma.LZMAError:
        raise DiscoveryError(f"{path} is neither a host's root nor a whole tar archive of one") from None
