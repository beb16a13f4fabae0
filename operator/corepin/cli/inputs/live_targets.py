"""Reads the nodes of a cluster as targets to plan on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from corepin.api.base import Object
from corepin.api.manifest import read_pod
from corepin.api.node_topology import Status
from corepin.api.pod import Pod
from corepin.cli.inputs.cluster import Cluster
from corepin.cli.inputs.target import Target
from corepin.kube.client import CPU_POLICIES, ApiError

PODS, NODES = "/api/v1/pods", "/api/v1/nodes"


def live_target(cluster: Cluster, name: str, status: Status, for_new_policy: bool = False) -> Target:
    """Without a new policy, the user needs only the right to read NodeTopologies."""
    try:
        target = Target(
            name, status, [*map(read_pod, cluster.items(PODS, fieldSelector=f"spec.nodeName={name}"))]
        )
    except ApiError as error:
        if error.status != 403 or for_new_policy:
            raise
        return Target(name, status)
    if not for_new_policy:
        return target
    return replace(target, labels=_labels(cluster.get(NODES, name)), policies=_policies(cluster))


def live_targets(cluster: Cluster, statuses: Mapping[str, Status]) -> Iterator[Target]:
    """Lists each kind of object once, however many nodes there are."""
    pods: dict[str, list[Pod]] = defaultdict(list)
    for manifest in cluster.stream(PODS):
        if (name := manifest["spec"].get("nodeName")) in statuses:
            pods[name].append(read_pod(manifest))
    labels = {node["metadata"]["name"]: _labels(node) for node in cluster.stream(NODES)}
    policies = _policies(cluster)
    for name in sorted(statuses):
        yield Target(name, statuses[name], pods.pop(name, []), labels.get(name, {}), policies)


def _labels(node: Object) -> dict[str, str]:
    return dict(node["metadata"].get("labels", {}))


def _policies(cluster: Cluster) -> dict[str, Object]:
    return {policy["metadata"]["name"]: policy for policy in cluster.items(CPU_POLICIES)}
