"""Reads the kernel's counters for every running container, and adds up what has changed."""

import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Generator, Mapping
from pathlib import Path

from corepin.agent.measuring import subjects
from corepin.agent.measuring.cpus import Disturbance, Spent, Sum, spent_by_cpu, total
from corepin.agent.measuring.subjects import MOST_CONTAINERS, Subject
from corepin.agent.measuring.tally import Tally
from corepin.agent.metrics import alignment_of
from corepin.agent.view import AgentView
from corepin.allocator.quality import siblings_of
from corepin.api import usage as api
from corepin.host.cgroups import Cgroups
from corepin.planner import share_pool
from corepin.planner.capacity import NodeCapacity
from corepin.sources import usage
from corepin.sources.interrupts import InterruptCounter
from corepin.topology import CPUSet

NAMED_INTERRUPTS = 3
Measured = list[tuple[Subject, Tally]]


class Meter:
    """Owns the last counters, and the sums since its first reading."""

    def __init__(self, host_root: Path) -> None:
        self._root, self._cgroups = host_root, Cgroups(host_root)
        self._interrupts = InterruptCounter(host_root)
        self._series = secrets.token_hex(8)
        self._began_at = self._read_at = time.monotonic()
        self._ticks: dict[int, usage.Ticks] = {}
        self._tallies: dict[str, Tally] = {}  # by container ID
        self._busy = defaultdict[int, Sum](Sum)
        self._shared_busy, self._shared_load = Sum(), Sum()

    def read(self, view: AgentView) -> Generator[None, None, api.Reading]:
        """Yields wherever the event loop may have a turn."""
        running = subjects.running(view)
        measured = yield from self._find(running[:MOST_CONTAINERS])
        pinned = {subject.request.container.id: subject.pinned for subject, _ in measured if subject.pinned}
        # Others' time is the difference between these two, so nothing may come between them.
        ticks, now, layout = usage.read_cpus(self._root), time.monotonic(), self._cgroups.layout
        for _, tally in measured[: len(pinned)]:
            tally.read_use(layout)
        for subject, tally in measured:
            yield
            if not subject.pinned:
                tally.read_use(layout)
            tally.read_delays(layout, subject.request.container.limit, now - self._read_at)
        fired = yield from self._interrupts.read(pinned)

        seconds, self._read_at = now - self._read_at, now
        spent, self._ticks = spent_by_cpu(self._ticks, ticks, seconds), ticks
        self._add_cpus(view.decision.plan.capacity, spent, measured, seconds)
        containers = []
        for subject, tally in measured:
            yield
            if tally.exists:
                pin = _pin(view, subject, tally, spent, fired.get(subject.request.container.id))
                facts = subjects.container_facts(view, subject)
                containers.append(tally.counters(subject.request.container.id, facts, pin))
        return api.Reading(
            series=self._series,
            seconds=now - self._began_at,
            node=subjects.node_facts(view, omitted=len(running[MOST_CONTAINERS:])),
            busy={cpu: round(self._busy[cpu].value, 3) for cpu in ticks},
            shared_busy=self._shared_busy.value,
            shared_load=self._shared_load.value,
            containers=containers,
        )

    def _find(self, wanted: list[Subject]) -> Generator[None, None, Measured]:
        """Keeps the tallies of only these containers, and starts one for each that is new."""
        if any(subject.request.container.id not in self._tallies for subject in wanted):
            yield
            self._cgroups.scan()
        measured = []
        for subject in wanted:
            yield
            uid, container_id = subject.request.key[0], subject.request.container.id
            if tally := self._tallies.get(container_id):
                measured.append((subject, tally))
            elif (pod := self._cgroups.pod(uid, fresh=True)) and container_id in pod.containers:
                measured.append((subject, Tally(pod.path, pod.containers[container_id])))
        self._tallies = {subject.request.container.id: tally for subject, tally in measured}
        return measured

    def _add_cpus(
        self, capacity: NodeCapacity, spent: Mapping[int, Spent], measured: Measured, seconds: float
    ) -> None:
        if not spent:
            return
        for cpu, times in spent.items():
            self._busy[cpu].add(times.busy)
        lsr, best_effort = (
            sum(tally.last_use or 0 for subject, tally in measured if subject.qos == qos) / seconds
            for qos in ("LSR", "BE")
        )
        shares = {cpu: times.busy / seconds for cpu, times in spent.items()}
        self._shared_busy.add(total(spent, capacity.shared).busy / max(len(capacity.shared), 1))
        self._shared_load.add(share_pool.load(capacity, share_pool.Usage(shares, lsr, best_effort)) * seconds)


def _pin(
    view: AgentView, subject: Subject, tally: Tally, spent: Mapping[int, Spent], fired: Counter[str] | None
) -> api.PinCounters | None:
    capacity, cpus, sums = view.decision.plan.capacity, subject.pinned, tally.disturbance
    if not cpus:
        tally.disturbance = None
        return None
    if not sums or sums.cpus != cpus:
        sums = tally.disturbance = Disturbance(cpus, siblings_of(capacity.topology, cpus))
    elif tally.last_use is not None:
        sums.add(spent, tally.last_use, fired)
    return api.PinCounters(
        cpus=cpus,
        alignment=alignment_of(capacity.topology, cpus),
        siblings=sums.siblings,
        holds_siblings=bool(subject.placement and subject.placement.idle),
        step=1 if sums.siblings else 1 + len(siblings_of(capacity.topology, CPUSet.of([min(cpus)]))),
        partitioned=subject.request.key in view.enforced.partitioned,
        busiest_interrupts=[name for name, _ in fired.most_common(NAMED_INTERRUPTS)] if fired else [],
        others=sums.others.value,
        interrupts=sums.interrupts.value,
        stolen=sums.stolen.value,
        siblings_busy=sums.siblings_busy.value,
        device_interrupts=None if fired is None else sums.device_interrupts,
    )
