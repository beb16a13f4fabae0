"""Builds the agent's snapshot of a healthy node, for the tests of its pure parts."""

from corepin.agent.snapshot import ApiState, Snapshot, StoredState
from corepin.agent.usage_controller import UsageState
from corepin.api.base import NO_CPUS
from corepin.api.policy import Policy
from corepin.nri.connection import CONNECTED
from corepin.planner.capacity import NodeCapacity
from corepin.sources.devices import Allocations
from corepin.sources.dra import DRAState
from corepin.sources.handover import KubeletRecord
from corepin.sources.host import HostState
from corepin.sources.kubelet import CPUManager
from corepin.sources.policy import PolicyState
from dev.machines import server

MACHINE = server()


def snapshot(spec=None, host=None, policy=None, stored=None, **changes):
    """`spec` is the policy's. `host`, `policy` and `stored` hold changes to those parts."""
    host = HostState(MACHINE, "", CPUManager("none"), None, 2, "", NO_CPUS, "")._replace(**host or {})
    capacity = NodeCapacity.empty(host.topology, Policy.read("test", spec or {}))
    return Snapshot(
        host=host,
        policy=PolicyState(capacity, True, "", None, 0)._replace(**policy or {}),
        pods={},
        pods_known=True,
        api=ApiState(None, (), True, "", False),
        nri=CONNECTED,
        starting=frozenset(),
        refused_resizes={},
        allocations=Allocations(),
        allocations_error="",
        dra=DRAState(),
        mapped_pages={},
        usage=UsageState({}),
        stored=StoredState(True, False, False, "")._replace(**stored or {}),
        publish_only=False,
        kubelet=KubeletRecord(),
    )._replace(**changes)
