"""The class label and the annotations by which a pod says what it wants: ours, Koordinator's and CRI-O's."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, get_args

from corepin.allocator import CachePolicy, CorePolicy, NumaPolicy
from corepin.api import crio
from corepin.api.base import GROUP, quote
from corepin.api.policy import BurstMode, MemoryPolicy
from corepin.topology.core_types import TIERS

# LSE is latency-sensitive exclusive, LSR latency-sensitive reserved, LS latency-sensitive and BE best-effort.
QoSClass = Literal["LSE", "LSR", "LS", "BE", "SYSTEM"]
CLASSES: tuple[QoSClass, ...] = get_args(QoSClass)
CLASS_LABELS = (f"{GROUP}/qos-class", "koordinator.sh/qosClass")  # the first that is valid decides

# Each key with its values. A key without values takes a number.
KEYS: dict[str, tuple[str, ...]] = {
    "pin": ("true", "false"),
    "numa": get_args(NumaPolicy),
    "cores": get_args(CorePolicy),
    "cache": get_args(CachePolicy),
    "smt": ("use", "idle"),
    "core-type": (*TIERS, "core", "atom", "lowpower", "big", "mid", "little"),
    "memory": get_args(MemoryPolicy),
    "isolated": ("false", "true"),
    "cpu-burst": get_args(BurstMode),
    "interrupts": ("keep", "away"),
    "load-balancing": ("true", "false"),
    "wake-latency": (),
    "governor": ("performance", "powersave", "schedutil", "ondemand", "conservative", "userspace"),
}
NUMBER, NUMBER_IN_WORDS = "[0-9]{1,9}", "a whole number of microseconds, of up to nine digits"
_NAMED_BY_NODE = ("core-type", "governor")  # A node may know more values of these keys.

# Each row maps a field of a Koordinator annotation to our option, and its values to ours. A later row wins.
_BIND = {"Default": None, "FullPCPUs": "pack", "SpreadByPCPUs": "spread", "ConstrainedBurst": None}
_NUMA = {"": None, "BestEffort": "pack", "Restricted": "pack", "SingleNUMANode": "single"}
_BURST = {"none": "none", "cpuBurstOnly": "kernel", "cfsQuotaBurstOnly": "quota", "auto": "auto"}
KOORDINATOR: dict[str, list[tuple[str, str, Mapping[str, str | None] | None]]] = {
    "scheduling.koordinator.sh/resource-spec": [
        ("preferredCPUBindPolicy", "cores", _BIND),
        ("requiredCPUBindPolicy", "cores", _BIND | {"FullPCPUs": "whole"}),
    ],
    "scheduling.koordinator.sh/numa-topology-spec": [("numaTopologyPolicy", "numa", _NUMA)],
    "koordinator.sh/cpuBurst": [
        ("policy", "cpu_burst", _BURST),
        ("cpuBurstPercent", "kernel_burst_percent", None),
        ("cfsQuotaBurstPercent", "quota_percent", None),
        ("cfsQuotaBurstPeriodSeconds", "burst_period_seconds", None),
    ],
}
LONGEST_JSON = 512  # enough for Koordinator's annotations, and it also bounds their nesting
# A pod can have 256 KiB of annotations. These limits bound the memory that is kept for each pod.
MOST_ANNOTATIONS, MOST_INVALID, LONGEST_VALUE = 256, 8, 80


class Options(NamedTuple):
    """What one container asks for. None leaves it to the policy."""

    pin: bool = True
    numa: NumaPolicy | None = None
    cores: CorePolicy | None = None
    core_type: str | None = None
    memory: MemoryPolicy | None = None
    isolated: bool = False
    cpu_burst: BurstMode | None = None
    kernel_burst_percent: int | None = None
    quota_percent: int | None = None
    burst_period_seconds: int | None = None
    interrupts: Literal["keep", "away", "housekeeping"] = "keep"  # Only CRI-O's annotation has the last.
    load_balancing: bool = True
    wake_latency: int | None = None
    governor: str | None = None
    cache: CachePolicy = "pack"
    smt: Literal["use", "idle"] = "use"


class Annotations:
    """Holds a pod's parsed annotations. Invalid ones are ignored and listed in `problems`."""

    def __init__(self, annotations: Mapping[str, str]) -> None:
        self.problems: list[str] = []
        self._scopes: dict[str, dict[str, Any]] = {"": {}}  # by container; "" is the pod
        for key in KOORDINATOR:
            if key in annotations:
                self._scopes[""].update(self._read_koordinator(key, annotations[key]))
        valid, invalid = _our_keys(annotations)
        keys = valid[:MOST_ANNOTATIONS] + invalid[:MOST_INVALID]
        for key in sorted(keys, key=lambda key: (not crio.is_crio(key), key)):  # Ours come last, and win.
            self._read(key, annotations[key])
        if len(valid) > MOST_ANNOTATIONS:
            self.problems.append(
                f"a pod can have {MOST_ANNOTATIONS} {GROUP} annotations;"
                f" {quote(valid[MOST_ANNOTATIONS])} and those after it are ignored"
            )

    @property
    def containers(self) -> set[str]:
        """The containers that have annotations of their own."""
        return self._scopes.keys() - {""}

    def options(self, container: str) -> Options:
        options = Options(**self._scopes[""] | self._scopes.get(container, {}))
        return options._replace(cores="whole") if options.smt == "idle" else options

    def _read(self, key: str, text: str) -> None:
        name = key.partition("/")[2]
        if parsed := _parse(key, text):
            container, option, value = parsed
            self._scopes.setdefault(container, {})[option] = value
        elif crio.is_crio(key):
            self.problems.append(bad_value(key, text, crio.allowed(key)))
        elif name in KEYS:
            self.problems.append(bad_value(key, text, KEYS[name] or (NUMBER_IN_WORDS,)))
        else:
            self.problems.append(f"unknown annotation {quote(key)}; the keys are {', '.join(KEYS)}")

    def _read_koordinator(self, key: str, text: str) -> Iterator[tuple[str, object]]:
        try:
            fields = json.loads(text) if len(text) <= LONGEST_JSON else None
        except ValueError:
            fields = None
        if not isinstance(fields, dict):
            self.problems.append(f"{key} is not a JSON object of at most {LONGEST_JSON} characters")
            return
        for field, option, values in KOORDINATOR[key]:
            if (value := fields.get(field)) in (None, ""):
                continue
            if values is None and type(value) is int and value < 2**63:
                yield option, value if value >= 0 else None  # -1 is "no limit"
            elif values is None or str(value) not in values:
                allowed = tuple(filter(None, values or ["whole numbers of up to 64 bits"]))
                self.problems.append(bad_value(f"{field} in {key}", str(value), allowed))
            elif values[value]:
                yield option, values[value]


