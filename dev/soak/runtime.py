"""A runtime that goes on when its NRI plugin is away, and writes its records to the cgroups."""

import secrets
import socket
from contextlib import suppress
from threading import RLock

from google.protobuf.message import Message

from corepin.nri import api_pb2 as api
from dev.simulation import PAUSE
from dev.soak.kernel import CPUS, SoakNode, write_whole
from dev.standins.runtime import Connection, resources


class Runtime:
    """Owns the sandboxes, the containers' records and the plugin's connection.

    A caller holds `lock` around an operation, so that a registration comes before or after it.
    """

    def __init__(self, node: SoakNode) -> None:
        self._node, self.lock = node, RLock()
        self._sandboxes: dict[str, api.PodSandbox] = {}  # by pod name
        self.records: dict[tuple[str, str], api.Container] = {}  # by pod and container name
        self._plugin: Connection | None = None

    def serve(self, listener: socket.socket) -> None:
        with suppress(OSError):  # The listener has been closed.
            while accepted := listener.accept():
                with suppress(OSError):
                    self._register(Connection(accepted[0]))

    def disconnect(self) -> None:
        if self._plugin:
            self._plugin.socket.close()
        self._plugin = None

    def run_sandbox(self, name: str) -> None:
        pod = self._node.pods[name]
        sandbox = api.PodSandbox(id=pod.ids[PAUSE], name=name, uid=pod.model.uid, labels=pod.model.labels)
        sandbox.namespace, sandbox.linux.cgroup_parent = pod.model.namespace, pod.cgroup
        self._sandboxes[name] = sandbox
        self._notify(api.RUN_POD_SANDBOX, name)

    def stop_sandbox(self, name: str) -> None:
        self._node.remove_cgroup(self._node.cgroup(name, PAUSE))
        self._notify(api.STOP_POD_SANDBOX, name)
        del self._sandboxes[name]

    def start(self, name: str, container: str, request: int, limit: int) -> None:
        """Raises Refused."""
        sandbox = self._sandboxes[name]
        record = api.Container(id=secrets.token_hex(32), pod_sandbox_id=sandbox.id, name=container)
        record.linux.resources.CopyFrom(resources(request, limit))
        reply = self._call("CreateContainer", api.EventRequest(pod=sandbox, container=record))
        adjustment = api.CreateContainerResponse.FromString(reply).adjustment
        record.annotations.update(adjustment.annotations)
        record.linux.resources.MergeFrom(adjustment.linux.resources)
        self.records[name, container], self._node.pods[name].ids[container] = record, record.id
        self._node.make_cgroup(self._node.cgroup(name, container), limit)
        self._write_cpuset(name, container)
        self._notify(api.START_CONTAINER, name, container)

    def resize(self, name: str, container: str, request: int, limit: int) -> None:
        """Raises Refused."""
        record, wanted = self.records[name, container], resources(request, limit)
        event = api.EventRequest(pod=self._sandboxes[name], container=record, resources=wanted)
        reply = self._call("UpdateContainer", event)
        record.linux.resources.MergeFrom(wanted)
        self._apply(reply, also={record.id})

    def stop(self, name: str, container: str) -> None:
        self._node.remove_cgroup(self._node.cgroup(name, container))
        del self._node.pods[name].ids[container]
        event = api.EventRequest(pod=self._sandboxes[name], container=self.records.pop((name, container)))
        self._apply(self._call("StopContainer", event), also=set())

    def _register(self, plugin: Connection) -> None:
        with self.lock:
            self.disconnect()
            self._plugin = plugin
            self._call("Configure", api.ConfigureRequest(runtime_name="containerd", runtime_version="v2.1.0"))
            state = api.SynchronizeRequest(pods=self._sandboxes.values(), containers=self.records.values())
            self._apply(self._call("Synchronize", state), also=set())

    def _apply(self, reply: bytes, also: set[str]) -> None:
        """An update writes the container's whole record, as runc does."""
        updates = {u.container_id: u for u in api.UpdateContainerResponse.FromString(reply).updates}
        for key, record in self.records.items():
            if record.id in updates:
                record.linux.resources.MergeFrom(updates[record.id].linux.resources)
            if record.id in updates or record.id in also:
                self._write_cpuset(*key)
                limit = max(record.linux.resources.cpu.quota.value, 0) // 100
                self._node.set_limit(self._node.cgroup(*key), limit)
                self._notify(api.POST_UPDATE_CONTAINER, *key)

    def _write_cpuset(self, name: str, container: str) -> None:
        if cpus := self.records[name, container].linux.resources.cpu.cpus:
            write_whole(self._node.file(self._node.cgroup(name, container), CPUS), cpus)

    def _notify(self, event: api.Event, name: str, container: str = "") -> None:
        record = self.records.get((name, container))
        self._call(
            "StateChange", api.StateChangeRequest(event=event, pod=self._sandboxes[name], container=record)
        )

    def _call(self, method: str, request: Message) -> bytes:
        try:
            return self._plugin.call(method, request) if self._plugin else b""
        except ConnectionError:
            self.disconnect()
            return b""
