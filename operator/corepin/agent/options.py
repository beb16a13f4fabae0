"""The options of `corepin run`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    node_name: str
    host_root: Path = Path("/")
    metrics_port: int = 0
    fallback_policy: Path | None = None
    agent_pod: str | None = None
    publish_only: bool = False
    log_format: str = "text"
    irqbalance_folder: Path | None = None

    @property
    def state_folder(self) -> Path:
        return self.host_root / "var/lib/corepin"
