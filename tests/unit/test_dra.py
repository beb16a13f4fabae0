"""Reading DRA's objects, and working out each container's devices from them."""

import asyncio
from functools import partial

import pytest

from corepin.api.dra import Claim, Slice, current_devices, driver_of, id_of
from corepin.api.manifest import read_pod
from corepin.kube.claims import read_claim
from corepin.kube.client import ApiError
from corepin.planner.claims import PodClaims, claimed_devices, likely_claims, with_claimed_devices
from corepin.planner.device_status import MOST_DEVICES, inventory_of, with_listed_devices
from corepin.planner.status import report
from corepin.topology.pci import pci_zone
from dev import dra
from dev.machines import server, write
from dev.manifests import container, pod
from tests.unit.planned_node import PlannedNode


def read_slice(body, root="/nowhere"):
    return Slice.read(body, partial(pci_zone, str(root)))


FOUR_GPUS = read_slice(dra.resource_slice("n", map(dra.on_zone, range(4))))
KNOWN = {id_of(device): device for device in FOUR_GPUS.devices}


def allocated(**devices):
    return Claim.read(dra.claim("c") | {"status": dra.allocation("n", devices)})


def zones(devices):
    return {name: [zone for device in own for zone in device.zones] for name, own in devices.items()}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"resource.kubernetes.io/numaNode": {"int": 0}}, (0,)),
        ({"resource.kubernetes.io/numaNode": {"ints": [2, 0, 1]}}, (2,)),
        ({"numaNode": {"int": 18}, "resource.kubernetes.io/pciBusID": {"string": "0000:3b:00.0"}}, (18,)),
        ({f"{dra.DRIVER}/numaNode": {"string": "1"}}, (1,)),
        ({"dra.net/numaNode": {"int": 1}}, (1,)),
        ({"dra.net/numaNode": {"int": -1}, "dra.net/pciAddress": {"string": "0000:3b:00.0"}}, (3,)),
        ({"resource.kubernetes.io/pciBusID": {"string": "0000:3b:00.0"}}, (3,)),
        ({"pciBusID": {"string": "00000000:3B:00.0"}}, (3,)),
        ({"pciAddr": {"string": "3b:00.0"}}, (3,)),
        ({"resource.kubernetes.io/pcieRoot": {"string": "pci0000:3a"}}, (3,)),
        ({"pciAddr": {"string": "0000:01:00.0"}}, ()),
        ({"pciAddr": {"string": "../../../devices/pci0000:3a/0000:3a:00.0"}}, ()),
        ({"numaNode": {"int": 2**62}, "other.com/numaNode": {"int": 1}}, ()),
        ({"numaNode": {"bool": True}, "pciAddr": {"strings": []}}, ()),
    ],
)
def test_a_devices_zone_comes_from_its_attributes_or_else_from_sysfs(tmp_path, attributes, expected):
    write(tmp_path / "sys/bus/pci/devices/0000:3b:00.0/numa_node", 3)
    write(tmp_path / "sys/bus/pci/devices/0000:01:00.0/numa_node", -1)
    write(tmp_path / "sys/devices/pci0000:3a/0000:3a:00.0/numa_node", 3)
    [device] = read_slice(dra.resource_slice("n", [attributes]), tmp_path).devices
    assert device.zones == expected


def test_only_the_highest_generation_of_each_pool_counts():
    newer = read_slice(dra.resource_slice("n", [dra.on_zone(7)], generation=2))
    other = read_slice(dra.resource_slice("n", [dra.on_zone(5)], driver="nic.example.com"))
    assert [device.zones for device in current_devices([newer, other, FOUR_GPUS])] == [(7,), (5,)]


def test_a_container_gets_a_whole_claim_or_one_request_of_it():
    claims = {"devices": allocated(left=1, right=2)}
    containers = [container(name, "1") for name in ("a", "b")]
    whole = read_pod(dra.using(pod("p", *containers), "c"))
    assert zones(claimed_devices(whole, claims, KNOWN)) == {"a": [1, 2], "b": [1, 2]}
    part = read_pod(dra.using(pod("p", container("a", "1"), container("b", "1")), "c", a="right"))
    assert zones(claimed_devices(part, claims, KNOWN)) == {"a": [2], "b": []}


