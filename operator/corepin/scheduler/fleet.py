"""Every node, kept in step with the mirrors of NodeTopologies and of bound pods."""

import logging
from typing import NamedTuple

from corepin.api.base import API_VERSION, Object
from corepin.api.manifest import read_pod
from corepin.api.pod import Pod
from corepin.cluster.agents import AGENT_LABELS, is_ready, pod_name
from corepin.cluster.mirror import Mirror
from corepin.qos.classes import Workload, classify
from corepin.scheduler.node import MISSING, Node
from corepin.scheduler.published import Published, read_published
from corepin.scheduler.verdict import Verdict, unenforced

log = logging.getLogger(__name__)
BOUND = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"


class Resident(NamedTuple):
    """A bound pod that matters here."""

    node: str
    claimant: Pod | None = None  # if it needs CPUs of its own
    ready_agent: str = ""  # NAMESPACE/NAME, if it is one


def read_resident(body: Object) -> Resident | None:
    pod = read_pod(body)
    agent = is_ready(body) and AGENT_LABELS.items() <= (body["metadata"].get("labels") or {}).items()
    claimant = pod if classify(pod).claims else None
    if not agent and not claimant:
        return None
    return Resident(body["spec"]["nodeName"], claimant, pod_name(body) if agent else "")


class Fleet:
    def __init__(self) -> None:
        self.topologies = Mirror(API_VERSION, "nodetopologies", read_published, self._topology_changed)
        self.pods = Mirror("v1", "pods", read_resident, self.recheck, BOUND)
        self._nodes: dict[str, Node] = {}
        self._published: dict[str, Published] = {}  # what the nodes have been told, by UID
        self._residents: dict[str, Resident] = {}  # likewise
        self._ready_agents: set[str] = set()

    @property
    def unready(self) -> str:
        """Why it can't answer yet. Later, while the API server is away, it goes by what it last heard."""
        for mirror in (self.topologies, self.pods):
            if not mirror.listed:
                return f"still listing {mirror.plural}" + f": {mirror.trouble}" * bool(mirror.trouble)
        return ""

    def node(self, name: str) -> Node:
        return self._nodes.get(name) or Node()

    def judge(self, name: str, workload: Workload) -> Verdict:
        node = self.node(name)
        if self._is_stale(node):
            return unenforced(workload, "the node's NodeTopology is stale: its corepin agent is not Ready")
        try:
            return node.judge(workload)
        except Exception as error:  # a status that contradicts itself must not stop the other nodes
            log.warning("cannot plan for node %s: %r", name, error)
            return unenforced(workload, "the node's NodeTopology can't be planned with")

    def fits_soon(self, name: str, workload: Workload) -> bool:
        return not self._is_stale(node := self.node(name)) and node.fits_soon(workload)

    def _is_stale(self, node: Node) -> bool:
        return bool(agent := node.published.agent_pod) and agent not in self._ready_agents

    def assume(self, name: str, workload: Workload) -> None:
        """Counts a pod as bound, until the watch tells of it or `recheck` is called."""
        if workload.claims and workload.pod.object_uid not in self.pods.items:
            self._move(workload.pod.object_uid, Resident(name, workload.pod))

    def recheck(self, uid: str) -> None:
        """Takes the API server's word on a pod."""
        self._move(uid, self.pods.items.get(uid))

    def _move(self, uid: str, new: Resident | None) -> None:
        old = self._residents.pop(uid, None)
        if new:
            self._residents[uid] = new
        if old:
            self._ready_agents.discard(old.ready_agent)
        if new and new.ready_agent:
            self._ready_agents.add(new.ready_agent)
        if old and old.claimant and not (new and new.claimant and new.node == old.node):
            self.node(old.node).remove(old.claimant)
            self._drop_if_empty(old.node)
        if new and new.claimant:
            self._nodes.setdefault(new.node, Node()).add(new.claimant)

    def _topology_changed(self, uid: str) -> None:
        old = self._published.pop(uid, None)
        if new := self.topologies.items.get(uid):
            self._published[uid] = new
            self._nodes.setdefault(new.node, Node()).publish(new)
        elif old and self.node(old.node).published is old:  # else a list has brought its successor first
            self.node(old.node).publish(MISSING)
            self._drop_if_empty(old.node)

    def _drop_if_empty(self, name: str) -> None:
        if (node := self.node(name)).published is MISSING and not node.pods:
            self._nodes.pop(name, None)
