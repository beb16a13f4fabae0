"""The rates between two of an agent's readings. A share runs from 0 to 1, and None was not measured."""

from pydantic import Field

from corepin.api import usage as api
from corepin.api.base import Model, Object


class PinUsage(api.Pin):
    others: float  # This and the next two are shares of its CPUs' time.
    interrupts: float
    stolen: float
    sibling_load: float | None = None
    device_interrupts: float | None = None  # each second


class ContainerUsage(api.Container):
    node: str
    use: float  # in CPUs
    wait: float | None = None  # the share of the time in which a task was ready and did not run
    throttled: float  # the share of its CFS periods in which the quota ran out
    throttled_periods: int
    throttled_time: float  # seconds each second, summed over CPUs
    pin: PinUsage | None = None

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.pod}/{self.container}"

    @property
    def rank(self) -> tuple[bool, float, float]:
        """The worst is the lowest. BE is meant to wait, and to run on LSR's CPUs, so neither counts."""
        pin = self.pin
        taken = pin.others * (self.qos_class != "LSR") + pin.interrupts + pin.stolen if pin else 0
        return self.qos_class == "BE", -round(max(self.wait or 0, self.throttled, taken), 2), -self.use


class NodeUsage(api.NodeFacts):
    name: str
    seconds: float
    busy: dict[int, float]  # by CPU
    shared_busy: float
    shared_load: float  # without BE
    too_new: list[str] = Field(default=[])  # Containers that started or got other CPUs meanwhile.
    containers: list[ContainerUsage] = Field(default=[], exclude=True)

    def within(self, namespace: str | None) -> NodeUsage:
        """Leaves out the containers of other namespaces. None stands for all."""
        containers = [container for container in self.containers if namespace in (None, container.namespace)]
        too_new = [name for name in self.too_new if namespace in (None, name.partition("/")[0])]
        return self.model_copy(update={"containers": containers, "too_new": too_new})


class Unmeasured(Model):
    node: str
    cause: str


def compare(node: str, before: api.Reading, after: api.Reading) -> NodeUsage | Unmeasured:
    if before.series != after.series:
        return Unmeasured(node=node, cause="its agent restarted between two readings")
    if (seconds := after.seconds - before.seconds) <= 0:
        return Unmeasured(node=node, cause="its agent has no newer reading yet; measure for longer")
    if not after.busy:
        return Unmeasured(node=node, cause="its agent cannot read /proc/stat; check the chart's host paths")
    earlier, containers, too_new = {old.id: old for old in before.containers}, [], []
    for new in after.containers:
        if (old := earlier.get(new.id)) and _same_run(old, new):
            containers.append(_container(node, old, new, seconds))
        else:
            too_new.append(f"{new.namespace}/{new.pod}/{new.container}")
    return NodeUsage(
        **_fields(api.NodeFacts, after.node),
        name=node,
        seconds=round(seconds, 2),
        busy={cpu: _share(busy - before.busy.get(cpu, 0), seconds) for cpu, busy in after.busy.items()},
        shared_busy=_share(after.shared_busy - before.shared_busy, seconds),
        shared_load=_share(after.shared_load - before.shared_load, seconds),
        too_new=too_new,
        containers=sorted(containers, key=lambda container: container.rank),
    )


def _same_run(old: api.ContainerCounters, new: api.ContainerCounters) -> bool:
    return (old.pin and old.pin.cpus) == (new.pin and new.pin.cpus) and new.used >= old.used


def _container(
    node: str, old: api.ContainerCounters, new: api.ContainerCounters, seconds: float
) -> ContainerUsage:
    throttled = new.throttled_periods - old.throttled_periods
    return ContainerUsage(
        **_fields(api.Container, new),
        node=node,
        use=round((new.used - old.used) / seconds, 4),
        wait=None if old.waited is None or new.waited is None else _share(new.waited - old.waited, seconds),
        throttled=_share(throttled, max(new.periods - old.periods, 1)),
        throttled_periods=throttled,
        throttled_time=round((new.throttled - old.throttled) / seconds, 4),
        pin=_pin(old.pin, new.pin, seconds) if old.pin and new.pin else None,
    )


def _pin(old: api.PinCounters, new: api.PinCounters, seconds: float) -> PinUsage:
    own, of_siblings = len(new.cpus) * seconds, len(new.siblings) * seconds
    first, last = old.device_interrupts, new.device_interrupts
    return PinUsage(
        **_fields(api.Pin, new),
        others=_share(new.others - old.others, own),
        interrupts=_share(new.interrupts - old.interrupts, own),
        stolen=_share(new.stolen - old.stolen, own),
        sibling_load=_share(new.siblings_busy - old.siblings_busy, of_siblings) if of_siblings else None,
        device_interrupts=None if first is None or last is None else round(max(last - first, 0) / seconds, 1),
    )


def _fields(kind: type[Model], source: Model) -> Object:
    return {name: getattr(source, name) for name in kind.model_fields}


def _share(part: float, whole: float) -> float:
    return round(min(max(part / whole, 0), 1), 4)
