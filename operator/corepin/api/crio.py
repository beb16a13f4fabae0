"""The annotations of CRI-O's high-performance hooks, as corepin's options."""

import re
from collections.abc import Mapping

HOUSEKEEPING_VARIABLE = "OPENSHIFT_HOUSEKEEPING_CPUS"

# Each key with its option, and the option's value for each fixed value of the annotation.
_KEYS: dict[str, tuple[str, Mapping[str, object]]] = {
    "cpu-load-balancing.crio.io": (
        "load_balancing",
        {"disable": False, "true": False, "enable": True, "false": True},
    ),
    "irq-load-balancing.crio.io": (
        "interrupts",
        {
            "disable": "away",
            "true": "away",
            "housekeeping": "housekeeping",
            "enable": "keep",
            "false": "keep",
        },
    ),
    "cpu-c-states.crio.io": ("wake_latency", {"enable": None, "disable": 0}),
    "cpu-freq-governor.crio.io": ("governor", {}),
}
_MAX_LATENCY = re.compile(r"max_latency:\s*([0-9]{1,9})")
_OPEN_VALUES = {"wake_latency": ("max_latency:MICROSECONDS",), "governor": ("the names of governors",)}


def is_crio(key: str) -> bool:
    return key.partition("/")[0] in _KEYS


def read(key: str, value: str) -> tuple[str, str, object] | None:
    """Returns the container, the option and its value, or None for a bad value. The pod's container is ""."""
    name, _, container = key.partition("/")
    option, values = _KEYS[name]
    if value in values:
        return container, option, values[value]
    if option == "wake_latency" and (match := _MAX_LATENCY.fullmatch(value)):
        return container, option, int(match[1])
    if option == "governor" and value.isidentifier() and len(value) < 64:
        return container, option, value
    return None


def allowed(key: str) -> tuple[str, ...]:
    option, values = _KEYS[key.partition("/")[0]]
    return (*values, *_OPEN_VALUES.get(option, ()))
