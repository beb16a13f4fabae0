"""`corepin plan`, as text."""

from collections.abc import Iterator

from corepin.cli.inputs.status import full_name
from corepin.cli.reports.what_if import WhatIf
from corepin.cli.terminal import Line, Span, Styled, count, heading, paragraph, some, table
from corepin.cli.views.alignment import flaws
from corepin.cli.views.node import draw_node, draw_notes, draw_waiting


def draw_what_if(report: WhatIf) -> Iterator[Line]:
    status = report.status
    pinned = {
        full_name(container): container.alignment for container in report.containers if container.alignment
    }
    beside_others = ["planned"] * any(full_name(owner) not in pinned for owner in status.assignments)
    notes = {name: ", ".join([*beside_others, *flaws(alignment)]) for name, alignment in pinned.items()}
    notes |= {full_name(move): f"moved from {move.before}" for move in report.moves}
    notes |= {full_name(change): "newly pinned" for change in report.newly_pinned or ()}
    yield from draw_node(report.node, status, notes)
    yield from _lenders(report)
    yield from _pools(report)
    if losers := [move for move in report.moves if not move.after]:
        yield from heading("Loses its CPUs", "yellow")
        yield from table([[full_name(move), str(move.before)] for move in losers], indent=2)
    yield from draw_waiting("Waits" if report.fits else "Doesn't fit", status)
    yield from draw_notes("Warnings", report.warnings)
    waiting = sum(bool(container.waiting) for container in report.containers)
    pooled = len(report.containers) - len(pinned) - waiting
    tally = f"{count(len(pinned) + len(report.newly_pinned or ()), 'container')} pinned, {pooled} in a pool"
    tally += f", {waiting} waiting" * bool(waiting) + f", {len(report.moves)} moved" * bool(report.moves)
    policy = status.policy if status.policy.name else "no CPUPolicy"
    tally += f"; {count(status.summary.free, 'CPU')} left, under {policy}."
    yield []
    if report.stands_down:
        text = f"the agent would stand down and pin nothing, as {report.stands_down}. Otherwise: {tally}"
        yield from paragraph(text, Styled("Not enforced: ", "red", True))
    elif report.unplanned and not waiting and not losers:
        text = f"the pods of {some(report.unplanned)} are not planned. Without them: {tally}"
        yield from paragraph(text, Styled("May not fit: ", "red", True))
    else:
        result = Styled("Fits: ", "green", True) if report.fits else Styled("Doesn't fit: ", "red", True)
        yield from paragraph(tally, result)


def _lenders(report: WhatIf) -> Iterator[Line]:
    """Lists the containers whose CPUs the picture shows under an init container."""
    drawn = {full_name(owner): owner.cpus for owner in report.status.assignments}
    if hidden := [c for c in report.containers if c.alignment and drawn.get(full_name(c)) != c.held]:
        yield from heading("Once the init containers before them have finished")
        yield from table([[full_name(c), c.qos_class, str(c.cpus)] for c in hidden], indent=2)


def _pools(report: WhatIf) -> Iterator[Line]:
    members: dict[tuple[str, str], list[str]] = {}
    for container in report.containers:
        if not container.alignment and not container.waiting:
            members.setdefault((container.qos_class, str(container.cpus)), []).append(full_name(container))
    if members:
        yield from heading("In a pool")
    for (qos, cpus), names in members.items():
        rows: list[list[Span]] = [[qos, cpus], ["", some(names, 12)]]
        yield from table(rows, indent=2)
