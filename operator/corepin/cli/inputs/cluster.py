"""Opens the cluster that kubectl would use, and reads its NodeTopologies and its agents."""

import os
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from corepin.api.base import Object
from corepin.api.node_topology import Status
from corepin.cli.inputs.api_client import ApiClient
from corepin.cli.inputs.connection import Connection
from corepin.cli.inputs.status import read_status
from corepin.cli.terminal import Failure
from corepin.kube.agents import AGENT_SELECTOR, is_ready, pod_name
from corepin.kube.client import NODE_TOPOLOGIES, ApiError
from corepin.kube.credentials import NoCluster, usual_kubeconfig


class NotInstalled(Failure):
    """The cluster lacks corepin's CRDs."""


class Cluster(ApiClient):
    """Reads what corepin keeps in the cluster."""

    def status(self, node: str) -> Status:
        if not (found := self.find(NODE_TOPOLOGIES, node)):
            raise Failure(f'no NodeTopology "{node}"; `corepin show` lists those that there are')
        return read_status(found, f"NodeTopology {node}: ")

    def statuses(self) -> dict[str, Status]:
        """Holds them all in memory, so prefer `each_status` where one node at a time is enough."""
        return dict(self.each_status())

    def each_status(self) -> Iterator[tuple[str, Status]]:
        """Yields the name and the status of each node whose agent has published one."""
        try:
            for item in self.scan(NODE_TOPOLOGIES):
                if item.get("status"):
                    name = item["metadata"]["name"]
                    yield name, read_status(item, f"NodeTopology {name}: ")
        except ApiError as error:
            if error.status == 404:
                raise NotInstalled(
                    "corepin's CRDs are not installed; `corepin doctor` says what to do"
                ) from None
            raise

    def each_agent(self) -> Iterator[Object]:
        return self.scan("/api/v1/pods", labelSelector=AGENT_SELECTOR)

    def ready_agents(self, only: str | None = None) -> set[str] | None:
        """Returns NAMESPACE/NAME of each Ready agent, or None if the user may not list the agents' pods."""
        pods = self.each_agent()
        if named := re.fullmatch(r"([a-z0-9-]+)/([a-z0-9.-]+)", only or ""):
            selectors = {"labelSelector": AGENT_SELECTOR, "fieldSelector": f"metadata.name={named[2]}"}
            pods = self.stream(f"/api/v1/namespaces/{named[1]}/pods", **selectors)
        try:
            return {pod_name(pod) for pod in pods if is_ready(pod)}
        except ApiError as error:
            if error.status == 403:
                return None
            raise

    def stale(self, statuses: Mapping[str, Status]) -> dict[str, str]:
        """Returns a message for each stale node."""
        pods = [status.agent_pod for status in statuses.values() if status.agent_pod]
        ready = self.ready_agents(pods[0] if len(pods) == 1 else None) if pods else None
        why = "Stale: its agent, the pod {}, is not Ready, so this is what it last published"
        return {node: why.format(s.agent_pod) for node, s in statuses.items() if is_stale(s, ready)}


def is_stale(status: Status, ready_agents: Container[str] | None) -> bool:
    return bool(status.agent_pod) and ready_agents is not None and status.agent_pod not in ready_agents


@contextmanager
def open_cluster(
    kubeconfig: str | None = None, context: str | None = None, namespace: str | None = None
) -> Iterator[Cluster]:
    """Connects to the cluster. An uncaught ApiError in the block becomes a Failure."""
    listed = kubeconfig or usual_kubeconfig()
    paths = [path for path in listed.split(os.pathsep) if Path(path).expanduser().is_file()]
    if not paths and (kubeconfig or context or "KUBERNETES_SERVICE_HOST" not in os.environ):
        raise Failure(f"no cluster to talk to: there is no kubeconfig at {listed}")
    try:
        with closing(Cluster(Connection(os.pathsep.join(paths), context), namespace)) as cluster:
            yield cluster
    except (NoCluster, ApiError) as error:
        raise Failure(error) from None
