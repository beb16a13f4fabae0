"""The extender's view of one node: its published status, and the bound pods that are not in it yet."""

from dataclasses import replace

from corepin.api.pod import Pod
from corepin.planner.capacity import NodeCapacity
from corepin.planner.claims import PodClaims, likely_claims, with_claimed_devices
from corepin.planner.classes import ClassifiedPod, classify
from corepin.planner.eligibility import exclusion
from corepin.planner.plan import Plan, plan
from corepin.scheduler.fit import FitResult, check_fit, fit_in_plan, unenforced_fit
from corepin.scheduler.published import Published
from corepin.topology import CPUSet

MISSING = Published("", error="the node has no NodeTopology")


class Node:
    """Owns one node's published status and bound pods, and caches the plan that combines them."""

    def __init__(self) -> None:
        self.published = MISSING
        self.pods: dict[str, Pod] = {}  # The bound pods that need exclusive CPUs, by UID.
        self._deleted: set[str] = set()  # These pods are deleted, but the status still lists them.
        self._invalidate()

    def publish(self, published: Published) -> None:
        self.published = published
        self._deleted.intersection_update(published.pods)
        self._invalidate()

    def add(self, pod: Pod) -> None:
        if pod.claims and (assumed := self.pods.get(pod.uid)):
            pod = pod.with_devices({container.name: container.attached for container in assumed.containers})
        self.pods[pod.uid] = pod
        self._invalidate()

    def remove(self, pod: Pod) -> None:
        self.pods.pop(pod.uid, None)
        if pod.uid in self.published.pods:
            self._deleted.add(pod.uid)
        self._invalidate()

    def _invalidate(self) -> None:
        self._pending_plan: Plan | None = None
        # Prioritize reuses the result of filter.
        self._last_fit: tuple[ClassifiedPod, FitResult] | None = None

    def check_fit(self, classified: ClassifiedPod) -> FitResult:
        if not (capacity := self.published.capacity):
            return unenforced_fit(classified, self.published.error)
        if not self._last_fit or self._last_fit[0] is not classified:
            self._last_fit = (
                classified,
                check_fit(self._plan_pending(capacity).capacity, self.published.devices, classified),
            )
        return self._last_fit[1]

    def with_likely_devices(self, classified: ClassifiedPod, claims: PodClaims) -> ClassifiedPod:
        if not (claims.claims and self.published.inventory):
            return classified
        pending = (pod for uid, pod in self.pods.items() if uid not in self.published.pods)
        taken = {device for pod in pending for container in pod.containers for device in container.attached}
        inventory = {
            device: is_free and device not in taken for device, is_free in self.published.inventory.items()
        }
        return classify(with_claimed_devices(classified.pod, likely_claims(claims, inventory), inventory))

    def would_displace(self, classified: ClassifiedPod) -> bool:
        """Whether the pod would take a pending pod's CPUs, because the agent places older pods first."""
        if not (capacity := self.published.capacity):
            return False
        before = self._plan_pending(capacity)
        after = plan(capacity, [*before.pods, classified], {})
        return any(
            fit_in_plan(after, other).zones > fit_in_plan(before, other).zones for other in before.pods
        )

    def fits_soon(self, classified: ClassifiedPod) -> bool:
        """Whether the pod may fit once the agent has freed the CPUs of the deleted pods."""
        if not (capacity := self.published.capacity) or not self._deleted:
            return False
        left, freed = (
            self._plan_pending(capacity).capacity,
            CPUSet.union(self.published.pods[uid] for uid in self._deleted),
        )
        shared = left.shared | (freed - capacity.topology.isolated)
        # The deleted pods' memory is not published, so memory is not checked.
        expected = replace(left, free=left.free | freed, shared=shared, memory={})
        return not check_fit(expected, {}, classified).refusal

    def _plan_pending(self, capacity: NodeCapacity) -> Plan:
        """Returns the plan for the pods that are bound but not yet published."""
        if not self._pending_plan:
            unlisted = (classify(pod) for uid, pod in self.pods.items() if uid not in self.published.pods)
            pending = [classified for classified in unlisted if not exclusion(capacity.policy, classified)]
            self._pending_plan = plan(capacity, pending, {})
        return self._pending_plan
