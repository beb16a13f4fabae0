"""`doctor`'s checks of the installation. Those of single nodes are in `node_checks`."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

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
_GROUPS = dict.fromkeys(_OUR_KINDS, GROUP) | dict.fromkeys(
    ("resourceclaims", "resourceslices"), "resource.k8s.io"
)
_READ = ("pods", "nodes", *_OUR_KINDS)
_USER_RIGHTS = [f"{verb} {resource}" for resource in _READ for verb in ("get", "list")]
_AGENT_RIGHTS = [
    *(f"{verb} {resource}" for resource in _READ for verb in ("list", "watch")),
    *("patch nodes", "create nodetopologies", "patch nodetopologies/status", "create events"),
    *("get resourceclaims", "list resourceslices", "watch resourceslices"),
]


class Agent(NamedTuple):
    pod: str  # NAMESPACE/NAME
    ready: bool
    account: tuple[str, str]  # the namespace and the name of its ServiceAccount


class Diagnosis(Model):
    healthy: bool
    findings: list[Finding]


def diagnose(cluster: Cluster) -> Diagnosis:
    """Runs every check. An API error in one check doesn't stop the others."""
    findings = [_version(cluster)]
    agents = cache(lambda: _list_agents(cluster))
    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "Your rights": lambda: _user_rights(cluster),
        "CRDs": lambda: _crds(cluster),
        "Agents": lambda: _agents(cluster, agents()),
        "Nodes": lambda: _nodes(cluster, agents),
    }
    for name, check in checks.items():
        try:
            findings.extend(check())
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
    if lacking := _lacking(cluster, _USER_RIGHTS):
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


def _list_agents(cluster: Cluster) -> list[Agent]:
    return [
        Agent(pod_name(pod), is_ready(pod), (pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"]))
        for pod in cluster.each_agent()
    ]


def _agents(cluster: Cluster, agents: list[Agent]) -> Iterator[Finding]:
    if not agents:
        yield warning(
            "Agents", "there are no agent pods", "install the chart, unless they run outside the cluster"
        )
    elif unready := [agent.pod for agent in agents if not agent.ready]:
        remedy = "kubectl describe pod -n {} {}, and kubectl logs".format(*unready[0].split("/"))
        yield failed("Agents", f"not Ready: {some(unready)}", remedy)
    else:
        yield ok("Agents", f"{count(len(agents), 'pod')}, all Ready")
    for namespace, name in sorted({agent.account for agent in agents}):
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"]
        who = {"user": f"system:serviceaccount:{namespace}:{name}", "groups": groups}
        if lacking := _lacking(cluster, _AGENT_RIGHTS, who):
            message = f"the ServiceAccount {namespace}/{name} may not {', '.join(lacking)}"
            yield failed(
                "Agent rights", message, "helm upgrade --reuse-values restores the chart's ClusterRole"
            )
        else:
            yield ok("Agent rights", f"the ServiceAccount {namespace}/{name} has all that it needs")


def _lacking(cluster: Cluster, rights: list[str], who: Object | None = None) -> list[str]:
    answers = cluster.concurrently(lambda right: _allowed(cluster, right, who), rights)
    return [right for right, allowed in zip(rights, answers, strict=True) if not allowed]


def _allowed(cluster: Cluster, right: str, who: Object | None) -> bool:
    verb, resource, subresource, *_ = *right.replace("/", " ").split(), ""
    group = _GROUPS.get(resource, "")
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    path = f"/apis/authorization.k8s.io/v1/{'' if who else 'self'}subjectaccessreviews"
    review = cluster.post(path, {"spec": {"resourceAttributes": attributes, **(who or {})}})
    return bool(review["status"]["allowed"])


def _nodes(cluster: Cluster, agents: Callable[[], list[Agent]]) -> Iterator[Finding]:
    try:
        ready = {agent.pod for agent in agents() if agent.ready}
    except ApiError as error:
        if error.status != 403:
            raise
        ready = None
    return check_nodes(cluster.each_status(), ready, cluster.names("/api/v1/nodes"))
