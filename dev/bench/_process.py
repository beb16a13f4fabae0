"""What a running agent costs, by the kernel's account."""

import re
import time
from pathlib import Path


def mebibytes(pid: int, field: str = "VmHWM") -> float:
    """By default its peak."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def cpu_share(pid: int, seconds: float = 20) -> float:
    """Of one CPU, over the coming seconds."""

    def spent() -> int:
        return sum(int(each.read_text().split()[0]) for each in Path(f"/proc/{pid}/task").glob("*/schedstat"))

    before = spent()
    time.sleep(seconds)
    return (spent() - before) / 1e9 / seconds
