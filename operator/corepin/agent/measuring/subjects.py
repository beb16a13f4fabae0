"""Which containers are measured, and what the agent knows about them. Nothing here does I/O."""

from typing import NamedTuple

from corepin.agent.view import AgentView
from corepin.api import usage as api
from corepin.api.annotations import QoSClass
from corepin.api.base import GROUP, NO_CPUS, Object
from corepin.planner.burst import allowance
from corepin.planner.classes import ClassifiedPod, ContainerRequest
from corepin.planner.eligibility import exclusion
from corepin.planner.plan import Placement
from corepin.topology import CPUSet

MOST_CONTAINERS = 512  # This bounds the number of series, and the time that a reading takes.


class Subject(NamedTuple):
    classified: ClassifiedPod
    request: ContainerRequest
    placement: Placement | None  # A pool's container has none while the agent isn't enforcing.

    @property
    def qos(self) -> QoSClass:
        return self.placement.qos if self.placement else "BE" if self.request.qos == "BE" else "LS"

    @property
    def pinned(self) -> CPUSet:
        return self.placement.cpus if self.placement and self.placement.pinned else NO_CPUS


def running(view: AgentView) -> list[Subject]:
    """Pinned containers come first, and BE last. Of two pods with the same name, the newer counts."""
    plan, found = view.decision.plan, {}
    for classified in plan.pods:
        pod = classified.pod
        placements = {placement.request.key: placement for placement in plan.placements.get(pod.uid, ())}
        for request in classified.requests:
            if request.container.running:
                subject = Subject(classified, request, placements.get(request.key))
                found[pod.namespace, pod.name, request.container.name] = subject
    return sorted(found.values(), key=lambda subject: (not subject.pinned, subject.qos == "BE"))


def container_facts(view: AgentView, subject: Subject) -> Object:
    """Returns the fields of `api.Container`."""
    pod, container = subject.classified.pod, subject.request.container
    allowed = allowance(view.decision.plan.capacity.policy.spec.burst, subject.request.options)
    may_burst = view.decision.mode.enforcing and not subject.pinned and container.limit > 0
    return {
        "namespace": pod.namespace,
        "pod": pod.name,
        "container": container.name,
        "qos_class": subject.qos,
        "request": container.request,
        "limit": container.limit or pod.limit,
        "bursts": may_burst and bool(allowed.kernel or allowed.ceiling > 1),
        "obstacle": "" if subject.pinned else _obstacle(view, subject),
    }


def node_facts(view: AgentView, omitted: int) -> api.NodeFacts:
    capacity, mode = view.decision.plan.capacity, view.decision.mode
    return api.NodeFacts(
        policy=str(capacity.policy),
        burst_enabled=capacity.policy.spec.burst.enabled,
        tuning_enabled=capacity.policy.spec.tunes,
        not_enforcing="" if mode.enforcing else mode.message,
        no_partitions=view.enforced.no_partitions,
        shared_cpus=len(capacity.shared),
        free_cpus=len(capacity.free),
        omitted=omitted,
    )


def _obstacle(view: AgentView, subject: Subject) -> str:
    policy = view.decision.plan.capacity.policy
    if not subject.request.options.pin:
        return f"{GROUP}/pin is false"
    if subject.placement and subject.placement.unmet:
        return subject.placement.unmet
    return exclusion(policy, subject.classified)
