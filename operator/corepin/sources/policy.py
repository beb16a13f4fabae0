"""The policy in force, and the capacity that it leaves on this machine."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from corepin.api.base import API_VERSION, NO_CPUS, Object
from corepin.api.policy import Policy, PolicyError, PolicySpec, select_policy
from corepin.host import files
from corepin.kube.informer import Informer
from corepin.kube.node import Node
from corepin.planner.capacity import NodeCapacity
from corepin.sources.host import HostState
from corepin.topology import CPUSet

API_PATIENCE_SECONDS = 3  # After this long without a first list, the checkpoint's policy applies.


class PolicyState(NamedTuple):
    capacity: NodeCapacity
    usable: bool  # If it is false, `capacity` only describes the machine.
    error: str
    last_good: Policy | None
    node_reserves: int
    kubelet_reserved: CPUSet = NO_CPUS


class _Inputs(NamedTuple):
    host: HostState
    node: Node | None  # It is None until both lists have arrived.
    policies: tuple[Object, ...]
    fallback: bytes | None
    static_reserved: CPUSet
    waiting: bool  # The first lists may still arrive, so the checkpoint's policy may be about to be replaced.


def _essentials(body: Object) -> Object:
    return {"metadata": {"name": body["metadata"]["name"]}, "spec": body.get("spec")}


def _kubelet_reserved(inputs: _Inputs, node_reserves: int) -> CPUSet:
    """A flag, or a file elsewhere, can't be read. What the static policy showed holds while its size does."""
    if inputs.host.kubelet and inputs.host.kubelet.reserved_system_cpus:
        return inputs.host.kubelet.reserved_system_cpus
    return inputs.static_reserved if len(inputs.static_reserved) == node_reserves else NO_CPUS


class PolicySource:
    """Owns the informers of the Node and the CPUPolicies, the fallback file, and the last good policy."""

    def __init__(self, node_name: str, fallback: Path | None, changed: Callable[[], None]) -> None:
        self.policies = Informer(API_VERSION, "cpupolicies", _essentials, lambda _: changed())
        self.nodes = Informer("v1", "nodes", Node.read, lambda _: changed(), f"metadata.name={node_name}")
        self._fallback_file = fallback
        self._deadline = time.monotonic() + API_PATIENCE_SECONDS
        self.restore(None, 0)
        self.poll()

    def restore(self, last_good: Policy | None, node_reserves: int) -> None:
        self._last_good, self._node_reserves = last_good, node_reserves
        self._chosen: tuple[_Inputs, PolicyState] | None = None

    def poll(self) -> None:
        self._fallback = files.read(str(self._fallback_file)) if self._fallback_file else b"{}"

    def state(self, host: HostState, static_reserved: CPUSet) -> PolicyState:
        """The result is the same object until an input changes.

        `static_reserved` is what the kubelet reserved when it last had the static policy.
        """
        synced = self.policies.synced and self.nodes.synced
        failing = self.policies.error or self.nodes.error or time.monotonic() > self._deadline
        node, policies = self.nodes.only if synced else None, tuple(self.policies.items.values())
        inputs = _Inputs(
            host, node, policies, self._fallback, static_reserved, waiting=not (synced or failing)
        )
        if not self._chosen or self._chosen[0] != inputs:
            self._node_reserves = node.reserves if node else self._node_reserves
            reserved = _kubelet_reserved(inputs, self._node_reserves)
            self._chosen = inputs, self._choose(inputs, reserved)._replace(kubelet_reserved=reserved)
            self._last_good = self._chosen[1].last_good
        return self._chosen[1]

    def _choose(self, inputs: _Inputs, kubelet_reserved: CPUSet) -> PolicyState:
        host, last_good, reserves = inputs.host, self._last_good, self._node_reserves

        def under(policy: Policy) -> NodeCapacity:
            return NodeCapacity.empty(host.topology, policy, reserves, host.fenced, kubelet_reserved)

        wanted, error = None if inputs.waiting else last_good, ""
        try:
            if inputs.node:
                wanted = select_policy(inputs.policies, inputs.node.labels) or self._read_fallback()
            if wanted:
                return PolicyState(under(wanted), True, "", wanted, reserves)
        except PolicyError as cause:
            error = str(cause)
        if wanted and wanted.spec.enforcement == "none":  # An undo doesn't need the reservation to be right.
            undo = Policy(name=wanted.name, spec=PolicySpec(enforcement="none"))
            return PolicyState(NodeCapacity.empty(host.topology, undo), True, error, last_good, reserves)
        if error and last_good:
            with suppress(PolicyError):
                stays = f"{error}, so the node stays as its last good policy had it"
                return PolicyState(under(last_good), True, stays, last_good, reserves)
        return PolicyState(
            NodeCapacity.empty(host.topology, Policy(), reserves), False, error, last_good, reserves
        )

    def _read_fallback(self) -> Policy:
        try:
            return Policy.read("", json.loads(self._fallback or b""))
        except ValueError:
            raise PolicyError(
                f"the fallback policy {self._fallback_file} is missing or is not JSON"
            ) from None
