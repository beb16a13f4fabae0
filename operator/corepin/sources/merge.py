"""Merges what the API server and the runtime say about a pod. Nothing here does I/O.

The API server knows the containers' roles and those that are still to start. The runtime knows what is
running now, and knows it sooner.
"""

from dataclasses import replace
from typing import NamedTuple

from corepin.api.annotations import Annotations
from corepin.api.pod import Container, Pod


class Reports(NamedTuple):
    """All that is known about one pod."""

    api_pod: Pod | None
    runtime_pod: Pod | None
    previous: Pod | None  # The last result of `merge`, perhaps from the checkpoint.
    api_synced: bool = True
    has_cgroup: bool = False
    has_processes: bool = False

    @property
    def runtime_runs_it(self) -> bool:
        return bool(self.runtime_pod and any(container.running for container in self.runtime_pod.containers))


def merge(reports: Reports) -> Pod | None:
    """Returns None for a pod that is gone."""
    api_pod, runtime_pod, previous = reports[:3]
    if not (pod := api_pod if api_pod and not api_pod.ended else _without_api_pod(reports)):
        return None
    if runtime_pod and pod is not runtime_pod:
        pod = _with_runtime(pod, runtime_pod)
    elif not runtime_pod and previous and any(container.id for container in previous.containers):
        # Labels and annotations count as they were when the pod started.
        pod = replace(pod, labels=previous.labels, annotations=previous.annotations)
    if api_pod and (released := _released(pod, api_pod)) != pod.released:
        pod = replace(pod, released=released)
    return pod


def _released(pod: Pod, api_pod: Pod) -> tuple[str, ...]:
    """`pin: "false"` is the one annotation that counts when it is added to a running pod."""
    if api_pod.annotations == pod.annotations:
        return ()
    now = Annotations(api_pod.annotations)
    return tuple(container.name for container in pod.containers if not now.options(container.name).pin)


def _without_api_pod(reports: Reports) -> Pod | None:
    """A deletion can be forced while containers run, so such a pod stays until its processes have ended."""
    api_pod, runtime_pod, previous = reports[:3]
    last_api_pod = previous if previous and previous.object_uid else None
    is_over = reports.api_synced and bool(api_pod or last_api_pod)
    is_running = reports.has_processes or reports.runtime_runs_it
    # A pod that is not over may be between two containers.
    may_go_on = not is_over and reports.has_cgroup and (runtime_pod or not reports.api_synced)
    if not (is_running or may_go_on) or not (pod := last_api_pod or runtime_pod or previous):
        return None
    is_deleted = is_over and pod.object_uid == pod.uid  # A static pod outlives its mirror pod.
    return replace(pod, terminating=True) if is_deleted else pod


def _with_runtime(api_pod: Pod, runtime_pod: Pod) -> Pod:
    actual = {container.name: container for container in runtime_pod.containers}
    containers, later_has_started = [], False
    for container in reversed(api_pod.containers):
        merged = container
        if now := actual.pop(container.name, None):
            merged = _running(container, now) if now.running else replace(container, id=now.id, running=False)
        if container.role == "init" and later_has_started and not merged.running:
            merged = replace(merged, finished=True)
        containers.append(merged)
        # An ephemeral container doesn't wait for the init containers.
        later_has_started = later_has_started or bool(now and container.role != "ephemeral")
    unlisted = (Container(c.name, "ephemeral", id=c.id, running=c.running) for c in actual.values())
    return replace(
        api_pod,
        containers=(*reversed(containers), *unlisted),
        labels=runtime_pod.labels,
        annotations=runtime_pod.annotations,
        runtime=runtime_pod.runtime if runtime_pod.sandboxed else api_pod.runtime,
    )


def _running(spec: Container, now: Container) -> Container:
    """For a container with no request or limit of its own, the runtime has the pod's, which we ignore."""
    request = spec.request and (now.request or spec.request)
    # Another NRI plugin may have changed the quota, which doesn't change what the container asks for.
    equal = spec.request == spec.limit and not (spec.next_limit and now.limit)
    limit = spec.limit and (request if equal else now.limit or spec.limit)
    coming = spec.next_limit or spec.limit
    # The runtime rounds a limit up to a hundredth of a CPU, which is no resize.
    resizing = max(coming, 10) != max(limit, 10)
    return replace(
        spec,
        request=request,
        limit=limit,
        next_limit=coming * resizing,
        id=now.id,
        running=True,
        finished=False,
    )
