"""What a restarted agent would otherwise have to hear from the API server first.

The checkpoint never overrules the machine. One that is lost or corrupt is rebuilt.
"""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import Field

from corepin.agent.view import AgentView
from corepin.api.base import CPUList, Model
from corepin.api.pod import Pod
from corepin.api.policy import Policy
from corepin.host import files
from corepin.planner.classes import Key
from corepin.sources.handover import KubeletRecord
from corepin.topology import CPUSet

log = logging.getLogger(__name__)
FILE = "cache.json"


class Checkpoint(Model):
    """The aliases are the keys of the stored format."""

    policy: Policy | None = None  # This is the last policy that was right for this node.
    node_reserves: int = 0
    known_cpus: CPUList = Field(default_factory=CPUSet, alias="welcomed")
    pods: list[Pod] = Field(default=[])
    # Each has a pod's UID, a container's name, its CPUs and its memory's NUMA nodes.
    assignments: list[tuple[str, str, CPUList, CPUList]] = Field(default=[], alias="grants")
    event_topics: Mapping[str, list[str]] = Field(default={}, alias="told")
    started_pinned: Mapping[str, bool] = Field(default={})
    repacked: frozenset[Key] = frozenset()
    kubelet: KubeletRecord = Field(default_factory=KubeletRecord)

    @classmethod
    def of(cls, view: AgentView, event_topics: Mapping[str, list[str]]) -> Checkpoint:
        snapshot = view.decision.snapshot
        return cls.model_construct(
            policy=snapshot.policy.last_good,
            node_reserves=snapshot.policy.node_reserves,
            known_cpus=view.enforced.known_cpus,
            pods=[known.pod for known in snapshot.pods.values()],
            assignments=[(*key, *assignment) for key, assignment in view.assignments.items()],
            event_topics=event_topics,
            started_pinned=view.started_pinned,
            repacked=view.repacked,
            kubelet=snapshot.kubelet,
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls.from_stored(json.loads((folder / FILE).read_bytes()))
        except FileNotFoundError:
            pass
        except OSError, ValueError, RecursionError:
            log.warning("%s can't be read, and is rebuilt", folder / FILE)
        return cls()

    def save(self, folder: Path) -> None:
        """Raises OSError."""
        files.replace(folder / FILE, self.model_dump_json(by_alias=True).encode())
