"""Reading and writing kernel files by the hundred, with no more system calls than that takes."""

import errno
import os
from pathlib import Path

VANISHED = (errno.ENOENT, errno.ENODEV)  # A cgroup can be removed at any moment.
LARGEST = 65536  # bytes


def read(path: str) -> bytes | None:
    """Returns None if the file can't be read."""
    try:
        file = os.open(path, os.O_RDONLY)
        try:
            return os.read(file, LARGEST)
        finally:
            os.close(file)
    except OSError:
        return None


def write(path: str, value: str) -> None:
    """Does nothing if the cgroup is gone. Raises OSError, with the file and the value, for a refusal."""
    try:
        file = os.open(path, os.O_WRONLY)
        try:
            content, status = f"{value}\n".encode(), os.fstat(file)
            # Only a simulated node's file has blocks. It is never empty in between, like a kernel's file.
            os.write(file, content.ljust(status.st_size) if status.st_blocks else content)
            if status.st_blocks and status.st_size > len(content):
                os.ftruncate(file, len(content))
        finally:
            os.close(file)
    except OSError as error:
        if error.errno not in VANISHED:
            raise OSError(error.errno, f"cannot write {value!r} to {path}: {error.strerror}") from None


class Files:
    """How the engine reaches the files that settings name."""

    def read(self, path: str) -> bytes | None:
        return read(path)

    def write(self, path: str, value: str) -> None:
        write(path, value)

    def is_settled(self, path: str) -> bool:
        """Whether `read` is sure to show all that was written, or the file is sure to be gone."""
        return True


def replace(path: Path, content: bytes) -> None:
    """Writes an ordinary file so that a crash leaves the old or the new content. Raises OSError."""
    staged = path.with_name(f"{path.name}.new")
    path.parent.mkdir(parents=True, exist_ok=True)
    staged.write_bytes(content)
    staged.replace(path)


def names(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except OSError:
        return []


def folders(path: str) -> list[str]:
    try:
        with os.scandir(path) as entries:
            return [entry.name for entry in entries if entry.is_dir()]
    except OSError:
        return []
