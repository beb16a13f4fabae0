"""What an agent serves at /usage: counters that only grow, so that two readings give rates.

Times are in seconds. None means that this node can't measure it.
"""

from pydantic import Field

from corepin.api.annotations import QoSClass
from corepin.api.base import CPUList, Model, Open


class Container(Model):
    """What was true of a container when it was measured."""

    namespace: str
    pod: str
    container: str
    qos_class: Open[QoSClass]
    request: int = 0  # thousandths of a CPU
    limit: int = 0
    bursts: bool = False  # It may run above its limit.
    obstacle: str = ""  # What would keep it from being pinned, whatever its resources.


class Pin(Model):
    """What was true of a container's own CPUs when they were measured."""

    cpus: CPUList
    alignment: str = "aligned"  # or extra_caches, or extra_zones
    siblings: CPUList  # The other threads of its cores.
    holds_siblings: bool = False  # It keeps them idle on purpose.
    step: int = 1  # The number of its CPUs on each core, if it has whole cores.
    partitioned: bool = False
    busiest_interrupts: list[str] = Field(default=[])


class PinCounters(Pin):
    """They start again when the container gets other CPUs."""

    others: float = 0
    interrupts: float = 0
    stolen: float = 0
    siblings_busy: float = 0
    device_interrupts: int | None = None


class ContainerCounters(Container):
    id: str  # The counters start again when the runtime's ID changes.
    used: float = 0
    waited: float | None = None
    throttled: float = 0
    periods: int = 0
    throttled_periods: int = 0
    pin: PinCounters | None = None


class NodeFacts(Model):
    policy: str = ""
    burst_enabled: bool = False
    tuning_enabled: bool = False
    not_enforcing: str = ""  # Why the agent changes no container, or "".
    no_partitions: str = ""  # Why some LSE CPUs are not in cpuset partitions, or "".
    shared_cpus: int = 0
    free_cpus: int = 0
    omitted: int = 0  # Containers beyond the number that an agent measures.


class Reading(Model):
    series: str  # Only readings of the same series can be compared.
    seconds: float  # since the series began
    node: NodeFacts
    busy: dict[int, float]  # by CPU
    shared_busy: float = 0  # The time that the average shared CPU was busy.
    shared_load: float = 0  # The same without BE containers, which give way to all others.
    containers: list[ContainerCounters]
