"""`doctor`'s checks of the installation. Those of single nodes are in `node_checks`."""

import re
from collections.abc import Iterator
from typing import Any

from corepin.api.base import GROUP, Model, Object
from corepin.api.crds import definitions
from corepin.cli.inputs.cluster import Cluster, NotInstalled
from corepin.cli.reports.finding import Finding, failed, ok, warning
from corepin.cli.reports.node_checks import check_nodes
from corepin.cli.terminal import Failure, count, some
from corepin.kube.agents import is_ready, pod_name
from corepin.kube.client import ApiError

OLDEST_KUBERNETES = (1, 30)
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_APPLY_CRDS = "corepin crds | kubectl apply -f -"
_INSTALL = "helm install the chart, which brings the CRDs too; with publishOnly=true it changes no container"
_OUR_KINDS = ("nodetopologies", "cpupolicies")
_READ = ("pods", "nodes", *_OUR_KINDS)
_USER_RIGHTS = [f"{verb} {resource}" for resource in _READ for verb in ("get", "list")]
_AGENT_RIGHTS = [
    *(f"{verb} {resource}" for resource in _READ for verb in ("list", "watch")),
    *("patch nodes", "create nodetopologies", "patch nodetopologies/status", "create events"),
]


class Diagnosis(Model):
    healthy: bool
    findings: list[Finding]


def diagnose(cluster: Cluster) -> Diagnosis:
    """Runs every check. An API error in one check doesn't stop the others."""
    findings = [_version(cluster)]
    checks = {"Your rights": _user_rights, "CRDs": _crds, "Agents": _agents, "Nodes": _nodes}
    for name, check in checks.items():
        try:
            findings.extend(check(cluster))
        except NotInstalled:
            findings.append(failed(name, "corepin is not installed", _INSTALL))
        except (ApiError, Failure) as error:
            forbidden = isinstance(error, ApiError) and error.status == 403
            findings.append((warning if forbidden else failed)(name, f"not checked: {error}"))
    return Diagnosis(healthy=all(finding.result != "failed" for finding in findings), findings=findings)


def _version(cluster: Cluster) -> Finding:
    version = cluster.get("/version").get("gitVersion", "")
    if tuple(map(int, re.findall("[0-9]+", version)[:2])) < OLDEST_KUBERNETES:
        remedy = "upgrade to {}.{} or later".format(*OLDEST_KUBERNETES)
        return failed("Kubernetes", f"{version} is too old", remedy)
    return ok("Kubernetes", f"{version} at {cluster.server}")


def _user_rights(cluster: Cluster) -> Iterator[Finding]:
    if lacking := [right for right in _USER_RIGHTS if not _allowed(cluster, right)]:
        remedy = "ask for a ClusterRole that grants these; without them, some commands say less"
        yield warning("Your rights", f"you may not {', '.join(lacking)}", remedy)
    else:
        yield ok("Your rights", "enough for every command")


def _crds(cluster: Cluster) -> Iterator[Finding]:
    faults = []
    for wanted in definitions():
        name = wanted["metadata"]["name"]
        if not (installed := cluster.find(_CRDS, name)):
            faults.append(f"{name} is not installed")
        elif lacking := sorted(_fields(wanted) - _fields(installed)):
            faults.append(f"{name} is older than this corepin: it lacks {some(lacking)}")
    yield failed("CRDs", "; ".join(faults), _APPLY_CRDS) if faults else ok("CRDs", "installed and current")


def _fields(definition: Object) -> set[str]:
    def below(schema: dict[str, Any], path: str) -> Iterator[str]:
        for name, child in schema.get("items", schema).get("properties", {}).items():
            yield f"{path}.{name}"
            yield from below(child, f"{path}.{name}")

    versions = definition["spec"]["versions"]
    return {
        path for version in versions for path in below(version["schema"]["openAPIV3Schema"], version["name"])
    }


def _agents(cluster: Cluster) -> Iterator[Finding]:
    if not (agents := cluster.agents()):
        yield warning(
            "Agents", "there are no agent pods", "install the chart, unless they run outside the cluster"
        )
    elif unready := [pod for pod in agents if not is_ready(pod)]:
        remedy = "kubectl describe pod -n {namespace} {name}, and kubectl logs".format_map(
            unready[0]["metadata"]
        )
        yield failed("Agents", f"not Ready: {some([pod_name(pod) for pod in unready])}", remedy)
    else:
        yield ok("Agents", f"{count(len(agents), 'pod')}, all Ready")
    accounts = {(pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"]) for pod in agents}
    for namespace, name in sorted(accounts):
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"]
        who = {"user": f"system:serviceaccount:{namespace}:{name}", "groups": groups}
        if lacking := [right for right in _AGENT_RIGHTS if not _allowed(cluster, right, who)]:
            message = f"the ServiceAccount {namespace}/{name} may not {', '.join(lacking)}"
            yield failed(
                "Agent rights", message, "helm upgrade --reuse-values restores the chart's ClusterRole"
            )
        else:
            yield ok("Agent rights", f"the ServiceAccount {namespace}/{name} has all that it needs")


def _allowed(cluster: Cluster, right: str, who: Object | None = None) -> bool:
    verb, resource, subresource, *_ = *right.replace("/", " ").split(), ""
    group = GROUP if resource in _OUR_KINDS else ""
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    path = f"/apis/authorization.k8s.io/v1/{'' if who else 'self'}subjectaccessreviews"
    review = cluster.post(path, {"spec": {"resourceAttributes": attributes, **(who or {})}})
    return bool(review["status"]["allowed"])


def _nodes(cluster: Cluster) -> Iterator[Finding]:
    statuses = cluster.statuses()
    yield from check_nodes(statuses, cluster.stale(statuses))
    nodes = [node["metadata"]["name"] for node in cluster.items("/api/v1/nodes")]
    if silent := [node for node in nodes if node not in statuses]:
        remedy = "if corepin should run there, check the chart's nodeSelector and tolerations"
        yield warning("Nodes", "no NodeTopology is published", remedy, silent)
