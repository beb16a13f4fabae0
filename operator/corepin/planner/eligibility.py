"""Decides which pods the policy lets have CPUs of their own."""

from collections.abc import Iterator

from corepin.api.base import GROUP
from corepin.api.policy import Policy
from corepin.planner.classes import ClassifiedPod, ContainerRequest, Notice


def exclusion(policy: Policy, classified: ClassifiedPod) -> str:
    """Returns why the policy doesn't pin this pod, or "" if it may."""
    if not (pinning := policy.spec.pinning):
        return ""
    if pinning.namespaces and classified.pod.namespace not in pinning.namespaces:
        return f"{policy} does not list this namespace in pinning.namespaces"
    if pinning.pods == "labelled" and not classified.label:
        return f"{policy} pins only pods with a class label"
    return ""


def under(policy: Policy, classified: ClassifiedPod) -> ClassifiedPod:
    return classified.in_pool if classified.exclusive and exclusion(policy, classified) else classified


def why_released(policy: Policy, classified: ClassifiedPod, request: ContainerRequest) -> str:
    """Returns why a container that was pinned now belongs in a pool."""
    if not request.options.pin:
        return f"{GROUP}/pin is false"
    if classified.excluded:
        return exclusion(policy, classified)
    return "it no longer asks for a whole number of CPUs of its own"


def exclusion_notices(policy: Policy, classified: ClassifiedPod) -> Iterator[Notice]:
    """A pod that only happens to be Guaranteed has asked for nothing, so it gets no Warning."""
    asks = classified.label or any(request.is_exact for request in classified.requests)
    if classified.excluded and asks:
        yield Notice("NotPinned", f"the pod runs as LS, because {exclusion(policy, classified)}")
