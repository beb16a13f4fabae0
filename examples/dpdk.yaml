# A packet forwarder that polls its network card. It gets whole cores without interrupts, and hugepages, on the
# NUMA node of the card's virtual function. See docs/pinning.md.
#
# It starts one thread for each CPU in COREPIN_CPUS. If that is unset, as when the agent isn't up yet after a
# reboot, the shell exits and the kubelet tries again. This needs NRI; see docs/classes.md.
apiVersion: v1
kind: Pod
metadata:
  name: forwarder
  labels:
    corepin.dev/qos-class: LSE  # latency-sensitive exclusive
  annotations:
    corepin.dev/cores: whole
    corepin.dev/numa: single
    corepin.dev/memory: bind
    # These need tuning.enabled in the node's CPUPolicy; see docs/tuning.md.
    corepin.dev/interrupts: away
    corepin.dev/load-balancing: "false"  # DPDK pins its own threads
    corepin.dev/wake-latency: "0"
    corepin.dev/governor: performance
    # On a node that boots with isolcpus, and whose CPUPolicy has isolated.manage:
    # corepin.dev/isolated: "true"
spec:
  containers:
    - name: testpmd
      image: registry.example.com/dpdk-testpmd:24.11  # your own
      command:
        - sh
        - -c
        - ': "${COREPIN_CPUS:?not pinned yet}"; exec dpdk-testpmd -l "$COREPIN_CPUS" -- --stats-period 10'
      securityContext:
        capabilities:
          add: [IPC_LOCK]
      resources:
        limits: {cpu: 4, memory: 1Gi, hugepages-1Gi: 2Gi, intel.com/sriov_dpdk: 1}
      volumeMounts:
        - {name: hugepages, mountPath: /dev/hugepages}
  volumes:
    - name: hugepages
      emptyDir: {medium: HugePages}
