"""Interrupts, workqueues and power on a node of plain files: what is written, said and put back."""

import errno
import shutil

import pytest

from corepin import CPUSet
from corepin.apply.journal import BOOT_ID
from corepin.cli.reports.tuning import check_tuning
from corepin.host import files
from corepin.host.masks import parse_mask
from corepin.host.tunables import DEFAULT_AFFINITY, WORKQUEUE_MASK
from dev.machines import write, write_interrupt, write_tunables
from dev.manifests import container, pod
from dev.standins.irqbalance import simulated_irqbalance
from dev.standins.runtime import simulated_runtime
from dev.waiting import until

ENABLED = {"tuning": {"enabled": True}}
ALL = {"interrupts": "away", "load_balancing": "false", "wake_latency": "0", "governor": "performance"}
LATENCY, GOVERNOR = "power/pm_qos_resume_latency_us", "cpufreq/scaling_governor"
NO_CPUS = CPUSet()


@pytest.fixture
def tunable(stepped):
    def make(policy=ENABLED, **settings):
        node, agent = stepped(policy, **{"partitions": True} | settings)
        write_tunables(node.root, node.topology, interrupts=6)
        return node, agent

    return make


def text(path):
    return path.read_text().strip()


def of_cpu(node, cpu, name):
    return node.root / f"sys/devices/system/cpu/cpu{cpu}" / name


def tunables(node):
    patterns = ("proc/irq/*/smp_affinity_list", f"sys/**/{LATENCY}", f"sys/**/{GOVERNOR}")
    found = (
        file for pattern in (*patterns, DEFAULT_AFFINITY, WORKQUEUE_MASK) for file in node.root.glob(pattern)
    )
    return {file: text(file) for file in found}


def quiet(node):
    """Returns the CPUs that no interrupt may use, and checks that the two masks agree."""
    lists = node.root.glob("proc/irq/*/smp_affinity_list")
    cpus = node.online - CPUSet.union(CPUSet.parse(text(file)) for file in lists)
    for name in (DEFAULT_AFFINITY, WORKQUEUE_MASK):
        assert node.online - parse_mask(text(node.root / name)) == cpus, name
    return cpus


def with_value(node, name, value):
    return CPUSet.of(cpu for cpu in node.online if text(of_cpu(node, cpu, name)) == value)


def warnings(agent):
    return [message for message in agent.messages if not message.startswith(("Pinned", "StartedUnpinned"))]


def end(node, agent, how):
    if how == "the pod ends":
        node.delete("dpdk")
    elif how == "the container ends":
        node.stop_container("dpdk", "app", {"terminated": {"exitCode": 0}})
    else:
        node.set_policy(enforcement="none" if how == "undo" else "cgroup")
    agent.sync()


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("how", ["the pod ends", "the container ends", "the policy changes", "undo"])
def test_all_four_hold_and_everything_goes_back(tunable, how, killed):
    node, agent = tunable()
    before = tunables(node)
    node.run(pod("db", "2"))
    node.run(pod("dpdk", "2", **ALL))
    cpus = agent.start().held()["dpdk"]
    assert (
        quiet(node) == with_value(node, LATENCY, "n/a") == with_value(node, GOVERNOR, "performance") == cpus
    )
    states = [text(node.file(node.cgroup(name), "cpuset.cpus.partition")) for name in ("db", "dpdk")]
    assert states == ["root", "isolated"] and not warnings(agent)
    published = {assignment.pod: assignment.tuning for assignment in agent.status.assignments}
    assert published == {"db": None, "dpdk": {name.replace("_", "-"): value for name, value in ALL.items()}}
    if killed:
        agent.written.clear()
        agent.start()
        assert not agent.written
    end(node, agent, how)
    assert tunables(node) == before and not (node.root / "var/lib/corepin/originals.json").exists()
    if how == "the policy changes":
        assert text(node.file(node.cgroup("dpdk"), "cpuset.cpus.partition")) == "root"


