"""The invariant that spans steps: a pinned container moves only for a reason."""

from collections.abc import Mapping

from corepin.topology import CPUSet
from dev.soak.invariants import Key
from dev.soak.kernel import SoakNode


class Pins:
    """Owns the CPUs that containers were last seen pinned to, less those that have had a reason to move."""

    def __init__(self, node: SoakNode) -> None:
        self._node = node
        self._cpus: dict[Key, CPUSet] = {}
        self._saved: set[Key] = set()  # The agent has had the time and the disk to save these.
        self._overwritten: set[Key] = set()  # The agent has yet to put these back.
        self._reset_elsewhere: set[Key] = set()
        self._agent = ""

    def settled(self, pinned: Mapping[Key, CPUSet], saved: bool, agent: str) -> None:
        for key in self._reset_elsewhere if agent != self._agent else ():
            self.release(*key)
        self._reset_elsewhere, self._agent = set(), agent
        for key, cpus in self._cpus.items():
            if key[1] in self._node.pods[key[0]].ids and pinned.get(key) != cpus:
                raise AssertionError(f"{key} was moved from {cpus} to {pinned.get(key, 'a pool')}")
        self._saved = set(pinned) if saved else self._saved & self._cpus.keys()
        self._cpus, self._overwritten = dict(pinned), set()

    def check(self) -> None:
        """This holds at every moment, also while the agent is working."""
        for key in self._cpus.keys() - self._overwritten:
            cpus = self._node.listed(self._node.cgroup(*key))
            assert cpus == self._cpus[key], f"{key} was moved from {self._cpus[key]} to {cpus}"

    def release(self, pod: str, container: str = "") -> None:
        self._cpus = {k: cpus for k, cpus in self._cpus.items() if k[0] != pod or container not in ("", k[1])}

    def withdraw(self, cpus: CPUSet, pool: CPUSet) -> None:
        """These CPUs can no longer be pinned. Any container may have to go if it would leave no pool."""
        has_pool = bool(pool - CPUSet.union(self._cpus.values()))
        self._cpus = {key: held for key, held in self._cpus.items() if has_pool and not held & cpus}

    def reset_to(self, key: Key, recorded: CPUSet) -> None:
        """A record from before a move puts the container back, and a new agent adopts it there."""
        if recorded and recorded != self._cpus.get(key):
            self._reset_elsewhere.add(key)

    def overwritten(self, *keys: Key) -> None:
        """These containers' cgroups no longer show their pins, so only a saved pin can come back."""
        self._overwritten.update(keys)
        self._cpus = {key: cpus for key, cpus in self._cpus.items() if key in self._saved or key not in keys}
