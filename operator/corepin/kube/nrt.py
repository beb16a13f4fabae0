"""A NodeTopology's status as a NodeResourceTopology, in the form that scheduler-plugins can read."""

from collections.abc import Iterable, Mapping

from xxhash import xxh64_hexdigest, xxh64_intdigest

from corepin.api.base import Object
from corepin.api.node_topology import Status, Zone, zone_name
from corepin.kube.node import Node

API_VERSION, PLURAL = "topology.node.k8s.io/v1alpha2", "noderesourcetopologies"
MANAGER = "corepin"  # The API server takes the field manager's name from our User-Agent.
LABELS = {"app.kubernetes.io/managed-by": MANAGER}
CONTENT = ("attributes", "zones")
ZONE_IDS, USUAL_ZONES = 64, 8  # These are the scheduler's limit and its default.


def fingerprint(pods: Iterable[tuple[str, str]]) -> str:
    """Hashes namespaces and names. The scheduler trusts the object only while it sees the same pods."""
    hashes = sorted(xxh64_intdigest(name.encode(), xxh64_intdigest(space.encode())) for space, name in pods)
    return "pfp0v001" + xxh64_hexdigest(b"".join(value.to_bytes(8, "little") for value in hashes))


def document(node: Node, status: Status, policy: str, scope: str, pods: Iterable[tuple[str, str]]) -> Object:
    """`policy` and `scope` are in the Topology Manager's words; `pods` are all that are past Pending."""
    zones = _zones_for_scheduler(status.zones, indexed=policy == "single-numa-node")
    attributes = {
        "topologyManagerPolicy": policy,
        "topologyManagerScope": scope,
        "topologyManagerMaxNUMANodes": str(max(len(zones), USUAL_ZONES)),
        "nodeTopologyPodsFingerprint": fingerprint(pods),
        "nodeTopologyPodsFingerprintMethod": "all",
    } | {attribute.name: attribute.value for attribute in status.attributes}
    resources = dict.fromkeys(resource.name for zone in zones for resource in zone.resources)
    names = {zone.name for zone in zones}
    return {
        "apiVersion": API_VERSION,
        "kind": "NodeResourceTopology",
        "metadata": {"name": node.name, "labels": LABELS, "ownerReferences": node.owners},
        "attributes": [{"name": name, "value": value} for name, value in attributes.items()],
        "zones": [
            {
                "name": zone.name,
                "type": "Node",
                "costs": [cost.dump() for cost in zone.costs if cost.name in names],
                "resources": _zone_resources(resources, zone),
            }
            for zone in zones
        ],
    }


def is_ours(stored: Object) -> bool:
    """Another exporter's server-side apply would keep our label, so we check the field managers too."""
    metadata = stored["metadata"]
    writers = {
        entry.get("manager")
        for entry in metadata.get("managedFields", [])
        if "f:zones" in entry.get("fieldsV1", {})
    }
    return LABELS.items() <= metadata.get("labels", {}).items() and writers <= {MANAGER}


def _zones_for_scheduler(zones: list[Zone], indexed: bool) -> list[Zone]:
    """The scheduler tries every subset of the zones, so those after the last with CPUs are left out.

    Under single-numa-node it tries none, but uses ids as positions, so gaps are filled with empty zones.
    """
    last = max((zone.id for zone in zones if zone.cpus and zone.id < ZONE_IDS), default=-1)
    by_id = {zone.id: zone for zone in zones}
    ids = (zone_id for zone_id in range(last + 1) if indexed or zone_id in by_id)
    return [by_id.get(zone_id) or Zone(name=zone_name(zone_id), id=zone_id) for zone_id in ids]


def _zone_resources(resources: Mapping[str, None], zone: Zone) -> list[Object]:
    """The scheduler rules out any set of zones in which one doesn't list a resource."""
    own = {resource.name: resource.model_dump(exclude={"mapped"}) for resource in zone.resources}
    return [
        own.get(name) or {"name": name, "capacity": "0", "allocatable": "0", "available": "0"}
        for name in resources
    ]
