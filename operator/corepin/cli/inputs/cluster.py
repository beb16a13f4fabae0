"""A synchronous client for the cluster that kubectl would use."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote as escape

from corepin.api.base import Object
from corepin.api.node_topology import Status
from corepin.cli.inputs.status import read_status
from corepin.cli.terminal import Failure
from corepin.kube.agents import AGENT_SELECTOR, is_ready, pod_name
from corepin.kube.client import NODE_TOPOLOGIES, ApiError, Client, connect
from corepin.kube.credentials import NoCluster, choose_context, usual_kubeconfig

PAGE_SIZE = 500


class NotInstalled(Failure):
    """The cluster lacks corepin's CRDs."""


class Cluster:
    """Holds one command's API client, and the event loop on which its calls run."""

    def __init__(self, runner: asyncio.Runner, client: Client, namespace: str) -> None:
        self._runner, self._client = runner, client
        self.server, self.namespace = client.server, namespace

    def get(self, path: str, name: str = "") -> Object:
        return self._runner.run(self._client.call("GET", f"{path}/{escape(name, safe='')}".rstrip("/")))

    def find(self, path: str, name: str) -> Object | None:
        try:
            return self.get(path, name) if name else None
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def post(self, path: str, body: Object) -> Object:
        return self._runner.run(self._client.call("POST", path, body))

    def items(self, path: str, **query: str) -> list[Object]:
        return list(self.stream(path, **query))

    def stream(self, path: str, **query: str) -> Iterator[Object]:
        """Only one page is in memory at a time."""
        pages = self._client.pages(path, PAGE_SIZE, **query)
        while page := self._runner.run(anext(pages, None)):
            yield from page.get("items") or []

    def status(self, node: str) -> Status:
        if not (found := self.find(NODE_TOPOLOGIES, node)):
            raise Failure(f'no NodeTopology "{node}"; `corepin show` lists those that there are')
        return read_status(found, f"NodeTopology {node}: ")

    def statuses(self) -> dict[str, Status]:
        """Returns the status of each node whose agent has published one."""
        try:
            found = {item["metadata"]["name"]: item for item in self.items(NODE_TOPOLOGIES)}
        except ApiError as error:
            if error.status == 404:
                raise NotInstalled(
                    "corepin's CRDs are not installed; `corepin doctor` says what to do"
                ) from None
            raise
        return {
            n: read_status(item, f"NodeTopology {n}: ") for n, item in found.items() if item.get("status")
        }

    def agents(self) -> list[Object]:
        return self.items("/api/v1/pods", labelSelector=AGENT_SELECTOR)

    def stale(self, statuses: dict[str, Status]) -> dict[str, str]:
        """Returns a message for each stale node, or nothing if the user may not list the agents' pods."""
        named = {node: status.agent_pod for node, status in statuses.items() if status.agent_pod}
        try:
            ready = {pod_name(pod) for pod in self.agents() if is_ready(pod)} if named else set()
        except ApiError as error:
            if error.status == 403:
                return {}
            raise
        why = "Stale: its agent, the pod {}, is not Ready, so this is what it last published"
        return {node: why.format(pod) for node, pod in named.items() if pod not in ready}


@contextmanager
def open_cluster(
    kubeconfig: str | None = None, context: str | None = None, namespace: str | None = None
) -> Iterator[Cluster]:
    """Connects to the cluster. An uncaught ApiError in the block becomes a Failure."""
    listed = kubeconfig or usual_kubeconfig()
    paths = [path for path in listed.split(os.pathsep) if Path(path).expanduser().is_file()]
    if paths:
        kubeconfig = os.pathsep.join(paths)
        try:
            context, its_namespace = choose_context(kubeconfig, context)
        except NoCluster as error:
            raise Failure(error) from None
        namespace = namespace or its_namespace
    elif kubeconfig or context or "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise Failure(f"no cluster to talk to: there is no kubeconfig at {listed}")
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        try:
            client = runner.run(stack.enter_async_context(connect(kubeconfig, context)))
            yield Cluster(runner, client, namespace or "default")
        except ApiError as error:
            raise Failure(error) from None
        finally:
            runner.run(stack.aclose())
