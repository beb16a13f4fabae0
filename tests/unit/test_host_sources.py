"""What the agent reads from the host: fences, the machine and the counters of CPU time."""

from corepin.host.cgroups import Cgroups
from corepin.sources import usage
from corepin.sources.host import HostSource
from corepin.sources.machine import Machine
from corepin.topology import CPUSet
from dev.machines import without, write, write_sysfs
from tests.unit.cgroup_tree import MACHINE, make


def host_state(root):
    write_sysfs(root, MACHINE)
    return HostSource(root, Cgroups(root)).state


def test_a_fence_above_kubepods_counts_and_so_does_a_missing_controller(tmp_path):
    base = tmp_path / "sys/fs/cgroup"
    make(tmp_path, 2, "kubelet/kubepods")
    write(base / "cpuset.cpus", "4-15")
    write(base / "kubelet/cpuset.cpus", "0-11")
    assert host_state(tmp_path).fenced == CPUSet.parse("0-3,12-15")
    (base / "kubelet/kubepods/cpuset.cpus").unlink()
    assert "cpuset controller" in host_state(tmp_path).cgroup_error


def test_a_reading_of_the_machine_counts_once_the_next_agrees(tmp_path):
    write_sysfs(tmp_path, MACHINE)
    machine = Machine(tmp_path)
    first = machine.topology
    for offline in ("3", "", "3"):
        write_sysfs(tmp_path, without(MACHINE, CPUSet.parse(offline)))
        machine.poll()
        assert machine.topology is first
    machine.poll()
    assert machine.topology.offline == CPUSet.parse("3")


def test_counters_that_were_reset_or_stood_still_give_no_sample(tmp_path):
    def ticks(*rows):
        write(tmp_path / "proc/stat", "\n".join(("cpu  1 1 1 1 1 1 1 1 1 1", *rows, "intr 5")))
        return usage.read_cpus(tmp_path)

    before = ticks(*(f"cpu{cpu} 100 0 0 100 0 0 0 0 50 0" for cpu in range(4)))
    after = ticks(
        "cpu0 120 0 5 150 25 0 0 0 70 0", "cpu1 3 0 0 900 0 0 0 0 0 0", "cpu2 100 0 0 100 0 0 0 0 50 0"
    )
    assert usage.busy_shares(before, after) == {0: 0.25}
    assert ticks("cpu0 1 2") == {}
    assert usage.since(usage.Counters(5, 2), usage.Counters(6, 3)) == usage.Counters(1, 1)
    assert (
        usage.since(usage.Counters(5, 2), usage.Counters(1, 3))
        is usage.since(None, usage.Counters(1, 3))
        is None
    )
