"""Topology-aware CPU pinning for Kubernetes. These names load neither kopf nor the Kubernetes client."""

from corepin.topology import CPUSet, Topology

__all__ = ["CPUSet", "Topology"]
