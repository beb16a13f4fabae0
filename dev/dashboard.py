"""The chart's Grafana dashboard, from which files/dashboard.json is generated."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from corepin.api.base import Object

NODES, PODS = 'node=~"$node"', 'node=~"$node", namespace=~"$namespace"'
CONTAINER, BY = "{{namespace}}/{{pod}}/{{container}}", "(node, namespace, pod, container)"
SOURCE = {"type": "prometheus", "uid": "${datasource}"}
COLUMNS, HEIGHT, SHOWN = 3, 8, 10


class Panel(NamedTuple):
    title: str
    description: str
    query: str
    legend: str = CONTAINER
    unit: str = "percentunit"
    kind: str = "timeseries"


def _rate(counter: str, selector: str = PODS) -> str:
    return f"rate(corepin_{counter}_total{{{selector}}}[$__rate_interval])"


def _top(expression: str) -> str:
    return f"topk({SHOWN}, {expression})"


def _share(counter: str, cpus: str = "pin_cpus") -> str:
    return f"{_rate(counter)} / clamp_min(corepin_{cpus}{{{PODS}}}, 1)"


ROWS = {
    "Nodes": [
        Panel(
            "CPUs by pool",
            "The pools overlap: reserved CPUs are usually shared too.",
            f"sum by (pool) (corepin_pool_cpus{{{NODES}}})",
            "{{pool}}",
            "short",
        ),
        Panel(
            "Load of the shared pool",
            "BestEffort pods don't count, because they give way.",
            _top(_rate("shared_pool_load_seconds", NODES)),
            "{{node}}",
        ),
        Panel(
            "Containers that wait for CPUs of their own",
            "They are kept from starting, or run in the shared pool meanwhile.",
            f"sum by (state) (corepin_waiting_containers{{{NODES}}})",
            "{{state}}",
            "short",
        ),
    ],
    "Who would gain from a pin or from burst": [
        Panel("Use", "In CPUs.", _top(_rate("container_cpu_usage_seconds")), unit="short"),
        Panel(
            "Wait for a CPU",
            "The share of the time in which a task was ready and did not run. BestEffort pods are left out.",
            _top(
                f"{_rate('container_cpu_wait_seconds')}"
                f' and on {BY} corepin_container_info{{{PODS}, qos_class!="BE"}}'
            ),
        ),
        Panel(
            "Throttling",
            "The share of its CFS periods in which a container ran out of quota.",
            _top(f"{_rate('container_cpu_throttled_periods')} / ({_rate('container_cpu_periods')} > 0)"),
        ),
    ],
    "Pins": [
        Panel(
            "Least used pins",
            "The share of its CPUs that a pinned container uses.",
            f"bottomk({SHOWN}, {_share('container_cpu_usage_seconds')})",
        ),
        Panel(
            "Other tasks",
            "The share of a container's CPUs that others take. For LSR that includes BestEffort pods.",
            _top(_share("pin_others_seconds")),
        ),
        Panel(
            "Time in interrupts",
            "The share of a container's CPUs that interrupts and softirqs take.",
            _top(_share("pin_interrupt_seconds")),
        ),
        Panel(
            "Interrupts of devices",
            "On all of a container's CPUs, each second.",
            _top(_rate("pin_device_interrupts")),
            unit="short",
        ),
        Panel(
            "Sibling threads",
            "How busy the other threads of a container's cores are.",
            _top(_share("pin_sibling_busy_seconds", "pin_sibling_cpus")),
        ),
        Panel(
            "Stolen time",
            "The share of a container's CPUs that the hypervisor takes.",
            _top(_share("pin_stolen_seconds")),
        ),
        Panel(
            "Where containers are pinned",
            "The value is the number of CPUs.",
            f"max by (node, namespace, pod, container, cpus, alignment) (corepin_pin_info{{{PODS}}}"
            f" * on {BY} group_left corepin_pin_cpus{{{PODS}}})",
            unit="short",
            kind="table",
        ),
    ],
    "Agents": [
        Panel(
            "Nodes by condition",
            "The number of nodes on which each condition holds.",
            f"sum by (type) (corepin_condition{{{NODES}}})",
            "{{type}}",
            "short",
        ),
        Panel(
            "Time to answer the runtime",
            "The 99th percentile. Each container's start waits for these answers.",
            "histogram_quantile(0.99, sum by (method, le)"
            f" (rate(corepin_nri_request_seconds_bucket{{{NODES}}}[$__rate_interval])))",
            "{{method}}",
            "s",
        ),
        Panel(
            "Repairs",
            "Cgroup files that something else changed, each second.",
            _top(_rate("repairs", NODES)),
            "{{node}}",
            "short",
        ),
    ],
}
VARIABLES = {"node": "corepin_condition", "namespace": f"corepin_container_info{{{NODES}}}"}


def dashboard() -> Object:
    source = {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"}
    return {
        "uid": "corepin",
        "title": "corepin",
        "tags": ["kubernetes", "corepin"],
        "schemaVersion": 39,
        "time": {"from": "now-3h", "to": "now"},
        "refresh": "1m",
        "graphTooltip": 1,
        "templating": {"list": [source, *(_variable(*item) for item in VARIABLES.items())]},
        "panels": [panel | {"id": number} for number, panel in zip(count(1), _panels())],
    }


def _variable(label: str, series: str) -> Object:
    return {
        "name": label,
        "type": "query",
        "datasource": SOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,  # whenever the time range changes
        "sort": 1,
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }


def _panels() -> Iterator[Object]:
    """Grafana's grid is 24 wide. A table takes a whole line."""
    y = 0
    for title, panels in ROWS.items():
        yield {"type": "row", "title": title, "gridPos": {"x": 0, "y": y, "w": 24, "h": 1}}
        for position, panel in enumerate(panels):
            line, column = divmod(position, COLUMNS)
            width = 24 if panel.kind == "table" else 24 // COLUMNS
            place = {"x": column * width, "y": y + 1 + line * HEIGHT, "w": width, "h": HEIGHT}
            yield _panel(panel) | {"gridPos": place}
        y += 1 + -(-len(panels) // COLUMNS) * HEIGHT


def _panel(panel: Panel) -> Object:
    is_table = panel.kind == "table"
    form = {"format": "table", "instant": True} if is_table else {"legendFormat": panel.legend}
    hide_time = {"id": "organize", "options": {"excludeByName": {"Time": True}}}
    return {
        "type": panel.kind,
        "title": panel.title,
        "description": panel.description,
        "datasource": SOURCE,
        "targets": [{"refId": "A", "datasource": SOURCE, "expr": panel.query, **form}],
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0}, "overrides": []},
        "transformations": [hide_time] if is_table else [],
    }
