"""A pod network for an API server on loopback, which can't otherwise reach a pod.

The API server sends its connections to pods through an HTTP proxy on a Unix socket, as it does with
Konnectivity. The proxy connects each to the same port on loopback, so a pod's address is never dialled.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from corepin.kube.agents import AGENT_LABELS
from dev import manifests
from dev.control_plane import ControlPlane
from dev.standins.background import in_background

POD_ADDRESS = "192.0.2.1"  # This range is set aside for examples.
NAMESPACE = "kube-system"


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with closing(sink), suppress(OSError):
        while chunk := await source.read(65536):
            sink.write(chunk)
            await sink.drain()


async def _tunnel(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    address = (await reader.readuntil(b"\r\n\r\n")).split()[1]
    try:
        pod_reader, pod_writer = await asyncio.open_connection("127.0.0.1", int(address.rpartition(b":")[2]))
    except OSError:
        writer.write(b"HTTP/1.1 503 connection refused\r\n\r\n")
        writer.close()
        return
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    await asyncio.gather(_copy(reader, pod_writer), _copy(pod_reader, writer))


@asynccontextmanager
async def _serving(socket: Path) -> AsyncIterator[None]:
    async with await asyncio.start_unix_server(_tunnel, socket) as server:
        try:
            yield
        finally:
            server.abort_clients()


@contextmanager
def pod_network() -> Iterator[list[str]]:
    """Yields the flags for the API server."""
    with TemporaryDirectory(prefix="corepin-") as folder:
        socket, config = Path(folder, "proxy.sock"), Path(folder, "egress.json")
        connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": str(socket)}}}
        kind = {"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration"}
        selections = [{"name": "cluster", "connection": connection}]
        config.write_text(json.dumps(kind | {"egressSelections": selections}))
        with in_background(_serving(socket)):
            yield [f"--egress-selector-config-file={config}"]


def agent_pod(cluster: ControlPlane, node: str, port: int) -> list[str]:
    """Makes a Ready pod that stands for an agent on this port, and returns the flags for that agent.

    The pod is bound to no real node, so that it takes no part in any plan.
    """
    name, path = f"corepin-{node}", f"/api/v1/namespaces/{NAMESPACE}/pods"
    container = manifests.container("agent", ports=[{"containerPort": port}])
    pod = manifests.pod(name, container, namespace=NAMESPACE, spec={"schedulerName": "none"})
    pod["metadata"]["labels"] = AGENT_LABELS
    cluster.call("POST", path, pod)
    status = {"podIP": POD_ADDRESS, "conditions": [{"type": "Ready", "status": "True"}]}
    cluster.call("PATCH", f"{path}/{name}/status", {"status": status})
    return [f"--metrics-port={port}", f"--agent-pod={NAMESPACE}/{name}"]
