"""An account of a node whose CPUs the kubelet's static policy gives out."""

from collections.abc import Collection
from dataclasses import replace

from corepin.host.kubelet import CPUManager
from corepin.host.podresources import Allocations
from corepin.qos.classes import Workload
from corepin.qos.ledger import Grant
from corepin.qos.planner import Plan, as_it_stands
from corepin.qos.room import Room


def kubelets_plan(room: Room, workloads: Collection[Workload], saved: CPUManager, told: Allocations) -> Plan:
    """By its checkpoint and by its API, which leaves out init containers but knows the reservation."""
    held = {key: Grant(cpus) for key, cpus in saved.assignments.items()}
    for pod in (workload.pod for workload in workloads):
        given = told.pods.get((pod.namespace, pod.name), {})
        held |= {(pod.uid, name): Grant(each.cpus) for name, each in given.items() if each.cpus}
    if free := told.allocatable_cpus & room.topology.cpus:
        room = replace(room, reserved=room.topology.cpus - free, free=free)
    return as_it_stands(room, workloads, held)
