"""The Helm chart's values. Its values.yaml, its schema and their reference are generated from here."""

from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from corepin.api.base import Object
from corepin.api.policy import PolicySpec, Settings

HostPath = Annotated[str, Field(pattern="^/")]
Port = Annotated[int, Field(ge=1, le=65535)]
Quantities = dict[str, str | float]
# Kubernetes' own types, which the API server checks.
Native = Annotated[Object, WithJsonSchema({"type": "object"})]


class Image(Settings):
    repository: str = Field(default="corepin", min_length=1)
    """Where you pushed the image that the Dockerfile builds."""
    tag: str = ""
    """The chart's appVersion if empty."""
    pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    """Always, IfNotPresent or Never."""
    pull_secrets: list[str] = Field(default=[])
    """Names of Secrets in the release's namespace."""


class Resources(Settings):
    requests: Quantities = Field(default={})
    """As in a container."""
    limits: Quantities = Field(default={})
    """As in a container."""


def _resources(cpu: str, memory: str, memory_limit: str = "") -> Resources:
    return Resources(
        requests={"cpu": cpu, "memory": memory}, limits={"memory": memory_limit} if memory_limit else {}
    )


class HostPaths(Settings):
    kubelet: str = Field(default="", pattern="^(/|$)")
    """The kubelet's --root-dir. The distribution's if empty."""
    nri: HostPath = "/run/nri"
    """The folder that holds nri.sock."""
    cgroup: HostPath = "/sys/fs/cgroup"
    """The cgroup root."""
    sys: HostPath = "/sys"
    """sysfs."""
    proc: HostPath = "/proc"
    """procfs, of which only stat, interrupts and meminfo are mounted, and irq and cmdline for tuning."""
    run: HostPath = "/run"
    """The folder above irqbalance's. It is mounted only for tuning."""
    state: HostPath = "/var/lib/corepin"
    """The agent's lock, and what it needs after a restart."""


class Agent(Settings):
    sys_admin: bool = True
    """Give the agent CAP_SYS_ADMIN, which the kernel requires for cpuset partitions. A publish-only agent
    never gets it."""
    tuning_mounts: Literal["auto", True, False] = "auto"
    """Mount the host's files for interrupts, workqueues and power. auto: from when a policy in these values
    first enables tuning. They then stay, so that the agent can put everything back."""
    resources: Resources = _resources("100m", "128Mi", "512Mi")
    """Set no CPU limit: containers can't start while the agent is throttled."""
    priority_class_name: str = "system-node-critical"
    """Keeps the agent from being evicted."""
    node_selector: dict[str, str] = Field(default={"kubernetes.io/os": "linux"})
    """The nodes that get an agent."""
    affinity: Native = Field(default={})
    """As in a pod."""
    tolerations: list[Native] = Field(default=[{"operator": "Exists"}])
    """By default, every taint."""
    max_unavailable: int | Annotated[str, Field(pattern="^[0-9]+%$")] = "10%"
    """How many agents an upgrade replaces at a time."""
    pod_labels: dict[str, str] = Field(default={})
    """Further labels."""
    pod_annotations: dict[str, str] = Field(default={})
    """Further annotations."""
    env: list[Native] = Field(default=[])
    """Further environment variables, as in a container."""
    log_format: Literal["text", "json"] = "text"
    """text or json."""


class Admission(Settings):
    annotations: Literal["Deny", "Warn", "Ignore"] = "Deny"
    """What a misspelt corepin.dev annotation or label gets at `kubectl apply`: Deny, Warn or Ignore."""
    own_node_only: bool = True
    """Let each agent write only its own node's objects, and on its Node only corepin.dev/ labels."""


class Monitor(Settings):
    enabled: bool = False
    """Needs the Prometheus Operator's CRDs."""
    labels: dict[str, str] = Field(default={})
    """The labels by which your Prometheus selects it."""


class Dashboard(Settings):
    enabled: bool = False
    """Needs Grafana's sidecar for dashboards. Without it, import the chart's files/dashboard.json."""
    namespace: str = ""
    """Where the sidecar looks. The release's if empty."""
    labels: dict[str, str] = Field(default={"grafana_dashboard": "1"})
    """The labels by which the sidecar selects it."""
    annotations: dict[str, str] = Field(default={})
    """For example, the sidecar's annotation for a folder."""


