"""What would let a waiting container fit, found by planning its node again with one thing changed."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from corepin.api.base import GROUP
from corepin.api.node_topology import Status
from corepin.api.pod import Pod
from corepin.cli.inputs.status import agent_stopped
from corepin.cli.inputs.target import Target
from corepin.cli.terminal import count, some
from corepin.planner.classes import ClassifiedPod, ContainerRequest
from corepin.planner.plan import plan
from corepin.planner.status import capacity_of


def remedies(target: Target, pod: Pod, request: ContainerRequest) -> Iterator[str]:
    """Yields changes that each let the request fit, although older waiting containers go first."""
    empty, name, own = target.empty(target.status.policy), request.container.name, request.options

    def fits(changed: Pod, gone: Collection[str]) -> bool:
        placements = target.plan(empty, [changed], gone).placements[pod.uid]
        return not any(placement.unmet for placement in placements if placement.request.key == request.key)

    def fits_when_recreated(changed: Pod) -> bool:
        fresh = tuple(replace(c, id="", running=False, finished=False) for c in changed.containers)
        return fits(replace(changed, containers=fresh, created=""), [pod.uid])

    defaults = empty.policy.spec.placement
    relaxations: dict[str, str | None] = {
        **({"numa": "pack"} if (own.numa or defaults.numa) != "pack" else {}),
        **({"cores": "pack"} if (own.cores or defaults.cores) != "pack" else {}),
        **({"cache": "pack"} if own.cache != "pack" else {}),
        **({"smt": "use"} if own.smt != "use" else {}),
        **({"memory": "free"} if (own.memory or defaults.memory) != "free" else {}),
        **({"core-type": None} if own.core_type else {}),
        **({"isolated": None} if own.isolated else {}),
    }
    for key, value in relaxations.items():
        advice, changed = _annotated(pod, name, key, value)
        if fits_when_recreated(changed):
            yield advice
    fewer = range(min(request.cpus - 1, len(capacity_of(target.status).free)), 0, -1)
    if most := next((cpus for cpus in fewer if fits_when_recreated(_resized(pod, name, cpus))), 0):
        yield f"ask for {count(most, 'CPU')}"
    if blockers := [holder for uid, holder in _holders(target.status) if uid != pod.uid and fits(pod, [uid])]:
        yield f"end {'one of the pods' if blockers[1:] else 'the pod'} {some(blockers)}"
    advice, changed = _annotated(pod, name, "pin", "false")
    if request.cpus and fits(changed, ()):
        yield f"{advice}, to stay in the shared pool"


def fitting_nodes(
    statuses: Iterable[tuple[str, Status]], pods: Collection[ClassifiedPod]
) -> dict[str, list[str]]:
    """Returns, by each pod's UID, the nodes on which it would fit alone."""
    found: dict[str, list[str]] = {classified.pod.uid: [] for classified in pods}
    for name, status in statuses if pods else ():
        if status.holds("Enforcing") and not agent_stopped(status):
            capacity = capacity_of(status)
            for classified in pods:
                if not any(p.unmet and not p.deferred for _, p in plan(capacity, [classified], {})):
                    found[classified.pod.uid].append(name)
    return {uid: sorted(names) for uid, names in found.items()}


def _annotated(pod: Pod, container: str, name: str, value: str | None) -> tuple[str, Pod]:
    """Sets the annotation that is in force for the container, or removes all that apply to it."""
    keys = [key for key in (f"{container}.{GROUP}/{name}", f"{GROUP}/{name}") if key in pod.annotations]
    if value is None:
        left = {key: text for key, text in pod.annotations.items() if key not in keys}
        return f"remove {' and '.join(keys)}", replace(pod, annotations=left)
    key = keys[0] if keys else f"{GROUP}/{name}"
    return f"set {key} to {value}", replace(pod, annotations={**pod.annotations, key: value})


def _resized(pod: Pod, container: str, cpus: int) -> Pod:
    size = cpus * 1000
    return replace(
        pod,
        containers=tuple(
            replace(c, request=size, limit=size) if c.name == container else c for c in pod.containers
        ),
    )


def _holders(status: Status) -> list[tuple[str, str]]:
    """Returns the UID and the name of each pinned pod, smallest first."""
    sizes: dict[tuple[str, str], int] = {}
    for assignment in status.assignments:
        holder = assignment.uid, f"{assignment.namespace}/{assignment.pod}"
        sizes[holder] = sizes.get(holder, 0) + len(assignment.cpus)
    return sorted(sizes, key=sizes.__getitem__)
