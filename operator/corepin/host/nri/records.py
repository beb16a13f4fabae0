"""What the runtime should have on record for a container, as it applies its record again at every update."""

from corepin.host.nri import api_pb2 as api
from corepin.host.nri.runtime import DEFAULT_PERIOD
from corepin.host.quotas import quota_of
from corepin.qos.planner import Placement
from corepin.topology import CPUSet

NO_QUOTA = -1


def settings(placement: Placement, recorded: api.Resources.CPU, unbound: CPUSet) -> api.Resources:
    """`unbound` is for memory that is no longer bound, as an empty value changes nothing."""
    mems = placement.mems or (unbound if recorded.mems else "")
    cpu = api.Resources.CPU(cpus=str(placement.cpus), mems=str(mems))
    limit = placement.demand.container.limit
    if placement.pinned and recorded.quota.value > 0:
        cpu.quota.value = NO_QUOTA
    elif not placement.pinned and recorded.quota.value == NO_QUOTA and limit:
        cpu.quota.value = quota_of(limit, recorded.period.value or DEFAULT_PERIOD)
    return api.Resources(cpu=cpu)


def differs(wanted: api.Resources.CPU, recorded: api.Resources.CPU) -> bool:
    return wanted.HasField("quota") or wanted.cpus != recorded.cpus or wanted.mems not in ("", recorded.mems)


def update(container: api.Container, resources: api.Resources) -> api.Update:
    return api.Update(
        container_id=container.id, linux=api.Update.Linux(resources=resources), ignore_failure=True
    )
