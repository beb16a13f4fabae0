"""Where an interrupt goes, hexadecimal masks, and the kernel's boot arguments."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corepin import CPUSet
from corepin.features.interrupts import Steering
from corepin.host.masks import format_mask, parse_mask
from corepin.sources.boot import read_support
from dev.machines import server, write

# The zones are 0-3, 4-7, 8-11 and 12-15. The first two share a socket, and so do the last two.
MACHINE = server(sockets=2, nodes=2, threads=1)
cpu_sets = st.integers(0, MACHINE.cpus.mask).map(CPUSet)


def steer(original, zone, quiet, pinned):
    return CPUSet.parse(Steering(MACHINE, quiet, MACHINE.cpus - quiet - pinned, "").affinity(original, zone))


@pytest.mark.parametrize(
    ("original", "zone", "quiet", "pinned", "expected"),
    [
        ("4", 1, "8-9", "", "4"),
        ("0-15", 2, "8-9", "4-5", "0-7,10-15"),
        ("8", 2, "8-9", "", "10-11"),
        ("8", None, "8-9", "10", "11"),
        ("8", 7, "8-9", "", "10-11"),
        ("8", 1, "8-9", "", "4-7"),
        ("0,8", 2, "8-9", "", "10-11"),
        ("8-10", 1, "8-9", "", "10"),
        ("8-10", 2, "8-9", "10", "11"),
        ("8-11", 2, "8-9", "10-11", "10-11"),
        ("8", 2, "8-9", "10-11", "12-15"),
        ("8,99", None, "8-11", "12-15", "0-3"),
    ],
)
def test_where_an_interrupt_goes(original, zone, quiet, pinned, expected):
    assert str(steer(original, zone, CPUSet.parse(quiet), CPUSet.parse(pinned))) == expected


@given(cpu_sets.filter(bool), st.sampled_from([None, 0, 1, 2, 3]), cpu_sets, cpu_sets, st.integers(0, 15))
def test_no_mask_is_empty_or_quiet_or_gains_a_pinned_cpu(original, zone, quiet, pinned, shared):
    quiet, pinned = quiet - CPUSet.of([shared]), pinned - CPUSet.of([shared])
    chosen = steer(str(original), zone, quiet, pinned)
    assert chosen and not chosen & quiet and not (chosen - original) & pinned
    assert original & quiet or chosen == original
    home = MACHINE.nodes[zone or 0].cpus
    assert chosen <= home or not (zone is not None and original <= home and home - quiet - pinned)


@pytest.mark.parametrize("text", ["3", "00f0", "ffffffff", "f,00000003", "00000000,80000000,00000001"])
def test_a_mask_is_written_as_the_kernel_reads_it_back(text):
    assert format_mask(parse_mask(text), like=text) == text


@pytest.mark.parametrize(
    ("line", "rcu_nocbs", "managed_irq"),
    [
        ("quiet", "", ""),
        ("rcu_nocbs isolcpus=2-3", "", ""),
        ("rcu-nocbs=all isolcpus=nohz,managed_irq,domain,2-3,8-N", "0-15", "2-3,8-15"),
        ('rcu_nocbs="4-15:2/4" -- isolcpus=managed_irq,1', "4-5,8-9,12-13", ""),
        ("rcu_nocbs=9-3,x,1-99999999,5:1/0", "", ""),
    ],
)
def test_boot_arguments(tmp_path, line, rcu_nocbs, managed_irq):
    write(tmp_path / "proc/cmdline", line)
    write(tmp_path / "sys/devices/system/cpu/nohz_full", "(null)")
    found = read_support(str(tmp_path), MACHINE, True)
    assert [str(found.rcu_nocbs), str(found.managed_irq)] == [rcu_nocbs, managed_irq]
