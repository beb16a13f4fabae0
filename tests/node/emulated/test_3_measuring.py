"""What only this node can show: cgroup v2's files, the chart's mounts, sibling threads and a device."""

from corepin.cli.reports.usage import compare
from dev.control_plane import free_port
from dev.node.known_load import Accounted, bracketed, read
from dev.node.pods import BUSY, burstable, guaranteed, pod

READS = 200  # The random number generator has a buffer of 64 bytes, and interrupts when it has filled it.


def test_the_agent_measures_a_sibling_a_device_and_a_quota(node):
    port = free_port()
    node.guest.forward("-L", f"127.0.0.1:{port}:{node.agent_pod()['status']['podIP']}:9464")
    node.start(pod("one", guaranteed(1)), pod("slow", burstable(limit="100m"), then=BUSY))
    node.first_output("slow")
    pin = node.until(lambda: {found.pod: found.pin for found in read(port).containers}["one"])
    assert pin.cpus == node.cpus("one") and len(pin.siblings) == 1
    irq = node.run("awk -F: '/virtio.*-input$/ {print $1}' /proc/interrupts").strip()
    affinity = f"/proc/irq/{irq}/smp_affinity_list"
    original = node.run(f"cat {affinity}").strip()
    pids = {"slow": node.run(f"cat {node.cgroup('slow')}/cgroup.procs").strip()}
    try:
        # An interrupt moves only when it next fires.
        node.run(f"echo {pin.cpus} >{affinity}; head -c 4096 /dev/hwrng >/dev/null")
        unit = f"--unit=sibling --slice=load.slice --property=CPUAffinity={pin.siblings}"
        node.run(f"systemd-run --quiet {unit} sh -c 'while :; do :; done'")
        pids["sibling"] = node.run("systemctl show --value --property=MainPID sibling").strip()

        def account():
            lines = node.run("; ".join(f"cat /proc/{pid}/schedstat" for pid in pids.values())).splitlines()
            return dict(zip(pids, map(Accounted.parse, lines), strict=True))

        first = bracketed(port, account)
        node.run(f"dd if=/dev/hwrng of=/dev/null bs=64 count={READS} iflag=fullblock")
        node.until(lambda: account()["sibling"].ran > first.after["sibling"].ran + 5)
        last = bracketed(port, account)
    finally:
        node.run(f"echo {original} >{affinity}; systemctl stop load.slice")

    old, new = first.of("one").pin, last.of("one").pin
    least, _ = last.since(first, "sibling", "ran")
    assert new.partitioned and new.siblings_busy - old.siblings_busy >= least - 0.1
    assert READS - 2 <= new.device_interrupts - old.device_interrupts < 2 * READS
    figures = {found.pod: found for found in compare(node.name, first.reading, last.reading).containers}
    assert figures["one"].pin.others < 0.5 < figures["one"].pin.sibling_load
    assert figures["db"].pin.sibling_load is None and figures["db"].use == 0

    least, most = last.since(first, "slow", "ran")
    assert least - 0.1 <= last.of("slow").used - first.of("slow").used <= most + 0.1
    assert figures["slow"].throttled_periods and figures["slow"].throttled_time and figures["slow"].wait
