"""`corepin plan`, as text."""

from collections.abc import Iterator

from corepin.cli.answers.what_if import WhatIf
from corepin.cli.terminal import Line, Span, Styled, count, heading, paragraph, some, table
from corepin.cli.views.alignment import flaws
from corepin.cli.views.node import draw_node, draw_notes, draw_waiting, full_name


def draw_what_if(answer: WhatIf) -> Iterator[Line]:
    status = answer.status
    pinned = {full_name(each): each.alignment for each in answer.containers if each.alignment}
    beside_others = ["planned"] * (len(status.assignments) > len(pinned))
    notes = {name: ", ".join([*beside_others, *flaws(alignment)]) for name, alignment in pinned.items()}
    notes |= {full_name(move): f"moved from {move.before}" for move in answer.moves}
    yield from draw_node(answer.node, status, notes)
    yield from _pools(answer)
    if losers := [move for move in answer.moves if not move.after]:
        yield from heading("Loses its CPUs", "yellow")
        yield from table([[full_name(move), str(move.before)] for move in losers], indent=2)
    yield from draw_waiting("Doesn't fit", status.waiting)
    yield from draw_notes("Warnings", answer.warnings)
    waiting = sum(bool(each.waiting) for each in answer.containers)
    pooled = len(answer.containers) - len(pinned) - waiting
    tally = f"{count(len(pinned), 'container')} pinned, {pooled} in a pool"
    tally += f", {waiting} waiting" * bool(waiting) + f", {len(answer.moves)} moved" * bool(answer.moves)
    policy = status.policy if status.policy.name else "no CPUPolicy"
    verdict = Styled("Fits: ", "green", True) if answer.fits else Styled("Doesn't fit: ", "red", True)
    yield []
    yield from paragraph(f"{tally}; {count(status.summary.free, 'CPU')} left, under {policy}.", verdict)


def _pools(answer: WhatIf) -> Iterator[Line]:
    members: dict[tuple[str, str], list[str]] = {}
    for each in answer.containers:
        if not each.alignment and not each.waiting:
            members.setdefault((each.qos_class, str(each.cpus)), []).append(full_name(each))
    if members:
        yield from heading("In a pool")
    for (qos, cpus), names in members.items():
        rows: list[list[Span]] = [[qos, cpus], ["", some(names, 12)]]
        yield from table(rows, indent=2)
