# A packet forwarder that polls: whole cores, hugepages and a NIC's virtual function on one NUMA node.
# With NRI its CPUs are set before it starts, so it can read them from its own affinity.
apiVersion: v1
kind: Pod
metadata:
  name: forwarder
  labels:
    corepin.dev/qos-class: LSE
  annotations:
    corepin.dev/cores: whole
    corepin.dev/numa: single
    corepin.dev/memory: bind
    # On a node that boots with isolcpus, and whose CPUPolicy has isolated.manage:
    # corepin.dev/isolated: "true"
spec:
  containers:
    - name: testpmd
      image: registry.example.com/dpdk-testpmd:24.11  # your own
      command:
        - sh
        - -c
        - exec dpdk-testpmd -l "$(awk '/Cpus_allowed_list/ {print $2}' /proc/self/status)" -- --stats-period 10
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
