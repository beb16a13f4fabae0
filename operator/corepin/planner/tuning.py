"""Decides which containers are tuned: those that ask, are LSE, and have the policy's permission."""

from collections.abc import Iterator

from corepin.allocator import siblings_of
from corepin.api.annotations import Options
from corepin.api.base import NO_CPUS
from corepin.api.policy import Policy, PolicySpec
from corepin.planner.classes import ClassifiedPod, Notice
from corepin.topology import CPUSet, Topology

IGNORED = "TuningIgnored"


def asked(options: Options) -> dict[str, str]:
    """Returns the tuning annotations that differ from their defaults."""
    values = {
        "interrupts": None if options.interrupts == "keep" else options.interrupts,
        "load-balancing": None if options.load_balancing else "false",
        "wake-latency": options.wake_latency,
        "governor": options.governor,
    }
    return {name: str(value) for name, value in values.items() if value is not None}


def allows(policy: PolicySpec, namespace: str) -> bool:
    tuning = policy.tuning
    return bool(tuning and tuning.enabled and namespace in (tuning.namespaces or [namespace]))


def housekeeping_cpus(topology: Topology, options: Options, cpus: CPUSet) -> CPUSet:
    """Returns the container's first core, if that is to go on handling interrupts."""
    if options.interrupts != "housekeeping":
        return NO_CPUS
    first = CPUSet.of([min(cpus)])
    return cpus & (first | siblings_of(topology, first))


def tuning_notices(policy: Policy, classified: ClassifiedPod) -> Iterator[Notice]:
    asks = [(request, names) for request in classified.requests if (names := asked(request.options))]
    if asks and not allows(policy.spec, classified.pod.namespace):
        ignored = ", ".join(dict.fromkeys(name for _, names in asks for name in names))
        cause = "does not allow tuning in this namespace" if policy.spec.tunes else "does not enable tuning"
        yield Notice(IGNORED, f"tuning is ignored ({ignored}), because {policy} {cause}")
        return
    # An annotation for the whole pod also reaches its sidecars, which is no mistake.
    tuned = {item for request, names in asks if request.qos == "LSE" for item in names.items()}
    for request, names in asks:
        if ignored := ", ".join(name for name, value in names.items() if (name, value) not in tuned):
            cause = f"only LSE containers are tuned, and {request.container.name} is {request.qos}"
            yield Notice(IGNORED, f"tuning is ignored ({ignored}), because {cause}")
