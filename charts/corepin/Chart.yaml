apiVersion: v2
name: corepin
description: Topology-aware CPU pinning for Kubernetes nodes, with no drain
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [cpu, numa, topology, nri]
dependencies:
  - {name: nrt-crd, version: 0.2.0, condition: nrt-crd.enabled}