def test_masks_follow_the_whole_plan_in_any_order(tunable):
    node, agent = tunable()
    before = tunables(node)
    for name in ("first", "second"):
        node.run(pod(name, "2", interrupts="away"))
    held = agent.start().held()
    assert quiet(node) == held["first"] | held["second"]
    node.delete("first")
    node.run(pod("third", "4", interrupts="away"))
    assert quiet(node) == held["first"] | held["second"]
    agent.start()
    assert quiet(node) == held["second"] | agent.held()["third"]
    for name in ("second", "third"):
        node.delete(name)
    agent.sync()
    assert tunables(node) == before


def test_drift_and_later_interrupts_are_moved_and_an_administrators_change_stays(tunable):
    node, agent = tunable()
    node.run(pod("dpdk", "2", **ALL))
    cpus = agent.start().held()["dpdk"]
    zone, cpu = node.topology.nodes_of(cpus)[0], min(cpus)
    hinted = write_interrupt(node.root, 50, CPUSet.of([cpu]), zone.id)
    inherited = write_interrupt(node.root, 51, zone.cpus - cpus, zone.id)
    write(changed := node.root / "proc/irq/1/smp_affinity_list", cpus | CPUSet.of([15]))
    write(of_cpu(node, cpu, LATENCY), 20)
    agent.audit()
    assert quiet(node) == cpus and text(hinted) == str(zone.cpus - cpus) and text(changed) == "15"
    assert text(of_cpu(node, cpu, LATENCY)) == "n/a"
    write(unseen := node.root / "proc/irq/2/smp_affinity_list", "7")
    end(node, agent, "the pod ends")
    assert [text(file) for file in (hinted, inherited, changed, unseen)] == [
        str(cpu), str(zone.cpus), str(cpus | CPUSet.of([15])), "7"
    ]  # fmt: skip
    assert text(of_cpu(node, cpu, LATENCY)) == "20"


def test_a_reboot_restores_nothing_old(tunable):
    node, agent = tunable()
    write(node.root / BOOT_ID, "first")
    node.run(pod("dpdk", "2", governor="performance"))
    cpus = agent.start().held()["dpdk"]
    write(node.root / BOOT_ID, "second")  # The machine now boots with this governor.
    agent.start()
    end(node, agent, "the pod ends")
    assert with_value(node, GOVERNOR, "performance") == cpus


@pytest.mark.parametrize("code", [errno.EIO, errno.EPERM, errno.EACCES])
def test_unmovable_interrupts_are_named_once_and_not_tried_at_every_audit(tunable, code):
    node, agent = tunable()
    for number in (1, 2):
        agent.refuse(node.root / f"proc/irq/{number}/smp_affinity_list", code)
    write(node.root / "proc/irq/2/effective_affinity_list", 0)  # This one fires elsewhere.
    node.run(pod("dpdk", "2", interrupts="away"))
    cpus = agent.start().held()["dpdk"]
    agent.audit(full=True)
    [warning] = warnings(agent)
    assert ": eth0-1 (IRQ 1); " in warning and f"isolcpus=managed_irq,{cpus} " in warning
    assert not agent.problems and not agent.parts.reconciler.engine.failing


def test_an_interrupt_with_no_room_nearby_goes_to_any_spare_cpu(tunable, monkeypatch):
    node, agent = tunable()
    node.run(pod("dpdk", "2", interrupts="away"))
    cpus = agent.start().held()["dpdk"]
    zone = node.topology.nodes_of(cpus)[0]
    file, real = write_interrupt(node.root, 50, cpus, zone.id), files.write

    def write_unless_full(path, value):
        if path == str(file) and CPUSet.parse(value) <= zone.cpus:
            raise OSError(errno.ENOSPC, "no room")
        real(path, value)

    monkeypatch.setattr(files, "write", write_unless_full)
    for _ in range(2):
        agent.audit(full=True)
        assert text(file) == str(node.online - cpus) and not warnings(agent)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("cpufreq/related_cpus", "0 1 2 3 4 5 6 7", "frequency policy also covers CPUs 0"),
        ("cpufreq/scaling_available_governors", "schedutil", "their governors are schedutil"),
        ("cpufreq", None, "no cpufreq driver"),
        ("power", None, "the kernel has no"),
    ],
)
def test_what_the_machine_cannot_do_gets_a_warning_and_the_rest_holds(tunable, file, content, cause):
    node, agent = tunable()
    for cpu in node.online:
        write(of_cpu(node, cpu, file), content) if content else shutil.rmtree(of_cpu(node, cpu, file))
    node.run(pod("dpdk", "2", **ALL))
    cpus, [warning] = agent.start().held()["dpdk"], warnings(agent)
    lacking = "wake-latency" if file == "power" else "governor"
    assert f"runs without {lacking}=" in warning and f"on CPUs {cpus}: " in warning and cause in warning
    assert len(in_force := agent.status.assignments[0].tuning) == 3 and lacking not in in_force
    assert quiet(node) == cpus and not agent.problems
    assert not [path for path in agent.written if f"/{file.partition('/')[0]}/" in path]


