from corepin.sources.interrupts import InterruptCounter
from corepin.topology import CPUSet
from dev.machines import write

GROUPS = {"db": CPUSet.parse("1,3"), "web": CPUSet.parse("4")}


def read(counter, root, *lines, cpus="CPU0 CPU1 CPU3 CPU4"):
    write(root / "proc/interrupts", "\n".join((f"      {cpus}", *lines)))
    steps = counter.read(GROUPS)
    try:
        while True:
            next(steps)
    except StopIteration as done:
        return done.value


def test_devices_are_counted_by_the_headers_cpus_and_named(tmp_path):
    counter = InterruptCounter(tmp_path)
    first = read(
        counter,
        tmp_path,
        "  24:  5  10  20  0  IR-PCI-MSI 524288-edge  eth0-rx-1",
        "  25:  0   7   0  0  GICv3  27 Level     nvme0q2",
        "  26:  0   9   0  0",
        " LOC:  1   1   1  1  Local timer interrupts",
        " ERR:  0",
    )
    assert first == {"db": {}, "web": {}}
    assert read(
        counter,
        tmp_path,
        "  24:  900  110  25  3  IR-PCI-MSI 524288-edge  eth0-rx-1",
        "  25:  0   7   0  0  GICv3  27 Level     nvme0q2",
        "  26:  0  10   0  0",
        "  27:  0  99   0  0  IO-APIC  4-edge  new",
        " LOC:  9   9   9  9  Local timer interrupts",
        " ERR:  0",
    ) == {"db": {"24 eth0-rx-1": 105, "26": 1}, "web": {"24 eth0-rx-1": 3}}


def test_a_count_that_restarts_and_a_cpu_that_goes_offline_add_nothing(tmp_path):
    counter = InterruptCounter(tmp_path)
    read(counter, tmp_path, "24: 0 4294967295 0 500 x eth0")
    assert read(counter, tmp_path, "24: 0 2 0 500 x eth0") == {"db": {}, "web": {}}
    assert read(counter, tmp_path, "24: 0 500 900 x eth0", cpus="CPU0 CPU1 CPU4") == {"db": {}, "web": {}}


def test_a_masked_or_garbled_file_gives_no_counts(tmp_path):
    assert read(InterruptCounter(tmp_path), tmp_path, cpus="") == {}
    assert read(InterruptCounter(tmp_path), tmp_path, "24: 1 two 3 4") == {}
