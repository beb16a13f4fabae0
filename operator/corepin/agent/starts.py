"""Remembers whether each container that asks for exclusive CPUs had them from its start."""

from collections.abc import Mapping

from corepin.host.cgroups import Cgroups
from corepin.planner.classes import Key
from corepin.planner.plan import Placement, Plan


class StartTracker:
    """Owns the answer for each container id. It comes from the first sight of the container's cgroup."""

    def __init__(self, cgroups: Cgroups) -> None:
        self._cgroups = cgroups
        self.started_pinned: Mapping[str, bool] = {}  # Each change makes a new object.
        self.unpinned: frozenset[Key] = frozenset()  # These also have a class label or a hard demand.

    def restore(self, started_pinned: Mapping[str, bool]) -> None:
        self.started_pinned = started_pinned

    def note(self, placement: Placement) -> None:
        """Call it while the runtime holds the container, before its first instruction."""
        if placement.request.cpus:
            self.started_pinned = {**self.started_pinned, placement.request.container.id: placement.pinned}

    def observe(self, plan: Plan) -> None:
        """Call it before the plan is enforced."""
        answers, unpinned, layout = {}, set(), self._cgroups.layout
        for pod in plan.pods:
            for request in pod.exclusive:
                container_id, uid = request.container.id, pod.pod.uid
                if container_id in self.started_pinned:
                    answers[container_id] = self.started_pinned[container_id]
                elif request.container.running and (layers := self._find(uid, container_id)):
                    cpus = layout.cpuset(layers[0]) or layout.cpuset(self._cgroups.pods[uid])
                    placement = plan.placements[uid][request.position]
                    answers[container_id] = placement.pinned and placement.cpus == cpus
                if (pod.label or request.hard) and not answers.get(container_id, True):
                    unpinned.add(request.key)
        if answers != self.started_pinned:
            self.started_pinned = answers
        self.unpinned = frozenset(unpinned)

    def _find(self, uid: str, container_id: str) -> tuple[str, ...]:
        """A new pod must be found now. By the next call it has been pinned."""
        if uid not in self._cgroups.pods:
            self._cgroups.find_pods()
        return self._cgroups.container(uid, container_id)
