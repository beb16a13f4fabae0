"""Reading and writing cgroup files by the hundred, with no more system calls than that takes."""

import errno
import os

VANISHED = (errno.ENOENT, errno.ENODEV)  # a cgroup may be removed at any moment
LARGEST = 65536  # bytes


def read(path: str) -> bytes | None:
    """None where the file can't be read."""
    try:
        file = os.open(path, os.O_RDONLY)
        try:
            return os.read(file, LARGEST)
        finally:
            os.close(file)
    except OSError:
        return None


def write(path: str, value: str) -> bool:
    """False where the cgroup is gone. Raises OSError, naming the file and the value, for a refusal."""
    try:
        file = os.open(path, os.O_WRONLY)
        try:
            # Only a plain file has a size. ext4 flushes it if the write's own descriptor empties it.
            if os.fstat(file).st_size:
                os.close(os.open(path, os.O_WRONLY | os.O_TRUNC))
            os.write(file, f"{value}\n".encode())
        finally:
            os.close(file)
    except OSError as error:
        if error.errno in VANISHED:
            return False
        raise OSError(error.errno, f"cannot write {value} to {path}: {error.strerror}") from None
    return True


def folders(path: str) -> list[str]:
    try:
        with os.scandir(path) as entries:
            return [entry.name for entry in entries if entry.is_dir()]
    except OSError:
        return []
