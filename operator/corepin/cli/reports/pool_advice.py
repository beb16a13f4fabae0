"""Advice for a container in a pool: would it gain from burst, from a higher limit, or from a pin?"""

from collections.abc import Iterator
from math import ceil

from corepin.api.base import GROUP
from corepin.cli.reports.suggestion import HEADROOM, Suggestion, millicpus, percent, size_for
from corepin.cli.reports.usage import ContainerUsage, NodeUsage
from corepin.cli.terminal import count

THROTTLED, LEAST_THROTTLED_PERIODS = 0.05, 3
AT_ITS_LIMIT = 0.8  # From this share of its limit on, a container has no lulls to make up for a burst.
# A wait counts from this share of the time, and from this share of the time that the container runs.
LEAST_WAIT, LEAST_SLOWDOWN = 0.02, 0.2
BUSY_POOL = 0.5  # In a pool with more room, a container waits for its own threads or for a CPU to wake.
WORTH_A_PIN = 0.05  # CPUs


def suggest(node: NodeUsage, container: ContainerUsage) -> Iterator[Suggestion]:
    if container.qos_class == "BE":
        return
    if container.throttled >= THROTTLED and container.throttled_periods >= LEAST_THROTTLED_PERIODS:
        yield _throttled(node, container)
    elif _is_crowded(node, container) and not waits_beyond_its_request(node, container):
        yield _waiting(node, container)


def is_delayed(container: ContainerUsage) -> bool:
    """The kernel counts throttling as waiting too."""
    wait = (container.wait or 0) - container.throttled_time
    return wait >= max(LEAST_WAIT, LEAST_SLOWDOWN * min(container.use, 1))


def waits_beyond_its_request(node: NodeUsage, container: ContainerUsage) -> bool:
    """Such a container gets more than its share already, and is among those that make the others wait."""
    return _is_crowded(node, container) and container.use > container.request / 1000


def _is_crowded(node: NodeUsage, container: ContainerUsage) -> bool:
    in_pool = container.qos_class != "BE" and not container.pin
    return (
        in_pool and container.use >= WORTH_A_PIN and node.shared_busy >= BUSY_POOL and is_delayed(container)
    )


def _throttled(node: NodeUsage, container: ContainerUsage) -> Suggestion:
    limit = container.limit
    evidence = (
        f"It ran out of quota in {percent(container.throttled)} of its periods, and used"
        f" {container.use:.2f} CPUs with a limit of {millicpus(limit)}."
    )
    if container.bursts or container.use >= AT_ITS_LIMIT * limit / 1000:
        higher = millicpus(ceil(max(limit, container.use * 1000) * HEADROOM / 10) * 10)
        why = "It may burst already" if container.bursts else "It needs more all the time"
        change = f"{why}, so raise its CPU limit to {higher}, or remove the limit."
        return Suggestion(
            problem="throttled", action="resize", evidence=evidence, change=change, measured=container
        )
    change = f"Annotate the pod with {GROUP}/cpu-burst: auto."
    if not node.burst_enabled:
        change = f"Set burst.enabled to true in {node.policy}."
    change += _unless_enforcing(node)
    return Suggestion(
        problem="throttled", action="burst", evidence=evidence, change=change, measured=container
    )


def _waiting(node: NodeUsage, container: ContainerUsage) -> Suggestion:
    evidence = (
        f"It waited for a CPU {percent(container.wait or 0)} of the time, and used {container.use:.2f} CPUs"
        f" of the {millicpus(container.request)} that it requests."
        f" The shared pool was {percent(node.shared_busy)} busy."
    )
    is_whole = container.request == container.limit and not container.request % 1000
    cpus = container.request // 1000 if is_whole else size_for(container.use)
    change = f"Label the pod {GROUP}/qos-class: LSE"
    change += "." if is_whole else f", and set the container's CPU request and limit to {cpus}."
    if container.obstacle:
        change += f" This is in the way too: {container.obstacle}."
    elif node.free_cpus < cpus:
        change += f" Its node has {count(node.free_cpus, 'CPU')} left to pin."
    change += _unless_enforcing(node)
    return Suggestion(
        problem="waits", action="pin", evidence=evidence, change=change, cpus=cpus, measured=container
    )


def _unless_enforcing(node: NodeUsage) -> str:
    return node.not_enforcing and f" The agent must also enforce: {node.not_enforcing}."
