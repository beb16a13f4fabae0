"""The node's DRA devices, and the claims of its pods. Nothing waits for either.

ResourceClaims can't be selected by node, so each is read by name as soon as its pod is bound here.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from corepin.api import dra
from corepin.api.pod import Device, Pod
from corepin.kube.backoff import Backoff
from corepin.kube.claims import read_claim
from corepin.kube.client import ApiError, Client
from corepin.kube.informer import Informer
from corepin.kube.watch import watch
from corepin.planner.claims import Inventory, claimed_devices
from corepin.topology.pci import pci_zone

RECHECK_SECONDS = 600  # A cluster can get the API, or the agent its rights, at any time.
MOST_AT_ONCE = 4  # Each request needs a connection of its own, with its buffers.
_RETRIES = Backoff(first=0.05)
_Key = tuple[str, str]  # A pod's UID and a claim's name. A claim can have other devices for its next pod.


class DRAState(NamedTuple):
    devices: Mapping[dra.DeviceId, Device] = frozendict()
    claims: Mapping[_Key, dra.Claim] = frozendict()
    inventory: Inventory = frozendict()
    error: str = ""

    def devices_of(self, pod: Pod) -> Mapping[str, list[Device]]:
        claims = {c.alias: self.claims[key] for c in pod.claims if (key := (pod.uid, c.name)) in self.claims}
        return claimed_devices(pod, claims, self.devices) if claims else {}


class DRASource:
    """Owns the informer of the node's ResourceSlices, a task for each claim that it reads, and `latest`."""

    def __init__(self, node_name: str, host_root: Path, changed: Callable[[], None]) -> None:
        read = partial(dra.Slice.read, pci_zone=partial(pci_zone, str(host_root).rstrip("/")))
        selector = f"spec.nodeName={node_name}"
        self.slices = Informer(dra.API_VERSION, "resourceslices", read, lambda _: self._update(), selector)
        self._changed, self.latest = changed, DRAState()
        self._wanted: dict[_Key, Pod] = {}
        self._claims: dict[_Key, dra.Claim] = {}
        self._errors: dict[_Key, str] = {}
        self._wanted_changed, self._needed = asyncio.Event(), asyncio.Event()
        self._asked = asyncio.Event()
        self._requests = asyncio.Semaphore(MOST_AT_ONCE)

    def refresh(self) -> None:
        """Reads the claims that were missing or not allocated again, without waiting for the next retry."""
        self._asked.set()
        self._asked.clear()

    def want(self, pods: Iterable[Pod]) -> None:
        before = self._wanted
        self._wanted = {(pod.uid, claim.name): pod for pod in pods for claim in pod.claims if claim.name}
        if before.keys() != self._wanted.keys():
            self._claims = {key: claim for key, claim in self._claims.items() if key in self._wanted}
            self._errors = {key: error for key, error in self._errors.items() if key in self._wanted}
            self._wanted_changed.set()
            self._needed.set()
            self._update()
        if before != self._wanted:
            self.refresh()

    async def watch_slices(self, client: Client) -> None:
        """Without the API or the right to use it, this asks rarely unless a pod has a claim."""
        while not await self._is_served(client):
            self._needed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._needed.wait(), _RETRIES.longest if self._wanted else RECHECK_SECONDS
                )
        await watch(client, [self.slices])

    async def read_claims(self, client: Client) -> None:
        tasks: dict[_Key, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while await self._wanted_changed.wait():
                self._wanted_changed.clear()
                for key in tasks.keys() - self._wanted.keys():
                    tasks.pop(key).cancel()
                for key in self._wanted:
                    if key not in tasks or (tasks[key].done() and key not in self._claims):
                        tasks[key] = group.create_task(self._read_claim(client, key))

    async def _is_served(self, client: Client) -> bool:
        for delay in Backoff():
            try:
                await client.call(
                    "GET", self.slices.path, limit="1", fieldSelector=self.slices.field_selector
                )
                break
            except ApiError as error:
                self.slices.set_error(str(error))
                if error.status in (403, 404):
                    return False
                await asyncio.sleep(delay)
        return True

    async def _read_claim(self, client: Client, key: _Key) -> None:
        """Reads until the allocation is final. It is at once, unless the pod has bypassed the scheduler."""
        for delay in _RETRIES:
            if not (pod := self._wanted.get(key)):
                return
            try:
                async with self._requests:
                    claim = await read_claim(client, pod.namespace, key[1])
            except ApiError as error:
                # The kubelet waits for a claim that is missing, so that is no fault of the node.
                self._errors[key] = "" if error.status == 404 else str(error)
                self._update()
                await asyncio.sleep(error.retry_after)
            else:
                self._claims[key], self._errors[key] = claim, ""
                self._update()
                is_in_use = pod.uid in claim.users or any(container.id for container in pod.containers)
                if claim.results is not None and is_in_use:
                    return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), delay)

    def _update(self) -> None:
        devices = dra.current_devices(self.slices.items.values())
        claims = {key: claim for key, claim in self._claims.items() if key in self._wanted}
        used = {device for claim in claims.values() for _, device in claim.results or ()}
        state = DRAState(
            {dra.id_of(device): device for device in devices},
            claims,
            {device: is_shared or dra.id_of(device) not in used for device, is_shared in devices.items()},
            self.slices.error or max((self._errors.get(key, "") for key in self._wanted), default=""),
        )
        if state != self.latest:
            self.latest = state
            self._changed()
