"""Builds and stores the objects of Dynamic Resource Allocation (DRA), as a driver and its users would."""

from collections.abc import Iterable, Mapping

from corepin.api.base import Object
from corepin.api.dra import API_VERSION
from dev.control_plane import ControlPlane

DRIVER = "gpu.example.com"
PATH = f"/apis/{API_VERSION}"
CLAIMS = f"{PATH}/namespaces/default/resourceclaims"


def _object(kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def on_zone(zone: int) -> Object:
    return {"resource.kubernetes.io/numaNode": {"int": zone}}


def resource_slice(
    node: str, attributes: Iterable[Object], driver: str = DRIVER, generation: int = 1
) -> Object:
    """Lists the devices gpu-0, gpu-1 and so on, in a pool with the node's name."""
    devices = [{"name": f"gpu-{number}", "attributes": own} for number, own in enumerate(attributes)]
    pool = {"name": node, "generation": generation, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": devices}
    return _object("ResourceSlice", f"{node}-{driver}-{generation}", spec)


def device_class(name: str = DRIVER, driver: str = DRIVER) -> Object:
    return _object(
        "DeviceClass", name, {"selectors": [{"cel": {"expression": f"device.driver == '{driver}'"}}]}
    )


def claim(name: str, device_class: str = DRIVER, **counts: int) -> Object:
    """Each keyword names a request and gives its count. The default is one device, for the request `gpu`."""
    requests = [
        {"name": request, "exactly": {"deviceClassName": device_class, "count": count}}
        for request, count in (counts or {"gpu": 1}).items()
    ]
    return _object("ResourceClaim", name, {"devices": {"requests": requests}})


def template(name: str, device_class: str = DRIVER, **counts: int) -> Object:
    return _object("ResourceClaimTemplate", name, {"spec": claim(name, device_class, **counts)["spec"]})


def allocation(node: str, devices: Mapping[str, int], driver: str = DRIVER) -> Object:
    """Returns the status of a claim in which each request has the device with the given number."""
    results = [
        {"request": request, "driver": driver, "pool": node, "device": f"gpu-{number}"}
        for request, number in devices.items()
    ]
    return {"allocation": {"devices": {"results": results}}}


def using(pod: Object, name: str, from_template: bool = False, **requests: str) -> Object:
    """Gives the pod a claim. A keyword gives a container one request. With none, all get the claim."""
    source = "resourceClaimTemplateName" if from_template else "resourceClaimName"
    pod["spec"]["resourceClaims"] = [{"name": "devices", source: name}]
    for container in pod["spec"]["containers"]:
        if not requests or container["name"] in requests:
            use = {"name": "devices", "request": requests.get(container["name"], "")}
            container["resources"] = container["resources"] | {"claims": [use]}
    return pod


def create(cluster: ControlPlane, *objects: Object) -> None:
    for body in objects:
        kind = body["kind"].lower()
        scope = "/namespaces/default" if "claim" in kind else ""
        cluster.call("POST", f"{PATH}{scope}/{kind}{'es' if kind.endswith('s') else 's'}", body)


def allocate(cluster: ControlPlane, name: str, node: str, **devices: int) -> None:
    """Makes a claim, and allocates it as the scheduler would. Each keyword gives a request a device."""
    create(cluster, claim(name, DRIVER, **dict.fromkeys(devices, 1)))
    cluster.call("PATCH", f"{CLAIMS}/{name}/status", {"status": allocation(node, devices)})
