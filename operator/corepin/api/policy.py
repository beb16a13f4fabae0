"""CPUPolicy: what an administrator decides for a node."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic_core import PydanticUseDefault

from corepin.allocator import CorePolicy, FillPolicy, NumaPolicy
from corepin.api.base import STORED, CPUList, Model, Object, describe

MemoryPolicy = Literal["free", "bind"]
BurstMode = Literal["none", "kernel", "quota", "auto"]
CPULIST_PATTERN = r"^[ ,]*([0-9]{1,5} *(- *[0-9]{1,5} *)?(,[ ,]*|$))*$"
_CPULIST_OR_CPU = {
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "pattern": CPULIST_PATTERN,
    "maxLength": 4096,
    "minimum": 0,
}


class PolicyError(Exception):
    """A policy can't be read, or can't apply to this node."""


class Settings(Model):
    """A model that people write. An unknown field is an error, except in `from_stored`."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _empty_is_unset(cls, fields: object) -> object:
        """As at the API server, `key:` with nothing after it takes the default."""
        if isinstance(fields, dict):
            return {key: value for key, value in fields.items() if value is not None}
        return fields

    @field_validator("*", mode="wrap")
    @classmethod
    def _newer_value_is_unset(
        cls, value: object, check: Callable[[object], object], info: ValidationInfo
    ) -> object:
        """An unknown enum value that was stored takes the default. With no default, it is kept as text."""
        try:
            return check(value)
        except ValidationError as error:
            if info.context != STORED or error.errors()[0]["type"] != "literal_error":
                raise
        if cls.model_fields[str(info.field_name)].is_required():
            return value
        raise PydanticUseDefault

    @model_serializer(mode="wrap")
    def _unset_is_left_out(self, serialize: Callable[[Self], Object]) -> Object:
        """Leaves out unset fields, because an older version of corepin may refuse them."""
        return {key: value for key, value in serialize(self).items() if value is not None}


class Requirement(Settings):
    model_config = ConfigDict(
        json_schema_extra={
            "x-kubernetes-validations": [
                {
                    "rule": "(self.operator in ['In', 'NotIn']) == (size(self.?values.orValue([])) > 0)",
                    "message": "In and NotIn need values; Exists and DoesNotExist take none",
                }
            ]
        }
    )

    key: str
    """A Node label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label is compared."""
    values: list[str] = Field(default=[])
    """For In and NotIn."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        listed, exists = labels.get(self.key) in self.values, self.key in labels
        results = {"In": listed, "NotIn": not listed, "Exists": exists, "DoesNotExist": not exists}
        return results.get(self.operator, False)  # a newer version's operator selects nothing


class Selector(Settings):
    match_labels: dict[str, str] = Field(default={})
    """Labels that the Node must have."""
    match_expressions: list[Requirement] = Field(default=[], max_length=64)
    """Requirements that the Node's labels must all meet."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


class Reserved(Settings):
    model_config = ConfigDict(
        json_schema_extra={
            "x-kubernetes-validations": [
                {"rule": "!(has(self.count) && has(self.cpus))", "message": "set count or cpus, not both"}
            ]
        }
    )

    count: int | None = Field(default=None, ge=0, le=8192)
    """Reserve the lowest this many CPUs, core by core. With neither count nor cpus, the kubelet's
    reservedSystemCPUs apply. Without those, it is the Node's CPU capacity less its allocatable, rounded up,
    and at least 1."""
    cpus: Annotated[CPUList, WithJsonSchema(_CPULIST_OR_CPU)] | None = None
    """Reserve exactly these CPUs, as in "0,48"."""
    strict: bool = False
    """Also keep the shared and best-effort pools off the reserved CPUs."""

    @model_validator(mode="after")
    def _one_way_only(self) -> Self:
        if self.count is not None and self.cpus is not None:
            raise ValueError("set count or cpus, not both")
        return self

    @property
    def explicit(self) -> bool:
        return self.count is not None or self.cpus is not None


class Isolated(Settings):
    manage: bool = False
    """Enforce on a node that has isolcpus. Pods there may be pinning themselves, so by default the agent
    stands down."""


class Placement(Settings):
    numa: NumaPolicy = "pack"
    """pack: the fewest and closest NUMA nodes. distribute: even shares. single: one node or nothing."""
    cores: CorePolicy = "pack"
    """pack: whole cores first. whole: whole cores or nothing. spread: one thread per core first."""
    memory: MemoryPolicy = "free"
    """free: cpuset.mems is left alone. bind: memory comes from the chosen nodes, where it must fit."""
    fill: FillPolicy | None = None
    """Which of equally good zones and caches is taken. pack, the default: the tightest, which keeps room for
    large containers. balance: the emptiest, which spreads replicas out."""


class Labels(Settings):
    hybrid: bool = False
    """On a hybrid CPU, label the Node with corepin.dev/hybrid and corepin.dev/core-type.NAME."""


class Burst(Settings):
    enabled: bool = False
    """Nothing bursts without this, whatever pods ask for."""
    mode: BurstMode = "auto"
    """For pods that don't say. kernel: set the cgroup's burst. quota: raise a throttled container's quota.
    auto: both. none: neither."""
    quota_percent: int = Field(default=300, ge=100, le=10_000)
    """The highest quota, as a percentage of the container's limit."""
    share_pool_threshold_percent: int = Field(default=50, ge=0, le=100)
    """The share pool is overloaded from this usage on, and raised quotas are taken back."""
    period_seconds: int | None = Field(default=None, ge=0, le=86_400)
    """How long a container may run at the highest quota before it must rest. Unlimited if unset."""


