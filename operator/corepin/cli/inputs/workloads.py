"""Finds the pods that a name such as `deploy/web` stands for."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from corepin.api.base import Object
from corepin.api.misplaced import misplaced_keys
from corepin.cli.inputs.cluster import Cluster
from corepin.cli.terminal import Failure
from corepin.kube.client import ApiError

_RESOURCES = {
    name: (group, f"{kind}s")
    for group, kind, short in (
        ("apps", "deployment", "deploy"),
        ("apps", "statefulset", "sts"),
        ("apps", "daemonset", "ds"),
        ("apps", "replicaset", "rs"),
        ("batch", "job", "job"),
    )
    for name in (short, kind, f"{kind}s", f"{kind}.{group}", f"{kind}s.{group}")
}
_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
_TEMPLATE_HASH = "pod-template-hash"


class Found(NamedTuple):
    pods: list[Object]
    workload: str = ""
    warnings: tuple[str, ...] = ()


def find_pods(cluster: Cluster, argument: str) -> Found:
    """A namespace can have a kind's name, such as `jobs`. Its pod then wins over a workload."""
    prefix, _, name = argument.partition("/")
    if prefix.lower() in ("po", "pod", "pods") and name:
        argument = name
    elif known := _RESOURCES.get(prefix.lower()):
        with suppress(ApiError):  # The user may have no rights in such a namespace.
            if pod := cluster.find(_pods_in(prefix), name):
                return Found([pod])
        group, plural = known
        path = f"/apis/{group}/v1/namespaces/{_escape(cluster.namespace)}/{plural}"
        if not (workload := cluster.find(path, name)):
            raise Failure(f'no {plural[:-1]} "{name}" in the namespace "{cluster.namespace}"')
        return _of_workload(cluster, workload)
    namespace, _, name = argument.rpartition("/")
    namespace = namespace or cluster.namespace
    if not (pod := cluster.find(_pods_in(namespace), name)):
        raise Failure(f'no pod "{name}" in the namespace "{namespace}"')
    return Found([pod])


def deployment_of(pod: Object) -> str | None:
    """A Deployment names its ReplicaSets after itself and their template's hash."""
    metadata = pod["metadata"]
    owners = [owner["name"] for owner in metadata.get("ownerReferences", []) if owner["kind"] == "ReplicaSet"]
    suffix = f"-{metadata.get('labels', {}).get(_TEMPLATE_HASH)}"
    return next((name.removesuffix(suffix) for name in owners if name.endswith(suffix)), None)


def other_revisions(cluster: Cluster, pod: Object) -> Iterator[Object]:
    """Yields the pods that the same Deployment made from another template."""
    if deployment := deployment_of(pod):
        metadata = pod["metadata"]
        selector = f"{_TEMPLATE_HASH},{_TEMPLATE_HASH}!={metadata['labels'][_TEMPLATE_HASH]}"
        others = cluster.items(_pods_in(metadata["namespace"]), labelSelector=selector)
        yield from (other for other in others if deployment_of(other) == deployment)


def _of_workload(cluster: Cluster, workload: Object) -> Found:
    selector, template = workload["spec"]["selector"], workload["spec"]["template"]
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    terms += (
        _OPERATORS[term["operator"]].format(term["key"], ",".join(term.get("values", [])))
        for term in selector.get("matchExpressions", [])
    )
    pods = cluster.items(_pods_in(cluster.namespace), labelSelector=",".join(terms))
    name = f"{workload['kind']} {workload['metadata']['name']}"
    return Found(pods, name, tuple(misplaced_keys(name, workload["metadata"], template.get("metadata", {}))))


def _pods_in(namespace: str) -> str:
    return f"/api/v1/namespaces/{_escape(namespace)}/pods"


def _escape(name: str) -> str:
    return quote(name, safe="")
