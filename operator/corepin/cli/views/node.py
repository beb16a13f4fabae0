"""One node: its picture, and the legend that says who holds which CPU."""

from collections.abc import Iterator, Mapping
from string import ascii_uppercase

from corepin.api.node_topology import Status
from corepin.cli.inputs.status import full_name, troubles
from corepin.cli.reports.exclusivity import node_exclusivity, unpinned_start_remedy
from corepin.cli.terminal import Line, Span, Styled, count, heading, paragraph, some, table
from corepin.cli.views import picture
from corepin.cli.views.devices import draw_devices
from corepin.planner.status import capacity_of
from corepin.planner.waiting import RESIZE_REFUSED
from corepin.topology import Topology

_COLOURS = ("green", "cyan", "magenta", "yellow", "bright_blue")


def draw_node(name: str, status: Status, notes: Mapping[str, str] | None = None) -> Iterator[Line]:
    """Draws the node. `notes` maps a pinned container's full name to a short remark for the legend."""
    capacity = capacity_of(status)
    topology = capacity.topology
    unowned = [
        (Styled("#", "red"), "reserved", capacity.reserved),
        (Styled("."), "free", capacity.free - status.isolated),
        (Styled("+"), "free and isolated", capacity.free & status.isolated),
        (Styled("x"), "out of pods' reach", status.fenced),
        (Styled(" "), "offline", status.offline),
    ]
    marks = dict.fromkeys(topology.cpus, Styled("?"))
    marks |= {cpu: mark for mark, _, cpus in unowned for cpu in cpus}
    legend: list[list[Span]] = []
    for number, owner in enumerate(sorted(status.assignments, key=lambda a: min(a.cpus, default=0))):
        letter = ascii_uppercase[number % 26]
        mark = Styled(letter.lower() if owner.qos_class == "LSR" else letter, _COLOURS[number % 5], bold=True)
        marks |= dict.fromkeys(owner.cpus, mark) | dict.fromkeys(owner.idle or (), mark._replace(text="-"))
        idle = owner.idle and f"{owner.idle} idle, drawn as -"
        note = ", ".join(map(str, filter(None, [idle, (notes or {}).get(full_name(owner))])))
        cpus_and_note = f"{owner.cpus} ({note})" if note else str(owner.cpus)
        legend.append([mark, full_name(owner), owner.qos_class, cpus_and_note])
    legend += [[mark, meaning, "", str(cpus)] for mark, meaning, cpus in unowned if cpus]

    yield [Styled(name, bold=True)]
    yield from paragraph(_totals(topology))
    yield []
    yield from picture.draw(topology, marks)
    yield []
    yield from paragraph(picture.key(topology) + " Letters repeat after Z." * (len(status.assignments) > 26))
    yield from table(legend, indent=2)
    yield from draw_devices(status)


def draw_state(status: Status, stale: str) -> Iterator[Line]:
    """Draws the agent's state and the waiting containers."""
    facts = [
        ["Shared pool", str(status.pools.shared)],
        ["Best-effort pool", str(status.pools.best_effort)],
        ["Policy", str(status.policy)],
        ["Enforcement", status.enforcement],
    ]
    if exclusivity := node_exclusivity(status):
        facts.append(["Exclusivity", f"{exclusivity.level}: {exclusivity.cause}"])
    yield []
    yield from table(facts)
    if late := [full_name(assignment) for assignment in status.assignments if assignment.started_unpinned]:
        yield from heading("Started unpinned", "yellow")
        yield from paragraph(", ".join(late), indent=2)
        yield from paragraph(unpinned_start_remedy(status), indent=4)
    yield from draw_waiting("Waiting", status)
    yield from draw_notes("Needs attention", [*filter(None, [stale]), *troubles(status)])


def draw_waiting(title: str, status: Status) -> Iterator[Line]:
    alike: dict[tuple[str, bool], list[str]] = {}
    for waiting in status.waiting:
        alike.setdefault((waiting.reason, waiting.refused), []).append(full_name(waiting))
    if alike:
        yield from heading(title, "yellow")
    for (reason, refused), names in alike.items():
        state = "still pinned at the old size" if reason.startswith(RESIZE_REFUSED) else meanwhile(refused)
        yield from paragraph(f"{some(names)} ({state})", indent=2)
        yield from paragraph(reason, indent=4)
    if status.waiting_omitted:
        yield from paragraph(
            f"and {count(status.waiting_omitted, 'younger container')}, not listed", indent=2
        )


def draw_notes(title: str, notes: list[str]) -> Iterator[Line]:
    if notes:
        yield from heading(title, "yellow")
    for note in notes:
        yield from paragraph(note, "- ", indent=2)


def meanwhile(refused: bool) -> str:
    return "kept from starting" if refused else "in a pool meanwhile"


def _totals(topology: Topology) -> str:
    kinds = ", ".join(f"{len(kind.cpus)} {kind.name}" for kind in topology.core_types)
    parts = [
        count(len(topology.cpus), "CPU") + (f" ({kinds})" if kinds else ""),
        count(len(topology.cores), "core"),
        count(len(topology.caches), "cache"),
        count(len(topology.nodes), "zone"),
        count(len(topology.sockets), "socket"),
    ]
    return ", ".join(parts)
