"""Which Events a pod gets."""

from corepin.agent.decision import Decision, make_plan
from corepin.agent.enforcer import Enforced
from corepin.agent.events import MOST_AT_ONCE, EventRecorder
from corepin.agent.mode import NRI
from corepin.agent.tuning_report import Tuned
from corepin.agent.view import AgentView, Counters
from corepin.features.inputs import Intent
from dev.manifests import pod
from tests.unit.planned_node import classified_pod
from tests.unit.snapshots import snapshot


def view(*manifests, verified=True):
    inputs = snapshot(pods={known.pod.uid: known for known in map(classified_pod, manifests)})
    plan = make_plan(inputs, NRI, {}, None)
    enforced = Enforced(frozenset(plan.assignments if verified else ()))
    decision = Decision(inputs, NRI, Intent.ENFORCE, plan)
    return AgentView(
        decision, enforced, Tuned(), plan.assignments, frozenset(), {}, frozenset(), "", Counters(0, 0, 0, 0)
    )


def test_a_pod_that_keeps_changing_its_annotations_silences_only_itself():
    posted = []
    recorder = EventRecorder(lambda about, event: posted.append((about.name, event.reason)))
    for turn in range(200):
        recorder.record(view(noisy := pod("noisy", numa=f"typo-{turn}")))
    recorder.record(view(noisy, pod("db", "2")))
    assert posted == [("noisy", "BadAnnotation")] * MOST_AT_ONCE + [("db", "Pinned")]


def test_a_pin_is_announced_once_it_was_read_back_and_not_again_after_a_repair():
    posted, counts = [], []
    recorder = EventRecorder(lambda about, event: posted.append(event.reason))
    for verified in (False, True, False, True):
        recorder.record(view(pod("db", "2"), verified=verified))
        counts.append(len(posted))
    assert (counts, posted) == ([0, 1, 1, 1], ["Pinned"])
