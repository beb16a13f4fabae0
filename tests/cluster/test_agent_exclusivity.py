"""What keeps other tasks off pinned CPUs, and what the agent says about it."""

import shutil

import pytest

from corepin.cli.reports.exclusivity import node_exclusivity
from corepin.host import files
from corepin.host.open_files import OpenFiles
from corepin.topology import CPUSet
from dev.machines import write
from dev.manifests import container, pod

KUBEPODS = "kubepods.slice"
BURSTABLE, BEST_EFFORT = (f"{KUBEPODS}/kubepods-{qos}.slice" for qos in ("burstable", "besteffort"))
EXCLUSIVE, PARTITION = "cpuset.cpus.exclusive", "cpuset.cpus.partition"


def read(node, cgroup, name="cpuset.cpus"):
    return node.file(cgroup, name).read_text().strip()


def cpusets(node):
    found = node.root.glob("sys/fs/cgroup/**/cpuset.cpus*")
    return {file: file.read_text().strip() for file in found}


def undo(node, agent):
    node.set_policy(enforcement="none")
    agent.start().confirm_undo()
    assert agent.mode == "Disabled"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cgroup_version": 1}, "cgroup v1"),
        ({}, "Linux 6.11"),
        ({"partitions": True, "sys_admin": False}, "CAP_SYS_ADMIN"),
        ({"partitions": True, "policy": {"partitions": {"enabled": False}}}, "the policy disables"),
    ],
)
def test_without_partitions_the_status_says_why_and_the_qos_cgroups_are_confined(stepped, settings, cause):
    node, agent = stepped(**settings)
    node.run(pod("db", "2"))
    found = node_exclusivity(agent.start().status)
    assert found.level == "agent" and cause in found.cause
    assert read(node, BURSTABLE) == read(node, BEST_EFFORT) == str(node.online - agent.held()["db"])
    assert not [path for path in agent.written if path.endswith((EXCLUSIVE, PARTITION))]


@pytest.mark.parametrize("lost", [False, True], ids=["journal", "no journal"])
def test_a_partition_is_published_and_an_undo_leaves_nothing_of_it(stepped, lost):
    node, agent = stepped(partitions=True)
    node.make_cgroup("system.slice")
    node.run(pod("db", container(cpu="2", limit="2"), qos="LSE"))
    cpus, chain = (
        agent.start().held()["db"],
        (KUBEPODS, BURSTABLE, node.cgroup("db", None), node.cgroup("db")),
    )
    assert agent.status.exclusivity == "kernel" and read(node, chain[-1], PARTITION) == "root"
    assert {read(node, cgroup, EXCLUSIVE) for cgroup in chain} == {str(cpus)}
    assert read(node, "system.slice") == read(node, BEST_EFFORT) == ""
    if lost:
        shutil.rmtree(node.root / "var/lib/corepin")
        agent.start()
    undo(node, agent)
    assert agent.status.exclusivity is None and read(node, chain[-1], PARTITION) == "member"
    assert {read(node, cgroup, EXCLUSIVE) for cgroup in chain} == {""}


def test_cpusets_stand_in_for_an_invalid_partition_until_it_is_repaired(stepped):
    node, agent = stepped(partitions=True)
    node.make_cgroup("system.slice")
    node.run(pod("db", "2"))
    cpus, file = agent.start().held()["db"], node.file(node.cgroup("db"), PARTITION)
    write(file, invalid := "root invalid (Cpu list in cpuset.cpus not exclusive)")
    agent.faults[str(file)] = invalid
    agent.audit()
    found = node_exclusivity(agent.status)
    assert found.level == "agent" and invalid in found.cause and not agent.problems
    assert read(node, "system.slice") == str(node.online - cpus)
    agent.faults.clear()
    agent.audit()
    assert (agent.status.exclusivity, read(node, "system.slice")) == ("kernel", "")
    assert read(node, node.cgroup("db"), PARTITION) == "root"


