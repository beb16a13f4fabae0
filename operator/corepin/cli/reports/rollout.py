"""Notices a rolling update whose new pod waits for the CPUs of the pod that it is to replace."""

from corepin.api.base import Object
from corepin.api.manifest import read_pod
from corepin.cli.inputs.cluster import Cluster
from corepin.cli.inputs.workloads import deployment_of, other_revisions
from corepin.cli.terminal import some
from corepin.kube.client import ApiError
from corepin.planner.classes import classify


def rollout_advice(cluster: Cluster, waiting: Object) -> str | None:
    try:
        others = [
            classify(read_pod(pod))
            for pod in other_revisions(cluster, waiting)
            if pod["spec"].get("nodeName")
        ]
    except ApiError as error:
        if error.status == 403:
            return None
        raise
    if not (old := [other.pod.name for other in others if other.exclusive and not other.pod.terminating]):
        return None
    return (
        f"the Deployment {deployment_of(waiting)} ends its old pods ({some(old)}) only once new ones are "
        "ready, and they hold CPUs; in its strategy.rollingUpdate, set maxSurge to 0 and maxUnavailable to 1"
    )
