"""Notices another NRI plugin that sets cpusets. A mark in the journal remembers it across restarts."""

from collections.abc import Sequence

from corepin.api.base import GROUP
from corepin.apply.journal import Journal
from corepin.features import cpusets
from corepin.nri import api_pb2 as api
from corepin.nri.pods import cpus_of
from corepin.topology import CPUSet

MARK = "other-plugin"
PLACED = f"{GROUP}/placed"  # This annotation is on every container that corepin saw being created.


class OtherPlugin:
    """Owns the ids of the containers whose cpuset another plugin has set."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.containers: frozenset[str] = frozenset()

    def on_synchronize(self, containers: Sequence[api.Container], online: CPUSet, known: bool) -> None:
        """On a node that corepin has managed, a cpuset without our annotation came from an update of ours.

        With `known`, they came from the kubelet's static policy or from an agent whose state folder is lost.
        """
        marks = self._journal.marks
        managed = known or cpusets.MARK in marks or any(PLACED in c.annotations for c in containers)
        suspects = containers if MARK in marks or not managed else ()
        self._set(frozenset(container.id for container in suspects if _is_confined(container, online)))

    def on_create(self, container: api.Container) -> None:
        if container.linux.resources.cpu.cpus:
            self._set(self.containers | {container.id})

    def on_stop(self, container: api.Container) -> None:
        self._set(self.containers - {container.id})

    def take_over(self) -> None:
        """Makes the other plugin's cpusets ours."""
        self._journal.mark(cpusets.MARK)
        self._set(frozenset())

    def _set(self, containers: frozenset[str]) -> None:
        self.containers = containers
        (self._journal.mark if containers else self._journal.unmark)(MARK)


def _is_confined(container: api.Container, online: CPUSet) -> bool:
    cpus = cpus_of(container.linux.resources.cpu)
    return PLACED not in container.annotations and bool(cpus) and not online <= cpus
