"""All that a feature may see. Settings are worked out again only when these values change."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from corepin.api.annotations import Options
from corepin.api.base import NO_CPUS
from corepin.api.pod import Pod
from corepin.api.policy import PolicySpec
from corepin.host.cgroups import Layout, PodCgroup
from corepin.planner.classes import Key
from corepin.planner.plan import Placement
from corepin.planner.tuning import housekeeping_cpus
from corepin.topology import CPUSet, Topology


class Intent(Enum):
    ENFORCE = auto()
    HOLD = auto()  # The agent stands down. Pinned containers stay as they are, and the rest is put back.
    UNDO = auto()  # Everything is put back.
    YIELD = auto()  # Like UNDO, but containers' cpusets are left to another CPU manager.


class Raise(NamedTuple):
    """What a bursting container gets now, as multiples of its limit."""

    limit: int  # The multiples were worked out for this limit.
    quota: float
    burst: float


class Context(NamedTuple):
    """What all pods have in common."""

    intent: Intent
    layout: Layout
    topology: Topology
    policy: PolicySpec
    shared: CPUSet
    unconfined: CPUSet  # This cpuset is the same as having none.
    partitions: bool  # LSE CPUs are to be cpuset partitions.
    nri: bool  # The runtime reports each container before its cgroup exists.
    pods_current: bool  # The API server's pods are being watched, so their limits can be trusted.
    agent_pod: str | None  # NAMESPACE/NAME
    qos_limits: Mapping[str, CPUSet]  # On v1, the administrator's cpusets of QoS cgroups.


class PodInputs(NamedTuple):
    uid: str
    cgroup: PodCgroup
    pod: Pod | None  # It is None if only the cgroup is known.
    placements: Sequence[Placement]
    raises: Mapping[str, Raise]  # by container name
    marks: frozenset[str]  # from the journal

    def started(self) -> Iterator[tuple[Placement, tuple[str, ...]]]:
        """Yields the placements of the containers that have cgroups, with those cgroups."""
        for placement in self.placements:
            if layers := self.cgroup.containers.get(placement.request.container.id):
                yield placement, layers


class NodeInputs(NamedTuple):
    pinned: Sequence[tuple[str, Placement]]  # Each pinned container, with the cgroup of its pod.
    unpartitioned: CPUSet  # These CPUs are pinned, and no partition keeps other tasks off them.
    hotplugged: CPUSet  # These CPUs have come online since kubepods was last updated.
    marks: frozenset[str]


class TunedContainer(NamedTuple):
    key: Key
    cpus: CPUSet
    options: Options
    idle: CPUSet = NO_CPUS  # It holds these of its CPUs, and doesn't run on them.


class FrequencyPolicy(NamedTuple):
    cpus: CPUSet  # These CPUs share one governor.
    governors: tuple[str, ...]


class HostTunables(NamedTuple):
    root: str
    interrupts: Mapping[str, int | None]  # Each interrupt's number, with its device's NUMA node.
    late_interrupts: frozenset[str]  # These appeared while we had narrowed the default mask.
    default_affinity: CPUSet  # This and the bans are the administrator's, without our changes.
    irqbalance: Mapping[str, CPUSet]  # The socket of each process, with the CPUs that it bans.
    isolated: CPUSet  # These CPUs are in isolated partitions, ours or others'.
    frequency_policies: Mapping[int, FrequencyPolicy]  # by CPU


class TuningInputs(NamedTuple):
    topology: Topology
    containers: Sequence[TunedContainer]  # An init container comes before those that reuse its CPUs.
    unpinned: CPUSet  # These are the shared and the reserved CPUs, so the set is never empty.
    host: HostTunables

    @property
    def quiet(self) -> CPUSet:
        """These CPUs are to have no interrupts."""
        return CPUSet.union(
            container.cpus - housekeeping_cpus(self.topology, container.options, container.cpus)
            for container in self.containers
            if container.options.interrupts != "keep"
        )
