"""The planner under random arrivals, departures, resizes, hotplug and changes of policy."""

from contextlib import suppress
from dataclasses import replace
from itertools import combinations, count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from corepin import CPUSet, Request, satisfies
from corepin.api.node_topology import Status
from corepin.api.policy import Policy, PolicyError
from corepin.planner.capacity import NodeCapacity
from corepin.planner.plan import plan
from corepin.planner.status import capacity_of, report
from dev.machines import without
from dev.manifests import container, pod
from tests.unit.planned_node import PlannedNode, classified_pod
from tests.unit.strategies import topologies

sizes = st.sampled_from(["1", "2", "1", "3", "4", "500m"])
picks = st.integers(0, 63)
OPTIONS = [
    *[{}] * 3,
    *({"numa": numa} for numa in ("single", "distribute")),
    *({"cores": cores} for cores in ("whole", "spread")),
    {"numa": "single", "memory": "bind"},
    {"memory": "bind"},
    {"core_type": "efficiency"},
    {"isolated": "true"},
]
PLACEMENTS = [{}, {}, {"numa": "single"}, {"cores": "whole"}, {"memory": "bind"}, {"numa": "distribute"}]


def pick(items, number):
    return list(items)[number % len(items)]


def counted(pod):
    """The CPUs that Kubernetes counts: the most that runs at once."""
    lasting = [spec.request for spec in pod.containers if spec.role != "init"]
    moments = [sum(lasting)]
    for position, spec in enumerate(pod.containers):
        if spec.role == "init":
            sidecars = [other.request for other in pod.containers[:position] if other.role == "sidecar"]
            moments.append(spec.request + sum(sidecars))
    return max(moments) / 1000


def required(machine, request):
    own = request.options
    return Request(
        request.cpus, own.numa or "pack", own.cores or "pack", own.core_type if machine.core_types else None
    )


