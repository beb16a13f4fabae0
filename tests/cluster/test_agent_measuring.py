"""The agent's readings of a made-up load, on a clock that the test moves."""

import asyncio
import re
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from corepin.agent import server
from corepin.agent.measuring import meter, metrics, service
from corepin.agent.metrics import render
from corepin.cli.reports.advice import advise_on
from corepin.cli.reports.usage import compare
from dev.machines import write
from dev.manifests import container, pod
from dev.standins.load import Load


def finish(steps):
    try:
        while True:
            next(steps)
    except StopIteration as done:
        return done.value


@pytest.fixture
def measured(stepped, monkeypatch):
    """Makes a node with pods, their load, and a function that measures the next 100 seconds."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(meter, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def make(*pods, **settings):
        node, agent = stepped(**settings)
        for manifest in pods:
            node.run(manifest)
        agent.start()
        load, reader = (
            Load(node, usage={manifest["metadata"]["name"]: 0 for manifest in pods}),
            meter.Meter(node.root),
        )

        def measure(meanwhile=lambda: None):
            load.advance(0)
            before = finish(reader.read(agent.view))
            meanwhile()
            load.advance(100)
            clock.now += 100
            measure.reading = finish(reader.read(agent.view))
            measure.node = compare(node.name, before, measure.reading)
            return {found.pod: found for found in measure.node.containers}

        return node, agent, load, measure

    return make


@pytest.mark.parametrize("version", [1, 2])
def test_each_figure(measured, version):
    pods = pod("db", "1"), pod("web", container(cpu="1", limit="2")), pod("batch")
    node, _, load, measure = measured(*pods, cgroup_version=version)
    load.usage, load.throttled, load.waiting = {"db": 0.5, "web": 1.5, "batch": 3}, {"web"}, {"web": 0.25}
    (cpu,) = node.cpus("db")
    load.host, load.interrupts = {cpu: 0.2}, {cpu: 3000, max(node.online): 9000}
    found = measure()
    db, web = found["db"], found["web"]
    assert list(found) == ["web", "db", "batch"]
    assert (db.use, db.pin.others, db.pin.interrupts, db.pin.sibling_load) == (0.5, 0.2, 0.03, 0.3)
    assert (db.pin.device_interrupts, db.pin.busiest_interrupts) == (3000, ["7 eth0-7"])
    assert (web.use, web.throttled, web.wait, web.pin) == (1.5, 1, 0.25 if version == 2 else None, None)
    assert (measure.node.shared_busy, measure.node.shared_load) == (0.306, 0.106)


def test_a_node_that_does_not_enforce_is_measured_and_advised(measured):
    node, agent, load, measure = measured(pod("db", "2"), pod("batch"))
    node.set_policy(enforcement="none")
    agent.sync()
    agent.confirm_undo()
    load.usage, load.waiting = {"db": 1, "batch": 12}, {"db": 0.3}
    assert [(found.qos_class, found.pin) for found in measure().values()] == [("LS", None), ("BE", None)]
    (suggestion,) = advise_on([measure.node]).suggestions
    assert (suggestion.action, suggestion.cpus) == ("pin", 2) and "enforcement is none" in suggestion.change


def test_threads_that_are_idle_on_purpose_are_no_waste(measured):
    node, _, load, measure = measured(pod("db", "8", smt="idle"))
    load.usage = {"db": 0.9}
    pin = measure()["db"].pin
    assert (pin.cpus, len(pin.siblings), pin.holds_siblings) == (node.cpus("db"), 4, True)
    assert advise_on([measure.node]).suggestions == []
    load.usage = {"db": 0.4}
    measure()
    assert [(found.cpus, found.wasted_cpus) for found in advise_on([measure.node]).suggestions] == [(2, 3)]


def test_a_container_that_restarts_or_is_unpinned_starts_again(measured):
    node, agent, load, measure = measured(pod("db", "2"), pod("web", "100m"), pod("gone", "100m"))
    load.usage, load.host = {"db": 1, "web": 0.1}, dict.fromkeys(node.cpus("db"), 0.1)
    measure()

    def change():
        node.stop_container("web", "app", {"terminated": {"exitCode": 1}})
        node.start_container("web")
        node.cluster.call(
            "PATCH", node.pods["db"].url, {"metadata": {"annotations": {"corepin.dev/pin": "false"}}}
        )
        node.delete("gone")
        agent.sync()

    assert measure(change) == {}
    assert sorted(measure.node.too_new) == ["default/db/app", "default/web/app"]
    found = measure()
    assert (found["web"].use, found["db"].pin, found["db"].obstacle) == (
        0.1,
        None,
        "corepin.dev/pin is false",
    )


def test_a_pods_throttling_counts_for_the_container_that_caused_it(measured):
    node, _, load, measure = measured(pod("web", container(cpu="500m"), container("log", "500m")))
    load.usage = {"web": 0.4, "web/log": 0.001}
    stat = node.file(node.cgroup("web", None), "cpu.stat")
    measure(lambda: write(stat, "usage_usec 40000000\nnr_periods 1000\nnr_throttled 300"))
    assert {found.container: found.throttled for found in measure.node.containers} == {"app": 0.3, "log": 0}


def test_of_two_quotas_that_run_out_together_the_longer_wait_counts(measured):
    node, _, load, measure = measured(pod("web", container(cpu="500m")))
    load.usage, load.throttled = {"web": 0.5}, {"web"}
    stat = node.file(node.cgroup("web", None), "cpu.stat")
    counters = "usage_usec 50000000\nnr_periods 1000\nnr_throttled 1000\nthrottled_usec 95000000"
    web = measure(lambda: write(stat, counters))["web"]
    assert (web.throttled_periods, web.throttled_time) == (1000, 0.95)


def test_series_are_bounded_with_pinned_containers_first_and_survive_a_bad_file(measured, monkeypatch):
    monkeypatch.setattr(meter, "MOST_CONTAINERS", 4)
    monkeypatch.setattr(metrics, "SAMPLES_AT_A_TIME", 2)
    pods = pod("batch"), pod("bad", "100m"), pod("web", "100m"), pod("db", "1"), pod("lends", "1", qos="LSR")
    node, _, _, measure = measured(*pods)
    bad = node.file(node.cgroup("bad"), "cpu.stat")
    measure(lambda: (bad.unlink(), bad.symlink_to("/dev/null")))
    text = finish(metrics.render(measure.reading)).decode()
    families = {family.name: family.samples for family in text_string_to_metric_families(text)}
    used = families["corepin_container_cpu_usage_seconds"]
    assert sorted(sample.labels["pod"] for sample in used) == ["db", "lends", "web"]
    assert text.count("# TYPE") == len(families) and "wait_seconds" not in text
    assert families["corepin_unmeasured_containers"][0].value == 1


def test_requests_share_a_reading_and_the_agent_forgets_it(stepped, monkeypatch):
    node, agent = stepped()
    agent.start()
    monkeypatch.setattr(service, "LEAST_REUSE_SECONDS", 3600)
    measurements = service.Measurements(node.root)

    async def ask():
        first = await measurements.as_json(agent.view)
        monkeypatch.setattr(service, "FORGET_SECONDS", 0)
        assert await measurements.as_json(agent.view) is first
        while measurements._meter:
            await asyncio.sleep(0)
        assert await measurements.as_json(agent.view) != first

    asyncio.run(asyncio.wait_for(ask(), 60))


def test_a_flood_of_requests_takes_turns_and_its_excess_is_refused(monkeypatch):
    monkeypatch.setattr(server, "PAUSE_SECONDS", 0)
    turns, inside = server._Turns(), []

    async def ask():
        async with turns.take():
            inside.append(True)
            await asyncio.sleep(0)
            assert len(inside) == 1
            inside.clear()
        return "answered"

    async def flood():
        return await asyncio.gather(*(ask() for _ in range(server.MOST_WAITING + 3)), return_exceptions=True)

    *answers, one, another = asyncio.run(flood())
    assert set(answers) == {"answered"} and one.status == another.status == 429


def test_the_metric_for_exclusivity_falls_with_a_partition_and_ends_with_the_policys_wish(stepped):
    def value():
        return re.findall(
            r"^corepin_kernel_exclusivity (.*)", render(agent.view, None).decode(), re.MULTILINE
        )

    node, agent = stepped(partitions=True)
    node.run(pod("db", "2"))
    agent.start()
    assert value() == ["1.0"]
    node.run(pod("next", "2"))
    agent.refuse(node.file(node.cgroup("next"), "cpuset.cpus.partition"))
    agent.sync()
    assert value() == ["0.0"]
    node.set_policy(enforcement="cgroup", partitions={"enabled": False})
    agent.sync()
    assert value() == []
