"""Reading a Kubernetes Pod, as the API server stores it or as someone wrote it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from corepin.api.annotations import relevant
from corepin.api.base import Model, Object, quote
from corepin.api.pod import ClaimReference, Container, KubernetesQoS, Pod, Role
from corepin.api.quantity import is_memory, millis

MIRROR_OF = "kubernetes.io/config.mirror"
EXTENDED_ALIAS = "(extended resources)"  # No entry of resourceClaims can have this name.
# In YAML, a key with nothing after it is null.
type Many[T] = Annotated[list[T], BeforeValidator(lambda value: [] if value is None else value)]
type OrEmpty[T] = Annotated[T, BeforeValidator(lambda value: {} if value is None else value)]
Amount = Annotated[int, PlainValidator(lambda value: 0 if value is None else millis(value))]  # in thousandths
Amounts = OrEmpty[dict[str, Amount]]


class Claim(Model):
    """An entry in any of the lists by which a pod or a container refers to ResourceClaims."""

    name: str
    request: str | None = None
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class ExtendedClaim(Model):
    """The claim that the scheduler makes when DRA serves a container's extended resources."""

    resource_claim_name: str
    request_mappings: Many[dict[str, str]] = Field(default_factory=list)


class Resources(Model):
    requests: Amounts = Field(default_factory=dict)
    limits: Amounts = Field(default_factory=dict)
    claims: tuple[Claim, ...] | None = None

    @property
    def asked(self) -> dict[str, int]:
        """The requests, which default to the limits."""
        return self.limits | self.requests

    def request(self, resource: str) -> int:
        return self.requests.get(resource, self.limits.get(resource, 0))


class ContainerSpec(Model):
    name: str
    resources: OrEmpty[Resources] = Field(default_factory=Resources)
    restart_policy: str | None = None


class ContainerStatus(Model):
    name: str
    container_id: str = Field(default="", alias="containerID")
    state: OrEmpty[Object] = Field(default_factory=dict)
    resources: Resources | None = None
    allocated_resources: Amounts = Field(default_factory=dict)