def test_without_a_partition_load_balancing_gets_a_warning(tunable):
    node, agent = tunable(cgroup_version=1)
    node.run(pod("dpdk", "2", **ALL))
    agent.start()
    [warning] = warnings(agent)
    assert "without load-balancing=false" in warning and "cgroup v1" in warning


@pytest.mark.parametrize(
    ("policy", "qos", "cause"),
    [
        ({}, "", "does not enable tuning"),
        ({"tuning": {"enabled": True, "namespaces": ["telco"]}}, "", "not allow tuning in this namespace"),
        (ENABLED, "LSR", "only LSE containers are tuned, and app is LSR"),
    ],
)
def test_what_is_not_allowed_gets_a_warning_and_changes_nothing(tunable, policy, qos, cause):
    node, agent = tunable(policy)
    before = tunables(node)
    node.run(pod("dpdk", "2", qos=qos, **ALL))
    agent.start()
    [warning] = warnings(agent)
    assert warning.startswith("TuningIgnored") and cause in warning and tunables(node) == before
    assert text(node.file(node.cgroup("dpdk"), "cpuset.cpus.partition")) != "isolated"


def test_a_sidecar_of_a_tuned_pod_gets_no_warning_and_an_init_container_goes_first(tunable):
    node, agent = tunable()
    own = {"setup.corepin.dev/wake-latency": "5"}
    containers = container(cpu="2"), container("log", "100m")
    node.run(pod("dpdk", *containers, init=(container("setup", "2"),), annotations=own, wake_latency="9"))
    cpus = agent.start().held()["dpdk"]
    assert with_value(node, LATENCY, "5") == cpus and not warnings(agent)
    node.advance("dpdk")
    agent.sync()
    assert with_value(node, LATENCY, "9") == cpus


def test_without_its_mounts_the_agent_says_so_and_forgets_nothing(tunable):
    node, agent = tunable()
    before, irq = tunables(node), node.root / "proc/irq"
    node.run(pod("dpdk", "2", interrupts="away"))
    agent.start()
    irq.rename(unmounted := node.root / "unmounted")
    agent.start()
    assert "agent.tuningMounts" in warnings(agent)[0]
    assert "failed" in [finding.result for finding in check_tuning(agent.status)]
    end(node, agent, "undo")
    agent.confirm_undo()
    assert (agent.mode, list(agent.problems)) == ("Undoing", ["TuningNotMounted"])
    unmounted.rename(irq)
    agent.start().confirm_undo()
    assert agent.mode == "Disabled" and tunables(node) == before


def test_a_setting_that_cannot_be_put_back_makes_the_node_degraded(tunable):
    node, agent = tunable()
    node.run(pod("dpdk", "2", interrupts="away"))
    agent.start().refuse(node.root / WORKQUEUE_MASK, errno.EROFS)
    end(node, agent, "the pod ends")
    for _ in range(2):
        agent.audit()
    assert WORKQUEUE_MASK in agent.problems["WriteFailed"]
    agent.faults.clear()
    agent.audit()
    assert quiet(node) == NO_CPUS and not agent.problems


