"""The pods, policies and saved NodeTopologies in people's files."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from pydantic import Field, ValidationError

from corepin.api.base import API_VERSION, GROUP, Model, Object, describe, quote
from corepin.api.manifest import Many, Metadata, OrEmpty, read_pod
from corepin.api.node_topology import Status
from corepin.api.pod import Pod
from corepin.api.policy import PolicySpec
from corepin.cli.sources.documents import read_documents
from corepin.cli.sources.status import read_status
from corepin.cli.terminal import Failure

MOST_PODS = 2000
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


@dataclass
class Manifests:
    """As with `kubectl apply`, an object replaces an earlier one of its kind and name."""

    policies: dict[str, Object] = field(default_factory=dict)  # each one's spec
    nodes: dict[str, Status] = field(default_factory=dict)
    ignored: Counter[str] = field(default_factory=Counter)  # by kind
    _pods: dict[str, list[Pod]] = field(default_factory=dict)  # by the object that makes them
    _pod_count: int = 0

    @classmethod
    def read(cls, paths: Iterable[str]) -> "Manifests":
        manifests = cls()
        for path in paths:
            for where, document in read_documents(path):
                manifests._add(f"{where}: ", document)
        return manifests

    @property
    def has_workloads(self) -> bool:
        return bool(self._pods)

    def pods(self, namespace: str) -> list[Pod]:
        """In the files' order. `namespace` is for those that name none."""
        every = (pod for pods in self._pods.values() for pod in pods)
        return [pod if pod.namespace else replace(pod, namespace=namespace) for pod in every]

    def _add(self, where: str, document: object) -> None:
        """`where` is what a field's path is put after."""
        if not isinstance(document, dict):
            raise Failure(f"{where}expected a Kubernetes object, with apiVersion and kind")
        try:
            header = _Header.model_validate(document)
            kind, name = header.kind, header.metadata.name
            if kind.endswith("List") and "items" in document:
                # The API server leaves the kind out of the items of a PodList.
                implied = {"apiVersion": header.api_version, "kind": kind.removesuffix("List") or None}
                for position, item in enumerate(_List.model_validate(document).items):
                    self._add(f"{where}items[{position}].", implied | item)
            elif _KINDS.get(kind) != header.api_version:
                _refuse_a_slip(where, header)
                self.ignored[f"{kind} ({header.api_version})"] += 1
            elif kind == "CPUPolicy":
                self.policies[name or "unnamed"] = _CPUPolicy.model_validate(document).spec.dump()
            elif kind == "NodeTopology":
                self.nodes[name] = read_status(document, where)
            elif kind == "Pod":
                self._add_pods(where, header, document, None)
            elif kind == "CronJob":
                spec = _CronJob.model_validate(document).spec.job_template.spec
                self._add_pods(f"{where}spec.jobTemplate.spec.template.", header, spec.template, spec.at_once)
            else:
                spec = _Workload.model_validate(document).spec
                self._add_pods(f"{where}spec.template.", header, spec.template, spec.at_once)
        except ValidationError as error:
            raise Failure(f"{where}{describe(error)}") from None

    def _add_pods(self, where: str, owner: _Header, template: Object, replicas: int | None) -> None:
        pod = _as_written(where, template)
        metadata = owner.metadata
        name = metadata.name or f"{metadata.generate_name or 'unnamed-'}{len(self._pods)}"
        key = f"{owner.kind}/{metadata.namespace}/{name}"
        self._pod_count += (1 if replicas is None else replicas) - len(self._pods.get(key, ()))
        if self._pod_count > MOST_PODS:
            raise Failure(f"{where.rpartition(': ')[0]}: the files hold more than {MOST_PODS} pods")
        # Only a StatefulSet's pods have names that can be foretold; no real pod's name has a #.
        joint = "-" if owner.kind == "StatefulSet" else "#"
        names = [name] if replicas is None else [f"{name}{joint}{number}" for number in range(replicas)]
        namespace = metadata.namespace or ""
        self._pods[key] = [
            replace(pod, uid=f"{key}/{each}", object_uid=key, namespace=namespace, name=each)
            for each in names
        ]


def _refuse_a_slip(where: str, header: _Header) -> None:
    """To skip `kind: deployment` would answer that all fits. Others' groups have Jobs of their own."""
    group, kinds = header.api_version.partition("/")[0], {kind.lower(): kind for kind in _KINDS}
    if group != GROUP and "." in group:
        return
    for close in get_close_matches(header.kind.lower(), kinds, 1, cutoff=0 if group == GROUP else 0.8):
        written = f"{quote(header.kind)} in {quote(header.api_version)}"
        raise Failure(f"{where}kind: there is no {written}; is it {kinds[close]} in {_KINDS[kinds[close]]}?")


def _as_written(where: str, template: Object) -> Pod:
    """A saved pod's status would override an edit to its spec, so only whether it has ended counts."""
    try:
        pod = read_pod(template | {"status": None})
        ended = bool(template.get("status")) and read_pod(template).ended
    except ValidationError as error:
        raise Failure(f"{where}{describe(error)}") from None
    return replace(pod, ended=ended)
