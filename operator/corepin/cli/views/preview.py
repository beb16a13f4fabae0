"""`corepin preview`, as text."""

from collections import Counter
from collections.abc import Iterator

from corepin.cli.inputs.status import full_name
from corepin.cli.reports.changes import Change
from corepin.cli.reports.preview import NodePreview, Preview
from corepin.cli.terminal import Line, Span, Styled, count, paragraph, some, table

_COLOURS = {"pinned": "green", "moved": "yellow", "released": "yellow", "refused": "red"}


def draw_preview(preview: Preview) -> Iterator[Line]:
    unchanged = []
    for node in preview.nodes:
        if node.changes or node.before != node.after or node.error or node.stands_down or node.warnings:
            yield from _node(node)
            yield []
        else:
            unchanged.append(node.node)
    if unchanged:
        yield from paragraph(f"No change on {some(unchanged, 12)}.")
    kinds = Counter[str](
        change.change for node in preview.nodes if not node.stands_down for change in node.changes
    )
    tally = ", ".join(f"{kinds[kind]} {kind}" for kind in _COLOURS)
    yield from paragraph(
        f"Containers on {count(len(preview.nodes), 'node')}: {tally}. Nothing has been changed."
    )


def _node(node: NodePreview) -> Iterator[Line]:
    yield [Styled(node.node, bold=True), f", under {node.policy}"]
    if node.error:
        yield from paragraph(f"{node.error}, so the node stays as it is", Styled("Bad policy: ", "red"), 2)
    if node.stands_down:
        otherwise = ". Otherwise:" * bool(node.changes or node.before != node.after)
        yield from paragraph(node.stands_down + otherwise, Styled("Not enforced: ", "red"), 2)
    rows: list[list[Span]] = [
        [Styled(c.change, _COLOURS[c.change]), full_name(c), _detail(c)] for c in node.changes
    ]
    pools = {
        "shared": (node.before.shared, node.after.shared),
        "best-effort": (node.before.best_effort, node.after.best_effort),
    }
    rows += (
        ["pool", name, f"from {len(before)} to {count(len(after), 'CPU')}: {after}"]
        for name, (before, after) in pools.items()
        if before != after
    )
    yield from table(rows, indent=2)
    for warning in node.warnings:
        yield from paragraph(warning, Styled("Warning: ", "yellow"), 2)


def _detail(change: Change) -> str:
    places = [f"{word} {cpus}" for word, cpus in (("from", change.before), ("to", change.after)) if cpus]
    return ": ".join(filter(None, [" ".join(places), change.reason]))
