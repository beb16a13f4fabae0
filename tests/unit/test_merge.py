"""Merging what the API server and the runtime say about a pod."""

from dataclasses import replace

import pytest

from corepin.api.pod import Container, Pod
from corepin.sources.merge import Reports, merge

APP = Container("app", "app", 2000, 2000)
STARTED = replace(APP, id="c", running=True)
API = Pod("a", "default", "db", "Guaranteed", (APP,), object_uid="a")
RUNNING = replace(API, containers=(STARTED,), object_uid="")
STOPPED = replace(RUNNING, containers=(replace(STARTED, running=False, finished=True),))
MIRROR, ENDED = replace(API, object_uid="mirror"), replace(API, ended=True)

LIVES = {
    "only in the API server": (Reports(API, None, None), "live"),
    "only in the runtime": (Reports(None, RUNNING, None), "live"),
    "between two containers": (Reports(None, STOPPED, RUNNING, has_cgroup=True), "live"),
    "stopped, with no cgroup": (Reports(None, STOPPED, RUNNING), "gone"),
    "deleted": (Reports(None, None, API, has_cgroup=True), "gone"),
    "deleted and stopped": (Reports(None, STOPPED, API, has_cgroup=True), "gone"),
    "deleted, with processes": (Reports(None, None, API, has_processes=True), "terminating"),
    "deleted, running in the runtime": (Reports(None, RUNNING, API), "terminating"),
    "ended": (Reports(ENDED, None, API, has_cgroup=True), "gone"),
    "ended, with processes": (Reports(ENDED, None, API, has_processes=True), "terminating"),
    "a static pod without its mirror": (Reports(None, RUNNING, MIRROR), "live"),
    "remembered, before the first list": (Reports(None, None, API, False, has_cgroup=True), "live"),
    "remembered, with no cgroup": (Reports(None, None, API, False), "gone"),
    "unknown processes": (Reports(None, None, None, has_processes=True), "gone"),
}


@pytest.mark.parametrize(("reports", "expected"), LIVES.values(), ids=LIVES)
def test_whether_a_pod_is_still_there(reports, expected):
    pod = merge(reports)
    assert ("gone" if not pod else "terminating" if pod.terminating else "live") == expected


# Each triple is a request, a limit and the limit of a pending resize.
SIZES = {
    "both agree": ((2000, 2000, 0), (2000, 2000), (2000, 2000, 0)),
    "the runtime has the old size": ((4000, 4000, 0), (2000, 2000), (2000, 2000, 4000)),
    "the runtime has the new size first": ((2000, 2000, 4000), (4000, 4000), (4000, 4000, 0)),
    "we removed the quota": ((2000, 2000, 0), (2000, 0), (2000, 2000, 0)),
    "another plugin changed the quota": ((2000, 2000, 0), (2000, 3000), (2000, 2000, 0)),
    "the runtime shows the pod's resources": ((0, 0, 0), (3000, 3000), (0, 0, 0)),
    "a tiny limit is rounded up": ((2, 5, 0), (2, 10), (2, 10, 0)),
    "only the limit is resized": ((100, 500, 1000), (100, 1000), (100, 1000, 0)),
}


@pytest.mark.parametrize(("spec", "runtime", "expected"), SIZES.values(), ids=SIZES)
def test_the_size_of_a_running_container(spec, runtime, expected):
    api_pod = replace(API, containers=(Container("app", "app", *spec),))
    runtime_pod = replace(RUNNING, containers=(Container("app", "app", *runtime, id="c", running=True),))
    assert merge(Reports(api_pod, runtime_pod, None)).containers == (
        Container("app", "app", *expected, id="c", running=True),
    )


@pytest.mark.parametrize(("started", "finished"), [("app", True), ("debug", False), ("unlisted", False)])
def test_an_init_container_has_finished_only_once_a_later_one_has_started(started, finished):
    load = Container("load", "init", 1000, 1000)
    api_pod = replace(API, containers=(load, APP, Container("debug", "ephemeral")))
    actual = (replace(load, id="b", finished=True), replace(STARTED, name=started))
    merged = {
        c.name: c for c in merge(Reports(api_pod, replace(RUNNING, containers=actual), None)).containers
    }
    assert merged["load"].finished == finished
    assert (merged[started].id, merged[started].role) == ("c", "app" if finished else "ephemeral")


@pytest.mark.parametrize(
    ("runtime_pod", "previous", "expected"),
    [(RUNNING, None, "old"), (None, RUNNING, "old"), (None, API, "new"), (None, None, "new")],
)
def test_labels_and_annotations_count_as_they_were_at_the_start(runtime_pod, previous, expected):
    def marked(pod, value):
        return pod and replace(pod, labels={"key": value}, annotations={"key": value})

    pod = merge(Reports(marked(API, "new"), marked(runtime_pod, "old"), marked(previous, "old")))
    assert pod.labels == pod.annotations == {"key": expected}


@pytest.mark.parametrize(("runtime_class", "handler"), [("secure", "kata-qemu"), ("gvisor", "other")])
def test_either_source_can_show_that_a_pod_is_sandboxed(runtime_class, handler):
    reports = Reports(replace(API, runtime=runtime_class), replace(RUNNING, runtime=handler), None)
    assert merge(reports).sandboxed
