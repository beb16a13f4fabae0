"""The fields that corepin reads from the objects of Dynamic Resource Allocation (DRA)."""

from pydantic import Field

from corepin.api.base import Model
from corepin.api.manifest import Many, Metadata, OrEmpty


class Pool(Model):
    name: str
    generation: int = 0


class SliceDevice(Model):
    name: str
    attributes: OrEmpty[dict[str, dict[str, object]]] = Field(default={})
    allow_multiple_allocations: bool | None = None


class SliceSpec(Model):
    driver: str
    pool: Pool
    node_name: str = ""
    devices: Many[SliceDevice] = Field(default=[])


class ResourceSlice(Model):
    metadata: OrEmpty[Metadata] = Field(default_factory=Metadata)
    spec: SliceSpec


class Choice(Model):
    device_class_name: str
    allocation_mode: str = "ExactCount"
    count: int = Field(default=1, ge=0)
    admin_access: bool | None = None


class Request(Model):
    name: str
    exactly: Choice | None = None
    first_available: Many[Choice] = Field(default=[])


class Result(Model):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None


class Devices(Model):
    requests: Many[Request] = Field(default=[])
    results: Many[Result] = Field(default=[])


class WithDevices(Model):
    """A claim's spec has the requests, and its allocation has the results."""

    devices: OrEmpty[Devices] = Field(default_factory=Devices)


class User(Model):
    uid: str


class ClaimStatus(Model):
    allocation: WithDevices | None = None
    reserved_for: Many[User] = Field(default=[])


class ResourceClaim(Model):
    spec: OrEmpty[WithDevices] = Field(default_factory=WithDevices)
    status: OrEmpty[ClaimStatus] = Field(default_factory=ClaimStatus)


class ResourceClaimTemplate(Model):
    spec: ResourceClaim
