"""The agent's figures, against what the kernel's scheduler has accounted to each process of a load."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dev import chart
from dev.metrics import fetch, scrape
from dev.node import debian
from dev.node.known_load import Accounted, bracketed, read
from dev.node.pods import BUSY, burstable, guaranteed, pod
from dev.node.prometheus import prometheus

pytestmark = pytest.mark.parametrize("node", [debian.TESTING], ids=["containerd-2"], indirect=True)
# Packets on loopback are delivered in a softirq on the sender's CPU.
SEND_TO_ITSELF = """
import socket
own = socket.socket(type=socket.SOCK_DGRAM)
own.bind(("127.0.0.1", 0))
while True:
    own.sendto(b"", own.getsockname())
    own.recv(1)
"""
SLACK = 0.1  # seconds; /proc/stat counts in hundredths, and the scheduler adds a wait only when it ends


def process_of(node, name):
    """The shell of a BUSY container, once its first command has ended."""
    node.first_output(name)
    (pid,) = (node.cgroup("cpu", name) / "cgroup.procs").read_text().split()
    return pid


def is_asleep(node, name):
    node.first_output(name)
    pids = (node.cgroup("cpu", name) / "cgroup.procs").read_text().split()
    return [Path(f"/proc/{pid}/stat").read_text().split()[2] for pid in pids] == ["S", "S"]


def measure(node, port, until, **pids):
    """Returns a reading from now, and one from when the condition holds for what was accounted since."""

    def account():
        return {
            name: Accounted.parse(Path(f"/proc/{pid}/schedstat").read_text()) for name, pid in pids.items()
        }

    first = bracketed(port, account)
    node.until(lambda: until({name: now.ran - first.after[name].ran for name, now in account().items()}))
    return first, bracketed(port, account)


def within(value, bounds, slack=SLACK):
    return bounds[0] - slack <= value <= bounds[1] + slack


def test_a_pinned_container_beside_a_process_of_the_host(node, metrics_port):
    node.start(pod("db", guaranteed(1), then=BUSY))
    cpus = node.cpus("db")
    node.until(lambda: read(metrics_port).containers[0].pin)
    other = node.cluster.spawn("other", "taskset", "-c", str(cpus), sys.executable, "-c", SEND_TO_ITSELF)
    try:
        pids = {"db": process_of(node, "db"), "other": other.pid}
        first, last = measure(node, metrics_port, lambda ran: min(ran.values()) > 1.5, **pids)
    finally:
        node.cluster.stop("other")
    old, new = first.of("db"), last.of("db")
    others, interrupts, stolen = (
        getattr(new.pin, field) - getattr(old.pin, field) for field in ("others", "interrupts", "stolen")
    )
    waited = last.since(first, "db", "waited")
    assert (new.qos_class, new.pin.cpus, new.pin.alignment) == ("LSE", cpus, "aligned")
    assert within(new.used - old.used, last.since(first, "db", "ran"), slack=0.02)
    assert within(new.waited - old.waited, waited)
    # db is always ready to run, so it waits for exactly as long as anything else has its CPU.
    assert within(others + interrupts, waited, slack=SLACK + stolen)
    assert others + interrupts >= last.since(first, "other", "ran")[0] - SLACK
    assert 0.05 < interrupts < others
    assert new.throttled_periods == old.throttled_periods
    (cpu,) = cpus
    seconds = last.reading.seconds - first.reading.seconds
    assert last.reading.busy[cpu] - first.reading.busy[cpu] == pytest.approx(seconds, abs=SLACK)


def test_a_container_at_its_limit_and_an_idle_one(node, metrics_port):
    node.start(pod("web", burstable("50m", "50m"), then=BUSY), pod("idle", burstable("50m", "50m")))
    node.until(lambda: is_asleep(node, "idle"), "idle to finish starting")
    node.until(lambda: len(read(metrics_port).containers) == 2)
    first, last = measure(node, metrics_port, lambda ran: ran["web"] > 0.15, web=process_of(node, "web"))
    used, throttled, periods, throttled_periods = (
        getattr(last.of("web"), field) - getattr(first.of("web"), field)
        for field in ("used", "throttled", "periods", "throttled_periods")
    )
    assert within(used, last.since(first, "web", "ran"), slack=0.01)
    # The quota is 5 ms in each period of 100 ms.
    assert throttled_periods == pytest.approx(used / 0.005, rel=0.3)
    assert periods == pytest.approx((last.reading.seconds - first.reading.seconds) / 0.1, abs=3)
    assert 0.03 * throttled_periods < throttled <= 0.2 * throttled_periods
    assert last.of("web").pin is None
    old, new = first.of("idle"), last.of("idle")
    assert (new.used, new.throttled_periods) == (old.used, old.throttled_periods)


def test_prometheus_has_data_for_every_query_and_loses_a_pod_that_is_gone(node, metrics_port):
    dashboard = json.loads((chart.CHART / "files/dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]
    assert len(queries) > 10

    def filled(query):
        values = {"$node": node.name, "$namespace": "default", "$__rate_interval": "5m"}
        return re.sub(r"\$\w+", lambda variable: values[variable[0]], query)

    with prometheus(node.cluster, node.name, metrics_port) as server:
        node.start(pod("db", guaranteed(1)))
        node.until(lambda: server.query("corepin_nri_request_seconds_count"), "a scrape")
        node.start(pod("web", burstable("50m", "50m"), then=BUSY))
        for query in map(filled, queries):
            node.until(
                lambda q=query: any(math.isfinite(float(s["value"][1])) for s in server.query(q)), query
            )
        for variable, wanted in zip(dashboard["templating"]["list"][1:], (node.name, "default"), strict=True):
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert server.get(f"label/{label}/values", **{"match[]": filled(series)}) == [wanted]
        (group,) = server.get("rules")["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}
        subprocess.run(
            [debian.prometheus() / "promtool", "check", "metrics"],
            input=fetch(metrics_port, "/metrics").encode(),
            check=True,
        )

        assert server.query('corepin_pin_cpus{namespace="default", pod="db", container="main"}')
        node.delete("db")
        node.until(lambda: not server.query('{pod="db"}'), "db's series to end")
        assert server.query('{pod="web"}')

    assert scrape(metrics_port)["corepin_nri_connected"] == 1
    node.runtime.restart(nri=False)
    node.until(lambda: scrape(metrics_port)["corepin_nri_connected"] == 0)
