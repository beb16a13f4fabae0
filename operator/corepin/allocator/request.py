"""What a container asks for."""

from dataclasses import dataclass
from typing import Literal, get_args

NumaPolicy = Literal["pack", "distribute", "single"]
CorePolicy = Literal["pack", "whole", "spread"]
CachePolicy = Literal["pack", "single"]
FillPolicy = Literal["pack", "balance"]
_POLICIES = {
    "numa": get_args(NumaPolicy),
    "cores": get_args(CorePolicy),
    "cache": get_args(CachePolicy),
    "fill": get_args(FillPolicy),
}


@dataclass(frozen=True, slots=True)
class Request:
    """`single`, `whole` and `core_type` are hard requirements. The rest are preferences."""

    cpus: int
    numa: NumaPolicy = "pack"
    cores: CorePolicy = "pack"
    core_type: str | None = None  # This is a tier or the name of a core type.
    cache: CachePolicy = "pack"
    # Among equally good places, `pack` takes the tightest and `balance` the emptiest.
    fill: FillPolicy = "pack"

    def __post_init__(self) -> None:
        if not isinstance(self.cpus, int) or self.cpus < 0:
            raise ValueError(f"cpus must be a whole number, 0 or more, not {self.cpus!r}")
        for name, allowed in _POLICIES.items():
            if (value := getattr(self, name)) not in allowed:
                raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
