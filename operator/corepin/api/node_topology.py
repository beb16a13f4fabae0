"""NodeTopology: what a node's agent publishes."""

from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from corepin.api.annotations import QoSClass
from corepin.api.base import API_VERSION, CPUList, Model, Object, Open
from corepin.api.policy import Policy
from corepin.topology import CPUSet
from corepin.topology.core_types import Tier

Enforcement = Literal["nri", "cgroup", "none"]
Exclusivity = Literal["kernel", "agent"]
SharePoolState = Literal["unknown", "idle", "cooling", "overloaded"]


class CoreType(Model):
    name: str
    """From sysfs (core, atom, lowpower), or by capacity (big, mid, little)."""
    cpus: CPUList
    """Its online CPUs."""
    tier: Open[Tier]
    """What the core-type annotation may call it, besides its name."""


class Attribute(Model):
    name: str
    """cpu_NAME for each core type."""
    value: str
    """Its CPUs."""


class Cost(Model):
    name: str
    """The other zone."""
    value: int
    """The firmware's distance to it; 10 is local."""


class Resource(Model):
    name: str
    """cpu, memory, hugepages-SIZE, a device plugin's resource, a DRA driver, or corepin.dev/cpu-TYPE."""
    capacity: str
    """The zone's total amount."""
    allocatable: str
    """The capacity less reserved CPUs, or less the memory set aside as hugepages."""
    available: str
    """The allocatable less what pinned containers hold and the hugepages that others use, or less the
    devices in use."""
    mapped: str | None = None
    """For hugepages, how much the kernel has handed out, if any."""


class Device(Model):
    resource: str
    """Its DRA driver, or its device plugin's resource."""
    name: str
    """Its name or ID there."""
    pool: str | None = None
    """Its DRA pool."""
    zones: CPUList | None = None
    """The zones that it is attached to, if they are known."""
    available: bool = False
    """Another claim can have it."""
    used_by: list[str] | None = None
    """NAMESPACE/POD/CONTAINER of each container that has it."""


class Zone(Model):
    name: str
    """node-ID."""
    id: int
    """The kernel's id of the NUMA node."""
    cpus: CPUList = Field(default_factory=CPUSet)
    """Its online CPUs."""
    costs: list[Cost] = Field(default=[])
    """Distances to every zone."""
    resources: list[Resource] = Field(default=[])
    """Its resources, and how much of each is left."""


class PoolRequest(Model):
    core_type: str | None = None
    """The core type that the containers ask for. Without it, this is the whole shared pool."""
    millicpus: int
    """What they request together, in thousandths of a CPU."""


class Pools(Model):
    reserved: CPUList = Field(default_factory=CPUSet)
    """Never given to one container."""
    shared: CPUList = Field(default_factory=CPUSet)
    """Where LS containers run."""
    best_effort: CPUList = Field(default_factory=CPUSet)
    """Where BE containers run."""
    requests: list[PoolRequest] | None = None
    """What the shared pool must keep. The whole pool's entry is left out while the pool has every CPU that
    isn't pinned and nobody waits, because the scheduler then protects it."""


class Kubelet(Model):
    cpu_manager_policy: str = ""
    """Its CPU manager's policy. Empty if that can't be read."""
    reserved_cpus: CPUList = Field(default_factory=CPUSet)
    """The CPUs that it reserves, where it names any."""
    reserved_count: int = 0
    """The Node's CPU capacity less its allocatable, rounded up."""


class ContainerStatus(Model):
    namespace: str
    """The pod's namespace."""
    pod: str
    """The pod's name."""
    uid: str = ""
    """The UID by which the runtime knows the pod."""
    container: str
    """The container's name."""


class Assignment(ContainerStatus):
    qos_class: Open[QoSClass]
    """LSE or LSR."""
    cpus: CPUList
    """Its CPUs. Those that an init container uses first are listed under that one until it has finished."""
    idle: CPUList | None = None
    """With smt: idle, those of its CPUs that it holds and doesn't run on."""
    later: dict[str, CPUList] | None = None
    """For an init container, the containers of its pod that take some of these CPUs next, with those CPUs."""
    memory_zones: CPUList | None = None
    """The zones that its memory is bound to, if it is."""
    started_unpinned: bool | None = None
    """True if it has a class label or a hard demand, and began to run before it was pinned."""
    tuning: dict[str, str] | None = None
    """The tuning annotations that are in force for it, as read back from the kernel."""


class Waiting(ContainerStatus):
    reason: str
    """What was asked, what is free, and which hard demand can't be met."""
    refused: bool = False
    """It is kept from starting. Otherwise it runs in a pool meanwhile."""


