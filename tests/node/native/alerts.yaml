# For `promtool test rules`. Each series has a sample a minute.
rule_files: [../../../charts/corepin/files/alerts.yaml]
tests:
  - name: a starved pool
    interval: 1m
    input_series:
      - {series: 'corepin_shared_pool_load_seconds_total{node="full"}', values: 0+57x30}
      - {series: 'corepin_shared_pool_load_seconds_total{node="busy"}', values: 0+48x30}
      - {series: 'corepin_shared_pool_load_seconds_total{node="peak"}', values: 0+60x10 606+6x19}
    alert_rule_test:
      - {alertname: CorepinPoolStarved, eval_time: 12m}
      - alertname: CorepinPoolStarved
        eval_time: 25m
        exp_alerts:
          - exp_labels: {node: full, severity: warning}
            exp_annotations:
              summary: The shared pool on full is 95% busy, not counting BestEffort pods.
              description: "`kubectl corepin advise full` names the pins that could give CPUs back."

  - name: lost exclusivity
    interval: 1m
    input_series:
      - {series: 'corepin_kernel_exclusivity{node="lost"}', values: 1x10 0x20}
      - {series: 'corepin_kernel_exclusivity{node="never"}', values: 0x30}
      - {series: 'corepin_kernel_exclusivity{node="mended"}', values: 1x10 0x2 1x17}
      - {series: 'corepin_kernel_exclusivity{node="switched-off"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: CorepinExclusivityLost, eval_time: 13m}
      - alertname: CorepinExclusivityLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {node: lost, severity: warning}
            exp_annotations:
              summary: The kernel on lost no longer keeps all other tasks off pinned CPUs.
              description: "`kubectl corepin show lost` gives the cause."

  - name: a disturbed pin
    interval: 1m
    input_series:
      # Others take 24 s a minute: a tenth of db's 4 CPUs, and too little of large's 16.
      - {series: 'corepin_pin_others_seconds_total{node="a", namespace="shop", pod="db", container="app"}', values: 0+18x30}
      - {series: 'corepin_pin_stolen_seconds_total{node="a", namespace="shop", pod="db", container="app"}', values: 0+6x30}
      - {series: 'corepin_pin_cpus{node="a", namespace="shop", pod="db", container="app"}', values: 4x30}
      - {series: 'corepin_container_info{node="a", namespace="shop", pod="db", container="app", qos_class="LSE"}', values: 1x30}
      - {series: 'corepin_pin_others_seconds_total{node="a", namespace="shop", pod="large", container="app"}', values: 0+24x30}
      - {series: 'corepin_pin_stolen_seconds_total{node="a", namespace="shop", pod="large", container="app"}', values: 0x30}
      - {series: 'corepin_pin_cpus{node="a", namespace="shop", pod="large", container="app"}', values: 16x30}
      - {series: 'corepin_container_info{node="a", namespace="shop", pod="large", container="app", qos_class="LSE"}', values: 1x30}
      - {series: 'corepin_pin_others_seconds_total{node="a", namespace="shop", pod="lends", container="app"}', values: 0+50x30}
      - {series: 'corepin_pin_stolen_seconds_total{node="a", namespace="shop", pod="lends", container="app"}', values: 0x30}
      - {series: 'corepin_pin_cpus{node="a", namespace="shop", pod="lends", container="app"}', values: 1x30}
      - {series: 'corepin_container_info{node="a", namespace="shop", pod="lends", container="app", qos_class="LSR"}', values: 1x30}
    alert_rule_test:
      - {alertname: CorepinPinDisturbed, eval_time: 12m}
      - alertname: CorepinPinDisturbed
        eval_time: 25m
        exp_alerts:
          - exp_labels: {node: a, namespace: shop, pod: db, container: app, severity: warning}
            exp_annotations:
              summary: Others take 10% of the CPUs of shop/db/app.
              description: "`kubectl corepin advise a` gives the cause and the remedy."

  - name: a dropped plugin
    interval: 1m
    input_series:
      - {series: 'corepin_nri_connected{node="dropped"}', values: 1x10 0x20}
      - {series: 'corepin_nri_connected{node="no-nri"}', values: 0x30}
      - {series: 'corepin_nri_connected{node="late"}', values: 1x10 0 1x18}
      - {series: 'corepin_nri_timeouts_total{node="late"}', values: 0x10 1x19}
      - {series: 'corepin_nri_timeouts_total{node="dropped"}', values: 0x30}
    alert_rule_test:
      - {alertname: CorepinPluginDropped, eval_time: 13m}
      - alertname: CorepinPluginDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {node: dropped, severity: warning}
            exp_annotations:
              summary: The runtime on dropped no longer calls the agent, so containers start before they are pinned.
              description: "`kubectl describe nodetopology dropped` gives the cause."
      - alertname: CorepinNRITimeouts
        eval_time: 12m
        exp_alerts:
          - exp_labels: {node: late, severity: warning}
            exp_annotations:
              summary: The agent on late answered the runtime too late, so a container started unpinned.
              description: The runtime dropped the agent's NRI plugin. Check that the agent has no CPU limit and enough memory.
      - {alertname: CorepinNRITimeouts, eval_time: 29m}
