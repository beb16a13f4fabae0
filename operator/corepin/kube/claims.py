"""Reads the ResourceClaims of a pod that is not bound yet."""

import asyncio
from contextlib import suppress
from urllib.parse import quote

from corepin.api import dra
from corepin.api.pod import Pod
from corepin.kube.client import ApiError, Client
from corepin.planner.claims import PodClaims

PATH = f"/apis/{dra.API_VERSION}"


def claim_path(namespace: str, name: str) -> str:
    return f"{PATH}/namespaces/{quote(namespace, safe='')}/resourceclaims/{quote(name, safe='')}"


async def read_claims(client: Client, pod: Pod) -> PodClaims:
    """Raises ApiError. A DeviceClass that can't be read is taken to have its driver's name, as most do."""
    named = [claim for claim in pod.claims if claim.name]
    bodies = await asyncio.gather(*(client.call("GET", claim_path(pod.namespace, c.name)) for c in named))
    claims = {claim.alias: dra.Claim.read(body) for claim, body in zip(named, bodies, strict=True)}
    drivers = {}
    for name in {name for claim in claims.values() if claim.results is None for name in claim.device_classes}:
        with suppress(ApiError):
            drivers[name] = dra.driver_of(
                await client.call("GET", f"{PATH}/deviceclasses/{quote(name, safe='')}")
            )
    return PodClaims(claims, drivers)
