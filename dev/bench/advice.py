"""Measures what following `corepin advise` does to a mix of services, on a real containerd and kernel."""

from collections.abc import Iterator
from statistics import median

from dev.bench import Row
from dev.control_plane import Object
from dev.node.native import NativeNode
from dev.node.prerequisites import lacking
from dev.node.services import advise, daemons_on_reserved_cpus, finish_round, follow, node_with_a_mix

ROUNDS, SECONDS = 5, 30
SERVICES = {
    "steady": "5 ms of work after each 20 ms",
    "spiky": "18 ms after each 400 ms, with a limit of 100m",
}


def run() -> Iterator[Row]:
    if reason := lacking():
        yield Row("following advice on a real kernel", f"not measured: {reason}")
        return
    with node_with_a_mix() as node, daemons_on_reserved_cpus(node):
        advice = advise(node, SECONDS)
        yield Row("advice", _in_short(advice))
        before = _p99s(node)
        follow(node, advice)
        for name, after in _p99s(node).items():
            gain = f"{before[name]:.1f} ms, then {after:.1f} ms: {before[name] / after:.1f} times"
            yield Row(f"p99 of {name}: {SERVICES[name]}", gain)
        yield Row("advice after following it", _in_short(advise(node, SECONDS)))


def _p99s(node: NativeNode) -> dict[str, float]:
    """Returns each service's median p99 of several rounds, in milliseconds."""
    for name in SERVICES:
        finish_round(node, name)
    start = {name: len(node.log(name).split()) for name in SERVICES}
    for name in SERVICES:
        while len(node.log(name).split()) < start[name] + ROUNDS:
            finish_round(node, name)
    return {name: 1000 * median(map(float, node.log(name).split()[start[name] :])) for name in SERVICES}


def _in_short(advice: Object) -> str:
    named = (f"{found['action']} {found['measured']['pod']}" for found in advice["suggestions"])
    return f"of {advice['containers']} containers: {', '.join(named) or 'none'}"