def test_the_workqueues_original_includes_the_cpus_of_isolated_partitions(tunable):
    node, agent = tunable()
    mask = node.root / WORKQUEUE_MASK
    for suffix, value in (("", "7fff"), ("_requested", "ffff"), ("_isolated", "8000")):
        write(mask.with_name(mask.name + suffix), value)
    node.run(pod("dpdk", "2", load_balancing="false"))
    cpus = agent.start().held()["dpdk"]
    assert parse_mask(text(mask)) == CPUSet.parse("0-14") - cpus
    write(mask.with_name("cpumask_requested"), text(mask))
    end(node, agent, "the pod ends")
    assert text(mask) == "ffff"


def scan(daemon, agent):
    agent.poll_irqbalance()  # Its answer shows that it has dealt with every earlier command.
    daemon.scan()
    for _ in range(2):
        agent.poll_irqbalance()
    return daemon.banned


@pytest.mark.parametrize("theirs", [NO_CPUS, CPUSet.parse("15")], ids=str)
def test_irqbalance_is_told_again_when_it_restarts_and_keeps_its_own_ban(tunable, theirs):
    node, agent = tunable()
    node.run(pod("dpdk", "2", interrupts="away"))
    cpus = agent.start().held()["dpdk"]
    with simulated_irqbalance(node.root, 100, theirs) as daemon:
        assert [scan(daemon, agent), scan(daemon, agent)][-1] == theirs | cpus
    with simulated_irqbalance(node.root, 200, theirs) as daemon:
        assert [scan(daemon, agent), scan(daemon, agent)][-1] == theirs | cpus
        daemon.told = daemon.banned | (added := CPUSet.parse("14"))
        scan(daemon, agent)
        end(node, agent, "undo")
        agent.confirm_undo()
        assert agent.mode == "Undoing"
        assert scan(daemon, agent) == theirs | added
        agent.confirm_undo()
        assert agent.mode == "Disabled" and not warnings(agent)


def test_a_ban_that_irqbalance_applies_only_after_the_agent_was_killed_is_lifted(tunable):
    node, agent = tunable()
    with simulated_irqbalance(node.root, 100, NO_CPUS) as daemon:
        node.run(pod("dpdk", "2", interrupts="away"))
        agent.start().poll_irqbalance()
        until(lambda: daemon.told)
        node.delete("dpdk")
        agent.start()
        assert scan(daemon, agent) and scan(daemon, agent) == NO_CPUS


def test_doctor_names_the_boot_arguments_that_are_missing(tunable):
    node, agent = tunable({**ENABLED, "reserved": {"cpus": "0,8"}})
    [finding] = check_tuning(agent.start().status)
    assert finding.remedy.split()[2:] == [
        f"{name}1-7,9-15" for name in ("nohz_full=", "rcu_nocbs=", "isolcpus=managed_irq,")
    ]
    write(node.root / "proc/cmdline", "quiet isolcpus=managed_irq,1-N")
    write(node.root / "sys/devices/system/cpu/nohz_full", "1-7,9-15")
    assert [finding.result for finding in check_tuning(agent.start().status)] == ["ok"]


def test_under_nri_a_crio_pod_is_tuned_by_its_start_and_kill_9_leaks_nothing(make_node):
    node = make_node()
    write_tunables(node.root, node.topology, interrupts=6)
    node.set_policy(**ENABLED)
    before = tunables(node)
    asks = {"irq-load-balancing.crio.io": "housekeeping", "cpu-c-states.crio.io": "max_latency:10"}
    with simulated_runtime(node) as runtime:
        node.start()
        node.wait_for("Enforcing", "NRI")
        runtime.connect()
        runtime.run(pod("dpdk", "4", annotations=asks))
        cpus, told = node.cpus("dpdk"), runtime.environments["dpdk", "app"]
        first_core = next(core for core in node.topology.cores if min(cpus) in core)
        assert told["OPENSHIFT_HOUSEKEEPING_CPUS"] == str(first_core)
        assert (quiet(node), with_value(node, LATENCY, "10")) == (cpus - first_core, cpus)
        node.kill()
        runtime.records.clear()
        runtime.sandboxes.clear()
        node.remove_cgroup(node.pods.pop("dpdk").cgroup)
        node.start()
        until(lambda: tunables(node) == before)
