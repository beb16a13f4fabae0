"""A fake NRI runtime for a simulated node, for cases that a test can't trigger in a real containerd."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Queue
from threading import Thread

from google.protobuf.message import Message

from corepin.api.base import Object
from corepin.api.manifest import read_pod
from corepin.nri import api_pb2 as api
from corepin.nri import wire
from dev.machines import write
from dev.simulation import PAUSE, SimulatedNode

PATIENCE = 60


class Refused(Exception):
    """The plugin answered with an error."""


class Connection:
    """Owns the socket, the decoder and the stream ids of one plugin connection."""

    def __init__(self, plugin: socket.socket) -> None:
        self.socket, self._decoder, self._calls = plugin, wire.Decoder(), 1
        plugin.settimeout(PATIENCE)
        registration = self._receive()
        plugin.sendall(wire.encode(registration._replace(kind=wire.RESPONSE, payload=b"")))

    def call(self, method: str, request: Message) -> bytes:
        self._calls += 2
        payload = api.Request(method=method, payload=request.SerializeToString()).SerializeToString()
        self.socket.sendall(wire.encode(wire.Message(wire.PLUGIN, self._calls, wire.REQUEST, payload)))
        response = api.Response.FromString(self._receive().payload)
        if response.status.code:
            raise Refused(f"{response.status.code}: {response.status.message}")
        return response.payload

    def _receive(self) -> wire.Message:
        while data := self.socket.recv(65536):
            for message in self._decoder.feed(data):
                return message
        raise ConnectionError("the plugin has gone")


class SimulatedRuntime:
    """Owns the runtime's records of sandboxes and containers, and its plugin connections."""

    def __init__(self, node: SimulatedNode, version: str) -> None:
        self.node, self.version = node, version
        self.sandboxes: dict[str, api.PodSandbox] = {}  # The key is the pod's name.
        self.records: dict[tuple[str, str], api.Container] = {}  # Keys are (pod, container) names.
        self._plugins, self._open = Queue[Connection](), list[Connection]()
        self.environments: dict[tuple[str, str], dict[str, str]] = {}  # The plugin added these variables.
        self.registrations = 0
        self.updated: list[str] = []  # It lists the ids of the containers that the plugin has updated.

    def connect(self) -> Connection:
        """Waits for the agent's next connection."""
        return self._plugins.get(timeout=PATIENCE)

    def serve(self, listener: socket.socket) -> None:
        with suppress(OSError):  # The listener has been closed.
            while accepted := listener.accept():
                with suppress(OSError):
                    self._open.append(connection := Connection(accepted[0]))
                    self.registrations += 1
                    self._synchronize(connection)
                    self.plugin = connection
                    self._plugins.put(connection)

    def disconnect(self) -> None:
        while self._open:
            self._open.pop().socket.close()

    def _synchronize(self, connection: Connection) -> None:
        """Configures the plugin, and sends Synchronize in two parts, as containerd 2 does on a large node."""
        connection.call(
            "Configure", api.ConfigureRequest(runtime_name="containerd", runtime_version=self.version)
        )
        connection.call("Synchronize", api.SynchronizeRequest(pods=list(self.sandboxes.values()), more=True))
        reply = connection.call("Synchronize", api.SynchronizeRequest(containers=list(self.records.values())))
        self._apply(reply)

    def _apply(self, reply: bytes) -> None:
        records = {record.id: record for record in list(self.records.values())}
        for update in api.UpdateContainerResponse.FromString(reply).updates:
            self.updated.append(update.container_id)
            records[update.container_id].linux.resources.MergeFrom(update.linux.resources)

    def notify(self, event: api.Event, pod: str, container: str = "") -> None:
        record = self.records.get((pod, container))
        self.plugin.call(
            "StateChange", api.StateChangeRequest(event=event, pod=self.sandboxes[pod], container=record)
        )

    def run(self, manifest: Object) -> None:
        """Starts a one-container pod without creating it in the API server."""
        self.run_sandbox(manifest)
        self.start(manifest["metadata"]["name"])

    def run_sandbox(self, manifest: Object) -> None:
        manifest = manifest | {"metadata": {"uid": secrets.token_hex(16)} | manifest["metadata"]}
        self.node.admit(manifest)
        model = read_pod(manifest)
        pod = self.node.pods[model.name]
        sandbox = api.PodSandbox(id=pod.ids[PAUSE], name=model.name, uid=model.uid, namespace=model.namespace)
        sandbox.labels.update(model.labels)
        sandbox.annotations.update(model.annotations)
        sandbox.linux.cgroup_parent = pod.cgroup
        self.sandboxes[model.name] = sandbox
        self.notify(api.RUN_POD_SANDBOX, model.name)

    def start(self, name: str, container: str = "app", cpus: str = "") -> None:
        """Creates and starts a container. `cpus` is a cpuset that another plugin has already set."""
        pod = self.node.pods[name]
        spec = next(candidate for candidate in pod.model.containers if candidate.name == container)
        record = api.Container(id=secrets.token_hex(32), pod_sandbox_id=pod.ids[PAUSE], name=container)
        record.linux.resources.CopyFrom(resources(spec.request, spec.limit))
        record.linux.resources.cpu.cpus = cpus
        reply = self.plugin.call(
            "CreateContainer", api.EventRequest(pod=self.sandboxes[name], container=record)
        )
        adjustment = api.CreateContainerResponse.FromString(reply).adjustment
        record.annotations.update(adjustment.annotations)
        self.environments[name, container] = {variable.key: variable.value for variable in adjustment.env}
        record.linux.resources.MergeFrom(adjustment.linux.resources)
        self.records[name, container], pod.ids[container] = record, record.id
        cpu, cgroup = record.linux.resources.cpu, self.node.cgroup(name, container)
        self.node.make_cgroup(cgroup, max(cpu.quota.value, 0) // 100)
        if cpu.cpus:
            write(self.node.file(cgroup, "cpuset.cpus"), cpu.cpus)
        self.notify(api.START_CONTAINER, name, container)

    def resize(self, name: str, millis: int) -> None:
        record, wanted = self.records[name, "app"], resources(millis, millis)
        request = api.EventRequest(pod=self.sandboxes[name], container=record, resources=wanted)
        for update in api.UpdateContainerResponse.FromString(
            self.plugin.call("UpdateContainer", request)
        ).updates:
            wanted.MergeFrom(update.linux.resources)
        record.linux.resources.MergeFrom(wanted)
        self.notify(api.POST_UPDATE_CONTAINER, name, "app")

    def stop(self, name: str, container: str = "app") -> None:
        self.node.remove_cgroup(self.node.cgroup(name, container))
        request = api.EventRequest(pod=self.sandboxes[name], container=self.records.pop((name, container)))
        self._apply(self.plugin.call("StopContainer", request))

    def remove(self, name: str) -> None:
        self.stop(name)
        self.node.remove_cgroup(self.node.pods.pop(name).cgroup)
        self.notify(api.STOP_POD_SANDBOX, name)
        del self.sandboxes[name]


def resources(request: int, limit: int) -> api.Resources:
    numbers = {"shares": max(request * 1024 // 1000, 2), "quota": limit * 100, "period": 100_000}
    wanted = api.Resources()
    for name, value in numbers.items():
        getattr(wanted.cpu, name).value = value
    return wanted


@contextmanager
def listening(node: SimulatedNode) -> Iterator[socket.socket]:
    path = node.root / "run/nri/nri.sock"
    path.parent.mkdir(parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        try:
            yield listener
        finally:
            path.unlink()
            listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def simulated_runtime(node: SimulatedNode, version: str = "v2.1.0") -> Iterator[SimulatedRuntime]:
    runtime = SimulatedRuntime(node, version)
    with listening(node) as listener:
        Thread(target=runtime.serve, args=[listener], daemon=True).start()
        yield runtime
    runtime.disconnect()