class Node(RuleBasedStateMachine):
    @initialize(machine=topologies(max_cores=16, threads=(2, 1)), isolated=st.sampled_from([0, 0, 2]))
    def boot(self, machine, isolated):
        self.whole = replace(machine, isolated=CPUSet.of(list(machine.cpus)[2:][::-1][:isolated]))
        self.node, self.names = PlannedNode(self.whole), (f"pod-{number}" for number in count())
        self.before, self.pods_before = {}, {}

    @rule(
        apps=st.lists(sizes, min_size=1, max_size=2),
        inits=st.lists(st.tuples(sizes, st.sampled_from(["Never", "Always"])), max_size=2),
        memory=st.sampled_from(["1Gi", "6Gi"]),
        qos=st.sampled_from(["", "LSR", "LSE"]),
        options=st.sampled_from(OPTIONS),
        only_for=st.sampled_from(["", "", "", "app-0.", "init-0."]),
    )
    def a_pod_gets_what_the_published_status_promised(self, apps, inits, memory, qos, options, only_for):
        manifest = pod(
            next(self.names),
            *(container(f"app-{n}", cpu, memory) for n, cpu in enumerate(apps)),
            init=[
                container(f"init-{n}", cpu, memory, restartPolicy=kind) for n, (cpu, kind) in enumerate(inits)
            ],
            qos=qos,
            annotations={f"{only_for}corepin.dev/{k.replace('_', '-')}": v for k, v in options.items()},
        )
        before = self.node.replan().plan
        published = Status.model_validate(report(before).dump())
        promised = plan(capacity_of(published), [classified_pod(manifest)], {})
        [(uid, placements)] = promised.placements.items()
        after = self.node.run(manifest).plan
        # The status may leave the pool's requests to the scheduler, which admits no more than the node has.
        if published.pools.requests or sum(map(counted, self.node.pods.values())) <= len(published.cpus):
            assert after.placements[uid] == placements
        if granted := before.capacity.shared - after.capacity.shared:
            assert len(after.capacity.shared) >= max(self._pool_request(), self._min_shared()), granted

    @precondition(lambda self: self.node.pods)
    @rule(which=picks)
    def a_pod_starts(self, which):
        chosen = pick(self.node.pods.values(), which)
        started = tuple(replace(spec, id=spec.name) for spec in chosen.containers)
        self.node.pods[chosen.name] = replace(chosen, containers=started)
        self.node.replan()

    @precondition(lambda self: self.node.pods)
    @rule(which=picks)
    def a_pod_leaves(self, which):
        self.node.delete(pick(self.node.pods, which))

    @precondition(lambda self: self.node.pods)
    @rule(which=picks)
    def an_init_container_finishes(self, which):
        chosen = pick(self.node.pods.values(), which)
        for running in [spec for spec in chosen.containers if spec.role == "init" and not spec.finished][:1]:
            self.node.update(chosen.name, running.name, finished=True)

    @precondition(lambda self: self.node.pods)
    @rule(which=picks, size=st.sampled_from([1000, 2000, 3000, 5000, 1500]))
    def a_container_is_resized(self, which, size):
        name = pick(self.node.pods, which)
        before = self.node.placed(name, "app-0")
        after = self.node.update(name, "app-0", request=size, limit=size).placed(name, "app-0")
        # Beside an init container, it may have to move so that the pod stays within its count.
        initializing = any(c.role == "init" and not c.finished for c in self.node.pods[name].containers)
        unconstrained = not before.request.hard and not initializing
        if (
            before.pinned
            and after.pinned
            and unconstrained
            and not (self.node.policy.get("placement") or before.mems)
        ):
            assert before.cpus <= after.cpus or after.cpus <= before.cpus

    @precondition(lambda self: self.node.pods)
    @rule(which=picks)
    def a_pod_starts_over(self, which):
        chosen = pick(self.node.pods.values(), which)
        again = tuple(replace(spec, finished=False) for spec in chosen.containers)
        self.node.pods[chosen.name] = replace(chosen, containers=again)
        self.node.replan()

    @precondition(lambda self: self.node.pods)
    @rule(which=picks, first=picks)
    def one_container_is_known_before_the_others(self, which, first):
        chosen = pick(self.node.pods.values(), which)
        self.node.delete(chosen.name)
        alone = replace(pick(chosen.containers, first), role="app", finished=False)
        self.node.pods[chosen.name] = replace(chosen, containers=(alone,))
        self.before = self.node.replan().assignments
        self.node.pods[chosen.name] = chosen
        self.pods_before.pop(chosen.name, None)
        self.node.replan()

    @rule(offline=st.sets(picks, max_size=2))
    def cpus_go_offline_and_others_return(self, offline):
        machine = without(self.whole, CPUSet.of(pick(self.whole.cpus, n) for n in offline))
        if machine.cpus and self._is_allowed(machine, self.node.policy):
            self.node.become(machine)

    @rule(
        reserved=st.integers(0, 3),
        strict=st.booleans(),
        placement=st.sampled_from(PLACEMENTS),
        least=st.sampled_from([1, 1, 4]),
    )
    def the_policy_changes(self, reserved, strict, placement, least):
        policy = {
            "reserved": {"count": reserved, "strict": strict},
            "placement": placement,
            "pinning": {"minShared": least},
        }
        if self._is_allowed(self.node.machine, policy):
            started = {placed.request.key for placed in self._pinned() if placed.request.container.id}
            assert started <= self.node.adopt(**policy).assignments.keys()

    def _min_shared(self):
        return self.node.policy.get("pinning", {}).get("minShared", 1)

    def _pool_request(self):
        """What Kubernetes counts for the unfinished containers, beyond those that ask to be pinned."""
        total = 0
        for owner in self.node.pods.values():
            left = tuple(spec for spec in owner.containers if not spec.finished)
            whole = tuple(spec for spec in left if spec.request % 1000 == 0)
            total += counted(replace(owner, containers=left)) - counted(replace(owner, containers=whole))
        return total

    def _is_allowed(self, machine, policy):
        with suppress(PolicyError):
            return NodeCapacity.empty(machine, Policy.read("", policy))

    def _pinned(self):
        return [placed for _, placed in self.node.plan if placed.pinned]

    @invariant()
    def no_cpu_has_two_owners_that_can_run_at_once(self):
        for first, second in combinations(self._pinned(), 2):
            take_turns = (
                first.request.key[0] == second.request.key[0] and first.request.container.role == "init"
            )
            assert take_turns or not first.cpus & second.cpus

    @invariant()
    def no_pod_holds_more_than_kubernetes_counts(self):
        for owner in self.node.pods.values():
            assigned = CPUSet.union(
                placed.cpus for placed in self.node.plan.placements[owner.uid] if placed.pinned
            )
            assert len(assigned) <= counted(owner)

    @invariant()
    def every_cpu_is_accounted_for_and_no_pool_is_empty(self):
        machine, left = self.node.machine, self.node.plan.capacity
        owned = CPUSet.union(placed.cpus for placed in self._pinned())
        lse = CPUSet.union(placed.cpus for placed in self._pinned() if placed.qos == "LSE")
        reserved = self.node.capacity.reserved
        pool = machine.cpus - machine.isolated - (reserved if left.policy.spec.reserved.strict else CPUSet())
        assert self.node.assignments.keys() == {placed.request.key for placed in self._pinned()}
        assert left.reserved == reserved - owned and left.free == machine.cpus - reserved - owned
        assert all(placed.request.container.id for placed in self._pinned() if placed.cpus & reserved)
        shared = pool - owned or left.reserved - machine.isolated
        assert shared and (left.shared, left.best_effort) == (shared, pool - lse | shared)
        assert all(placed.pinned or CPUSet() < placed.cpus <= left.shared for _, placed in self.node.plan)

    @invariant()
    def assignments_meet_their_requirements(self):
        machine = self.node.machine
        for placed in self._pinned():
            own, zones = placed.request.options, CPUSet.of(node.id for node in machine.nodes_of(placed.cpus))
            assert satisfies(machine, placed.cpus, required(machine, placed.request))
            assert placed.cpus & machine.isolated == (placed.cpus if own.isolated else CPUSet())
            assert own.memory != "bind" or zones <= placed.mems
            assert (own.memory, own.numa) != ("bind", "single") or zones == placed.mems

    @invariant()
    def nobody_moves_or_waits_without_need(self):
        node, left = self.node, self.node.plan.capacity
        for owner, placed in node.plan:
            request, previous = placed.request, self.before.get(placed.request.key)
            # A pod with an init container is placed again if a change would take it past its count.
            others = [other.key for other in owner.requests if other is not request]
            repacked = owner.max_cpus and (
                owner.pod != self.pods_before.get(owner.pod.name)
                or any(node.assignments.get(key) != self.before.get(key) for key in others)
            )
            if (
                previous
                and node.assignments.get(request.key) != previous
                and not (request.container.finished or repacked)
            ):
                valid = previous.cpus <= node.capacity.free and satisfies(
                    node.machine, previous.cpus, required(node.machine, request)
                )
                assert not valid or left.shared <= previous.cpus
            hard = request.hard or (owner.max_cpus and any(other.hard for other in owner.exclusive))
            if placed.unmet and request.cpus and not (hard or node.policy.get("placement")):
                spare = len(left.shared) - max(self._pool_request(), self._min_shared())
                assert request.cpus > min(len(left.free & left.shared), spare) or len(left.requests) > 1
        self.before, self.pods_before = node.assignments, dict(node.pods)
        assert node.replan().assignments == self.before


TestNode = Node.TestCase
TestNode.settings = settings(max_examples=60, stateful_step_count=30)
