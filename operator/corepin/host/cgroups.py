"""Finds the cgroups of pods and containers: v1 or v2, under either driver, for containerd and CRI-O.

A cgroup is named by its path within a hierarchy. Every path comes from listing a folder, so no name or
annotation of a pod can lead to another cgroup.
"""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from corepin.host import files
from corepin.topology import CPUSet

_KUBEPODS = re.compile(r"(.+-)?kubepods(\.slice)?")
_QOS = re.compile(r"(?:.+-)?(burstable|besteffort)(?:\.slice)?")
_POD = re.compile(r"(?:.+-)?pod([0-9a-f_-]+)(?:\.slice)?")
_CONTAINER = re.compile(r"(?:cri-containerd-|crio-|docker-)?([0-9a-f]+)(?:\.scope)?")


def pod_uid(name: str) -> str | None:
    return match[1].replace("_", "-") if (match := _POD.fullmatch(name)) else None


def pod_of(file: str) -> str:
    """Returns the UID of the pod that a cgroup file belongs to, or ""."""
    return next(filter(None, map(pod_uid, reversed(file.split("/")))), "")


def container_id(name: str) -> str:
    """Other cgroups in a pod, such as CRI-O's conmon, keep their whole name."""
    return match[1] if (match := _CONTAINER.fullmatch(name)) else name


def ancestors(cgroup: str) -> list[str]:
    """Returns the cgroups above this one, outermost first, without the root."""
    parts = cgroup.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts))]


@lru_cache(maxsize=2048)
def parse_cpuset(content: bytes | None) -> CPUSet:
    try:
        return CPUSet.parse((content or b"").decode())
    except ValueError:
        return CPUSet()


class Layout(NamedTuple):
    """The cgroups above the pods."""

    root: str
    version: int
    mounts: Mapping[str, str]  # On v1, the folder of each controller.
    kubepods: tuple[str, ...]  # There can be two after a change of the cgroup driver.
    qos: Mapping[str, str]  # Each QoS cgroup, with "burstable" or "besteffort".
    host: tuple[str, ...]  # On v2, the outermost cgroups that hold no pods, such as system.slice.

    def file(self, cgroup: str, name: str) -> str:
        return f"{self.mounts.get(name.partition('.')[0], self.root)}/{cgroup}/{name}"

    def folder(self, cgroup: str) -> str:
        return f"{self.mounts.get('cpuset', self.root)}/{cgroup}"

    def cpuset(self, cgroup: str, name: str = "cpuset.cpus") -> CPUSet:
        """Reads a list of CPUs or NUMA nodes. It is empty if the file is empty or missing."""
        return parse_cpuset(files.read(self.file(cgroup, name)))

    @property
    def above_pods(self) -> set[str]:
        return {*self.kubepods, *self.qos, *(parent for top in self.kubepods for parent in ancestors(top))}


class PodCgroup(NamedTuple):
    path: str
    # By container id, outermost first. Under systemd, crun repeats the limits in an inner cgroup.
    containers: Mapping[str, tuple[str, ...]]


class Cgroups:
    """Owns the last listing of the pods' cgroups."""

    def __init__(self, host_root: Path) -> None:
        self._root = str(host_root / "sys/fs/cgroup")
        self._listed: dict[str, tuple[int, PodCgroup]] = {}  # With the link count of the pod's folder.
        self._uids: dict[str, str | None] = {}  # by cgroup
        self.pods: dict[str, str] = {}  # by UID
        self.scan()

    def scan(self) -> None:
        """Finds the mounts and kubepods anew, and then the pods."""
        root = self._root
        version = 2 if os.path.exists(f"{root}/cgroup.controllers") else 1
        mounts = {
            controller: os.path.realpath(f"{root}/{name}")  # Following a link would slow every read.
            for name in (files.folders(root) if version == 1 else [])
            for controller in name.split(",")
            if controller.startswith("cpu")
        }
        self.layout = Layout(root, version, mounts, (), {}, ())
        if version == 2 or "cpuset" in mounts:
            # The kubelet's --cgroup-root, as under kind, puts kubepods one level down.
            found = self._kubepods_in("") or [top for up in self._list("") for top in self._kubepods_in(up)]
            self.layout = self.layout._replace(kubepods=tuple(found))
        self.find_pods()

    def find_pods(self) -> None:
        layout = self.layout
        inside = [cgroup for top in layout.kubepods for cgroup in self._list(top)]
        qos = {cgroup: match[1] for cgroup in inside if (match := _QOS.fullmatch(os.path.basename(cgroup)))}
        inside += (cgroup for parent in qos for cgroup in self._list(parent))
        self._uids = {
            cgroup: self._uids.get(cgroup) or pod_uid(os.path.basename(cgroup)) for cgroup in inside
        }
        self.pods = {uid: cgroup for cgroup, uid in self._uids.items() if uid}
        for gone in self._listed.keys() - self.pods.keys():
            del self._listed[gone]
        above = {parent for top in layout.kubepods for parent in ("", *ancestors(top))}
        outer = (
            {cgroup for parent in above for cgroup in self._list(parent)} if layout.version == 2 else set()
        )
        self.layout = layout._replace(qos=qos, host=tuple(sorted(outer - above - set(layout.kubepods))))

    def pod(self, uid: str, fresh: bool = False) -> PodCgroup | None:
        """Unless `fresh`, it may miss a container that has replaced another since the last listing."""
        try:
            links = os.stat(self.layout.folder(path := self.pods[uid])).st_nlink  # Each subfolder adds one.
        except KeyError, OSError:
            return None
        if fresh or links < 2 or uid not in self._listed or self._listed[uid][0] != links:
            children = {
                container_id(os.path.basename(child)): self._layers(child) for child in self._list(path)
            }
            self._listed[uid] = links, PodCgroup(path, children)
        return self._listed[uid][1]

    def container(self, uid: str, container_id: str) -> tuple[str, ...]:
        """Returns a container's cgroups, outermost first, or none. They may have been removed since."""
        if uid in self._listed and (layers := self._listed[uid][1].containers.get(container_id)):
            return layers
        return pod.containers.get(container_id, ()) if container_id and (pod := self.pod(uid)) else ()

    def has_processes(self, uid: str) -> bool:
        containers = pod.containers.values() if (pod := self.pod(uid, fresh=True)) else ()
        procs = (files.read(f"{self.layout.folder(layers[-1])}/cgroup.procs") for layers in containers)
        return any((content or b"").strip() for content in procs)

    def _layers(self, container: str) -> tuple[str, ...]:
        inner = f"{container}/container"
        has_inner = self.layout.version == 2 and os.access(self.layout.folder(inner), os.F_OK)
        return (container, inner) if has_inner else (container,)

    def _list(self, cgroup: str) -> list[str]:
        return [f"{cgroup}/{name}".lstrip("/") for name in files.folders(self.layout.folder(cgroup))]

    def _kubepods_in(self, parent: str) -> list[str]:
        return [cgroup for cgroup in self._list(parent) if _KUBEPODS.fullmatch(os.path.basename(cgroup))]
