"""`corepin advise`, as text."""

from collections.abc import Iterator

from corepin.cli.reports.advice import Advice
from corepin.cli.reports.suggestion import Problem
from corepin.cli.terminal import Line, Styled, count, heading, paragraph
from corepin.cli.views.usage import draw_causes

_TITLES: dict[Problem, str] = {
    "waits": "Containers that wait for a CPU",
    "throttled": "Containers that are throttled",
    "disturbed": "Pins that are disturbed",
    "idle": "Pins that sit idle",
}


def draw_advice(advice: Advice) -> Iterator[Line]:
    measured = f"{count(advice.containers, 'container')} on {count(advice.nodes, 'node')}"
    verdict = " None needs a change." * (
        advice.containers > 0 and not advice.suggestions and not advice.beyond_request
    )
    yield from paragraph(f"Judged {measured}, from {advice.seconds:.0f} s of measurements.{verdict}")
    for problem, title in _TITLES.items():
        if found := [suggestion for suggestion in advice.suggestions if suggestion.problem == problem]:
            waste = f", and waste {count(advice.wasted_cpus, 'CPU')}" * (problem == "idle")
            yield from heading(title + waste, "yellow")
        for suggestion in found:
            container = suggestion.measured
            yield ["  ", Styled(container.full_name, bold=True), f" on {container.node}"]
            yield from paragraph(suggestion.evidence, indent=4)
            yield from paragraph(suggestion.change, Styled(f"{suggestion.action}: ", "green"), indent=4)
        if omitted := advice.omitted.get(problem):
            yield from paragraph(f"and {omitted:,} more; --limit 0 shows all", indent=2)
    if advice.beyond_request:
        yield []
        yield from paragraph(
            f"Left out: {count(advice.beyond_request, 'container')} that waited while using more CPU than"
            " requested. If latency matters to one, raise its request first; `corepin top` shows them."
        )
    yield from draw_causes("Too little data", advice.too_little_data)
    yield from draw_causes("Not measured", advice.unmeasured)
