"""The extender's filter, prioritize and bind calls."""

import asyncio
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

from corepin.api.base import Object
from corepin.api.manifest import read_pod
from corepin.kube.claims import read_claims
from corepin.kube.client import ApiError, Client
from corepin.planner.claims import PodClaims
from corepin.planner.classes import ClassifiedPod, classify
from corepin.scheduler.cache import SchedulerCache
from corepin.scheduler.fit import NO_ZONES, FitResult, needs_check
from corepin.scheduler.protocol import Binding, Candidates, priorities
from corepin.scheduler.scores import scores

# Few are needed, because bind follows filter at once unless the pod waits for a volume.
FILTERED_PODS_KEPT = 128
CATCH_UP_SECONDS = 0.02
# An assumed pod expires, because the watch misses a pod that is deleted while it is down.
ASSUME_SECONDS = 60
CLAIMS_SECONDS = 0.25  # The scheduler handles no other pod while it waits for our scores.


class Unready(Exception):
    """The extender doesn't know the cluster yet. The scheduler asks again after its backoff."""


class FilteredPod(NamedTuple):
    """A pod and its last filter result. Bind checks that the chosen node is still as good."""

    classified: ClassifiedPod
    zones: dict[str, int]  # The number of zones that the pod would span, by node.
    claims: PodClaims = PodClaims({}, {})


class Extender:
    """Owns the recent filter results and each node's bind lock."""

    def __init__(self, cache: SchedulerCache, client: Client) -> None:
        self._cache, self._client = cache, client
        self._filtered: dict[str, FilteredPod] = {}  # The keys are pod UIDs, oldest first.
        # Each node has a lock, so that its agent sees pods in the order in which they were planned here.
        self._bind_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def filter(self, request: Candidates) -> Object:
        filtered, names = self._remember(request.pod), request.names
        refusals = self._refusals(filtered, names)
        if names and refusals.keys() >= set(names):
            # The scheduler retries when a pod is deleted, and it may see the deletion just before we do.
            await asyncio.sleep(CATCH_UP_SECONDS)
            refusals = self._refusals(filtered, names)
        if refusals.keys() >= set(names):
            # The scheduler gets no event when the agent frees CPUs, but it retries after an error.
            for name in names:
                if self._cache.fits_soon(name, filtered.classified):
                    return request.filtered(refusals, f"waiting for {name} to free a departed pod's CPUs")
        return request.filtered(refusals)

    async def prioritize(self, request: Candidates) -> list[Object]:
        filtered = self._remember(request.pod)
        if (pod := filtered.classified.pod).claims and filtered.classified.exclusive:
            with suppress(ApiError, TimeoutError):  # Then the pod is scored as if it had no devices.
                async with asyncio.timeout(CLAIMS_SECONDS):
                    claims = await read_claims(self._client, pod)
                filtered = self._filtered[pod.object_uid] = filtered._replace(claims=claims)
        return priorities(scores(self._check_fit(filtered, request.names)))

    async def bind(self, request: Binding) -> Object:
        try:
            filtered = self._filtered.pop(request.uid, None) or await self._fetch(request)
            if reason := self._bind_error(filtered, request.node):
                return {"Error": f"{request.node} has changed since it was chosen: {reason}"}
            # There is no await between the check and this call, so the next request sees the CPUs as taken.
            self._cache.assume(request.node, self._on_node(filtered, request.node))
            async with self._bind_locks.setdefault(request.node, asyncio.Lock()):
                await self._client.call("POST", f"{request.pod_path}/binding", request.body)
        except ApiError as error:
            self._cache.recheck(request.uid)
            return {"Error": str(error)}
        asyncio.get_running_loop().call_later(ASSUME_SECONDS, self._cache.recheck, request.uid)
        return {"Error": ""}

    def _remember(self, manifest: Object) -> FilteredPod:
        classified = classify(read_pod(manifest))
        filtered = self._filtered.pop(uid := classified.pod.object_uid, None)
        self._filtered[uid] = (
            filtered if filtered and filtered.classified == classified else FilteredPod(classified, {})
        )
        if len(self._filtered) > FILTERED_PODS_KEPT:
            del self._filtered[next(iter(self._filtered))]
        return self._filtered[uid]

    async def _fetch(self, request: Binding) -> FilteredPod:
        manifest = await self._client.call("GET", request.pod_path)
        if manifest["metadata"]["uid"] != request.uid:
            raise ApiError(f"{request.namespace}/{request.name} is no longer the pod that was scheduled")
        return FilteredPod(classify(read_pod(manifest)), {})

    def _check_fit(self, filtered: FilteredPod, names: list[str]) -> dict[str, FitResult]:
        if not needs_check(filtered.classified):
            return dict.fromkeys(names, FitResult())
        if self._cache.unready:
            raise Unready(self._cache.unready)
        fits = {name: self._cache.check_fit(name, self._on_node(filtered, name)) for name in names}
        filtered.zones.clear()
        filtered.zones.update((name, fit.zones) for name, fit in fits.items())
        return fits

    def _on_node(self, filtered: FilteredPod, name: str) -> ClassifiedPod:
        return self._cache.node(name).with_likely_devices(filtered.classified, filtered.claims)

    def _refusals(self, filtered: FilteredPod, names: list[str]) -> dict[str, str]:
        return {name: fit.refusal for name, fit in self._check_fit(filtered, names).items() if fit.refusal}

    def _bind_error(self, filtered: FilteredPod, name: str) -> str:
        """Returns why the pod must not be bound to the node, or "".

        An extender has no Reserve hook, so several pods may have passed the filter for the same CPUs.
        """
        expected = filtered.zones.get(name, NO_ZONES)
        fit = self._check_fit(filtered, [name])[name]
        if fit.refusal or filtered.classified.pod.critical:
            return fit.refusal
        # The scheduler has allocated the pod's claims by now, so it would only choose this node again.
        if fit.zones > expected and not filtered.classified.pod.claims:
            return f"the pod no longer fits in {expected} NUMA zone{'s' * (expected > 1)}"
        if fit.pinned and self._cache.node(name).would_displace(filtered.classified):
            return "the pod would take CPUs that a pod bound just before it needs"
        return ""
