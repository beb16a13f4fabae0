"""Remembers what the kubelet's static policy did, because switching it off deletes its state file."""

from collections.abc import Mapping

from pydantic import Field

from corepin.api.base import CPUList, Model
from corepin.planner.accumulator import Assignment
from corepin.planner.classes import Key
from corepin.sources.devices import Allocations
from corepin.sources.host import HostState
from corepin.topology import CPUSet


class KubeletRecord(Model):
    # Each has a pod's UID, a container's name and its CPUs. It is None unless a takeover is still to come.
    pins: list[tuple[str, str, CPUList]] | None = None
    reserved: CPUList = Field(default_factory=CPUSet)

    @property
    def assignments(self) -> Mapping[Key, Assignment]:
        return {(uid, name): Assignment(cpus) for uid, name, cpus in self.pins or ()}


class Handover:
    """Owns `record`, which the checkpoint keeps across restarts."""

    def __init__(self) -> None:
        self.record = KubeletRecord.model_construct()

    @property
    def is_pending(self) -> bool:
        """Whether the containers' cpusets came from the kubelet, and so not from another plugin."""
        return self.record.pins is not None

    def restore(self, record: KubeletRecord) -> None:
        self.record = record

    def observe(self, host: HostState, allocations: Allocations) -> None:
        """Only the static policy tells its clients which CPUs are reserved."""
        if host.cpu_manager.in_charge:
            allocatable = allocations.allocatable_cpus
            self.record = KubeletRecord.model_construct(
                pins=[(*key, cpus) for key, cpus in host.cpu_manager.assignments.items()],
                reserved=host.topology.cpus - allocatable if allocatable else self.record.reserved,
            )

    def finish(self) -> None:
        self.record = self.record.model_copy(update={"pins": None})
