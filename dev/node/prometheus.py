"""A real Prometheus that scrapes one agent as the chart's PodMonitor has it do."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import mkdtemp
from typing import Any, NamedTuple
from urllib.parse import urlencode

import yaml

from dev import chart
from dev.control_plane import ControlPlane, free_port
from dev.metrics import fetch
from dev.node import debian
from dev.waiting import until

ALERTS = chart.CHART / "files/alerts.yaml"


class Prometheus(NamedTuple):
    port: int

    def get(self, path: str, **query: str) -> Any:
        return json.loads(fetch(self.port, f"/api/v1/{path}?{urlencode(query)}"))["data"]

    def query(self, expression: str) -> Any:
        return self.get("query", query=expression)["result"]


@contextmanager
def prometheus(cluster: ControlPlane, node: str, agent_port: int) -> Iterator[Prometheus]:
    manifests = yaml.safe_load_all(chart.template(metrics={"podMonitor": {"enabled": True}}))
    monitor = next(manifest for manifest in manifests if manifest["kind"] == "PodMonitor")
    # The Prometheus Operator gives every target the last three labels.
    labels = {"node": node, "namespace": chart.NAMESPACE, "pod": "corepin-x7k2p", "container": "agent"}
    job = {
        "job_name": "corepin",
        "honor_labels": monitor["spec"]["podMetricsEndpoints"][0].get("honorLabels", False),
        "static_configs": [{"targets": [f"127.0.0.1:{agent_port}"], "labels": labels}],
    }
    often = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = cluster.folder / "prometheus.json"
    config.write_text(json.dumps({"global": often, "rule_files": [str(ALERTS)], "scrape_configs": [job]}))
    server = Prometheus(free_port())
    cluster.spawn(
        *("prometheus", debian.prometheus() / "prometheus", f"--config.file={config}"),
        f"--storage.tsdb.path={mkdtemp(dir=cluster.folder)}",
        f"--web.listen-address=127.0.0.1:{server.port}",
    )
    try:
        until(lambda: fetch(server.port, "/-/ready"), "Prometheus")
        yield server
    finally:
        cluster.stop("prometheus")