def test_a_request_with_alternatives_is_matched_by_its_own_name():
    manifest = read_pod(dra.using(pod("p", "1"), "c", app="gpu"))
    assert zones(claimed_devices(manifest, {"devices": allocated(**{"gpu/small": 3})}, KNOWN)) == {"app": [3]}


def test_a_claim_that_no_container_names_is_the_whole_pods():
    manifest = read_pod(dra.using(pod("p", "1"), "c", nobody=""))
    assert zones(claimed_devices(manifest, {"devices": allocated(nic=2)}, KNOWN)) == {"app": [2]}


def test_an_extended_resource_can_be_served_by_a_claim():
    mapping = {
        "containerName": "app",
        "resourceName": "example.com/gpu",
        "requestName": "container-0-request-0",
    }
    status = {"extendedResourceClaimStatus": {"resourceClaimName": "made", "requestMappings": [mapping]}}
    manifest = read_pod(pod("p", "1", container("other", "1")) | {"status": status})
    [reference] = manifest.claims
    claims = {reference.alias: allocated(**{"container-0-request-0": 1})}
    assert (reference.name, zones(claimed_devices(manifest, claims, KNOWN))) == (
        "made",
        {"app": [1], "other": []},
    )


def test_a_claim_that_cannot_be_read_fails_like_any_request():
    class Client:
        async def call(self, *_):
            return {"status": {"allocation": {"devices": {"results": [{"request": "gpu"}]}}}}

    with pytest.raises(ApiError, match=r"resourceclaims/c: status\.allocation.*driver"):
        asyncio.run(read_claim(Client(), "default", "c"))


def test_a_monitoring_pod_takes_no_device():
    status = dra.allocation("n", {"all": 0})
    status["allocation"]["devices"]["results"][0]["adminAccess"] = True
    assert Claim.read(dra.claim("c") | {"status": status}).results == ()


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"exactly": {"deviceClassName": "fast", "count": 2}}, [1, 2]),
        ({"exactly": {"deviceClassName": dra.DRIVER, "allocationMode": "All"}}, [1, 2, 3]),
        ({"exactly": {"deviceClassName": "fast", "count": 4}}, []),
        ({"firstAvailable": [{"deviceClassName": "tpu"}, {"deviceClassName": "fast"}]}, [1]),
    ],
)
def test_the_likely_devices_are_the_first_free_ones_of_the_classs_driver(request_, expected):
    claim = Claim.read({"spec": {"devices": {"requests": [{"name": "gpu", **request_}]}}})
    wanted = PodClaims({"devices": claim}, {"fast": driver_of(dra.device_class("fast"))})
    inventory = {device: device.zones != (0,) for device in FOUR_GPUS.devices}
    manifest = read_pod(dra.using(pod("p", "1"), "c"))
    [app] = with_claimed_devices(manifest, likely_claims(wanted, inventory), inventory).containers
    assert zones({"app": app.attached}) == {"app": expected}


def test_the_status_gives_back_the_devices_and_their_users():
    node = PlannedNode(server(sockets=4)).run(pod("p", "2"))
    *free, used = FOUR_GPUS.devices
    inventory = dict.fromkeys(free, True) | {used: False}
    status = report(node.update("p", "app", attached=(used,)).plan, inventory=inventory)
    assert inventory_of(status) == inventory
    assert with_listed_devices(read_pod(pod("p", "2")), status) == node.pods["p"]
    counts = [
        (r.capacity, r.available) for zone in status.zones for r in zone.resources if r.name == dra.DRIVER
    ]
    assert counts == [("1", "1")] * 3 + [("1", "0")]


def test_a_long_list_of_devices_is_cut_and_keeps_those_in_use():
    *free, used = read_slice(dra.resource_slice("n", [dra.on_zone(0)] * 600)).devices
    node = PlannedNode(server()).run(pod("p", "2")).update("p", "app", attached=(used,))
    status = report(node.plan, inventory=dict.fromkeys(free, True) | {used: False})
    assert (len(status.devices), status.devices[-1].name) == (MOST_DEVICES, used.name)
    assert status.zones[0].resources[-1].capacity == "600"
