"""A DRA driver that accepts every claim. It runs outside the guest, and is reached through ssh."""

import asyncio
import sys
from collections.abc import Callable
from typing import Any

from grpclib.const import Cardinality, Handler
from grpclib.server import Server, Stream

from dev import PROJECT
from dev.dra import DRIVER
from dev.node.dra_driver_pb2 import Claims, Nothing, PluginInfo, Results
from dev.node.qemu import Guest
from dev.waiting import until

REGISTRATION, PLUGIN = "/pluginregistration.Registration", "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin"


def _handler[Request, Reply](
    kinds: tuple[type[Request], type[Reply]], reply: Callable[[Request], Reply]
) -> Handler:
    async def call(stream: Stream[Request, Reply]) -> None:
        request = await stream.recv_message()
        assert request is not None
        await stream.send_message(reply(request))

    return Handler(call, Cardinality.UNARY_UNARY, *kinds)


class Driver:
    def __mapping__(self) -> dict[str, Any]:
        info = PluginInfo(type="DRAPlugin", name=DRIVER, supported_versions=["v1.DRAPlugin"])
        accept = _handler(
            (Claims, Results), lambda asked: Results(claims={c.uid: Nothing() for c in asked.claims})
        )
        return {
            f"{REGISTRATION}/GetInfo": _handler((Nothing, PluginInfo), lambda _: info),
            f"{REGISTRATION}/NotifyRegistrationStatus": _handler((Nothing, Nothing), lambda nothing: nothing),
            f"{PLUGIN}/NodePrepareResources": accept,
            f"{PLUGIN}/NodeUnprepareResources": accept,
        }


async def serve(socket: str) -> None:
    server = Server([Driver()])
    await server.start(path=socket)
    await server.wait_closed()


def start_driver(guest: Guest) -> None:
    """The kubelet finds the socket by itself, and holds back pods with claims until it has."""
    socket = guest.cluster.folder / "dra.sock"
    guest.cluster.spawn("dra-driver", sys.executable, "-m", __name__, socket, PYTHONPATH=str(PROJECT))
    until(socket.exists, "the DRA driver")
    guest.forward(f"-R/var/lib/kubelet/plugins_registry/{DRIVER}.sock:{socket}")


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1]))
