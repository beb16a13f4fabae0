"""Topology-aware CPU pinning for Kubernetes. These names load neither kopf nor the Kubernetes client."""

lazy from corepin.allocator import (
    Alignment,
    AllocationError,
    CorePolicy,
    Fit,
    NumaPolicy,
    Request,
    Zone,
    alignment,
    allocate,
    least_numa,
    resize,
    satisfies,
)
lazy from corepin.topology import CPUSet, Topology

__all__ = [
    "Alignment",
    "AllocationError",
    "CPUSet",
    "CorePolicy",
    "Fit",
    "NumaPolicy",
    "Request",
    "Topology",
    "Zone",
    "alignment",
    "allocate",
    "least_numa",
    "resize",
    "satisfies",
]
