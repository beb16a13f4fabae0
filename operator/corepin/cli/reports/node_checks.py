"""`doctor`'s checks of what the agents have published. Nodes with the same trouble share one finding."""

from collections.abc import Iterator, Mapping

from corepin.api.node_topology import Status
from corepin.cli.inputs.status import agent_stopped, full_name
from corepin.cli.reports.exclusivity import node_exclusivity, unpinned_start_remedy
from corepin.cli.reports.finding import Finding, failed, ok, warning
from corepin.cli.reports.tuning import check_tuning
from corepin.cli.terminal import count, some
from corepin.planner.waiting import refused_resizes, unpinned

_OTHER_MANAGERS = ("KubeletStaticPolicy", "KubeletPolicyUnknown", "OtherPlugin", "OtherAgent")
_CHECK_OF = dict.fromkeys(_OTHER_MANAGERS, "CPU manager") | {"NRIUnavailable": "NRI", "NoCgroups": "Cgroups"}
_INTENDED = ("Starting", "Disabled", "Undoing")  # these reasons are not faults


def check_nodes(statuses: Mapping[str, Status], stale: Mapping[str, str]) -> Iterator[Finding]:
    if not statuses:
        yield failed(
            "Nodes", "none has published its topology", "install the chart, or read the agents' logs"
        )
        return
    current = {
        name: status for name, status in statuses.items() if name not in stale and not agent_stopped(status)
    }
    nodes_by_finding: dict[Finding, list[str]] = {}
    for name, status in statuses.items():
        outdated = _STOPPED if agent_stopped(status) else _STALE
        for finding in _of_node(status) if name in current else [outdated]:
            nodes_by_finding.setdefault(finding, []).append(name)
    nodes_by_finding.update(_unpinned_starts(current))
    ok_messages = {
        "Nodes": f"{count(len(current), 'node')} published, none stale",
        "CPU manager": "no other one is at work",
        "Enforcement": "every node places its containers",
        "Exclusivity": "",  # each node's own finding says which holds
        "Tuning": "",
        "NRI": "in use on every node that enforces",
        "Cgroups": "v2",
        "Containers": "none waits for CPUs",
    }
    for check, message in ok_messages.items():
        found = [
            finding.model_copy(update={"nodes": nodes})
            for finding, nodes in nodes_by_finding.items()
            if finding.check == check
        ]
        # Apart from "Nodes", a check passes only on the evidence of a node that enforces.
        evidence = [s for s in current.values() if s.holds("Enforcing") or check == "Nodes"]
        everyone = len(evidence) == len(statuses) or check != "Enforcement"
        yield from found or [ok(check, message)] * bool(message and evidence and everyone)


_BRING_BACK = "bring the agent back; where none should run, kubectl delete nodetopology NODE"
_STALE = failed("Nodes", "stale: the agent's pod is not Ready, or is gone", _BRING_BACK)
_STOPPED = failed(
    "Nodes",
    "the agent is stopped, so new containers are not placed; an upgrade does this briefly",
    _BRING_BACK,
)


def _unpinned_starts(statuses: Mapping[str, Status]) -> Iterator[tuple[Finding, list[str]]]:
    """Yields one finding for each remedy, with its nodes, because a reboot can affect many nodes at once."""
    by_remedy: dict[str, dict[str, list[str]]] = {}
    for node, status in statuses.items():
        if late := [full_name(a) for a in status.assignments if a.started_unpinned]:
            by_remedy.setdefault(unpinned_start_remedy(status), {})[node] = late
    for remedy, by_node in by_remedy.items():
        names = [name for late in by_node.values() for name in late]
        yield warning("Containers", f"started unpinned: {some(names, 12)}", remedy), list(by_node)


def _of_node(status: Status) -> Iterator[Finding]:
    for condition in status.conditions:
        match condition.type, condition.status:
            case "Enforcing", "False":
                result = warning if condition.reason in _INTENDED else failed
                yield result(_CHECK_OF.get(condition.reason, "Enforcement"), condition.message)
            case ("Ready", "False") | ("Degraded", "True"):
                yield failed(
                    "Nodes",
                    f"{'degraded' if condition.type == 'Degraded' else 'not ready'}: {condition.message}",
                )
    if exclusivity := node_exclusivity(status):
        message = f"{exclusivity.level}: {exclusivity.cause}"
        yield ok("Exclusivity", message) if exclusivity.level == "kernel" else warning("Exclusivity", message)
    yield from check_tuning(status)
    if status.enforcement == "cgroup":
        remedy = "enable NRI in the runtime (the default from containerd 2.0 and CRI-O 1.30)"
        if status.policy.spec.enforcement == "cgroup":
            remedy = f"set enforcement to auto in {status.policy}"
        yield warning(
            "NRI", "not in use, so containers are pinned just after they start, and none is held back", remedy
        )
    if status.cgroup_version == 1:
        remedy = "boot with systemd.unified_cgroup_hierarchy=1"
        yield warning("Cgroups", "v1, which works, but which Kubernetes is retiring", remedy)
    look = "corepin show NODE, then corepin explain POD"
    if unpinned(status) or status.waiting_omitted:
        yield warning("Containers", "some wait for CPUs", look)
    if refused_resizes(status):
        yield warning("Containers", "some keep their CPUs, as their resize is refused", look)
