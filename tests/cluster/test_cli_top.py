"""`top` and `advise` reach real agents through a real API server's proxy."""

import json
import re
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from click.testing import CliRunner

from corepin.cli import main
from dev import machines
from dev.control_plane import GROUP, control_plane, free_port
from dev.manifests import pod
from dev.standins.background import in_background
from dev.standins.load import running_load
from dev.standins.pod_network import NAMESPACE, agent_pod, pod_network
from dev.waiting import until
from tests.cluster.forked_node import ForkedNode


@asynccontextmanager
async def without_usage(port):
    """Like a released agent, this answers /usage with aiohttp's 404."""
    runner = web.AppRunner(web.Application())
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    yield
    await runner.cleanup()


@pytest.fixture(scope="module")
def node():
    """The agent on `good` works. Each other node has its own trouble."""
    with pod_network() as flags, control_plane(flags) as cluster:
        node = ForkedNode(cluster, "good", machines.server())
        cluster.make_namespace("shop")
        node.run(pod("db", "2", namespace="shop"))
        node.run(pod("web", "500m"))
        node.start(*agent_pod(cluster, "good", free_port()))
        node.pinned("db", 2)
        status, old_port = node.status(), free_port()
        agent_pod(cluster, "old", old_port)
        agent_pod(cluster, "down", free_port())
        for name in ("old", "down", "gone", "bare"):
            kind = {"apiVersion": "corepin.dev/v1alpha1", "kind": "NodeTopology"}
            cluster.call("POST", f"{GROUP}/nodetopologies", kind | {"metadata": {"name": name}})
            own = {"agentPod": None if name == "bare" else f"{NAMESPACE}/corepin-{name}"}
            cluster.call("PATCH", f"{GROUP}/nodetopologies/{name}/status", {"status": status | own})
        with running_load(node, every=0.1) as load, in_background(without_usage(old_port)):
            load.usage, load.throttled = {"db": 0, "web": 0.3}, {"web"}
            until((node.root / "proc/stat").exists)
            yield node


def corepin(node, *arguments, exit_code=0, kubeconfig=None):
    env = {"KUBECONFIG": str(kubeconfig or node.cluster.kubeconfig), "COLUMNS": "300"}
    result = CliRunner().invoke(main, arguments, env=env, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def test_nodes_that_cannot_be_measured_say_why_and_do_not_stop_the_others(node):
    top = json.loads(corepin(node, "top", "--interval=1", "--limit=1", "-ojson"))
    assert [(found["node"], found["pod"]) for found in top["containers"]] == [("good", "web")]
    assert (top["containersOmitted"], len(top["nodes"][0]["busy"])) == (1, 8)
    causes = {found["node"]: found["cause"] for found in top["unmeasured"]}
    assert causes.keys() == {"old", "down", "gone", "bare"}
    assert "too old" in causes["old"] and "pod is gone" in causes["gone"] and "in a pod" in causes["bare"]
    assert "connection refused" in causes["down"] and "NetworkPolicy" in causes["down"]
    assert "old: its agent is too old" in corepin(node, "advise", "old", exit_code=1)
    assert 'no NodeTopology "nowhere"' in corepin(node, "top", "nowhere", exit_code=1)
    assert "from 1s to 9m" in corepin(node, "advise", "--duration=1h", exit_code=2)


def test_a_short_measurement_gives_no_advice(node):
    shown = corepin(node, "advise", "--duration=1s")
    assert "good: it was measured too briefly" in shown and "Judged 0 containers" in shown
    assert "None needs a change" not in shown and "down: the API server can't reach" in shown


def test_the_missing_right_is_named_and_is_enough(node):
    cluster = node.cluster
    token = cluster.call("POST", "/api/v1/namespaces/default/serviceaccounts/default/token", {})["status"][
        "token"
    ]
    kubeconfig, user = cluster.write_kubeconfig("user", token), "--serviceaccount=default:default"
    assert 'cannot list resource "nodetopologies"' in corepin(node, "top", exit_code=1, kubeconfig=kubeconfig)
    cluster.kubectl("create", "clusterrole", "reader", "--verb=get,list", "--resource=nodetopologies")
    cluster.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", user)
    until(lambda: cluster.call("GET", f"{GROUP}/nodetopologies", token=token))

    refusal = corepin(node, "top", "good", exit_code=1, kubeconfig=kubeconfig)
    assert f"get pods/proxy in the namespace {NAMESPACE}" in refusal
    cluster.run(*refusal.split("`")[1].split())
    cluster.kubectl("-n", NAMESPACE, "create", "rolebinding", "top", "--role=corepin-top", user)
    shown = until(lambda: corepin(node, "-n", "shop", "top", "good", "--interval=1", kubeconfig=kubeconfig))
    assert "shop/db/app" in shown and "default/web" not in shown
    assert re.search(r"\[0[▁-█] 4[▁-█]\]", shown)


def test_explain_ends_with_its_pods_figures(node):
    usage = json.loads(corepin(node, "explain", "shop/db", "-o", "json"))["usage"]
    assert [found["pin"]["cpus"] for found in usage["containers"]] == [str(node.cpus("db"))]
    assert re.search(r"Measured for .*\n +CONTAINER .*\n +web/app +LS ", corepin(node, "explain", "web"))
    assert "easured" not in corepin(node, "explain", "web", "--no-usage")


def test_watch_follows_an_agent_into_its_next_pod_and_ends_on_ctrl_c(node, tmp_path):
    command = [sys.executable, "-m", "corepin", "top", "good", "--watch", "--interval=1"]
    with (log := tmp_path / "log").open("w") as output:
        watch = subprocess.Popen(command, env=node.cluster.env, stdout=output, preexec_fn=_allow_ctrl_c)
    try:
        until(lambda: "shop/db/app" in log.read_text(), "the first frame")
        node.kill()
        node.start(*agent_pod(node.cluster, "next", free_port()))
        until(
            lambda: "shop/db/app" in log.read_text().partition("Not measured")[2],
            "a frame from the next agent",
        )
    finally:
        watch.send_signal(signal.SIGINT)
    assert watch.wait() == 0


def _allow_ctrl_c():
    """A job that a script runs in the background, as in CI, ignores it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
