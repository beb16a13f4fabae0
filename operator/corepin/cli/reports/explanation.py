"""Explains a pod, or a workload's pods, and what would place them better."""

from collections.abc import Iterator

from pydantic import Field

from corepin.allocator import alignment
from corepin.api.annotations import QoSClass
from corepin.api.base import Model, Object
from corepin.api.manifest import read_pod
from corepin.api.node_topology import Status
from corepin.cli.inputs.cluster import Cluster
from corepin.cli.inputs.events import PodEvent, pinning_events
from corepin.cli.inputs.live_targets import live_target
from corepin.cli.inputs.status import agent_stopped, troubles
from corepin.cli.inputs.target import Target
from corepin.cli.inputs.workloads import Found
from corepin.cli.reports.container_explanation import ContainerExplanation, explain_container, with_unpinned
from corepin.cli.reports.remedies import fitting_nodes, remedies
from corepin.cli.reports.rollout import rollout_advice
from corepin.kube.agents import is_ready
from corepin.planner.classes import ClassifiedPod, classify
from corepin.planner.device_status import with_listed_devices
from corepin.planner.eligibility import under
from corepin.planner.plan import notices
from corepin.planner.repack import better_places
from corepin.planner.status import topology_of

MOST_PODS = 10


class Explanation(Model):
    namespace: str
    pod: str
    node: str | None
    qos_class: QoSClass
    class_from: str
    containers: list[ContainerExplanation]
    warnings: list[str]
    events: list[PodEvent]
    fits_on: list[str] | None = None  # for a pod that has no node yet, or that waits
    rollout: str | None  # why its Deployment's update may hang
    agent_pod: str | None = Field(default=None, exclude=True)  # the agent to ask, if there is use to measure


class WorkloadExplanation(Model):
    workload: str
    pods: list[Explanation]
    omitted: int
    warnings: list[str]


def explain_workload(cluster: Cluster, found: Found) -> WorkloadExplanation:
    """The pods that are not ready come first."""
    shown = sorted(found.pods, key=is_ready)[:MOST_PODS]
    return WorkloadExplanation(
        workload=found.workload,
        pods=_explain_pods(cluster, shown),
        omitted=len(found.pods) - len(shown),
        warnings=list(found.warnings),
    )


def explain_pod(cluster: Cluster, manifest: Object) -> Explanation:
    return _explain_pods(cluster, [manifest])[0]


def _explain_pods(cluster: Cluster, manifests: list[Object]) -> list[Explanation]:
    """The NodeTopologies are read once, however many of the pods need a node."""
    found = [_explain(cluster, manifest) for manifest in manifests]
    fitting = fitting_nodes(cluster.each_status(), [unplaced for _, unplaced in found if unplaced])
    return [
        explained.model_copy(update={"fits_on": fitting[unplaced.pod.uid]}) if unplaced else explained
        for explained, unplaced in found
    ]


def _explain(cluster: Cluster, manifest: Object) -> tuple[Explanation, ClassifiedPod | None]:
    """Also returns the pod, if it needs a node."""
    classified = classify(pod := read_pod(manifest))
    node = manifest["spec"].get("nodeName")
    status = cluster.status(node) if node else None
    conditions, agent_pod = manifest["status"].get("conditions", []), None
    if node and status:
        classified = under(status.policy, classify(with_listed_devices(pod, status)))
        warnings = [notice.message for notice in notices(topology_of(status), status.policy, classified)]
        warnings += [
            f"The kubelet has not admitted its resize: {c.get('message') or c.get('reason')}"
            for c in conditions
            if (c["type"], c["status"]) == ("PodResizePending", "True")
        ]
        warnings += [*(stale := cluster.stale({node: status})).values(), *troubles(status)]
        if not (stale or agent_stopped(status)) and any(container.running for container in pod.containers):
            agent_pod = status.agent_pod
    else:
        warnings = [notice.message for notice in classified.notices]
        warnings += [f"The scheduler says: {c['message']}" for c in conditions if c.get("message")]
    events = pinning_events(cluster, pod) if node else []
    containers = [
        with_unpinned(explain_container(classified, request, status), classified, request, events)
        for request in classified.requests
    ]
    if node and status and any(_could_be_better(c, status) for c in containers):
        containers = list(_with_advice(live_target(cluster, node, status), classified, containers))
    needs_node = (not node and not pod.ended) or any(explained.waiting for explained in containers)
    explanation = Explanation(
        namespace=pod.namespace,
        pod=pod.name,
        node=node,
        qos_class=classified.qos,
        class_from=f"the label {classified.label}"
        if classified.label
        else f"its Kubernetes QoS class, {pod.qos}",
        containers=containers,
        warnings=warnings,
        events=events,
        rollout=rollout_advice(cluster, manifest) if needs_node and classified.exclusive else None,
        agent_pod=agent_pod,
    )
    return explanation, classified if needs_node else None


def _could_be_better(explained: ContainerExplanation, status: Status) -> bool:
    if explained.waiting:
        return True
    return bool(explained.alignment) and alignment(topology_of(status), explained.held).is_spread


def _with_advice(
    target: Target, classified: ClassifiedPod, containers: list[ContainerExplanation]
) -> Iterator[ContainerExplanation]:
    empty, pinning = target.empty(target.status.policy), target.status.policy.spec.pinning
    places = (
        better_places(empty, target.plan(empty, [classified.pod])) if target.status.holds("Enforcing") else {}
    )
    for request, explained in zip(classified.requests, containers, strict=True):
        advice: dict[str, object] = {}
        if explained.waiting:
            advice = {"remedies": list(remedies(target, classified.pod, request))}
        elif request.key in places:
            remedy = f"delete the pod, or set pinning.repack in {target.status.policy}"
            if pinning and pinning.repack:
                remedy = "pinning.repack moves it soon, unless it has moved once already"
            advice = {"better_place": places[request.key].cpus, "better_place_remedy": remedy}
        yield explained.model_copy(update=advice)
