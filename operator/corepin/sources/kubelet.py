"""What the kubelet's files say of its CPU manager and its reserved CPUs. They are never written."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import yaml
from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator
from pydantic_core import PydanticUseDefault

from corepin.api.base import CPUList, Model, describe
from corepin.planner.classes import Key
from corepin.topology import CPUSet

FOLDER = "var/lib/kubelet"
LEAVE_STATIC = "set its cpuManagerPolicy to none, delete cpu_manager_state and restart it"


class _Checkpoint(Model):
    policy_name: str
    entries: dict[str, dict[str, CPUList]] | None = None


class Config(Model):
    topology_manager_policy: str = "none"
    topology_manager_scope: str = "container"
    cfs_quota: bool = Field(default=True, alias="cpuCFSQuota")
    reserved_system_cpus: CPUList = Field(default_factory=CPUSet, alias="reservedSystemCPUs")

    @field_validator("*", mode="wrap")
    @classmethod
    def _default_if_bad(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        """One bad setting doesn't lose the others."""
        try:
            return validate(value)
        except ValidationError:
            raise PydanticUseDefault from None


@dataclass(frozen=True)
class CPUManager:
    policy: str = ""  # It is empty if it is unknown.
    assignments: Mapping[Key, CPUSet] = field(default_factory=dict)
    error: str = ""

    @property
    def in_charge(self) -> bool:
        """Any policy but `none` counts, because a policy that we don't know may pin too."""
        return self.policy not in ("", "none")


def read_cpu_manager(host_root: Path) -> CPUManager:
    try:
        return _cpu_manager((host_root / FOLDER / "cpu_manager_state").read_bytes())
    except OSError as error:
        return CPUManager(error=str(error.strerror))


@lru_cache(maxsize=1)
def _cpu_manager(content: bytes) -> CPUManager:
    try:
        saved = _Checkpoint.model_validate(json.loads(content))
    except ValueError as error:
        return CPUManager(error=describe(error) if isinstance(error, ValidationError) else "it is not JSON")
    entries = (saved.entries or {}).items()
    return CPUManager(saved.policy_name, {(uid, name): own[name] for uid, own in entries for name in own})


def read_config(host_root: Path) -> Config | None:
    """Returns None unless the file is where kubeadm puts it."""
    try:
        return _config((host_root / FOLDER / "config.yaml").read_bytes())
    except OSError, ValueError, yaml.YAMLError:
        return None


@lru_cache(maxsize=1)
def _config(content: bytes) -> Config:
    return Config.model_validate(yaml.load(content, yaml.CSafeLoader))
