"""The pods, policies and saved NodeTopologies in people's files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import NamedTuple

from pydantic import Field, ValidationError

from corepin.api.base import API_VERSION, GROUP, Model, Object, describe, quote
from corepin.api.dra import API_VERSION as DRA_VERSION
from corepin.api.manifest import Many, Metadata, OrEmpty, read_pod
from corepin.api.misplaced import misplaced_keys
from corepin.api.node_topology import Status
from corepin.api.pod import Pod
from corepin.api.policy import PolicySpec
from corepin.cli.inputs import claims
from corepin.cli.inputs.documents import read_documents
from corepin.cli.inputs.skipped import Skipped
from corepin.cli.inputs.status import read_status
from corepin.cli.inputs.validation import field_faults, metadata_faults, pod_faults
from corepin.cli.terminal import Failure

# These limits are for all files together, and count each replica. They bound the planner's work.
LIMITS = {"pods": 2000, "containers": 10_000, "corepin annotations and requested resources": 100_000}
_KINDS = {
    **dict.fromkeys(("Pod", "ReplicationController"), "v1"),
    **dict.fromkeys(("Deployment", "StatefulSet", "ReplicaSet", "DaemonSet"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
    **dict.fromkeys(("CPUPolicy", "NodeTopology"), API_VERSION),
}


class _Header(Model):
    kind: str
    api_version: str
    metadata: OrEmpty[Metadata] = Field(default_factory=Metadata)


class _List(Model):
    items: Many[Object] = Field(default_factory=list)


class _WorkloadSpec(Model):
    template: Object
    replicas: int | None = Field(default=None, ge=0)
    parallelism: int | None = Field(default=None, ge=0)
    completions: int | None = Field(default=None, ge=0)

    @property
    def at_once(self) -> int:
        wanted = next(number for number in (self.replicas, self.parallelism, 1) if number is not None)
        return wanted if self.completions is None else min(wanted, self.completions)


class _Workload(Model):
    spec: _WorkloadSpec


class _CronJobSpec(Model):
    job_template: _Workload


class _CronJob(Model):
    spec: _CronJobSpec


class _CPUPolicy(Model):
    spec: OrEmpty[PolicySpec] = Field(default_factory=PolicySpec)


class _Replicas(NamedTuple):
    pod: Pod  # with the name and the namespace of the object that makes them
    number: int | None  # None for a Pod
    separator: str

    def sizes(self) -> dict[str, int]:
        """Returns what these pods count against each of LIMITS."""
        pod, number = self.pod, 1 if self.number is None else self.number
        details = len(pod.labels) + len(pod.annotations) + len(pod.claims)
        details += sum(len(c.memory) + len(c.devices) + len(c.claims) for c in pod.containers)
        return dict(zip(LIMITS, (number, number * len(pod.containers), number * details), strict=True))

    def names(self) -> list[str]:
        name = self.pod.name
        return [name] if self.number is None else [f"{name}{self.separator}{n}" for n in range(self.number)]


@dataclass
class Manifests:
    """Collects the files' objects. An object replaces an earlier one of the same kind and name."""

    policies: dict[str, Object] = field(default_factory=dict)  # each one's spec
    nodes: dict[str, Status] = field(default_factory=dict)
    dra: claims.DRAObjects = field(default_factory=claims.DRAObjects)
    skipped: Skipped = field(default_factory=Skipped)
    misplaced: list[str] = field(default_factory=list)
    _pods: dict[str, _Replicas] = field(default_factory=dict)  # by the object that makes them
    _sizes: Counter[str] = field(default_factory=Counter)

    @classmethod
    def read(cls, paths: Iterable[str]) -> Manifests:
        manifests = cls()
        for where, document in read_documents(paths):
            manifests._add(f"{where}: ", document)
        return manifests

    @property
    def has_workloads(self) -> bool:
        return bool(self._pods)

    def pods(self, namespace: str) -> list[Pod]:
        """Returns the pods in the files' order. `namespace` is the default namespace."""
        named = ((key, own.pod, name) for key, own in self._pods.items() for name in own.names())
        return [
            replace(pod, uid=f"{key}/{name}", object_uid=key, namespace=pod.namespace or namespace, name=name)
            for key, pod, name in named
        ]

    def _add(self, where: str, document: object) -> None:
        """Adds one object. `where` is the prefix of error messages."""
        if not isinstance(document, dict):
            raise Failure(f"{where}expected a Kubernetes object, with apiVersion and kind")
        try:
            header = _Header.model_validate(document)
            kind, name = header.kind, header.metadata.name
            if kind != "NodeTopology" and _KINDS.get(kind) == header.api_version:
                _refuse_faults(where, metadata_faults(header.metadata))
            if kind.endswith("List") and "items" in document:
                # The API server leaves the kind out of the items of a PodList.
                implied = {"apiVersion": header.api_version, "kind": kind.removesuffix("List") or None}
                for position, item in enumerate(_List.model_validate(document).items):
                    self._add(f"{where}items[{position}].", implied | item)
            elif kind in claims.KINDS and header.api_version == DRA_VERSION:
                self.dra.add(kind, header.metadata.namespace or "", name, document)
            elif _KINDS.get(kind) != header.api_version:
                _refuse_mistyped_kind(where, header)
                self.skipped.add(header.api_version, kind, name, document)
            elif kind == "CPUPolicy":
                self.policies[name or "unnamed"] = _CPUPolicy.model_validate(document).spec.dump()
            elif kind == "NodeTopology":
                self.nodes[name] = read_status(document, where)
            elif kind == "Pod":
                self._add_pods(where, header, document, None)
            elif kind == "CronJob":
                spec = _CronJob.model_validate(document).spec.job_template.spec
                job = document["spec"].get("jobTemplate", {}).get("spec", {})
                _refuse_faults(where, field_faults("spec.jobTemplate.spec.", "workload", job))
                self._add_pods(f"{where}spec.jobTemplate.spec.template.", header, spec.template, spec.at_once)
            else:
                spec = _Workload.model_validate(document).spec
                _refuse_faults(where, field_faults("spec.", "workload", document["spec"]))
                self._add_pods(f"{where}spec.template.", header, spec.template, spec.at_once)
        except ValidationError as error:
            raise Failure(f"{where}{describe(error)}") from None

    def _add_pods(self, where: str, owner: _Header, template: Object, replicas: int | None) -> None:
        pod = _as_written(where, template)
        metadata = owner.metadata
        name = metadata.name or f"{metadata.generate_name or 'unnamed-'}{len(self._pods)}"
        key = f"{owner.kind}/{metadata.namespace}/{name}"
        document, namespace = where.rpartition(": ")[0], metadata.namespace or ""
        # Only a StatefulSet's pod names are predictable. Other names get a #, so they match no real pod.
        separator = "-" if owner.kind == "StatefulSet" else "#"
        if replicas is not None:
            own = metadata.model_dump(include={"labels", "annotations"})
            self.misplaced += misplaced_keys(f"{owner.kind} {name}", own, template.get("metadata") or {})
        if key in self._pods:
            self._sizes.subtract(self._pods[key].sizes())
        self._pods[key] = _Replicas(replace(pod, namespace=namespace, name=name), replicas, separator)
        self._sizes.update(self._pods[key].sizes())
        for what, most in LIMITS.items():
            if self._sizes[what] > most:
                raise Failure(f"{document}: the files hold more than {most} {what}")


