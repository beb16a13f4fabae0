"""`corepin top`, and a pod's figures for `corepin explain`, as text."""

from collections.abc import Iterable, Iterator, Sequence

from corepin.cli.reports.suggestion import percent
from corepin.cli.reports.top import Top
from corepin.cli.reports.usage import ContainerUsage, NodeUsage, PinUsage, Unmeasured
from corepin.cli.terminal import Line, Span, Styled, count, heading, paragraph, some, table
from corepin.cli.views import picture
from corepin.cli.views.node import draw_notes
from corepin.topology import Topology
lazy from corepin.cli.reports.pod_usage import PodUsage

BARS = "▁▂▃▄▅▆▇█"
MOST_NODES = 20
_ALIGNMENT = {"extra_caches": "extra caches", "extra_zones": "extra zones"}
_SHARES = ("WAIT", "THROT", "OTHERS", " IRQ", "SIBL")
_HEADER: list[Span] = [
    Styled(title, bold=True) for title in ("CONTAINER", "CLASS", "  USE", *_SHARES, "CPUS")
]
_KEY = (
    "USE is in CPUs. WAIT is time spent ready to run, and THROT is throttled periods."
    " OTHERS and IRQ took time on its own CPUs, and SIBL is the load on their sibling threads."
)


def draw_top(top: Top, topology: Topology | None) -> Iterator[Line]:
    """With a topology, the report is about that one node."""
    if top.nodes:
        yield from _draw_map(top.nodes[0], topology) if topology else _draw_nodes(top.nodes)
        yield []
        yield from _draw_containers(top.containers, with_node=not topology)
        if top.containers_omitted:
            yield from paragraph(
                f"and {count(top.containers_omitted, 'container')} more; --limit 0 shows all"
            )
        yield []
        yield from paragraph("Each bar is a CPU's load. " * bool(topology) + _KEY)
    gaps = [
        Unmeasured(node=n.name, cause=f"{some(n.too_new)} only just started or moved")
        for n in top.nodes
        if n.too_new
    ]
    yield from draw_causes("Not measured", [*top.unmeasured, *gaps])


def draw_pod_usage(usage: PodUsage) -> Iterator[Line]:
    if usage.containers:
        yield from heading(f"Measured for {usage.seconds:.1f} s")
        yield from table([_HEADER, *(_row(f"{c.pod}/{c.container}", c) for c in usage.containers)], indent=2)
    yield from draw_causes("Not measured", usage.unmeasured)


def draw_causes(title: str, troubles: Iterable[Unmeasured]) -> Iterator[Line]:
    return draw_notes(title, by_cause(troubles))


def by_cause(troubles: Iterable[Unmeasured]) -> list[str]:
    alike: dict[str, list[str]] = {}
    for trouble in troubles:
        alike.setdefault(trouble.cause, []).append(trouble.node)
    return [f"{some(nodes)}: {cause}" for cause, nodes in alike.items()]


def _draw_map(node: NodeUsage, topology: Topology) -> Iterator[Line]:
    yield [Styled(node.name, bold=True)]
    yield from paragraph(
        f"In {node.seconds:.1f} s its CPUs were {percent(_busy(node))} busy. The shared pool was"
        f" {percent(node.shared_busy)} busy, or {percent(node.shared_load)} without BestEffort pods."
    )
    yield []
    yield from picture.draw(topology, {cpu: _bar(node.busy.get(cpu)) for cpu in topology.cpus})


def _bar(share: float | None) -> Styled:
    if share is None:
        return Styled("?")
    colour = None if share < 0.05 else "green" if share < 0.6 else "yellow" if share < 0.9 else "red"
    return Styled(BARS[round(share * (len(BARS) - 1))], colour)


def _busy(node: NodeUsage) -> float:
    return sum(node.busy.values()) / len(node.busy)


def _draw_nodes(nodes: Sequence[NodeUsage]) -> Iterator[Line]:
    rows: list[Sequence[Span]] = [_bold("NODE", "CPUS", "BUSY", "SHARED", "SHARED BUSY", "WITHOUT BE")]
    for node in sorted(nodes, key=lambda node: -node.shared_load)[:MOST_NODES]:
        shares = (percent(node.shared_busy), percent(node.shared_load))
        rows.append([node.name, str(len(node.busy)), percent(_busy(node)), str(node.shared_cpus), *shares])
    yield from table(rows)
    if len(nodes) > MOST_NODES:
        yield [f"and {count(len(nodes) - MOST_NODES, 'node')} with less load; -o json has all"]


def _draw_containers(containers: Sequence[ContainerUsage], with_node: bool) -> Iterator[Line]:
    rows = [_HEADER, *(_row(container.full_name, container) for container in containers)]
    if with_node:
        nodes: list[Span] = [*_bold("NODE"), *(container.node for container in containers)]
        rows = [[node, *row] for node, row in zip(nodes, rows, strict=True)]
    return table(rows) if containers else paragraph("No containers were measured.")


def _row(name: str, container: ContainerUsage) -> list[Span]:
    pin, qos = container.pin, container.qos_class
    shares = [_cell(container.wait, expected=qos == "BE")]
    if pin:
        shares += [_cell(None), _cell(pin.others, expected=qos == "LSR"), _cell(pin.interrupts)]
        shares.append(_cell(pin.sibling_load, scale=5))
    else:
        shares += [_cell(container.throttled if container.limit else None), *[_cell(None)] * 3]
    cells = (
        cell._replace(text=cell.text.rjust(len(title))) for cell, title in zip(shares, _SHARES, strict=True)
    )
    return [name, qos, f"{container.use:5.2f}", *cells, _place(pin) if pin else ""]


def _place(pin: PinUsage) -> str:
    stolen = f"{percent(pin.stolen)} stolen" * (pin.stolen >= 0.01)
    return ", ".join(filter(None, [str(pin.cpus), _ALIGNMENT.get(pin.alignment), stolen]))


def _cell(share: float | None, expected: bool = False, scale: int = 1) -> Styled:
    level = 0 if expected else (share or 0) / scale
    colour = "red" if level >= 0.2 else "yellow" if level >= 0.05 else None
    return Styled("-" if share is None else percent(share), colour)


def _bold(*titles: str) -> list[Span]:
    return [Styled(title, bold=True) for title in titles]
