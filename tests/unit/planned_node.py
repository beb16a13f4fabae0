"""A node whose planner is run the way the agent runs it, for the tests of the planner."""

from dataclasses import replace

from corepin.api.manifest import read_pod
from corepin.api.pod import Device
from corepin.api.policy import Policy
from corepin.planner.capacity import NodeCapacity
from corepin.planner.classes import classify
from corepin.planner.plan import plan


def classified_pod(manifest, **changes):
    return classify(replace(read_pod(manifest), **changes))


class PlannedNode:
    """Owns a node's pods and assignments, and plans again after each change. Pods age in arrival order."""

    def __init__(self, machine, **policy):
        self.machine, self.policy = machine, policy
        self.pods, self.assignments, self.plan = {}, {}, None
        self.mapped_pages = {}
        self.replan()

    def replan(self):
        empty = NodeCapacity.empty(self.machine, Policy.read("test", self.policy))
        self.capacity = replace(empty, mapped_pages=self.mapped_pages)
        known = self.plan.pods if self.plan else []
        classified_pods = [
            next((classified for classified in known if classified.pod is pod), None) or classify(pod)
            for pod in self.pods.values()
        ]
        self.plan = plan(self.capacity, classified_pods, self.assignments, before=self.plan)
        assert self.plan == plan(self.capacity, classified_pods, self.assignments), (
            "the plan before may only save time"
        )
        self.assignments = self.plan.assignments
        return self

    def run(self, *manifests):
        self.pods |= {pod.name: pod for pod in map(read_pod, manifests)}
        return self.replan()

    def run_with_gpus(self, manifest, **zones):
        """Each keyword names a container, and lists a zone for each of its GPUs."""
        given = {c: [Device("gpu", f"{c}-{n}", (z,)) for n, z in enumerate(own)] for c, own in zones.items()}
        pod = read_pod(manifest).with_devices(given)
        self.pods[pod.name] = pod
        return self.replan()

    def delete(self, name):
        del self.pods[name]
        return self.replan()

    def become(self, machine):
        self.machine = machine
        return self.replan()

    def adopt(self, **policy):
        self.policy = policy
        return self.replan()

    def update(self, name, container, **changes):
        pod = self.pods[name]
        containers = (replace(spec, **changes) if spec.name == container else spec for spec in pod.containers)
        self.pods[name] = replace(pod, containers=tuple(containers))
        return self.replan()

    def placed(self, name, container="app"):
        placements = self.plan.placements[self.pods[name].uid]
        return next(placement for placement in placements if placement.request.container.name == container)

    def cpus(self, name, container="app"):
        return str(self.placed(name, container).cpus)
