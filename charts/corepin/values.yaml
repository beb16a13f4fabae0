# Generated from dev/values.py by `make generate`.

# corepin's image.
image:
  # Where you pushed the image that the Dockerfile builds.
  repository: "corepin"
  # The chart's appVersion if empty.
  tag: ""
  # Always, IfNotPresent or Never.
  pullPolicy: "IfNotPresent"
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# The spec of the CPUPolicy `default`, and the agent's fallback while no CPUPolicy selects its node. Its
# priority lets any other policy win. See `kubectl explain cpupolicy.spec`.
policy: {"priority": -1}

# Further CPUPolicy specs by name, each with a nodeSelector. A policy applies whole, so it inherits nothing
# from `policy`.
policies: {}

# true: mount nothing writable and change no container. auto: true for a fresh install whose policies all have
# enforcement none, and for as long as they do.
publishOnly: "auto"

# Sets the kubelet's folder: kubernetes, k3s, rke2, k0s, microk8s or openshift. The last also grants
# SecurityContextConstraints, as the chart does by itself wherever Helm sees their API.
distribution: "kubernetes"

# A ResourceQuota that allows corepin's priority classes in its namespace, as GKE needs. It limits nothing.
priorityQuota: true

# Where things are on the nodes.
hostPaths:
  # The kubelet's --root-dir. The distribution's if empty.
  kubelet: ""
  # The folder that holds nri.sock.
  nri: "/run/nri"
  # The cgroup root.
  cgroup: "/sys/fs/cgroup"
  # sysfs.
  sys: "/sys"
  # procfs, of which only stat, interrupts and meminfo are mounted, and irq and cmdline for tuning.
  proc: "/proc"
  # The folder above irqbalance's. It is mounted only for tuning.
  run: "/run"
  # The agent's lock, and what it needs after a restart.
  state: "/var/lib/corepin"

# The DaemonSet.
agent:
  # Give the agent CAP_SYS_ADMIN, which the kernel requires for cpuset partitions. A publish-only agent never
  # gets it.
  sysAdmin: true
  # Mount the host's files for interrupts, workqueues and power. auto: from when a policy in these values
  # first enables tuning. They then stay, so that the agent can put everything back.
  tuningMounts: "auto"
  # Set no CPU limit: containers can't start while the agent is throttled.
  resources: {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}}
  # Keeps the agent from being evicted.
  priorityClassName: "system-node-critical"
  # The nodes that get an agent.
  nodeSelector: {"kubernetes.io/os": "linux"}
  # As in a pod.
  affinity: {}
  # By default, every taint.
  tolerations: [{"operator": "Exists"}]
  # How many agents an upgrade replaces at a time.
  maxUnavailable: "10%"
  # Further labels.
  podLabels: {}
  # Further annotations.
  podAnnotations: {}
  # Further environment variables, as in a container.
  env: []
  # text or json.
  logFormat: "text"

# ValidatingAdmissionPolicies.
admission:
  # What a misspelt corepin.dev annotation or label gets at `kubectl apply`: Deny, Warn or Ignore.
  annotations: "Deny"
  # Let each agent write only its own node's objects, and on its Node only corepin.dev/ labels.
  ownNodeOnly: true

# Prometheus.
metrics:
  # The agent's /metrics, /usage, /healthz and /readyz.
  port: 9464
  # A PodMonitor for the agents.
  podMonitor:
    # Needs the Prometheus Operator's CRDs.
    enabled: false
    # The labels by which your Prometheus selects it.
    labels: {}
  # A PrometheusRule with a few alerts.
  alerts:
    # Needs the Prometheus Operator's CRDs.
    enabled: false
    # The labels by which your Prometheus selects it.
    labels: {}
  # A ConfigMap with a Grafana dashboard.
  dashboard:
    # Needs Grafana's sidecar for dashboards. Without it, import the chart's files/dashboard.json.
    enabled: false
    # Where the sidecar looks. The release's if empty.
    namespace: ""
    # The labels by which the sidecar selects it.
    labels: {"grafana_dashboard": "1"}
    # For example, the sidecar's annotation for a folder.
    annotations: {}

# A second, stock kube-scheduler for pods with `schedulerName: corepin`.
scheduler:
  # Run it, with the extender in its pod.
  enabled: false
  # registry.k8s.io/kube-scheduler at the cluster's version if empty.
  image: ""
  # One leads, and the others stand by.
  replicas: 1
  # For kube-scheduler.
  resources: {"requests": {"cpu": "100m", "memory": "256Mi"}}
  # As in a pod.
  nodeSelector: {"kubernetes.io/os": "linux"}
  # As in a pod.
  tolerations: []

# The scheduler extender.
extender:
  # To use it with your own kube-scheduler, the names of the nodes where that runs. Each gets an extender on
  # the host's loopback address.
  nodes: []
  # On 127.0.0.1.
  port: 8888
  # Also for the extender in the second scheduler's pod.
  resources: {"requests": {"cpu": "100m", "memory": "256Mi"}}

# The hook that gives containers their CPUs and quotas back.
uninstall:
  # How long to wait for the agents to undo their work, and again for them to end. Give `helm uninstall` a
  # --timeout of more than twice this.
  timeoutSeconds: 90
  # Don't tolerate every taint, or the hook may be sent to a dead node.
  tolerations: [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}]

# NodeResourceTopology's CRD, for policies that set nodeResourceTopology.enabled.
nrt-crd:
  # Leave it off where another chart brings that CRD. It counts only at the first install.
  enabled: false
