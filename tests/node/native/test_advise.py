"""`corepin advise` on a real kernel, through the API server, for services whose needs are known."""

import sys

from dev.node.native import SPARE
from dev.node.services import advise, follow, node_with_a_mix


def named(advice):
    return {(found["measured"]["pod"], found["problem"], found["action"]) for found in advice["suggestions"]}


def test_it_names_those_that_need_a_change_and_then_the_pin_that_is_disturbed():
    with node_with_a_mix() as node:
        node.first_output("batch")
        advice = advise(node, seconds=8)
        assert named(advice) == {
            ("unused", "idle", "unpin"),
            ("steady", "waits", "pin"),
            ("spiky", "throttled", "burst"),
        }, advice
        assert (advice["containers"], advice["wastedCpus"], advice["tooLittleData"]) == (7, len(SPARE), [])

        follow(node, advice)
        node.until(lambda: node.log("steady"))
        node.cluster.spawn(
            "other", "taskset", "-c", str(node.cpus("steady")), sys.executable, "-c", "while 1: 0"
        )
        advice = advise(node, seconds=5)
        assert {found for found in named(advice) if found[0] != "spiky"} == {
            ("steady", "disturbed", "isolate")
        }
        assert any("kernel threads took" in found["evidence"].lower() for found in advice["suggestions"])
