"""A folder of cgroup files, with the real features and engine to write them."""

from corepin.api.base import NO_CPUS
from corepin.api.policy import PolicySpec
from corepin.apply.engine import NODE, Engine
from corepin.apply.journal import Journal
from corepin.features import node_settings, pod_settings
from corepin.features.inputs import Context, Intent, NodeInputs, PodInputs
from corepin.host import files
from corepin.host.cgroups import Cgroups
from corepin.topology import CPUSet
from dev.machines import server, write

MACHINE = server(cores=8)


def make(root, version, cgroup, quota=-1):
    base = root / "sys/fs/cgroup"
    if version == 2:
        write(base / "cgroup.controllers", "cpuset cpu")
        for name, value in {
            "cpuset.cpus": "",
            "cpuset.cpus.exclusive": "",
            "cpuset.cpus.partition": "member",
            "cpu.max": f"{quota} 50000".replace("-1", "max"),
            "cpu.max.burst": 0,
        }.items():
            write(base / cgroup / name, value)
    else:
        write(base / "cpuset" / cgroup / "cpuset.cpus", MACHINE.cpus)
        for name, value in {"quota": quota, "period": 50_000, "burst": 0}.items():
            write(base / "cpu,cpuacct" / cgroup / f"cpu.cfs_{name}_us", value)


def after_each_write(patch, check):
    real = files.write
    patch.setattr(files, "write", lambda path, value: (real(path, value), check())[0])


class CgroupTree:
    """Owns the engine and the journal of a folder that `make` has filled."""

    def __init__(self, root):
        self.cgroups, self.journal = Cgroups(root), Journal(root / "state", "boot")
        self.layout = self.cgroups.layout
        self.journal.load()
        self.engine = Engine(self.journal, files.Files(), files.Files())

    def apply(self, pods, placements, shared, intent=Intent.ENFORCE, partitions=False, raises=None):
        """Applies the settings of every pod and of the node, and checks that they all hold."""
        cpus, marks = MACHINE.cpus, self.journal.marks
        context = Context(
            intent, self.layout, MACHINE, PolicySpec(), shared, cpus, partitions, True, True, None, {}
        )
        by_uid, wanted, pinned = {pod.uid: pod for pod in pods}, {}, []
        for uid, cgroup in self.cgroups.pods.items():
            own = placements.get(uid, ())
            inputs = PodInputs(uid, self.cgroups.pod(uid, True), by_uid.get(uid), own, raises or {}, marks)
            wanted[uid] = pod_settings(context, inputs)
            pinned += ((cgroup, placement) for placement in own if placement.pinned)
        unpartitioned = CPUSet.union(p.cpus for _, p in pinned if not partitions or p.qos != "LSE")
        wanted[NODE] = node_settings(context, NodeInputs(pinned, unpartitioned, NO_CPUS, marks))
        self.engine.apply(wanted)
        assert not [self.engine.failures(owner) for owner in self.engine.failing]

    def apply_plan(self, plan, **options):
        self.apply([known.pod for known in plan.pods], plan.placements, plan.capacity.shared, **options)
