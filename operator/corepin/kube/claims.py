"""Reads a pod's ResourceClaims from the API server."""

import asyncio
from contextlib import suppress
from urllib.parse import quote

from pydantic import ValidationError

from corepin.api import dra
from corepin.api.base import describe
from corepin.api.pod import Pod
from corepin.kube.client import ApiError, Client
from corepin.planner.claims import PodClaims

PATH = f"/apis/{dra.API_VERSION}"


async def read_claim(client: Client, namespace: str, name: str) -> dra.Claim:
    """Raises ApiError."""
    path = f"{PATH}/namespaces/{quote(namespace, safe='')}/resourceclaims/{quote(name, safe='')}"
    try:
        return dra.Claim.read(await client.call("GET", path))
    except ValidationError as error:
        raise ApiError(f"GET {path}: {describe(error)}") from None


async def read_claims(client: Client, pod: Pod) -> PodClaims:
    """Raises ApiError. A DeviceClass that can't be read is taken to have its driver's name, as most do."""
    named = [claim for claim in pod.claims if claim.name]
    found = await asyncio.gather(*(read_claim(client, pod.namespace, claim.name) for claim in named))
    claims = {reference.alias: claim for reference, claim in zip(named, found, strict=True)}
    drivers = {}
    for name in {name for claim in claims.values() if claim.results is None for name in claim.device_classes}:
        with suppress(ApiError):
            drivers[name] = dra.driver_of(
                await client.call("GET", f"{PATH}/deviceclasses/{quote(name, safe='')}")
            )
    return PodClaims(claims, drivers)
