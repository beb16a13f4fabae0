# A Prometheus rule file. The labels `job` and `node` come from the PodMonitor.
groups:
  - name: corepin
    rules:
      - alert: CorepinAgentDown
        expr: up{job="corepin"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} doesn't answer, so new containers there start unpinned.
      - alert: CorepinDegraded
        expr: corepin_condition{type="Degraded"} == 1 or corepin_condition{type="Ready"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} needs attention.
          description: "`kubectl describe nodetopology {{ $labels.node }}` gives the cause and the remedy."
      - alert: CorepinStoppedEnforcing
        # A node that only ever publishes is meant to.
        expr: corepin_condition{type="Enforcing"} == 0 and on (node) max_over_time(corepin_condition{type="Enforcing"}[6h]) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} no longer places containers.
          description: "`kubectl describe nodetopology {{ $labels.node }}` gives the cause and the remedy."
      - alert: CorepinContainersWaiting
        expr: corepin_waiting_containers > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} containers on {{ $labels.node }} wait for CPUs of their own ({{ $labels.state }})."
          description: "`corepin show {{ $labels.node }}` names them."
      - alert: CorepinWritesFailing
        expr: rate(corepin_write_errors_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} can't write some cgroup files.
      - alert: CorepinSlowNRI
        expr: histogram_quantile(0.99, sum by (node, le) (rate(corepin_nri_request_seconds_bucket[10m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} answers the runtime slowly. At 2 s a container starts unpinned.
      - alert: CorepinNRITimeouts
        expr: increase(corepin_nri_timeouts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} answered the runtime too late, so a container started unpinned.
          description: The runtime dropped the agent's NRI plugin. Check that the agent has no CPU limit and enough memory.
      - alert: CorepinPluginDropped
        # A node whose runtime never had NRI is left alone.
        expr: corepin_nri_connected == 0 and on (node) max_over_time(corepin_nri_connected[6h]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The runtime on {{ $labels.node }} no longer calls the agent, so containers start before they are pinned.
          description: "`kubectl describe nodetopology {{ $labels.node }}` gives the cause."
      - alert: CorepinExclusivityLost
        # A node that never had cpuset partitions is left alone.
        expr: corepin_kernel_exclusivity == 0 and on (node) max_over_time(corepin_kernel_exclusivity[6h]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The kernel on {{ $labels.node }} no longer keeps all other tasks off pinned CPUs.
          description: "`kubectl corepin show {{ $labels.node }}` gives the cause."
      - alert: CorepinPoolStarved
        expr: rate(corepin_shared_pool_load_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The shared pool on {{ $labels.node }} is {{ $value | humanizePercentage }} busy, not counting BestEffort pods.
          description: "`kubectl corepin advise {{ $labels.node }}` names the pins that could give CPUs back."
      - alert: CorepinPinDisturbed
        # BestEffort pods are meant to run on an LSR container's CPUs. Interrupts may be the container's own work.
        expr: |
          (rate(corepin_pin_others_seconds_total[5m]) + rate(corepin_pin_stolen_seconds_total[5m])) / corepin_pin_cpus > 0.05
          and on (node, namespace, pod, container) corepin_container_info{qos_class="LSE"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Others take {{ $value | humanizePercentage }} of the CPUs of {{ $labels.namespace }}/{{ $labels.pod }}/{{ $labels.container }}.
          description: "`kubectl corepin advise {{ $labels.node }}` gives the cause and the remedy."
