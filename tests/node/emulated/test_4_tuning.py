"""Interrupts, workqueues, load balancing and wake latency on a real kernel, beside a real irqbalance."""

import pytest

from corepin import CPUSet
from corepin.host.masks import parse_mask
from dev.node.pods import REPORT, container, guaranteed, pod
from dev.node.qemu import ONLINE, ZONES
from dev.node.tuning import TUNABLES, irqbalance_ban, movable, nic_interrupts, parse_files, tunables

ASKS = {"interrupts": "away", "load-balancing": "false", "wake-latency": "0", "governor": "performance"}
DEFAULT, WORKQUEUES = "/proc/irq/default_smp_affinity", "/sys/devices/virtual/workqueue/cpumask"
ISOLATED = "/sys/fs/cgroup/cpuset.cpus.isolated"
POLLER = CPUSet.parse("14-15")
VIRTIO = "/sys/bus/pci/drivers/virtio-pci"


@pytest.fixture
def tuning(node):
    """Tuning is enabled, and a pod of two CPUs gets 14 and 15."""
    if "irq" not in [volume["name"] for volume in node.agent_pod()["spec"]["volumes"]]:
        old = node.agent_id()
        node.install(agent={"tuningMounts": True})
        node.until(lambda: node.agent_id() != old and node.agent()["ready"], "a new agent")
    node.set_policy(tuning={"enabled": True}, reserved={"cpus": str(ONLINE - node.cpus("db") - POLLER)})
    node.until(lambda: node.published()["tuning"]["mounted"])
    node.wait_until_enforcing("NRI")
    return node


def messages(node, name):
    query = f"fieldSelector=involvedObject.uid={node.pod(name)['metadata']['uid']},source=corepin"
    return {
        event["reason"]: event["message"] for event in node.cluster.get(f"/api/v1/events?{query}")["items"]
    }


def on_poller(files, paths):
    return [path for path in paths if CPUSet.parse(files[path]) & POLLER]


def test_tuned_from_the_first_instruction_through_a_reset_and_put_back_after_kill_9(tuning):
    node, [nic, *_] = tuning, nic_interrupts(tuning)
    node.run(f"echo 14 >{nic}")
    before, paths = tunables(node), movable(node)
    assert nic in on_poller(before, paths)
    first = f"{REPORT}; grep -H ^ {' '.join(f'/host{path}' for path in TUNABLES.split())}"
    folders = {"irq": "/proc/irq", "sys": "/sys"}
    mounts = [{"name": name, "mountPath": f"/host{path}"} for name, path in folders.items()]
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in folders.items()]
    main = container("main", guaranteed(2), first=first, volumeMounts=mounts)
    node.start(pod("poller", containers=[main], volumes=volumes, asks=ASKS))

    seen = parse_files(node.first_output("poller").replace("/host/", "/"))
    assert node.at_start("poller").cpus == CPUSet.parse(seen[ISOLATED]) == POLLER
    assert not on_poller(seen, paths) and seen[nic] == str(ZONES[3] - POLLER)
    assert parse_mask(seen[DEFAULT]) == parse_mask(seen[WORKQUEUES]) == ONLINE - POLLER
    assert [path.split("/")[5] for path, value in seen.items() if value == "n/a"] == ["cpu14", "cpu15"]
    node.until(lambda: messages(node, "poller").keys() == {"Pinned", "TuningIgnored", "UnmovableInterrupts"})
    assert "no cpufreq driver" in messages(node, "poller")["TuningIgnored"]
    # The disk has a managed queue for each CPU.
    assert messages(node, "poller")["UnmovableInterrupts"].count("-req.") == len(POLLER)
    assert node.condition("Degraded")["status"] == "False"

    # Binding a driver again frees the device's interrupts and requests new ones.
    spare = node.run(f"basename $(dirname $(grep -l 0x1005 {VIRTIO}/0*/device))").strip()
    node.run(f"echo {spare} >{VIRTIO}/unbind; echo {spare} >{VIRTIO}/bind; echo 15 >{nic}")
    node.until(lambda: not on_poller(tunables(node), movable(node)), "the repair")

    old = node.agent_id()
    node.run(f"kill -9 {node.agent_pid()}")
    node.delete("poller")
    node.until(lambda: node.agent_id() != old and node.agent()["ready"], "a new agent")
    node.until(lambda: not tunables(node)[ISOLATED] and parse_mask(tunables(node)[DEFAULT]) == ONLINE)
    reset = {f"/proc/irq/{n}/smp_affinity_list" for n in node.run(f"ls {VIRTIO}/{spare}/msi_irqs").split()}
    assert reset and not {path for path, _ in tunables(node).items() ^ (before | {nic: "15"}).items()} - reset


def test_irqbalance_is_told_also_after_its_restart_and_keeps_the_administrators_ban(tuning):
    node, theirs = tuning, CPUSet.parse("0-11")  # It has only one NUMA node left for all interrupts.
    settings = f"IRQBALANCE_BANNED_CPULIST={theirs}\nIRQBALANCE_ARGS=--interval=2\n"
    node.guest.write("/etc/default/irqbalance", settings)
    node.run("systemctl start irqbalance")
    try:
        nics, paths = nic_interrupts(node), movable(node)
        node.until(lambda: any(tunables(node)[path] in ("14", "15", "14-15") for path in paths), "irqbalance")
        manifest = pod("poller", guaranteed(2))
        manifest["metadata"]["annotations"] = {"irq-load-balancing.crio.io": "disable"}
        node.start(manifest)
        for command in ("true", "systemctl restart irqbalance"):
            node.run(command)
            node.until(lambda: irqbalance_ban(node) == theirs | POLLER, "the ban")
            node.until(lambda: not on_poller(tunables(node), paths))
            node.until(lambda: CPUSet.parse(tunables(node)[nics[0]]) <= ZONES[3] - POLLER)
        node.delete("poller")
        node.until(lambda: irqbalance_ban(node) == theirs, "the administrator's ban")
    finally:
        node.run("systemctl stop irqbalance")
