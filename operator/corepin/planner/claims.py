"""Works out which DRA devices each container has, or is likely to get from the scheduler."""

from collections.abc import Mapping
from typing import NamedTuple

from corepin.api.dra import Claim, DeviceId, id_of
from corepin.api.pod import Device, Pod

Inventory = Mapping[Device, bool]  # A node's DRA devices in the scheduler's order, and whether each is free.


class PodClaims(NamedTuple):
    claims: Mapping[str, Claim]  # by the pod's alias
    drivers: Mapping[str, str]  # by DeviceClass


def claimed_devices(
    pod: Pod, claims: Mapping[str, Claim], known: Mapping[DeviceId, Device]
) -> dict[str, list[Device]]:
    """Returns the devices by container name. `claims` is keyed by the pod's aliases.

    A network driver serves a claim that no container names. Its devices count for every container, unless a
    container has devices of its own to be placed by.
    """

    def devices(*uses: tuple[str, str]) -> list[Device]:
        ids = dict.fromkeys(
            device
            for alias, wanted in uses
            for request, device in (claims[alias].results or () if alias in claims else ())
            if wanted.partition("/")[0] in ("", request)
        )
        return [known[device] for device in ids if device in known]

    found = {container.name: devices(*container.claims) for container in pod.containers}
    if any(device.zones for own in found.values() for device in own):
        return found
    named = {alias for container in pod.containers for alias, _ in container.claims}
    of_the_pod = devices(*((alias, "") for alias in claims if alias not in named))
    return {name: own + of_the_pod for name, own in found.items()}


def likely_claims(wanted: PodClaims, inventory: Inventory) -> dict[str, Claim]:
    """The scheduler gives a request the first free devices that match. This matches by the driver alone."""
    free, claims = [device for device, is_free in inventory.items() if is_free], dict(wanted.claims)
    for alias, claim in wanted.claims.items():
        if claim.results is not None:
            continue
        results: list[tuple[str, DeviceId]] = []
        for request in claim.requests:
            for device_class, count in request.choices:
                matching = [d for d in free if d.resource == wanted.drivers.get(device_class, device_class)]
                if len(chosen := matching[: count or None]) >= max(count, 1):
                    results += ((request.name, id_of(device)) for device in chosen)
                    free = [device for device in free if device not in chosen]
                    break
        claims[alias] = claim._replace(results=tuple(results))
    return claims


def with_claimed_devices(pod: Pod, claims: Mapping[str, Claim], inventory: Inventory) -> Pod:
    return pod.with_devices(claimed_devices(pod, claims, {id_of(device): device for device in inventory}))
