"""Whether a node's agent would stand down under a policy, and so pin nothing."""

from corepin.api.node_topology import Status
from corepin.api.policy import Policy
from corepin.sources.kubelet import LEAVE_STATIC, CPUManager


def stands_down(status: Status, policy: Policy, may_write: bool = False) -> str | None:
    """Returns the cause and the remedy. `status` is from the old policy, and `policy` is the new one.

    With `may_write`, a publish-only install is no cause.
    """
    if policy.spec.enforcement == "none":
        return f"the enforcement of {policy} is none; set it to auto"
    if status.kubelet and CPUManager(manager := status.kubelet.cpu_manager_policy).in_charge:
        return f"the kubelet's CPU manager policy is {manager[:63]}; {LEAVE_STATIC}"
    if may_write and status.kubelet and not status.kubelet.cpu_manager_policy:
        return "the agent can't read the kubelet's cpu_manager_state; set hostPaths.kubelet in the chart"
    if status.isolated and not policy.spec.isolated.manage:
        cause = f"CPUs {status.isolated} are isolated, and pods may be pinning themselves there"
        return f"{cause}; set isolated.manage in a CPUPolicy if none does"
    lifted = {"IsolatedCPUs"}
    if may_write or status.policy.spec.enforcement == "none":
        lifted |= {"Disabled", "Undoing"}
    if policy.spec.enforcement != "nri":
        lifted.add("NRIUnavailable")
    causes = (c for c in status.conditions if (c.type, c.status) == ("Enforcing", "False"))
    return next((cause.message for cause in causes if cause.reason not in lifted), None)
