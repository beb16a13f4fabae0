"""`doctor`'s checks of what the agents have published. Nodes with the same trouble share one finding."""

from collections.abc import Container, Iterable, Iterator, Mapping

from corepin.api.node_topology import Status
from corepin.cli.inputs.cluster import is_stale
from corepin.cli.inputs.status import agent_stopped, full_name
from corepin.cli.reports.exclusivity import node_exclusivity, unpinned_start_remedy
from corepin.cli.reports.finding import Finding, failed, ok, warning
from corepin.cli.reports.tuning import check_tuning
from corepin.cli.terminal import count, some
from corepin.planner.waiting import refused_resizes, unpinned

_OTHER_MANAGERS = ("KubeletStaticPolicy", "KubeletPolicyUnknown", "OtherPlugin", "OtherAgent")
_CHECK_OF = dict.fromkeys(_OTHER_MANAGERS, "CPU manager") | {"NRIUnavailable": "NRI", "NoCgroups": "Cgroups"}
_INTENDED = ("Starting", "Disabled", "Undoing")  # these reasons are not faults


def check_nodes(
    statuses: Iterable[tuple[str, Status]], ready_agents: Container[str] | None, nodes: Iterable[str]
) -> Iterator[Finding]:
    """Looks at one status at a time. `nodes` are the names of all Nodes, and are read last."""
    published: set[str] = set()
    current = enforcing = 0
    nodes_by_finding: dict[Finding, list[str]] = {}
    late_by_remedy: dict[str, dict[str, list[str]]] = {}
    for name, status in statuses:
        published.add(name)
        if agent_stopped(status) or is_stale(status, ready_agents):
            nodes_by_finding.setdefault(_STOPPED if agent_stopped(status) else _STALE, []).append(name)
            continue
        current, enforcing = current + 1, enforcing + status.holds("Enforcing")
        for finding in _of_node(status):
            nodes_by_finding.setdefault(finding, []).append(name)
        if late := [full_name(a) for a in status.assignments if a.started_unpinned]:
            late_by_remedy.setdefault(unpinned_start_remedy(status), {})[name] = late
    nodes_by_finding.update(_unpinned_starts(late_by_remedy))
    if published:
        yield from _by_check(nodes_by_finding, len(published), current, enforcing)
    else:
        yield failed(
            "Nodes", "none has published its topology", "install the chart, or read the agents' logs"
        )
    if silent := [node for node in nodes if node not in published]:
        remedy = "if corepin should run there, check the chart's nodeSelector and tolerations"
        yield warning("Nodes", "no NodeTopology is published", remedy, silent)


def _by_check(
    nodes_by_finding: Mapping[Finding, list[str]], published: int, current: int, enforcing: int
) -> Iterator[Finding]:
    ok_messages = {
        "Nodes": f"{count(current, 'node')} published, none stale",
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
        evidence = current if check == "Nodes" else enforcing
        everyone = enforcing == published or check != "Enforcement"
        yield from found or [ok(check, message)] * bool(message and evidence and everyone)


_BRING_BACK = "bring the agent back; where none should run, kubectl delete nodetopology NODE"
_STALE = failed("Nodes", "stale: the agent's pod is not Ready, or is gone", _BRING_BACK)
_STOPPED = failed(
    "Nodes",
    "the agent is stopped, so new containers are not placed; an upgrade does this briefly",
    _BRING_BACK,
)


def _unpinned_starts(by_remedy: Mapping[str, Mapping[str, list[str]]]) -> Iterator[tuple[Finding, list[str]]]:
    """Yields one finding for each remedy, with its nodes, because a reboot can affect many nodes at once."""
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