def test_the_cpus_of_anothers_partition_are_given_to_no_container(stepped):
    node, agent = stepped(partitions=True)
    node.make_cgroup("realtime.slice")
    theirs = CPUSet.parse("4-7,12-15")
    write(node.file("realtime.slice", "cpuset.cpus"), theirs)
    write(node.file("realtime.slice", PARTITION), "root")
    write(effective := node.file(KUBEPODS, "cpuset.cpus.effective"), node.online - theirs)
    node.run(pod("db", "6"))
    cpus = agent.start().held()["db"]
    write(effective, node.online - theirs - cpus)
    agent.poll()
    assert not cpus & theirs and (agent.status.fenced, agent.held()) == (theirs, {"db": cpus})


def test_an_administrators_partition_of_kubepods_is_left_as_it_is(stepped):
    node, agent = stepped(partitions=True)
    for name, value in (("cpuset.cpus", "0-11"), (EXCLUSIVE, "0-11"), (PARTITION, "root")):
        write(node.file(KUBEPODS, name), value)
    node.run(pod("db", "2"))
    for _ in range(2):
        assert "is a cpuset partition already" in node_exclusivity(agent.start().status).cause
    undo(node, agent)
    assert [read(node, KUBEPODS, name) for name in (EXCLUSIVE, PARTITION)] == ["0-11", "root"]


def test_on_v2_cgroups_are_confined_within_the_administrators_cpusets_and_get_those_back(stepped):
    node, agent = stepped({"reserved": {"cpus": "0-1,3-15"}})  # Only CPU 2 can be pinned.
    theirs = {"system.slice": "0-3", "user.slice": "", "only.slice": "2", BURSTABLE: "1-9", BEST_EFFORT: ""}
    for cgroup, cpus in theirs.items():
        if "/" not in cgroup:
            node.make_cgroup(cgroup)
        write(node.file(cgroup, "cpuset.cpus"), cpus)
    node.run(pod("db", "1"))
    agent.start()
    assert [read(node, cgroup) for cgroup in theirs] == ["0-1,3", "0-1,3-15", "2", "1,3-9", "0-1,3-15"]
    node.make_cgroup("late.slice")
    write(node.file("system.slice", "cpuset.cpus"), "2-5")
    agent.audit()
    assert [read(node, "system.slice"), read(node, "late.slice")] == ["3-5", "0-1,3-15"]
    undo(node, agent)
    theirs |= {"system.slice": "2-5", "late.slice": ""}
    assert {cgroup: read(node, cgroup) for cgroup in theirs} == theirs


def test_on_v1_the_qos_cgroups_are_confined_within_kubepods_and_get_its_cpus_back(stepped):
    node, agent = stepped(cgroup_version=1)
    node.make_cgroup("system.slice")
    node.run(pod("web", container(cpu="100m", limit="1")))
    node.run(pod("db", "2"))
    for file in node.root.glob(f"sys/fs/cgroup/cpuset/{KUBEPODS}/**/cpuset.cpus"):
        write(file, allowed := CPUSet.parse("0-11"))
    before, cpus = cpusets(node), agent.start().held()["db"]
    confined = {read(node, cgroup) for cgroup in (BURSTABLE, BEST_EFFORT, node.cgroup("web", None))}
    assert cpus < allowed and confined == {str(allowed - cpus)}
    assert read(node, "system.slice") == "0-15"
    undo(node, agent)
    assert cpusets(node) == before


def test_on_v1_an_administrators_cpuset_of_a_qos_cgroup_holds_and_comes_back(stepped):
    node, agent = stepped(cgroup_version=1)
    node.run(pod("web", container(cpu="100m", limit="1")))
    for file in node.root.glob(f"sys/fs/cgroup/cpuset/{BURSTABLE}/**/cpuset.cpus"):
        write(file, theirs := CPUSet.parse("0-3,8-11"))
    before = cpusets(node)
    agent.start()
    assert cpusets(node) == before
    node.run(pod("db", "2"))
    agent.sync()
    for _ in range(2):
        cpus = agent.start().held()["db"]
        assert cpus < theirs and read(node, BURSTABLE) == read(node, node.cgroup("web")) == str(theirs - cpus)
        assert read(node, BEST_EFFORT) == str(node.online - cpus) and not agent.problems
    node.delete("db")
    agent.sync()
    assert cpusets(node) == before
    undo(node, agent)
    assert cpusets(node) == before


