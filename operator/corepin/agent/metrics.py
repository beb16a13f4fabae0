"""The timings that the agent keeps as it works."""

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector

_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 2)  # NRI gives up at 2 s

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
NRI_SECONDS = Histogram(
    "corepin_nri_request_seconds",
    "Time to answer the runtime.",
    ["method"],
    registry=REGISTRY,
    buckets=_BUCKETS,
)
RECONCILE_SECONDS = Histogram(
    "corepin_reconcile_seconds",
    "Time to plan and to write what differs.",
    registry=REGISTRY,
    buckets=_BUCKETS,
)