class Suppression(Settings):
    enabled: bool = False
    """Shrink the best-effort pool as the other classes get busy."""
    threshold_percent: int = Field(default=65, ge=0, le=100)
    """Best-effort pods get what the others leave of this share of the node's CPUs."""


class NodeResourceTopology(Settings):
    enabled: bool = False
    """Also publish a NodeResourceTopology (topology.node.k8s.io/v1alpha2). Its CRD must be installed."""


class Partitions(Settings):
    enabled: bool = True
    """Make each LSE container's CPUs a cpuset partition, where the kernel allows it. If this is false, plain
    cpusets keep others off those CPUs."""


class Tuning(Settings):
    enabled: bool = False
    """Act on the annotations interrupts, load-balancing, wake-latency and governor, and on CRI-O's."""
    namespaces: list[str] = Field(default=[])
    """Only pods in these namespaces are tuned. Empty means all."""


class Pinning(Settings):
    pods: Literal["guaranteed", "labelled"] = "guaranteed"
    """guaranteed: every container that qualifies. labelled: only those of pods with a class label."""
    namespaces: list[str] = Field(default=[])
    """Only pods in these namespaces are pinned. Empty means all."""
    min_shared: int = Field(default=1, ge=1, le=8192)
    """The CPUs that the shared pool keeps, even if its containers request fewer."""
    repack: bool = False
    """Move a container that spans extra zones or caches, once, when a better place is free. Containers with
    bound memory or tuning stay."""


class PolicySpec(Settings):
    """Of the policies that select a node, the one of highest priority applies whole."""

    node_selector: Selector = Field(default_factory=Selector)
    """A label selector for Nodes. Empty selects all."""
    priority: int = Field(default=0, ge=-(2**31), le=2**31 - 1)
    """The highest wins, then the first name."""
    enforcement: Literal["auto", "nri", "cgroup", "none"] = "auto"
    """auto: NRI where it answers, else cgroup. nri: only through NRI. cgroup: write cgroups once containers
    have started. none: undo every change, and only publish."""
    reserved: Reserved = Field(default_factory=Reserved)
    """CPUs that are never given to one container."""
    system_namespaces: list[str] = Field(default=["kube-system"])
    """Where pods labelled SYSTEM run on the reserved CPUs, if reserved.count or reserved.cpus is set."""
    isolated: Isolated = Field(default_factory=Isolated)
    """CPUs named by the kernel's isolcpus."""
    placement: Placement = Field(default_factory=Placement)
    """For pods that don't say. A change applies to containers placed from then on."""
    labels: Labels = Field(default_factory=Labels)
    """Labels on the Node."""
    burst: Burst = Field(default_factory=Burst)
    """CPU burst for LS and SYSTEM containers that have a limit."""
    suppression: Suppression = Field(default_factory=Suppression)
    """Best-effort suppression."""
    node_resource_topology: NodeResourceTopology = Field(default_factory=NodeResourceTopology)
    """For schedulers that read NodeResourceTopology."""
    pinning: Pinning | None = None
    """Which pods are pinned, and what is left for the others."""
    partitions: Partitions | None = None
    """cpuset partitions, through which the kernel keeps every other task off a pinned container's CPUs."""
    tuning: Tuning | None = None
    """Interrupts, load balancing and power settings for the CPUs of LSE containers that ask."""

    @property
    def tunes(self) -> bool:
        return bool(self.tuning and self.tuning.enabled)


class Policy(Model):
    name: str = ""
    """The CPUPolicy's name. Empty for the agent's fallback."""
    spec: PolicySpec = Field(default_factory=PolicySpec)
    """Its settings."""

    @classmethod
    def read(cls, name: str, spec: object, stored: bool = False) -> Self:
        """Reads a spec. Unknown fields are errors, unless the API server has `stored` the policy."""
        validate = PolicySpec.from_stored if stored else PolicySpec.model_validate
        try:
            return cls(name=name, spec=validate(spec or {}))
        except ValidationError as error:
            raise PolicyError(f"{cls(name=name)}: spec.{describe(error)}") from None

    def __str__(self) -> str:
        return f"CPUPolicy {self.name}" if self.name else "the fallback policy"


class _Selection(Settings):
    """The fields of a policy that decide whether it applies to a node."""

    node_selector: Selector = Field(default_factory=Selector)
    priority: Any = 0  # `Policy.read` reports a priority that is not a number


def select_policy(objects: Iterable[Object], node_labels: Mapping[str, str]) -> Policy | None:
    """Returns a node's CPUPolicy. Only that policy is validated, so a bad one affects no other node."""
    matching = []
    for policy in objects:
        name, spec = policy["metadata"]["name"], policy.get("spec") or {}
        try:
            selection = _Selection.from_stored(spec)
        except ValidationError:
            continue  # as elsewhere in Kubernetes, a selector that can't be read selects nothing
        if selection.node_selector.matches(node_labels):
            priority = selection.priority if isinstance(selection.priority, int) else 0
            matching.append((-priority, name, spec))
    if not matching:
        return None
    _, name, spec = min(matching, key=lambda match: match[:2])
    chosen = Policy.read(name, spec, stored=True)
    # The default is no safe guess here, because a newer mode may mean that no container is to be changed.
    if (mode := spec.get("enforcement")) not in (None, chosen.spec.enforcement):
        raise PolicyError(f"{chosen}: spec.enforcement: this version of corepin doesn't know {mode!r}")
    return chosen
