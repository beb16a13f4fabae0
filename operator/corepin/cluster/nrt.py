"""A NodeTopology's status as a NodeResourceTopology, in the form that scheduler-plugins can read."""

from collections.abc import Iterable, Mapping

from xxhash import xxh64_hexdigest, xxh64_intdigest

from corepin.api.base import Object
from corepin.api.node_topology import Status, Zone, zone_name
from corepin.cluster.node import Node

API_VERSION, PLURAL = "topology.node.k8s.io/v1alpha2", "noderesourcetopologies"
MANAGER = "corepin"  # which the API server takes from our User-Agent
LABELS = {"app.kubernetes.io/managed-by": MANAGER}
CONTENT = ("attributes", "zones")
ZONE_IDS, USUAL_ZONES = 64, 8  # the scheduler's limit, and what it assumes


def fingerprint(pods: Iterable[tuple[str, str]]) -> str:
    """Of namespaces and names. The scheduler trusts the object only while it has the same pods."""
    hashes = sorted(xxh64_intdigest(name.encode(), xxh64_intdigest(space.encode())) for space, name in pods)
    return "pfp0v001" + xxh64_hexdigest(b"".join(each.to_bytes(8, "little") for each in hashes))


def document(node: Node, status: Status, policy: str, scope: str, pods: Iterable[tuple[str, str]]) -> Object:
    """`policy` and `scope` are in the Topology Manager's words; `pods` are all that are past Pending."""
    zones = _readable(status.zones, indexed=policy == "single-numa-node")
    attributes = {
        "topologyManagerPolicy": policy,
        "topologyManagerScope": scope,
        "topologyManagerMaxNUMANodes": str(max(len(zones), USUAL_ZONES)),
        "nodeTopologyPodsFingerprint": fingerprint(pods),
        "nodeTopologyPodsFingerprintMethod": "all",
    } | {each.name: each.value for each in status.attributes}
    resources = dict.fromkeys(each.name for zone in zones for each in zone.resources)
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
                "resources": _all_of(resources, zone),
            }
            for zone in zones
        ],
    }


def is_ours(stored: Object) -> bool:
    """Another exporter's server-side apply would keep our label, so its fields count too."""
    metadata = stored["metadata"]
    writers = {
        each.get("manager")
        for each in metadata.get("managedFields", [])
        if "f:zones" in each.get("fieldsV1", {})
    }
    return LABELS.items() <= metadata.get("labels", {}).items() and writers <= {MANAGER}


def _readable(zones: list[Zone], indexed: bool) -> list[Zone]:
    """The scheduler tries every subset of the zones, so those after the last with CPUs are left out.

    Under single-numa-node it tries none, but uses ids as positions, so gaps are filled with empty zones.
    """
    last = max((zone.id for zone in zones if zone.cpus and zone.id < ZONE_IDS), default=-1)
    by_id = {zone.id: zone for zone in zones}
    ids = (each for each in range(last + 1) if indexed or each in by_id)
    return [by_id.get(each) or Zone(name=zone_name(each), id=each) for each in ids]


def _all_of(resources: Mapping[str, None], zone: Zone) -> list[Object]:
    """The scheduler rules out any set of zones in which one doesn't list a resource."""
    own = {each.name: each.dump() for each in zone.resources}
    return [
        own.get(name) or {"name": name, "capacity": "0", "allocatable": "0", "available": "0"}
        for name in resources
    ]
