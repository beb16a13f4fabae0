"""One connection to the runtime: registering, and answering its calls in the order in which they come."""

import asyncio
import logging
import re
from collections.abc import Sequence
from pathlib import Path

from google.protobuf.message import DecodeError, Message

from corepin.host.nri import api_pb2 as api
from corepin.host.nri import wire
from corepin.host.nri.wire import ProtocolError

log = logging.getLogger(__name__)
SOCKET = "run/nri/nri.sock"
INDEX = "99"  # last, so that another plugin's cpuset is there to be seen
UNIMPLEMENTED, FAILED_PRECONDITION = 12, 9
OLDEST_CONTAINERD = (1, 7, 16)  # before it, a plugin that registers while a pod starts can hang the runtime
GREETING_SECONDS, MESSAGE_SECONDS = 30, 5
# From NRI 0.12 on each event has a method, RunPodSandbox for RUN_POD_SANDBOX; before, most are a StateChange.
_EVENTS = {name.title().replace("_", ""): event for name, event in api.Event.items() if event}


class Refusal(Exception):
    """Fails the runtime's operation, with this text."""


class Plugin:
    """No method may wait: the runtime holds every other container's start meanwhile."""

    name = "corepin"
    events: Sequence[int] = ()

    def synchronize(self, state: api.SynchronizeRequest) -> list[api.Update]:
        return []

    def create(self, pod: api.PodSandbox, container: api.Container) -> api.Adjustment | None:
        return None

    def update(
        self, pod: api.PodSandbox, container: api.Container, resources: api.Resources
    ) -> list[api.Update]:
        return []

    def notice(self, event: int, pod: api.PodSandbox, container: api.Container) -> None:
        pass

    def disconnected(self) -> None:
        pass


async def serve(socket: Path, plugin: Plugin) -> None:
    """Never returns: raises OSError or ProtocolError when the connection ends."""
    reader, writer = await asyncio.open_unix_connection(socket, limit=2**20)
    try:
        session, decoder = _Session(plugin), wire.Decoder()
        hello = api.RegisterPluginRequest(name=plugin.name, index=INDEX).SerializeToString()
        request = api.Request(service="nri.pkg.api.v1alpha1.Runtime", method="RegisterPlugin", payload=hello)
        writer.write(wire.encode(wire.Message(wire.RUNTIME, 1, wire.REQUEST, request.SerializeToString())))
        while True:
            patience = (
                MESSAGE_SECONDS if decoder.midway else None if session.synchronized else GREETING_SECONDS
            )
            async with asyncio.timeout(patience):
                if not (data := await reader.read(2**20)):
                    raise ProtocolError("the runtime closed the connection")
            for message in decoder.feed(data):
                if reply := session.answer(message):
                    writer.write(wire.encode(reply))
    except TimeoutError:
        raise ProtocolError("the runtime fell silent") from None
    except DecodeError:
        raise ProtocolError("the runtime sent something that is not protobuf") from None
    finally:
        writer.close()


class _Session:
    def __init__(self, plugin: Plugin) -> None:
        self._plugin, self._state = plugin, api.SynchronizeRequest()
        self.synchronized = False

    def answer(self, message: wire.Message) -> wire.Message | None:
        if message.kind == wire.RESPONSE:
            if (status := api.Response.FromString(message.payload).status).code:
                raise ProtocolError(f"the runtime refused the plugin: {status.message}")
            return None
        request, response = api.Request.FromString(message.payload), api.Response()
        try:
            if (result := self._call(request.method, request.payload)) is not None:
                response.payload = result.SerializeToString()
        except NotImplementedError:
            response.status.code, response.status.message = UNIMPLEMENTED, f"method {request.method}"
        except Refusal as refusal:
            response.status.code, response.status.message = FAILED_PRECONDITION, str(refusal)
        except ProtocolError:
            raise
        except Exception:
            log.exception("%s failed, so the container is left as it is", request.method)
        return message._replace(kind=wire.RESPONSE, payload=response.SerializeToString())

    def _call(self, method: str, payload: bytes) -> Message | None:
        if method == "Configure":
            _check_version(api.ConfigureRequest.FromString(payload))
            return api.ConfigureResponse(events=sum(1 << event - 1 for event in self._plugin.events))
        if method == "Synchronize":
            return self._synchronize(api.SynchronizeRequest.FromString(payload))
        if method == "StateChange":
            change = api.StateChangeRequest.FromString(payload)
            self._plugin.notice(change.event, change.pod, change.container)
        elif method in _EVENTS:
            event, about = _EVENTS[method], api.EventRequest.FromString(payload)
            if event == api.CREATE_CONTAINER:
                return api.CreateContainerResponse(adjustment=self._plugin.create(about.pod, about.container))
            if event == api.UPDATE_CONTAINER:
                updates = self._plugin.update(about.pod, about.container, about.resources)
                return api.UpdateContainerResponse(updates=updates)
            self._plugin.notice(event, about.pod, about.container)
        elif method != "Shutdown":
            raise NotImplementedError
        return None

    def _synchronize(self, part: api.SynchronizeRequest) -> api.SynchronizeResponse:
        self._state.MergeFrom(part)
        if part.more:
            return api.SynchronizeResponse(more=True)
        state, self._state = self._state, api.SynchronizeRequest()
        updates = self._plugin.synchronize(state)
        self.synchronized = True
        return api.SynchronizeResponse(updates=updates)


def _check_version(runtime: api.ConfigureRequest) -> None:
    version = re.match(r"v?(\d{1,9})\.(\d{1,9})\.(\d{1,9})", runtime.runtime_version)
    if (
        runtime.runtime_name == "containerd"
        and version
        and tuple(map(int, version.groups())) < OLDEST_CONTAINERD
    ):
        needed = ".".join(map(str, OLDEST_CONTAINERD))
        raise ProtocolError(f"NRI can hang containerd {version[0]}; it is used from {needed} on")
