"""Decides whether the agent changes containers. If it doesn't, the mode gives the cause and the remedy."""

from typing import NamedTuple

from corepin.agent.snapshot import Snapshot
from corepin.api.node_topology import Enforcement
from corepin.features.inputs import Intent
from corepin.sources.kubelet import FOLDER, LEAVE_STATIC


class Mode(NamedTuple):
    reason: str
    message: str
    enforcement: Enforcement = "none"
    wants_nri: bool = False

    @property
    def enforcing(self) -> bool:
        return self.enforcement != "none"


NRI = Mode("NRI", "containers are placed before they start", "nri", wants_nri=True)
CGROUP = Mode("Cgroup", "containers are placed through their cgroups, once they have started", "cgroup")
STARTING = Mode("Starting", "waiting for a whole list of this node's pods and policies")
PUBLISH_ONLY = Mode("Disabled", "the agent is installed to publish only; set publishOnly to false to enforce")
DISABLED = Mode("Disabled", "the policy's enforcement is none")
UNDOING = Mode(
    "Undoing", "the policy's enforcement is none: containers are getting their CPUs and quotas back"
)
OTHER_AGENT = Mode("OtherAgent", "another corepin agent holds this node's lock; stop one of the two")
OTHER_PLUGIN = Mode(
    "OtherPlugin",
    "another NRI plugin or CPU manager has set containers' cpusets; remove it, then restart those containers "
    "or take them over by setting enforcement to cgroup for a moment",
    wants_nri=True,
)
STATIC = Mode("KubeletStaticPolicy", f"the kubelet's CPU manager is in charge; {LEAVE_STATIC}")


def decide_mode(snapshot: Snapshot, previous: Mode) -> Mode:
    if mode := _disabled(snapshot) or _obstacle(snapshot):
        return mode
    enforcement, nri = snapshot.policy.capacity.policy.spec.enforcement, snapshot.nri
    if enforcement == "cgroup":
        return CGROUP if snapshot.pods_known else STARTING
    if snapshot.stored.other_plugin:
        return OTHER_PLUGIN
    if nri.connected:
        return NRI
    if not (snapshot.pods_known and nri.cause):  # The runtime or the API server has yet to answer.
        return (previous if snapshot.pods_known and previous.enforcing else STARTING)._replace(wants_nri=True)
    if enforcement == "nri" and nri.phase != "postponed":
        remedy = "enable NRI in the runtime, or set enforcement to auto"
        return Mode("NRIUnavailable", f"{nri.cause}; {remedy}", wants_nri=True)
    cause = nri.cause.replace("; ", ", ")  # Readers take what follows "; " as the cause of the exclusivity.
    return CGROUP._replace(message=f"{CGROUP.message} ({cause})", wants_nri=True)


def decide_intent(snapshot: Snapshot, mode: Mode) -> Intent | None:
    """Says what to do with the kernel's settings. None leaves them all as they are."""
    if mode.enforcing:
        return Intent.ENFORCE
    if mode.reason == STARTING.reason or snapshot.host.cgroup_error:
        return None
    if not (snapshot.pods_known and snapshot.stored.has_changes):
        return None
    if _has_other_manager(snapshot):
        return Intent.YIELD
    return Intent.UNDO if mode.reason == UNDOING.reason else Intent.HOLD


def _has_other_manager(snapshot: Snapshot) -> bool:
    return snapshot.host.cpu_manager.in_charge or snapshot.stored.other_plugin


def _disabled(snapshot: Snapshot) -> Mode | None:
    policy, stored = snapshot.policy, snapshot.stored
    if snapshot.publish_only:
        return PUBLISH_ONLY
    if not stored.locked:
        return OTHER_AGENT
    if not policy.usable:
        return Mode("BadPolicy", f"{policy.error}; correct the policy") if policy.error else STARTING
    if policy.capacity.policy.spec.enforcement != "none":
        return None
    if not (stored.has_changes or stored.error):  # With an error, the journal on disk may not be empty.
        return DISABLED
    return _no_cgroups(snapshot) or UNDOING._replace(wants_nri=not _has_other_manager(snapshot))


def _obstacle(snapshot: Snapshot) -> Mode | None:
    host, kubelet = snapshot.host, snapshot.host.cpu_manager
    if not kubelet.policy:
        cause = f"cannot read cpu_manager_state in {FOLDER} ({kubelet.error or 'it names no policy'})"
        return Mode(
            "KubeletPolicyUnknown", f"{cause}; set the chart's host paths to the kubelet's root folder"
        )
    if kubelet.in_charge:
        return STATIC
    if host.topology.isolated and not snapshot.policy.capacity.policy.spec.isolated.manage:
        cause = f"CPUs {host.topology.isolated} are isolated, and pods may be pinning themselves there"
        return Mode("IsolatedCPUs", f"{cause}; set isolated.manage in the policy if none does")
    return _no_cgroups(snapshot)


def _no_cgroups(snapshot: Snapshot) -> Mode | None:
    error = snapshot.host.cgroup_error
    return Mode("NoCgroups", f"{error}; mount the host's cgroups there, writable") if error else None