def bad_value(key: str, value: str, allowed: tuple[str, ...]) -> str:
    return f"{key} is {quote(value)}, which is ignored; the allowed values are {', '.join(allowed)}"


def _is_ours(key: str) -> bool:
    prefix, slash, _ = key.partition("/")
    return (bool(slash) and f".{prefix}".endswith(f".{GROUP}")) or crio.is_crio(key)


def _parse(key: str, text: str) -> tuple[str, str, object] | None:
    """Returns the container, the option and its value, or None if the key or the value is invalid."""
    value = text.strip().lower()
    if crio.is_crio(key):
        return crio.read(key, value)
    prefix, _, name = key.partition("/")
    container, option = prefix.removesuffix(GROUP).removesuffix("."), name.replace("-", "_")
    if (values := KEYS.get(name)) is None:
        return None
    if not values:
        return (container, option, int(value)) if re.fullmatch(NUMBER, value) else None
    if value in values or (name in _NAMED_BY_NODE and value.isidentifier() and len(value) < 64):
        return container, option, value == "true" if "true" in values else value
    return None


def _our_keys(metadata: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Returns the valid and the invalid keys. Those for the whole pod come before those for a container."""
    valid: list[str] = []
    invalid: list[str] = []
    for key in sorted(filter(_is_ours, metadata), key=lambda key: (not key.startswith(f"{GROUP}/"), key)):
        (valid if _parse(key, metadata[key]) else invalid).append(key)
    return valid, invalid


def _shorten(text: str, longest: int) -> str:
    """Cuts long text, and adds dots so that the shortened value can't be valid."""
    return text if len(text) <= longest else f"{text[:longest]}..."


def relevant(metadata: Mapping[str, str]) -> dict[str, str]:
    """Returns the labels or annotations that affect a pod's CPUs, limited in number and in length."""
    valid, invalid = _our_keys(metadata)
    kept = {key: _shorten(metadata[key], LONGEST_JSON) for key in KOORDINATOR if key in metadata}
    # One more than the limit is kept, so that `Annotations` reports the excess.
    for key in (*valid[: MOST_ANNOTATIONS + 1], *invalid[:MOST_INVALID], *CLASS_LABELS):
        if (text := metadata.get(key)) is not None:
            kept[key] = text if len(text) <= LONGEST_VALUE else _shorten(text.strip(), LONGEST_VALUE)
    return kept