def test_on_v1_a_cpu_that_was_offline_at_the_takeover_is_no_administrators_limit(stepped):
    node, agent = stepped(cgroup_version=1)
    node.run(pod("web", container(cpu="100m", limit="1")))
    node.set_offline(CPUSet.parse("6-7"))
    write(node.file(KUBEPODS, "cpuset.cpus"), node.topology.cpus)
    write(node.file(BURSTABLE, "cpuset.cpus"), node.online)
    node.run(pod("db", "2"))
    cpus = agent.start().held()["db"]
    node.set_offline(CPUSet())
    agent.start()
    assert read(node, BURSTABLE) == str(node.topology.cpus - cpus)


@pytest.mark.parametrize("version", [1, 2])
def test_only_best_effort_pods_keep_the_cpus_of_an_lsr_container(stepped, version):
    node, agent = stepped(cgroup_version=version, partitions=True)
    node.run(pod("db", "2", qos="LSR"))
    cpus = agent.start().held()["db"]
    assert read(node, BURSTABLE) == str(node.online - cpus) and read(node, BEST_EFFORT) in ("", "0-15")
    node.delete("db")
    agent.sync()
    assert read(node, BURSTABLE) in ("", "0-15")


def test_with_partitions_a_pinned_start_touches_no_more_files_beside_more_pods(stepped, monkeypatch):
    node, agent = stepped(partitions=True)
    agent.start()
    reads, counts = [], []
    for owner in (files, OpenFiles):
        monkeypatch.setattr(owner, "read", lambda *args, real=owner.read: reads.append(args) or real(*args))
    for others in (5, 100):
        while len(node.pods) < others:
            node.run(pod(f"web-{len(node.pods)}", container(cpu="100m", limit="1")))
        agent.sync()
        node.run(pod("db", "2"))
        agent.list()
        reads.clear()
        agent.written.clear()
        agent.call(agent.parts.reconciler.reconcile, {node.pods["db"].model.uid}, 0)
        counts.append((len(reads), len(agent.written)))
        assert read(node, node.cgroup("db"), PARTITION) == "root" and node.quota("db") is None
        agent.settle()
        assert node.cpus("web-0") == node.online - node.cpus("db")
        node.delete("db")
    assert counts[0] == counts[1] and all(counts[0])


def started_unpinned(agent):
    """Returns the pods by the status, and by Events."""
    published = {assignment.pod for assignment in agent.status.assignments if assignment.started_unpinned}
    return sorted(published), sorted(name for name, reason in agent.events if reason == "StartedUnpinned")


def test_an_unpinned_start_is_reported_once_and_remembered_until_the_container_restarts(stepped):
    node, agent = stepped()
    for manifest in (pod("labelled", "2", qos="LSE"), pod("hard", "2", numa="single"), pod("plain", "2")):
        node.run(manifest)
    both = ["hard", "labelled"]
    for _ in range(2):
        assert started_unpinned(agent.start()) == (both, both)
    node.stop_container("hard", "app", {"waiting": {}})
    agent.sync()
    node.start_container("hard", report=False)
    assert node.cpus("hard") == agent.held()["hard"]  # Its pod's cgroup was confined for it.
    node.report("hard")
    agent.sync()
    assert started_unpinned(agent) == (["labelled"], both)


def test_a_container_that_runs_before_the_agent_hears_of_its_pod_started_unpinned(stepped):
    node, agent = stepped()
    agent.start()
    node.run(pod("db", "2", qos="LSE"))
    agent.sync()
    agent.audit()
    assert started_unpinned(agent) == (["db"], ["db"])
