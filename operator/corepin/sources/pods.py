"""The node's pods, from the API server, the runtime, the kubelet's device allocations and the cgroups."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

from corepin.api.base import Object
from corepin.api.manifest import read_pod
from corepin.api.pod import Pod
from corepin.host.cgroups import Cgroups
from corepin.kube.backoff import Backoff
from corepin.kube.client import ApiError, Client
from corepin.kube.informer import Informer
from corepin.nri.pods import RuntimePods
from corepin.planner.classes import ClassifiedPod, classify
from corepin.planner.plan import by_name
from corepin.sources.devices import PodAllocations
from corepin.sources.dra import DRAState
from corepin.sources.merge import Reports, merge

log = logging.getLogger(__name__)
RESIZE_SECONDS = 10  # An undo waits this long for resizes, since the kubelet may never admit one.
RESIZE_POLL_SECONDS = 0.1


class ApiPod(NamedTuple):
    pod: Pod
    pending: bool

    @classmethod
    def read(cls, body: Object) -> Self:
        return cls(read_pod(body), body.get("status", {}).get("phase") == "Pending")


class PodStore:
    """Owns the pod informer, the runtime's pods and the merged pods. Only dirty pods are merged again."""

    def __init__(self, node_name: str, cgroups: Cgroups, changed: Callable[[], None]) -> None:
        self._cgroups, self._changed = cgroups, changed
        self.informer = Informer("v1", "pods", ApiPod.read, self._on_api_change, f"spec.nodeName={node_name}")
        self.runtime = RuntimePods(self._mark_dirty)
        self._pods: dict[str, ClassifiedPod] = {}  # by the runtime's UID
        self._mirrors: dict[str, str] = {}  # Each mirror pod's UID, with that of its static pod.
        self._allocations: PodAllocations = {}
        self._dra = DRAState()
        self._dirty: dict[str, None] = {}  # The order decides between pods created in the same second.
        self._lingering: set[str] = set()  # These pods are not in the API server, but are still on the node.
        self._confirmation_wanted = asyncio.Event()
        self.confirmed = self._list_counts = False

    @property
    def known(self) -> bool:
        """Whether either source has listed all pods."""
        return self.informer.synced or self.runtime.synced

    def restore(self, pods: Iterable[Pod]) -> None:
        self._pods = {pod.uid: classify(pod) for pod in pods}
        self._mark_dirty(*self._pods, *(item.pod.uid for item in self.informer.items.values()))

    def poll(self) -> None:
        """Nothing reports the end of a deleted pod's last process."""
        self._mark_dirty(*self._lingering)

    def set_allocations(self, allocations: PodAllocations) -> None:
        if allocations is not self._allocations:
            names = {uid: (known.pod.namespace, known.pod.name) for uid, known in self._pods.items()}
            self._mark_dirty(
                *(u for u, key in names.items() if allocations.get(key) != self._allocations.get(key))
            )
            self._allocations = allocations

    def set_dra(self, state: DRAState) -> None:
        if state is not self._dra:
            self._mark_dirty(*(uid for uid, known in self._pods.items() if known.pod.claims))
            self._dra = state

    def current(self) -> Mapping[str, ClassifiedPod]:
        """Merges the dirty pods. The result is never changed, and is the same object until a pod changes."""
        if not (self._dirty and self.known):
            return self._pods
        changed, gone = {}, set()
        for uid in list(self._dirty):
            previous = self._pods[uid].pod if uid in self._pods else None
            if (pod := self._merge(uid, previous)) and pod != previous:
                changed[uid] = classify(pod)
            elif previous and not pod:
                gone.add(uid)
        self._dirty.clear()
        if changed or gone:
            self._pods = self._pods | changed
            for uid in gone:
                del self._pods[uid]
        return self._pods

    def sort(self) -> None:
        """Pods of the same age are planned in this order. Those that come later follow as they arrive."""
        self._pods = {known.pod.uid: known for known in by_name(self._pods.values())}

    def terminating(self) -> list[str]:
        """Names the pods whose containers the kubelet is stopping."""
        pods = (known.pod for known in self.current().values() if known.pod.terminating)
        return [f"{pod.namespace}/{pod.name}" for pod in pods if self._has_containers(pod)]

    def want_confirmation(self, wanted: bool, again: bool = False) -> None:
        """A watch can fall behind unnoticed. `confirmed` turns true after a new list.

        With `again`, only a list that begins after this call counts.
        """
        if wanted:
            self._confirmation_wanted.set()
        else:
            self._confirmation_wanted.clear()
        if again or not wanted:
            self.confirmed = self._list_counts = False

    async def confirm(self, client: Client) -> None:
        """Makes the lists that `want_confirmation` asks for. Runs until it is cancelled."""
        delays = iter(Backoff())
        while await self._confirmation_wanted.wait():
            if self.confirmed:
                await asyncio.sleep(1)
                continue
            self._list_counts = True
            try:
                await self.informer.refresh(client)
                if self._is_resizing():
                    await self._wait_for_resizes()
                    await self.informer.refresh(client)
            except ApiError as error:
                log.warning("the pods can't be listed, so the undo can't finish yet: %s", error)
                await asyncio.sleep(next(delays))
            else:
                self.confirmed, delays = self._list_counts, iter(Backoff())
                self._changed()

    async def _wait_for_resizes(self) -> None:
        """The kubelet writes a new quota before it reports the resize. Until then, either may be right."""
        deadline = time.monotonic() + RESIZE_SECONDS
        log.info("a pod is being resized, so the undo can't finish yet")
        while self._is_resizing() and time.monotonic() < deadline:
            await asyncio.sleep(RESIZE_POLL_SECONDS)

    def _is_resizing(self) -> bool:
        pods = (item.pod for item in self.informer.items.values())
        return any(container.next_limit and container.running for pod in pods for container in pod.containers)

    def _mark_dirty(self, *uids: str) -> None:
        self._dirty.update(dict.fromkeys(uids))

    def _on_api_change(self, object_uid: str) -> None:
        if item := self.informer.items.get(object_uid):
            if item.pod.uid != object_uid:
                self._mirrors[object_uid] = item.pod.uid
            self._mark_dirty(item.pod.uid)
        elif object_uid:
            self._mark_dirty(self._mirrors.pop(object_uid, object_uid))
        else:  # A whole list has arrived, which decides about the pods that it lacks.
            self._mark_dirty(*self._lingering)
        self._changed()

    def _merge(self, uid: str, previous: Pod | None) -> Pod | None:
        api_pod, runtime_pod = self._api_pod(uid), self.runtime.pods.get(uid)
        reports = Reports(api_pod, runtime_pod, previous, self.informer.synced)
        lingers = not api_pod or api_pod.ended
        if lingers and not reports.runtime_runs_it:
            has_processes = self._cgroups.has_processes(uid)
            reports = reports._replace(has_cgroup=uid in self._cgroups.pods, has_processes=has_processes)
        pod = merge(reports)
        (self._lingering.add if pod and lingers else self._lingering.discard)(uid)
        if not pod:
            self.runtime.forget(uid)  # containerd never reports the end of a pod that is older than itself.
        return pod and self._with_devices(pod)

    def _with_devices(self, pod: Pod) -> Pod:
        given = self._allocations.get((pod.namespace, pod.name), {})
        claimed = self._dra.devices_of(pod) if pod.claims else {}
        if not (given or claimed):
            return pod
        of_plugins = {name: allocation.devices for name, allocation in given.items()}
        return pod.with_devices(
            {name: (*of_plugins.get(name, ()), *claimed.get(name, ())) for name in {*given, *claimed}}
        )

    def _api_pod(self, uid: str) -> Pod | None:
        """A pod with this UID wins over one that claims to be its mirror pod."""
        items = self.informer.items
        if (own := items.get(uid)) and own.pod.uid == uid:
            return own.pod
        mirrors = (items[mirror].pod for mirror, static in self._mirrors.items() if static == uid)
        return min(mirrors, key=lambda pod: pod.created, default=None)

    def _has_containers(self, pod: Pod) -> bool:
        cgroup = self._cgroups.pod(pod.uid)
        listed = cgroup and any(container.id in cgroup.containers for container in pod.containers)
        return bool(listed) or self._cgroups.has_processes(pod.uid)
