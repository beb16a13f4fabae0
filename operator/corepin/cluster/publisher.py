"""Keeps the Node's labels, NodeResourceTopology and NodeTopology current, writing only what differs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

from corepin.api.base import API_VERSION, Object
from corepin.api.node_topology import Status
from corepin.cluster import nrt
from corepin.cluster.backoff import Backoff
from corepin.cluster.client import JSON, JSON_PATCH, MERGE_PATCH, NODE_TOPOLOGIES, ApiError, Client
from corepin.cluster.conditions import Problem, degraded, stamped
from corepin.cluster.mirror import Mirror
from corepin.cluster.node import Node, label, label_changes

log = logging.getLogger(__name__)
GATHER_SECONDS, REST_SECONDS = 0.02, 0.15  # before and after a write, so that changes share one
CALM_SECONDS = 60  # after which a repair counts as the first


class Publication(NamedTuple):
    node: Node
    status: Status  # without the Degraded condition
    problems: list[Problem]
    resource_topology: Object | None
    repair: bool  # whether to put back what someone else changes


class Publisher:
    def __init__(self, client: Client, name: str, describe: Callable[[], Publication | None]) -> None:
        self._client, self._describe = client, describe
        self._woken = asyncio.Event()
        own = f"metadata.name={name}"
        self.topologies: Mirror[Object] = Mirror(API_VERSION, "nodetopologies", dict, self.wake, own)
        self.resource_topologies: Mirror[Object] = Mirror(nrt.API_VERSION, nrt.PLURAL, dict, self.wake, own)
        self._sent: dict[str, object] = {}  # by what it is
        self._repairs, self._next_repair = iter(Backoff()), 0.0
        self._may_have_nrt = True  # as it may have been switched off while the agent was down
        self.published: Status | None = None  # None while that fails

    def wake(self, _: str = "") -> None:
        self._woken.set()

    async def run(self) -> None:
        delays: Iterator[float] = iter(Backoff())
        while True:
            await self._woken.wait()
            await asyncio.sleep(GATHER_SECONDS)
            self._woken.clear()
            errors = await self._publish(publication) if (publication := self._describe()) else []
            if errors:
                log.warning("publishing failed, and is tried again: %s", errors[0])
                self._woken.set()
                await asyncio.sleep(max(next(delays), *(error.retry_after for error in errors)))
            else:
                delays = iter(Backoff())

    async def _publish(self, wanted: Publication) -> list[ApiError]:
        """The NodeTopology comes last, so that it can tell how the others fared."""
        errors, problems = [], list(wanted.problems)
        steps: list[tuple[str, Callable[[Publication], Awaitable[str | None]]]] = [
            ("Labels", self._labels),
            ("NodeResourceTopology", self._resource_topology),
        ]
        for reason, step in steps if wanted.repair else ():
            try:
                trouble = await step(wanted)
            except ApiError as error:
                errors.append(error)
                trouble = str(error)
            if trouble:
                problems.append(Problem(reason, trouble))
        try:
            self.published = await self._topology(wanted._replace(problems=problems))
        except ApiError as error:
            errors.append(error)
            self.published = None
        return errors

    def _is_due(self, what: str, content: object, repair: bool = True) -> bool:
        """News goes out at once. Repairs come ever more slowly, lest two writers take turns at full speed."""
        if self._sent.get(what) != content:
            return True
        loop = asyncio.get_running_loop()
        if repair and loop.time() < self._next_repair:
            loop.call_at(self._next_repair, self.wake)
        elif repair:
            if loop.time() > self._next_repair + CALM_SECONDS:
                self._repairs = iter(Backoff())
            self._next_repair = loop.time() + next(self._repairs)
            return True
        return False

    async def _labels(self, wanted: Publication) -> None:
        if (changes := label_changes(wanted.node, wanted.status)) and self._is_due("labels", changes):
            await label(self._client, wanted.node, changes)
            self._sent["labels"] = changes

    async def _resource_topology(self, wanted: Publication) -> str | None:
        mirror, document = self.resource_topologies, wanted.resource_topology
        if not document:
            await self._withdraw(f"{mirror.path}/{wanted.node.name}")
            return None
        self._may_have_nrt = True
        if mirror.trouble or not mirror.listed:
            return mirror.trouble
        if (stored := mirror.only) and not nrt.is_ours(stored):
            return "another exporter keeps this node's NodeResourceTopology: stop it and delete its object"
        current = stored and all(stored.get(key) == document[key] for key in nrt.CONTENT)
        if not (current and stored and _owned(stored, wanted.node)) and self._is_due("nrt", document):
            if stored:
                replacement = stored | document | {"metadata": stored["metadata"] | document["metadata"]}
                await self._write(mirror, "PUT", f"{mirror.path}/{wanted.node.name}", replacement)
            else:
                await self._write(mirror, "POST", mirror.path, document)
            self._sent["nrt"] = document
        return None

    async def _withdraw(self, path: str) -> None:
        try:
            if self._may_have_nrt and nrt.is_ours(stored := await self._client.call("GET", path)):
                unchanged = {"preconditions": {"resourceVersion": stored["metadata"]["resourceVersion"]}}
                await self._client.call("DELETE", path, unchanged)
        except ApiError as error:
            # An agent that has never published one needs no rights to them.
            if error.status != 404 and (error.status != 403 or "nrt" in self._sent):
                raise
        self._may_have_nrt = False

    async def _topology(self, wanted: Publication) -> Status:
        stored, node = self.topologies.only or {}, wanted.node
        before = self._sent.get("status") if not wanted.repair else None
        earlier = (before if isinstance(before, dict) else stored.get("status", {})).get("conditions", [])
        conditions = stamped([*wanted.status.conditions, degraded(wanted.problems)], earlier)
        status = wanted.status.model_copy(update={"conditions": conditions})
        content, path = status.dump(), f"{NODE_TOPOLOGIES}/{node.name}"
        if stored and not _owned(stored, node):  # the Node was made again
            await self._client.call(
                "PATCH", path, {"metadata": {"ownerReferences": node.owners}}, MERGE_PATCH
            )
        if stored.get("status") != content and self._is_due("status", content, wanted.repair):
            if not stored:
                await self._create(node)
            patch = [{"op": "add", "path": "/status", "value": content}]
            await self._write(self.topologies, "PATCH", f"{path}/status", patch, JSON_PATCH)
            self._sent["status"] = content
            self.published = status
            await asyncio.sleep(REST_SECONDS)
        return status

    async def _write(
        self, mirror: Mirror[Object], method: str, path: str, body: object, kind: str = JSON
    ) -> None:
        """The reply is mirrored at once. Should it bring back a deleted object, the next write finds out."""
        try:
            mirror.put(await self._client.call(method, path, body, kind))
        except ApiError as error:
            if error.status == 404:
                mirror.items.clear()
            raise

    async def _create(self, node: Node) -> None:
        metadata = {"name": node.name, "ownerReferences": node.owners}
        try:
            await self._client.call(
                "POST",
                NODE_TOPOLOGIES,
                {"apiVersion": API_VERSION, "kind": "NodeTopology", "metadata": metadata},
            )
        except ApiError as error:
            if error.status != 409:
                raise


def _owned(stored: Object, node: Node) -> bool:
    return any(owner["uid"] == node.uid for owner in stored["metadata"].get("ownerReferences", []))
