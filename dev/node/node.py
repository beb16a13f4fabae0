"""The interface that tests use to control and inspect both the native and the emulated node."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from corepin.topology.cpuset import CPUSet
from dev.control_plane import GROUP, ControlPlane, Object
from dev.node.affinity import SURVEY, Affinity, by_container
from dev.waiting import until

PODS = "/api/v1/namespaces/default/pods"


class Bandwidth(NamedTuple):
    """A cgroup's CFS quota and burst, in microseconds per period."""

    quota: int | None
    burst: int = 0

    @classmethod
    def parse(cls, files: str) -> Bandwidth:
        """Parses the joined text of a cgroup's quota file and burst file, in cgroup v1 or v2."""
        quota, *_, burst = files.split()
        return cls(None if quota in ("max", "-1") else int(quota), int(burst))


class Node(ABC):
    patience: float  # A wait fails after this many seconds.
    poll: float

    def __init__(self, cluster: ControlPlane, name: str) -> None:
        self.cluster, self.name = cluster, name

    @abstractmethod
    def run(self, script: str) -> str:
        """Runs a shell script where the container runtime runs."""

    @abstractmethod
    def start(self, *pods: Object) -> None:
        """Starts the pods, and waits until all their containers run."""

    @abstractmethod
    def delete(self, *names: str) -> None:
        """Deletes the pods, and waits until they are gone."""

    @abstractmethod
    def resize(self, name: str, resources: Object) -> None:
        """Resizes the container `main`, and waits until it has these resources."""

    @abstractmethod
    def bandwidth(self, name: str, of_pod: bool = False) -> Bandwidth:
        """Reads the CFS quota and burst of the container `main`, or of its pod."""

    @abstractmethod
    def logs(self) -> str:
        """Returns the last log lines of the agent and the runtime, for the report of a failed test."""

    def until[T](self, condition: Callable[[], T | None], what: str = "") -> T:
        return until(condition, what, self.patience, self.poll)

    def submit(self, pod: Object) -> Object:
        return self.cluster.call("POST", PODS, pod | {"spec": {"nodeName": self.name} | pod["spec"]})

    def pod(self, name: str) -> Object:
        return self.cluster.get(f"{PODS}/{name}")

    def pod_names(self) -> list[str]:
        pods = self.cluster.get(f"{PODS}?fieldSelector=spec.nodeName={self.name}")["items"]
        return [pod["metadata"]["name"] for pod in pods]

    def request_resize(self, name: str, resources: Object) -> None:
        patch = json.dumps({"spec": {"containers": [{"name": "main", "resources": resources}]}})
        self.cluster.kubectl("patch", "pod", name, "--subresource=resize", "--patch", patch)

    def container_status(self, name: str, container: str = "main") -> Object:
        status = self.pod(name)["status"]
        statuses = status.get("initContainerStatuses", []) + status["containerStatuses"]
        return dict({entry["name"]: entry for entry in statuses}[container])

    def container_id(self, name: str, container: str = "main") -> str:
        return str(self.container_status(name, container)["containerID"]).removeprefix("containerd://")

    def log(self, name: str, container: str = "main") -> str:
        """Returns the log of the container's latest run."""
        folder = f"/var/log/pods/default_{name}_{self.pod(name)['metadata']['uid']}/{container}"
        lines = self.run(f"cd {folder} && cat $(ls -v | tail -n 1)").splitlines()
        return "".join(f"{line.split(' ', 3)[3]}\n" for line in lines)

    def first_output(self, name: str, container: str = "main") -> str:
        """Waits for the output of the container's first command, and returns it."""

        def finished() -> str:
            output, reported, _ = self.log(name, container).partition("reported\n")
            return output if reported else ""

        return self.until(finished, f"the log of {name}")

    def cpus_over_time(self, name: str) -> list[CPUSet]:
        """Returns the cpusets that a container running WATCH has logged, in order."""
        return [CPUSet.parse(line) for line in self.log(name).partition("reported\n")[2].split()]

    def at_start(self, name: str, container: str = "main") -> Affinity:
        return Affinity.parse(self.first_output(name, container))

    def others_at_start(self, witness: str) -> dict[str, Affinity]:
        """Returns the other containers' affinities by id, as the witness pod saw them when it started."""
        others = by_container(self.first_output(witness))
        others.pop(self.container_id(witness), None)  # A cgroup namespace hides the witness's own id.
        return others

    def affinities(self) -> dict[str, Affinity]:
        """Returns every container's affinity by id, including pause containers and the agent."""
        return by_container(self.run(SURVEY))

    def affinity(self, name: str, container: str = "main") -> Affinity:
        return self.affinities()[self.container_id(name, container)]

    def cpus(self, name: str, container: str = "main") -> CPUSet:
        return self.affinity(name, container).cpus

    def set_policy(self, **spec: object) -> None:
        policy = {"apiVersion": "corepin.dev/v1alpha1", "kind": "CPUPolicy", "metadata": {"name": "tests"}}
        self.cluster.kubectl("apply", "-f", "-", stdin=json.dumps(policy | {"spec": {"priority": 1, **spec}}))

    def published(self) -> Object:
        return dict(self.cluster.get(f"{GROUP}/nodetopologies/{self.name}")["status"])

    def assignments(self) -> dict[str, CPUSet]:
        """Returns the published assignments, keyed by POD/CONTAINER."""
        assignments = self.published().get("assignments", [])
        return {f"{entry['pod']}/{entry['container']}": CPUSet.parse(entry["cpus"]) for entry in assignments}

    def pool(self, name: str) -> CPUSet:
        return CPUSet.parse(self.published()["pools"][name])

    def condition(self, kind: str) -> Object:
        return dict({condition["type"]: condition for condition in self.published()["conditions"]}[kind])

    def wait_until_enforcing(self, reason: str, status: str = "True") -> None:
        wanted = {"status": status, "reason": reason}.items()
        self.until(
            lambda: wanted <= self.condition("Enforcing").items(), f"Enforcing to be {status} ({reason})"
        )