class Metadata(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = ""
    generate_name: str = ""
    namespace: str | None = None
    uid: str = ""
    creation_timestamp: object = None
    deletion_timestamp: object = None
    labels: OrEmpty[dict[str, str]] = Field(default_factory=dict)
    annotations: OrEmpty[dict[str, str]] = Field(default_factory=dict)


class Spec(Model):
    containers: list[ContainerSpec] = Field(min_length=1)
    init_containers: Many[ContainerSpec] = Field(default_factory=list)
    ephemeral_containers: Many[ContainerSpec] = Field(default_factory=list)
    resources: Resources | None = None
    overhead: Amounts = Field(default_factory=dict)
    runtime_class_name: str | None = None
    priority_class_name: str | None = None
    restart_policy: str | None = None
    resource_claims: tuple[Claim, ...] | None = None

    @model_validator(mode="after")
    def _names_are_unique(self) -> Self:
        containers = (*self.init_containers, *self.containers, *self.ephemeral_containers)
        [(name, uses)] = Counter(container.name for container in containers).most_common(1)
        if uses > 1:
            raise ValueError(f"{uses} containers are named {quote(name)}")
        return self

    def roles(self) -> list[tuple[ContainerSpec, Role]]:
        """The containers in the order in which they start."""
        return [
            *((c, "sidecar" if c.restart_policy == "Always" else "init") for c in self.init_containers),
            *((c, "app") for c in self.containers),
            *((c, "ephemeral") for c in self.ephemeral_containers),
        ]

    def total(self, resource: str) -> int:
        """What the containers together request of a resource."""
        return peak((role, c.resources.request(resource)) for c, role in self.roles())

    def pod_level(self) -> Resources:
        """The pod's own resources, with the defaults that the API server fills in."""
        own = self.resources or Resources()
        if not own.asked:
            return own
        used = {name for container, _ in self.roles() for name in container.resources.asked}
        pages = {name for name in used - own.asked.keys() if name.startswith("hugepages-")}
        if not (limits := own.limits | {name: self.total(name) for name in pages}):
            return own
        totals = {name: self.total(name) for name in used & {"cpu", "memory"}}
        return Resources.model_construct(requests=limits | totals | own.requests, limits=limits)


class Status(Model):
    phase: str = ""
    qos_class: KubernetesQoS | None = None
    conditions: Many[Object] = Field(default_factory=list)
    container_statuses: Many[ContainerStatus] = Field(default_factory=list)
    init_container_statuses: Many[ContainerStatus] = Field(default_factory=list)
    ephemeral_container_statuses: Many[ContainerStatus] = Field(default_factory=list)
    resource_claim_statuses: tuple[Claim, ...] | None = None
    extended_resource_claim_status: ExtendedClaim | None = None


class Manifest(Model):
    metadata: OrEmpty[Metadata] = Field(default_factory=Metadata)
    spec: Spec
    status: OrEmpty[Status] = Field(default_factory=Status)


def read_pod(manifest: Mapping[str, object]) -> Pod:
    """Reads a Pod. Raises pydantic's ValidationError, which `corepin.api.base.describe` formats."""
    pod = Manifest.model_validate(manifest)
    metadata, spec = pod.metadata, pod.spec
    namespace, name = metadata.namespace or "default", metadata.name or metadata.generate_name
    mirrored = metadata.annotations.get(MIRROR_OF)
    return Pod(
        uid=mirrored or metadata.uid or f"{namespace}/{name}",
        namespace=namespace,
        name=name,
        qos=pod.status.qos_class or _qos(spec),
        containers=tuple(_containers(spec, pod.status)),
        labels=relevant(metadata.labels),
        annotations=relevant(metadata.annotations),
        created=_timestamp(metadata.creation_timestamp),
        limit=spec.resources.limits.get("cpu", 0) if spec.resources else 0,
        overhead=spec.overhead.get("cpu", 0),
        runtime=spec.runtime_class_name or "",
        critical=bool(mirrored) or spec.priority_class_name == "system-node-critical",
        ended=pod.status.phase in ("Succeeded", "Failed"),
        terminating=not mirrored and _is_terminating(pod),
        object_uid=metadata.uid,
        claims=tuple(_claims(spec, pod.status)),
    )


def _claims(spec: Spec, status: Status) -> Iterator[ClaimReference]:
    made = {claim.name: claim.resource_claim_name for claim in status.resource_claim_statuses or ()}
    for claim in spec.resource_claims or ():
        name = claim.resource_claim_name or made.get(claim.name)
        yield ClaimReference(claim.name, name or "", claim.resource_claim_template_name or "")
    if extended := status.extended_resource_claim_status:
        yield ClaimReference(EXTENDED_ALIAS, extended.resource_claim_name)


def _claims_of(container: ContainerSpec, status: Status) -> Iterator[tuple[str, str]]:
    yield from ((claim.name, claim.request or "") for claim in container.resources.claims or ())
    for mapping in extended.request_mappings if (extended := status.extended_resource_claim_status) else ():
        if mapping.get("containerName") == container.name:
            yield EXTENDED_ALIAS, mapping.get("requestName", "")


def _is_terminating(pod: Manifest) -> bool:
    """Whether the pod is deleted, is being evicted by the kubelet, or has only its sidecars left."""
    evicted = any(condition.get("reason") == "TerminationByKubelet" for condition in pod.status.conditions)
    exits = [status.state.get("terminated") for status in pod.status.container_statuses]
    restarts = pod.spec.restart_policy or "Always"
    done = all(ended and (restarts == "Never" or not ended.get("exitCode")) for ended in exits)
    return bool(pod.metadata.deletion_timestamp or evicted or (restarts != "Always" and exits and done))


def peak(amounts: Iterable[tuple[Role, int]]) -> int:
    """Returns the largest total that runs at once, for containers that start in this order."""
    running = most = 0
    for role, amount in amounts:
        most = max(most, running + amount)
        running += amount * (role != "init")
    return most


def _timestamp(value: object) -> str:
    if isinstance(value, datetime):  # YAML reads an unquoted timestamp as a datetime
        return f"{value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return str(value or "")


def _qos(spec: Spec) -> KubernetesQoS:
    """As in Kubernetes 1.34, pod-level resources alone decide, even if they are empty."""
    containers = [container.resources for container in (*spec.init_containers, *spec.containers)]
    pairs = [
        (resources.asked.get(name, 0), resources.limits.get(name, 0))
        for resources in ([spec.pod_level()] if spec.resources else containers)
        for name in ("cpu", "memory")
    ]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(request == limit > 0 for request, limit in pairs) else "Burstable"


def _containers(spec: Spec, pod: Status) -> Iterator[Container]:
    reported = (*pod.init_container_statuses, *pod.container_statuses, *pod.ephemeral_container_statuses)
    statuses = {status.name: status for status in reported}
    for container, role in spec.roles():
        status = statuses.get(container.name) or ContainerStatus(name=container.name)
        # During a resize, the spec may hold an amount that the kubelet has refused.
        actual = status.resources.requests if status.resources else {}
        admitted = container.resources.asked | actual | status.allocated_resources
        asked = {name: -(-amount // 1000) for name, amount in admitted.items() if amount}
        request, limit = _admitted_cpu(container.resources, status)
        wanted = container.resources.limits.get("cpu", 0)
        ended = status.state.get("terminated")
        yield Container(
            name=container.name,
            role=role,
            request=request,
            limit=limit,
            next_limit=wanted * (wanted != limit),
            memory={name: amount for name, amount in asked.items() if is_memory(name)},
            devices={name: amount for name, amount in asked.items() if "/" in name},
            claims=tuple(_claims_of(container, pod)),
            id=status.container_id.rpartition("/")[2],
            running="running" in status.state,
            finished=isinstance(ended, dict) and (role != "init" or ended.get("exitCode") == 0),
        )


def _admitted_cpu(spec: Resources, status: ContainerStatus) -> tuple[int, int]:
    """Returns the CPU request and limit that the kubelet admitted. During a resize, the spec differs."""
    request, limit = spec.asked.get("cpu", 0), spec.limits.get("cpu", 0)
    actual = status.resources or Resources()
    admitted = status.allocated_resources.get("cpu", actual.requests.get("cpu", request))
    if admitted == request:
        # A higher limit in the spec may be part of a resize that the kubelet refused for its memory.
        # A limit that equals the request is taken from the spec, because the kubelet derives the
        # status's limit from the CFS quota, and pinned containers have none.
        return request, limit if limit == request else min(limit, actual.limits.get("cpu", limit))
    was_equal = actual.requests.get("cpu", request) == actual.limits.get("cpu", limit)
    return admitted, admitted if was_equal else actual.limits.get("cpu", limit)
