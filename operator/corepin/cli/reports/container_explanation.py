"""Why a container runs where it does: the classifier's reasons, beside what the agent has published."""

import re
from dataclasses import replace

from corepin.api.base import GROUP, NO_CPUS, CPUList
from corepin.api.node_topology import Status, Waiting
from corepin.cli.inputs.events import PodEvent
from corepin.cli.reports.container import Alignment, ContainerReport, device_reports
from corepin.cli.reports.exclusivity import (
    Exclusivity,
    Sibling,
    container_exclusivity,
    siblings,
    unpinned_start_remedy,
    whole_cores_remedy,
)
from corepin.cli.terminal import count
from corepin.planner.classes import EXCLUSIVE, ClassifiedPod, ContainerRequest
from corepin.planner.eligibility import exclusion
from corepin.planner.plan import plan
from corepin.planner.status import capacity_of, topology_of
from corepin.planner.waiting import RESIZE_REFUSED, list_waiting, refused_resizes


class ContainerExplanation(ContainerReport):
    role: str
    why: str
    remedies: list[str] | None = None
    resize_refused: str | None = None  # why it stays pinned at its old size
    unpinned: str | None = None  # why it no longer has the CPUs that it had
    exclusivity: Exclusivity | None = None
    siblings: list[Sibling] | None = None
    siblings_remedy: str | None = None
    started_unpinned: bool | None = None
    started_unpinned_remedy: str | None = None
    tuning: dict[str, str] | None = None
    better_place: CPUList | None = None  # free CPUs on fewer zones or caches
    better_place_remedy: str | None = None


def explain_container(
    classified: ClassifiedPod, request: ContainerRequest, status: Status | None
) -> ContainerExplanation:
    pod, container = classified.pod, request.container
    explained = ContainerExplanation(
        namespace=pod.namespace,
        pod=pod.name,
        uid=pod.uid,
        container=container.name,
        role=container.role,
        qos_class=request.qos,
        why=_why(classified, request),
    )
    if pod.ended or (container.role == "init" and container.finished):
        return explained.model_copy(update={"why": "it has ended, and holds nothing"})
    if not status:
        return explained
    explained = explained.model_copy(update=_published(classified, request, status))
    pinned = explained.cpus if explained.alignment else None
    devices = device_reports(topology_of(status), request, pinned) if container.attached else None
    return explained.model_copy(update={"devices": devices})


def with_unpinned(
    explained: ContainerExplanation,
    classified: ClassifiedPod,
    request: ContainerRequest,
    events: list[PodEvent],
) -> ContainerExplanation:
    """Adds why the container lost its CPUs. Only an Event records that it was pinned before."""
    named = re.compile(rf"(?<![\w-]){re.escape(explained.container)}(?![\w-])")
    alone = len(classified.requests) == 1
    lost = any(event.reason == "Unpinned" and (alone or named.search(event.message)) for event in events)
    if not lost or explained.alignment or explained.cpus is None:
        return explained
    too_many = f"it now asks for {count(request.cpus, 'CPU')}, more than fits"
    return explained.model_copy(
        update={"unpinned": too_many if explained.waiting and request.cpus else explained.why}
    )