def _refuse_faults(where: str, faults: Iterator[str]) -> None:
    if fault := next(faults, None):
        raise Failure(f"{where}{fault}")


def _refuse_mistyped_kind(where: str, header: _Header) -> None:
    """Refuses a kind such as `deployment`, because `plan` would skip it and report that all fits.

    Other projects' API groups are exempt, because they have their own kinds with names such as Job.
    """
    group, kinds = header.api_version.partition("/")[0], {kind.lower(): kind for kind in _KINDS}
    if group != GROUP and "." in group:
        return
    for close in get_close_matches(header.kind[:64].lower(), kinds, 1, cutoff=0 if group == GROUP else 0.8):
        written = f"{quote(header.kind)} in {quote(header.api_version)}"
        raise Failure(f"{where}kind: there is no {written}; is it {kinds[close]} in {_KINDS[kinds[close]]}?")


def _as_written(where: str, template: Object) -> Pod:
    """Reads a pod without its status, which would override an edited spec. Only `ended` is kept."""
    try:
        _refuse_faults(where, pod_faults(template | {"status": None}))
        pod = read_pod(template | {"status": None})
        ended = bool(template.get("status")) and read_pod(template).ended
    except ValidationError as error:
        raise Failure(f"{where}{describe(error)}") from None
    return replace(pod, ended=ended)
