"""The Events in which a node's agent reports what fell short for a pinned container."""

from urllib.parse import quote

from corepin.api.base import Model
from corepin.api.pod import Pod
from corepin.cli.inputs.cluster import Cluster
from corepin.kube.client import ApiError

_REASONS = ("ResizeRefused", "Unpinned", "StartedUnpinned", "TuningIgnored", "UnmovableInterrupts")
_MOST = 10


class PodEvent(Model):
    time: str
    reason: str
    message: str


def pinning_events(cluster: Cluster, pod: Pod) -> list[PodEvent]:
    """Returns the latest Events, oldest first, or none if the user may not list Events."""
    path = f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/events"
    try:
        found = cluster.items(path, fieldSelector=f"involvedObject.name={pod.name},source=corepin")
    except ApiError as error:
        if error.status == 403:
            return []
        raise
    events = [
        PodEvent(
            time=event.get("lastTimestamp") or event["metadata"]["creationTimestamp"],
            reason=event["reason"],
            message=event.get("message", ""),
        )
        for event in found
        if event.get("reason") in _REASONS and event["involvedObject"].get("uid") == pod.uid
    ]
    return sorted(events, key=lambda event: event.time)[-_MOST:]
