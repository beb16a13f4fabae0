"""The DRA objects that `plan` knows, and the devices that they are likely to give the planned pods."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from corepin.api import dra
from corepin.api.base import Object, quote
from corepin.api.pod import ClaimReference, Device, Pod
from corepin.planner.claims import Inventory, PodClaims, likely_claims, with_claimed_devices
from corepin.topology.pci import pci_zone
lazy from corepin.cli.inputs.cluster import Cluster
lazy from corepin.kube.client import ApiError

KINDS = ("ResourceClaim", "ResourceClaimTemplate", "ResourceSlice", "DeviceClass")
_Key = tuple[str, str, str]  # A kind, a namespace and a name.


@dataclass
class DRAObjects:
    """Collects the objects of the files, and then those that the pods still need from the cluster."""

    claims: dict[_Key, dra.Claim] = field(default_factory=dict)
    drivers: dict[str, str] = field(default_factory=dict)  # by DeviceClass
    slices: list[Object] = field(default_factory=list)
    warnings: dict[str, None] = field(default_factory=dict)

    def add(self, kind: str, namespace: str, name: str, body: Object) -> None:
        """Raises pydantic's ValidationError."""
        if kind == "ResourceSlice":
            dra.Slice.read(body, lambda _: None)
            self.slices.append(body)
        elif kind == "DeviceClass":
            self.drivers[name] = dra.driver_of(body | {"metadata": {"name": name}})
        else:
            self.claims[kind, namespace, name] = dra.Claim.read(body)

    def complete(self, cluster: Cluster, pods: list[Pod]) -> None:
        """What the user may not read counts as missing."""
        group = f"/apis/{dra.API_VERSION}"
        wanted = {_key(pod, reference) for pod in pods for reference in pod.claims}
        for kind, namespace, name in wanted:
            with suppress(ApiError):
                path = f"{group}/namespaces/{namespace}/{kind.lower()}s"
                if not self._find((kind, namespace, name)) and (body := cluster.find(path, name)):
                    self.add(kind, namespace, name, body)
        for name in {name for claim in self.claims.values() for name in claim.device_classes}:
            with suppress(ApiError):
                if name not in self.drivers and (body := cluster.find(f"{group}/deviceclasses", name)):
                    self.add("DeviceClass", "", name, body)

    def inventory(self, node: str, host_root: Path | None) -> Inventory:
        """A capture has no node's name, so the slices of a single node count whatever its name."""
        locate = partial(pci_zone, str(host_root)) if host_root else lambda _: None
        slices = [dra.Slice.read(body, locate) for body in self.slices]
        if len({part.node for part in slices}) > 1:
            slices = [part for part in slices if part.node == node]
        return dict.fromkeys(dra.current_devices(slices), True)

    def attach(self, pods: list[Pod], inventory: dict[Device, bool]) -> Iterator[Pod]:
        """Yields the pods with their likely devices, and marks those as taken in `inventory`."""
        for pod in pods:
            if not pod.claims or any(container.attached for container in pod.containers):
                yield pod
                continue
            keys = {reference.alias: _key(pod, reference) for reference in pod.claims}
            known = {alias: claim for alias, key in keys.items() if (claim := self._find(key))}
            claims = likely_claims(PodClaims(known, self.drivers), inventory)
            for alias, (kind, namespace, name) in keys.items():
                if alias not in claims or not claims[alias].results:
                    cause = (
                        "has no free device on this node" if inventory else "needs the node's ResourceSlices"
                    )
                    cause = cause if alias in claims else "was not found"
                    self.warnings[f"the {kind} {quote(name)} {cause}, so CPUs are chosen without it"] = None
                elif kind == "ResourceClaim":  # Its other pods share its devices.
                    self.claims[kind, namespace, name] = claims[alias]
            taken = {device for claim in claims.values() for _, device in claim.results or ()}
            inventory.update({device: False for device in inventory if dra.id_of(device) in taken})
            yield with_claimed_devices(pod, claims, inventory)

    def _find(self, key: _Key) -> dra.Claim | None:
        """An object in the files that names no namespace serves every pod there."""
        return self.claims.get(key) or self.claims.get((key[0], "", key[2]))


def _key(pod: Pod, reference: ClaimReference) -> _Key:
    kind = "ResourceClaim" if reference.name else "ResourceClaimTemplate"
    return kind, pod.namespace, reference.name or reference.template
