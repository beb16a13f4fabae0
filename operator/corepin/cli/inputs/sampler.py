"""Takes readings from the agents through the API server's proxy to pods."""

import time
import zlib
from collections.abc import Iterator, Mapping
from urllib.parse import quote as escape

from pydantic import ValidationError

from corepin.api.base import Object, describe
from corepin.api.usage import Reading
from corepin.cli.inputs.cluster import Cluster
from corepin.cli.progress import progress
from corepin.cli.reports.usage import NodeUsage, Unmeasured, compare
from corepin.cli.terminal import Failure
from corepin.kube.client import NODE_TOPOLOGIES, ApiError

TIMEOUT = 10  # seconds for each agent


class Sampler:
    """Owns each node's last reading. They are kept compressed, since there can be thousands."""

    def __init__(self, cluster: Cluster, agents: Mapping[str, str | None]) -> None:
        """`agents` has each node's `agentPod`."""
        self._cluster, self._agents = cluster, dict(agents)
        self._last: dict[str, bytes] = {}
        self._failed: list[str] = []
        self._sampled_at = 0.0

    @classmethod
    def of(cls, cluster: Cluster, node: str | None) -> Sampler:
        """Samples one node, or else all."""
        if node := node and node.removeprefix("node/"):
            return cls(cluster, {node: cluster.status(node).agent_pod})
        if agents := {name: status.agent_pod for name, status in cluster.each_status()}:
            return cls(cluster, agents)
        raise Failure("no node has published its topology; `corepin doctor` says why")

    @property
    def nodes(self) -> list[str]:
        return list(self._agents)

    def sample(self, seconds: float) -> Iterator[NodeUsage | Unmeasured]:
        """Yields each node's rates since the last call, which is made to be at least `seconds` ago.

        The first call takes two readings, and doesn't ask an agent again that has failed.
        """
        if self._sampled_at:
            nodes = self._follow_replaced_agents()
        else:
            yield from [result for result in self._read(self.nodes) if result]
            nodes = list(self._last)
        if nodes:
            time.sleep(max(self._sampled_at + seconds - time.monotonic(), 0))
        waiting = "its agent has only just answered"
        for node, result in zip(nodes, self._read(nodes), strict=True):
            yield result or Unmeasured(node=node, cause=waiting)

    def _read(self, nodes: list[str]) -> Iterator[NodeUsage | Unmeasured | None]:
        """Yields one result for each node, which is None for its first reading."""
        paths = {node: _path(pod) for node in nodes if (pod := self._agents[node])}
        answers = self._cluster.get_each(paths, TIMEOUT)
        with progress("agents") as show:
            for done, node in enumerate(nodes):
                if done and not done % 50:
                    show(done, len(nodes))
                answer = next(answers)[1] if node in paths else None
                if isinstance(answer, bytes):
                    yield self._compare(node, answer)
                else:
                    self._failed.append(node)
                    yield Unmeasured(node=node, cause=_why(self._agents[node] or "", answer))
        self._sampled_at = time.monotonic()

    def _compare(self, node: str, body: bytes) -> NodeUsage | Unmeasured | None:
        try:
            reading, last = _parse(body), self._last.get(node)
        except ValidationError as error:
            return Unmeasured(node=node, cause=f"its agent's answer is no reading: {describe(error)}")
        self._last[node] = zlib.compress(body, level=1)
        return compare(node, _parse(zlib.decompress(last)), reading) if last else None

    def _follow_replaced_agents(self) -> list[str]:
        def agent_of(node: str) -> str | None:
            status: Object = (self._cluster.find(NODE_TOPOLOGIES, node) or {}).get("status") or {}
            return status.get("agentPod")

        failed, self._failed = self._failed, []
        self._agents.update(zip(failed, self._cluster.concurrently(agent_of, failed), strict=True))
        return self.nodes


def _parse(body: bytes) -> Reading:
    return Reading.model_validate_json(body, extra="ignore")


def _path(agent_pod: str) -> str:
    """Without a port, the API server uses the first one that the pod declares."""
    namespace, _, name = (escape(part, safe="") for part in agent_pod.partition("/"))
    return f"/api/v1/namespaces/{namespace}/pods/{name}/proxy/usage"


def _why(agent_pod: str, error: ApiError | None) -> str:
    """Nodes with the same trouble get the same words, so that they can be listed together."""
    namespace, _, name = agent_pod.partition("/")
    if not error:
        return "its agent doesn't run in a pod, so the API server can't reach it"
    if error.status == 403 and "pods/proxy" in str(error):
        return (
            f"you lack the right to get pods/proxy in the namespace {namespace}; an administrator grants it"
            f" with `kubectl -n {namespace} create role corepin-top --verb=get --resource=pods/proxy`"
            " and a RoleBinding"
        )
    if error.status == 404:
        if f'pods "{name}" not found' in str(error):
            return "its agent's pod is gone; `corepin doctor` says why"
        return "its agent is too old to measure; upgrade the chart"
    cause = str(error).partition(": ")[2]  # The request comes first.
    if error.status in (400, 502, 504) or cause == "timed out" or "error trying to reach" in cause:
        return (
            f"the API server can't reach its agent ({cause.rpartition(': ')[2]}); check that the agent runs,"
            " and that no NetworkPolicy or firewall keeps the API server from its port"
        )
    return cause
