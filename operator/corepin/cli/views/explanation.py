"""`corepin explain`, as text."""

from collections.abc import Iterable, Iterator

from corepin.api.node_topology import zone_name
from corepin.cli.reports.container_explanation import ContainerExplanation
from corepin.cli.reports.explanation import Explanation, WorkloadExplanation
from corepin.cli.terminal import Line, Span, Styled, count, heading, some, table
from corepin.cli.views.alignment import in_full
from corepin.cli.views.devices import describe
from corepin.cli.views.node import draw_notes, meanwhile

_SHARING = {
    "LSR": "its own, which BE pods also use",
    "LS": "the shared pool",
    "BE": "the best-effort pool",
    "SYSTEM": "the reserved CPUs",
}


def draw_workload(report: WorkloadExplanation) -> Iterator[Line]:
    omitted = f", of which {report.omitted} are not shown" * bool(report.omitted)
    yield [
        Styled(report.workload, bold=True),
        f" has {count(len(report.pods) + report.omitted, 'pod')}{omitted}",
    ]
    yield from draw_notes("Warnings", report.warnings)
    for pod in report.pods:
        yield []
        yield from draw_explanation(pod)


def draw_explanation(report: Explanation) -> Iterator[Line]:
    yield [Styled(f"{report.namespace}/{report.pod}", bold=True)]
    facts = [("Node", report.node or "none yet"), ("Class", f"{report.qos_class}, from {report.class_from}")]
    if report.fits_on is not None:
        facts.append(("Fits on", some(report.fits_on) or "no node, as they are now"))
    if report.rollout:
        facts.append(("Rollout", report.rollout))
    yield from _facts(facts)
    for container in report.containers:
        role = f"{container.role} " * (container.role != "app")
        yield from heading(f"{role}container {container.container}")
        yield from _facts(_about(container))
    yield from draw_notes("Events", [f"{e.time} {e.reason}: {e.message}" for e in report.events])
    yield from draw_notes("Warnings", report.warnings)


def _about(container: ContainerExplanation) -> Iterator[tuple[str, Span]]:
    if not container.waiting:
        yield "Class", f"{container.qos_class}: {container.why}"
    else:
        yield "Waits", Styled(f"{container.waiting}; it is {meanwhile(container.refused)}", "yellow")
    if container.unpinned:
        yield "Change", Styled(f"no longer pinned, as {container.unpinned}", "yellow")
    if container.started_unpinned:
        yield "Started", Styled("unpinned, so it may have sized itself for the wrong CPUs", "yellow")
        yield "Remedy", container.started_unpinned_remedy or ""
    if container.resize_refused:
        yield "Resize", Styled(f"refused: {container.resize_refused}", "yellow")
    if container.cpus is not None:
        yield "CPUs", f"{container.cpus} ({_sharing(container)})"
    if container.idle:
        yield "Idle", f"{container.idle}, the other threads of its cores, which it holds too"
    yield from (("Device", describe(device)) for device in container.devices or ())
    yield from _other_tasks(container)
    if container.tuning:
        yield "Tuning", ", ".join(f"{name}={value}" for name, value in container.tuning.items())
    if container.alignment:
        yield from in_full(container.alignment)
        zones = ", ".join(map(zone_name, container.memory_zones or ()))
        yield "Memory", f"bound to {zones}" if zones else "not bound"
    if container.better_place:
        yield "Better", Styled(f"a better place is free, on CPUs {container.better_place}", "yellow")
        yield "Remedy", container.better_place_remedy or ""
    for number, remedy in enumerate(container.remedies or ()):
        yield "or" if number else "To fit", remedy


def _sharing(container: ContainerExplanation) -> str:
    partitioned = container.exclusivity and container.exclusivity.level == "kernel"
    if partitioned and not container.siblings:
        return "its own, shared with nobody"
    return _SHARING.get(container.qos_class, "its own")


def _other_tasks(container: ContainerExplanation) -> Iterator[tuple[str, Span]]:
    """Says what else can run on a pinned container's CPUs, and on the other threads of its cores."""
    if exclusivity := container.exclusivity:
        if exclusivity.level == "kernel":
            yield "Others", "kept off by the kernel, even while the agent is down (exclusivity: kernel)"
        else:
            limits = "kernel threads, and some host processes and new pods, can still run there"
            yield "Others", f"{limits} (exclusivity: {exclusivity.level}); {exclusivity.cause}"
    if container.siblings:
        users = "; ".join(f"{sibling.cpus}, used by {sibling.used_by}" for sibling in container.siblings)
        yield "Sibling", Styled(users, "yellow")
        yield "Remedy", container.siblings_remedy or ""


def _facts(facts: Iterable[tuple[str, Span]]) -> Iterator[Line]:
    return table([[name.ljust(7), value] for name, value in facts], indent=2)