class Metrics(Settings):
    port: Port = 9464
    """The agent's /metrics, /usage, /healthz and /readyz."""
    pod_monitor: Monitor = Field(default_factory=Monitor)
    """A PodMonitor for the agents."""
    alerts: Monitor = Field(default_factory=Monitor)
    """A PrometheusRule with a few alerts."""
    dashboard: Dashboard = Field(default_factory=Dashboard)
    """A ConfigMap with a Grafana dashboard."""


class Scheduler(Settings):
    enabled: bool = False
    """Run it, with the extender in its pod."""
    image: str = ""
    """registry.k8s.io/kube-scheduler at the cluster's version if empty."""
    replicas: int = Field(default=1, ge=0)
    """One leads, and the others stand by."""
    resources: Resources = _resources("100m", "256Mi")
    """For kube-scheduler."""
    node_selector: dict[str, str] = Field(default={"kubernetes.io/os": "linux"})
    """As in a pod."""
    tolerations: list[Native] = Field(default=[])
    """As in a pod."""


class Extender(Settings):
    nodes: list[str] = Field(default=[])
    """To use it with your own kube-scheduler, the names of the nodes where that runs. Each gets an extender
    on the host's loopback address."""
    port: Port = 8888
    """On 127.0.0.1."""
    resources: Resources = _resources("100m", "256Mi")
    """Also for the extender in the second scheduler's pod."""


class Uninstall(Settings):
    timeout_seconds: int = Field(default=90, ge=1)
    """How long to wait for the agents to undo their work, and again for them to end. Give `helm uninstall`
    a --timeout of more than twice this."""
    tolerations: list[Native] = Field(
        default=[{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}]
    )
    """Don't tolerate every taint, or the hook may be sent to a dead node."""


class Subchart(Settings):
    enabled: bool = False
    """Leave it off where another chart brings that CRD. It counts only at the first install."""
    shared: Native = Field(default={}, alias="global", exclude=True)  # Helm adds it


class Values(Settings):
    image: Image = Field(default_factory=Image)
    """corepin's image."""
    policy: PolicySpec = PolicySpec(priority=-1)
    """The spec of the CPUPolicy `default`, and the agent's fallback while no CPUPolicy selects its node.
    Its priority lets any other policy win. See `kubectl explain cpupolicy.spec`."""
    policies: dict[str, PolicySpec] = Field(default={})
    """Further CPUPolicy specs by name, each with a nodeSelector. A policy applies whole, so it inherits
    nothing from `policy`."""
    publish_only: Literal["auto", True, False] = "auto"
    """true: mount nothing writable and change no container. auto: true for a fresh install whose policies
    all have enforcement none, and for as long as they do."""
    distribution: Literal["kubernetes", "k3s", "rke2", "k0s", "microk8s", "openshift"] = "kubernetes"
    """Sets the kubelet's folder: kubernetes, k3s, rke2, k0s, microk8s or openshift. The last also grants
    SecurityContextConstraints, as the chart does by itself wherever Helm sees their API."""
    priority_quota: bool = True
    """A ResourceQuota that allows corepin's priority classes in its namespace, as GKE needs. It limits
    nothing."""
    host_paths: HostPaths = Field(default_factory=HostPaths)
    """Where things are on the nodes."""
    agent: Agent = Field(default_factory=Agent)
    """The DaemonSet."""
    admission: Admission = Field(default_factory=Admission)
    """ValidatingAdmissionPolicies."""
    metrics: Metrics = Field(default_factory=Metrics)
    """Prometheus."""
    scheduler: Scheduler = Field(default_factory=Scheduler)
    """A second, stock kube-scheduler for pods with `schedulerName: corepin`."""
    extender: Extender = Field(default_factory=Extender)
    """The scheduler extender."""
    uninstall: Uninstall = Field(default_factory=Uninstall)
    """The hook that gives containers their CPUs and quotas back."""
    nrt_crd: Subchart = Field(default_factory=Subchart, alias="nrt-crd")
    """NodeResourceTopology's CRD, for policies that set nodeResourceTopology.enabled."""
    shared: Native = Field(default={}, alias="global", exclude=True)  # Helm adds it
