"""A reading as Prometheus metrics. A container's series end with the container."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import batched

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from corepin.api.usage import ContainerCounters, Reading

LABELS = ["namespace", "pod", "container"]
# Each has the metric's name, its field and its meaning.
_OF_CONTAINERS = (
    ("container_cpu_usage_seconds", "used", "CPU time that the container used."),
    ("container_cpu_wait_seconds", "waited", "Time in which one of its tasks was ready and did not run."),
    ("container_cpu_throttled_seconds", "throttled", "Time in which a CFS quota held it, summed over CPUs."),
    ("container_cpu_periods", "periods", "CFS periods in which it ran under a quota."),
    ("container_cpu_throttled_periods", "throttled_periods", "CFS periods in which the quota ran out."),
)
_OF_PINS = (
    ("pin_others_seconds", "others", "CPU time that other tasks took on the container's CPUs."),
    ("pin_interrupt_seconds", "interrupts", "CPU time that interrupts and softirqs took there."),
    ("pin_stolen_seconds", "stolen", "CPU time that the hypervisor took there."),
    ("pin_device_interrupts", "device_interrupts", "Interrupts of devices that fired there."),
    ("pin_sibling_busy_seconds", "siblings_busy", "Busy time of the other threads of its cores."),
)
SAMPLES_AT_A_TIME = 64


@dataclass(frozen=True)
class _One(Collector):
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


def render(reading: Reading) -> Generator[None, None, bytes]:
    """Yields wherever the event loop may have a turn."""
    parts = []
    for family in _families(reading):
        for number, samples in enumerate(batched(family.samples, SAMPLES_AT_A_TIME, strict=False)):
            yield
            family.samples = list(samples)
            text = generate_latest(_One(family))
            parts.append(text.split(b"\n", 2)[2] if number else text)  # HELP and TYPE may come only once.
    return b"".join(parts)


def _families(reading: Reading) -> Iterator[Metric]:
    containers = reading.containers
    pins = [(container, container.pin) for container in containers if container.pin]
    yield CounterMetricFamily(
        "corepin_shared_pool_load_seconds",
        "Time that the average shared CPU was busy with anything but BE containers.",
        reading.shared_load,
    )
    yield GaugeMetricFamily(
        "corepin_unmeasured_containers",
        "Containers beyond the number that is measured.",
        reading.node.omitted,
    )
    classes = GaugeMetricFamily("corepin_container_info", "Its class.", labels=[*LABELS, "qos_class"])
    for container in containers:
        classes.add_metric([*_labels(container), container.qos_class], 1)
    yield classes
    places = GaugeMetricFamily(
        "corepin_pin_info", "Where it is pinned.", labels=[*LABELS, "cpus", "alignment"]
    )
    sizes = GaugeMetricFamily("corepin_pin_cpus", "CPUs that the container runs on.", labels=LABELS)
    siblings = GaugeMetricFamily("corepin_pin_sibling_cpus", "The other threads of its cores.", labels=LABELS)
    for container, pin in pins:
        places.add_metric([*_labels(container), str(pin.cpus), pin.alignment], 1)
        sizes.add_metric(_labels(container), len(pin.cpus))
        siblings.add_metric(_labels(container), len(pin.siblings))
    yield from (places, sizes, siblings)
    for counters, sources in ((_OF_CONTAINERS, [(c, c) for c in containers]), (_OF_PINS, pins)):
        for name, field, meaning in counters:
            family = CounterMetricFamily(f"corepin_{name}", meaning, labels=LABELS)
            for container, source in sources:
                if (value := getattr(source, field)) is not None:
                    family.add_metric(_labels(container), value)
            yield family


def _labels(container: ContainerCounters) -> list[str]:
    return [container.namespace, container.pod, container.container]
