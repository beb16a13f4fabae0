"""Decides which Events a pod gets: one for each change, and a limited number."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from corepin.agent.status import refused_resizes
from corepin.agent.view import AgentView
from corepin.api.pod import Pod
from corepin.kube.events import Event
from corepin.planner.classes import ClassifiedPod, Key, has_ended
from corepin.planner.eligibility import why_released
from corepin.planner.plan import Placement, notices
from corepin.topology import Topology

MOST_AT_ONCE, SECONDS_TO_EARN_ONE = 25, 60  # This is the rate of Events for one pod.


class _Topic(NamedTuple):
    """A fact about a pod. Its Event is posted when the fact becomes true."""

    name: str
    event: Event


class EventRecorder:
    """Owns the topics that were true at the last call, and each pod's rate limit."""

    def __init__(self, post: Callable[[Pod, Event], None]) -> None:
        self._post = post
        self.topics: Mapping[str, list[str]] = {}  # by pod
        self._quiet: dict[str, ClassifiedPod] = {}  # These pods had no topic, and have no pinned container.
        self._spent_until: dict[str, float] = {}

    def restore(self, topics: Mapping[str, list[str]]) -> None:
        self.topics = topics

    def record(self, view: AgentView) -> None:
        plan, refused = view.decision.plan, refused_resizes(view.decision)
        current, quiet = {}, {}
        for pod in plan.pods:
            uid = pod.pod.uid
            involved = any(placement.pinned or placement.unmet for placement in plan.placements[uid])
            if not involved and self._quiet.get(uid) is pod:
                quiet[uid] = pod
                continue
            before = self.topics.get(uid, [])
            if topics := list(_topics(view, pod, before, refused)):
                current[uid] = [topic.name for topic in topics]
            elif not involved:
                quiet[uid] = pod
            for topic in topics:
                if topic.name not in before and self._affords(uid):
                    self._post(pod.pod, topic.event)
        self.topics, self._quiet = current, quiet
        self._spent_until = {uid: until for uid, until in self._spent_until.items() if uid in plan.placements}

    def _affords(self, uid: str) -> bool:
        now = time.monotonic()
        until = max(self._spent_until.get(uid, now), now) + SECONDS_TO_EARN_ONE
        if affordable := until - now <= MOST_AT_ONCE * SECONDS_TO_EARN_ONE:
            self._spent_until[uid] = until
        return affordable


def _topics(
    view: AgentView, pod: ClassifiedPod, before: list[str], refused: Mapping[Key, str]
) -> Iterator[_Topic]:
    topology, policy = view.decision.plan.capacity.topology, view.decision.plan.capacity.policy
    for notice in notices(topology, policy, pod):
        yield _Topic(notice.message, Event("Warning", *notice))
    for placement in view.decision.plan.placements[pod.pod.uid]:
        key, container = placement.request.key, placement.request.container
        name, prefix = container.name, f"container {container.name} is pinned"
        if placement.pinned:
            message = f"{prefix} as {placement.qos} to {_place(topology, placement)}"
            if key in view.enforced.pinned or message in before:
                yield _Topic(message, Event("Normal", "Pinned", message))
        elif any(topic.startswith(prefix) for topic in before) and not has_ended(pod.pod, container):
            cause = placement.unmet or why_released(policy, pod, placement.request)
            yield _warning(f"{name} unpinned", "Unpinned", f"container {name} is no longer pinned: {cause}")
        if placement.unmet:  # The topic leaves out the cause, whose counts change as other pods come and go.
            meanwhile = "" if placement.held_back else f", and runs as {placement.qos} meanwhile"
            message = f"container {name} is waiting for CPUs{meanwhile}: {placement.unmet}"
            yield _warning(f"{name} waits", "Waiting", message)
        if key in view.tuned.containers:
            for notice in view.tuned.containers[key].notices:
                yield _Topic(notice.message, Event("Warning", *notice))
        if key in refused:
            message = f"container {name} keeps CPUs {placement.cpus}, because its resize is refused"
            yield _warning(f"{name} resize refused", "ResizeRefused", f"{message}: {refused[key]}")
        if key in view.started_unpinned:
            message = (
                f"container {name} started before it was pinned, so it may have sized itself to other CPUs"
            )
            yield _warning(f"{container.id} started unpinned", "StartedUnpinned", f"{message}; restart it")


def _warning(topic: str, reason: str, message: str) -> _Topic:
    return _Topic(topic, Event("Warning", reason, message))


def _place(topology: Topology, placement: Placement) -> str:
    zones = ",".join(str(node.id) for node in topology.nodes_of(placement.cpus))
    bound = f", with memory bound to {placement.mems}" if placement.mems else ""
    idle = f", with their sibling threads {placement.idle} idle" if placement.idle else ""
    return f"CPUs {placement.cpus} ({len(placement.cpus)} on NUMA node {zones}){idle}{bound}"