def _published(classified: ClassifiedPod, request: ContainerRequest, status: Status) -> dict[str, object]:
    """Returns the fields of the explanation that come from the node's status."""
    capacity = replace(capacity_of(status), best_effort=status.pools.best_effort)
    if assignment := next((a for a in status.assignments if (a.uid, a.container) == request.key), None):
        alignment = Alignment.of(capacity.topology, assignment.cpus)
        found: dict[str, object] = {
            "qos_class": assignment.qos_class,
            "cpus": assignment.cpus - (assignment.idle or NO_CPUS),
            "idle": assignment.idle,
            "alignment": alignment,
            "exclusivity": container_exclusivity(status, assignment),
            "tuning": assignment.tuning,
        }
        if threads := siblings(status, assignment.cpus):
            found["siblings"] = threads
            found["siblings_remedy"] = whole_cores_remedy(
                status, assignment.cpus, request.cpus or len(assignment.cpus)
            )
        if assignment.started_unpinned:
            found |= {"started_unpinned": True, "started_unpinned_remedy": unpinned_start_remedy(status)}
        if refusal := refused_resizes(status).get(request.key):
            found["why"] = f"it keeps the {count(len(assignment.cpus), 'CPU')} that it had before its resize"
            found["resize_refused"] = refusal.reason.removeprefix(RESIZE_REFUSED)
        elif classified.max_cpus and len(assignment.cpus) < request.cpus:
            found["why"] = f"{_why(classified, request)}; the others are lent to an init container for now"
        elif assignment.qos_class != request.qos:
            found["why"] = "its labels and annotations count as they were when it started"
        return found | {"memory_zones": assignment.memory_zones}
    if not status.holds("Enforcing"):
        return {}
    # Given no exclusive requests, the planner returns the container's pool.
    [(_, pooled)] = plan(capacity, [replace(classified, requests=(request,), exclusive=())], {})
    listed = next((w for w in status.waiting if (w.uid, w.container) == request.key), None)
    if wait := listed or _omitted(classified, request, status):
        return {
            "qos_class": request.qos if wait.refused else pooled.qos,
            "cpus": None if wait.refused else pooled.cpus,
            "waiting": wait.reason,
            "refused": wait.refused,
        }
    if classified.excluded and request.options.pin:
        return {"qos_class": pooled.qos, "cpus": pooled.cpus, "why": exclusion(status.policy, classified)}
    if not request.cpus:
        return {"qos_class": pooled.qos, "cpus": pooled.cpus}
    if _is_lent(classified, request, status):
        return {
            "why": "its CPUs are lent to another of the pod's containers until the init containers finish"
        }
    if request.container.role == "init" and any(a.uid == classified.pod.uid for a in status.assignments):
        why = "it can't use its pod's CPUs, and more would exceed what the pod requests"
        return {"qos_class": pooled.qos, "cpus": pooled.cpus, "why": why}
    return {"why": f"{_why(classified, request)}, but the agent has published none for it"}


def _is_lent(classified: ClassifiedPod, request: ContainerRequest, status: Status) -> bool:
    """Whether the container's CPUs may be listed under the init containers that run before it."""
    before = {
        other.key
        for other in classified.exclusive
        if other.container.role == "init" and other.position < request.position
    }
    lent = sum(len(a.cpus) for a in status.assignments if (a.uid, a.container) in before)
    return 0 < request.cpus <= lent


def _omitted(classified: ClassifiedPod, request: ContainerRequest, status: Status) -> Waiting | None:
    """Asks the planner for the container's entry, in case a long `status.waiting` leaves it out."""
    if not status.waiting_omitted or _is_lent(classified, request, status):
        return None
    alone = replace(classified, requests=(request,), exclusive=(request,) * bool(request.cpus))
    listed, _ = list_waiting(plan(capacity_of(status), [alone], {}, can_refuse=status.enforcement == "nri"))
    return next(iter(listed), None)


def _why(classified: ClassifiedPod, request: ContainerRequest) -> str:
    millis, limit = request.container.request, request.container.limit
    if request.cpus:
        return f"it asks for {count(request.cpus, 'whole CPU')}, with an equal limit"
    if classified.pod.sandboxed:
        return "its runtime has a kernel of its own, so the whole pod runs in a pool"
    if classified.qos == "SYSTEM":
        return "SYSTEM runs on the reserved CPUs in the policy's systemNamespaces, if it sets any; else as LS"
    if classified.qos not in EXCLUSIVE:
        only = f", on {request.options.core_type} cores" if request.options.core_type else ""
        return f"it runs in its class's pool{only}"
    if not request.options.pin:
        return f"{GROUP}/pin is false"
    if not millis:
        return "it asks for no CPU"
    if not limit:
        return "it has no CPU limit"
    if millis != limit:
        return f"its CPU request, {millis}m, differs from its limit, {limit}m"
    return f"its CPU request, {millis}m, is not a whole number"