class Condition(Model):
    type: Open[Literal["Ready", "Enforcing", "Degraded"]]
    """Ready: the status is current. Enforcing: containers are placed. Degraded: something needs repair."""
    status: Open[Literal["True", "False"]]
    """Whether it holds."""
    reason: str
    """The cause, in one word."""
    message: str
    """The cause and the remedy."""
    last_transition_time: Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})] | None = (
        None
    )
    """When the status last changed."""


class TuningSupport(Model):
    mounted: bool = False
    """The agent can reach the host's files for tuning."""
    nohz_full: CPUList = Field(default_factory=CPUSet)
    """CPUs whose timer tick stops while they run one task."""
    rcu_nocbs: CPUList = Field(default_factory=CPUSet)
    """CPUs whose RCU callbacks run elsewhere."""
    managed_irq: CPUList = Field(default_factory=CPUSet)
    """CPUs that the boot argument isolcpus=managed_irq names."""


class Summary(Model):
    cpus: int = 0
    """Online CPUs."""
    sockets: int = 0
    """Sockets."""
    zones: int = 0
    """NUMA zones."""
    core_types: str = "-"
    """Each core type with its count of CPUs."""
    free: int = 0
    """CPUs that could still be given to one container."""
    pinned: int = 0
    """CPUs that containers hold."""


class Status(Model):
    """The node's CPUs and who holds them. CPU sets are kernel cpulists."""

    cpus: CPUList
    """Online CPUs."""
    offline: CPUList = Field(default_factory=CPUSet)
    """CPUs that are present and offline."""
    isolated: CPUList = Field(default_factory=CPUSet)
    """CPUs named by the kernel's isolcpus."""
    fenced: CPUList = Field(default_factory=CPUSet)
    """Online CPUs that the host keeps all pods off."""
    sockets: list[CPUList]
    """The CPUs of each socket."""
    caches: list[CPUList]
    """The CPUs of each last-level cache."""
    cores: list[CPUList]
    """The threads of each core."""
    core_types: list[CoreType] = Field(default=[])
    """On a hybrid CPU, fastest first."""
    attributes: list[Attribute] = Field(default=[])
    """The core types, under the names that Node Feature Discovery uses."""
    zones: list[Zone]
    """Every NUMA node, by id. Each CPU is in exactly one."""
    devices: list[Device] | None = None
    """DRA devices in the order of their ResourceSlices, and the device plugins' devices that are in use. At
    most 512 are listed."""
    pools: Pools = Field(default_factory=Pools)
    """The CPUs that no container holds."""
    assignments: list[Assignment] = Field(default=[])
    """Containers that hold CPUs of their own. Under the kubelet's static policy, those that the
    kubelet pinned."""
    waiting: list[Waiting] = Field(default=[])
    """Containers whose request doesn't fit, oldest first."""
    waiting_omitted: int | None = None
    """How many younger containers are left out of waiting, to keep the object small. Absent if none are."""
    enforcement: Open[Enforcement] = "none"
    """How containers are placed now."""
    exclusivity: Open[Exclusivity] | None = None
    """What keeps other tasks off LSE containers' CPUs. kernel: cpuset partitions, with or without the agent.
    agent: plain cpusets. The Enforcing condition says why. It is absent while nothing is enforced."""
    tuning: TuningSupport | None = None
    """What the chart and the kernel's boot arguments provide, while the policy enables tuning."""
    kubelet: Kubelet | None = None
    """The kubelet's settings that affect pinning."""
    policy: Policy = Field(default_factory=Policy)
    """The policy in force."""
    share_pool: Open[SharePoolState] | None = None
    """How busy the shared CPUs are, while burst is enabled. Quotas are raised only while they are idle."""
    cgroup_version: int | None = None
    """1 or 2."""
    summary: Summary = Field(default_factory=Summary)
    """The columns of `kubectl get`."""
    conditions: list[Condition] = Field(
        default=[],
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    """Ready, Enforcing and Degraded."""
    agent_pod: str | None = None
    """NAMESPACE/NAME of the agent. There is no heartbeat: the status is stale while that Pod is not Ready."""

    def holds(self, condition: str) -> bool:
        return any(c.type == condition and c.status == "True" for c in self.conditions)


def zone_name(node_id: int) -> str:
    return f"node-{node_id}"


def node_topology(name: str, status: Status) -> Object:
    return {
        "apiVersion": API_VERSION,
        "kind": "NodeTopology",
        "metadata": {"name": name},
        "status": status.dump(),
    }
