# Generated from operator/corepin/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cpupolicies.corepin.dev
spec:
  group: corepin.dev
  scope: Cluster
  names:
    kind: CPUPolicy
    plural: cpupolicies
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Priority
      type: string
      jsonPath: .spec.priority
    - name: Enforcement
      type: string
      jsonPath: .spec.enforcement
    - name: Burst
      type: string
      jsonPath: .spec.burst.enabled
    - name: Suppression
      type: string
      jsonPath: .spec.suppression.enabled
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: How corepin treats the nodes that it selects. A change needs no restart or drain.
        properties:
          spec:
            description: Of the policies that select a node, the one of highest priority applies whole.
            properties:
              nodeSelector:
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that the Node must have.
                    type: object
                  matchExpressions:
                    description: Requirements that the Node's labels must all meet.
                    items:
                      properties:
                        key:
                          description: A Node label's key.
                          type: string
                        operator:
                          description: How the label is compared.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (size(self.?values.orValue([])) > 0)
                    maxItems: 64
                    type: array
                type: object
                description: A label selector for Nodes. Empty selects all.
              priority:
                default: 0
                description: The highest wins, then the first name.
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              enforcement:
                default: auto
                description: 'auto: NRI where it answers, else cgroup. nri: only through NRI. cgroup: write cgroups
                  once containers have started. none: undo every change, and only publish.'
                enum:
                - auto
                - nri
                - cgroup
                - none
                type: string
              reserved:
                properties:
                  count:
                    maximum: 8192
                    minimum: 0
                    type: integer
                    description: Reserve the lowest this many CPUs, core by core. With neither count nor cpus, the
                      kubelet's reservedSystemCPUs apply. Without those, it is the Node's CPU capacity less its
                      allocatable, rounded up, and at least 1.
                  cpus:
                    anyOf:
                    - type: integer
                    - type: string
                    maxLength: 4096
                    minimum: 0
                    pattern: ^[ ,]*([0-9]{1,5} *(- *[0-9]{1,5} *)?(,[ ,]*|$))*$
                    description: Reserve exactly these CPUs, as in "0,48".
                    x-kubernetes-int-or-string: true
                  strict:
                    default: false
                    description: Also keep the shared and best-effort pools off the reserved CPUs.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: set count or cpus, not both
                  rule: '!(has(self.count) && has(self.cpus))'
                description: CPUs that are never given to one container.
                default: {}
              systemNamespaces:
                default:
                - kube-system
                description: Where pods labelled SYSTEM run on the reserved CPUs, if reserved.count or reserved.cpus
                  is set.
                items:
                  type: string
                type: array
              isolated:
                properties:
                  manage:
                    default: false
                    description: Enforce on a node that has isolcpus. Pods there may be pinning themselves, so by
                      default the agent stands down.
                    type: boolean
                type: object
                description: CPUs named by the kernel's isolcpus.
                default: {}
              placement:
                properties:
                  numa:
                    default: pack
                    description: 'pack: the fewest and closest NUMA nodes. distribute: even shares. single: one
                      node or nothing.'
                    enum:
                    - pack
                    - distribute
                    - single
                    type: string
                  cores:
                    default: pack
                    description: 'pack: whole cores first. whole: whole cores or nothing. spread: one thread per
                      core first.'
                    enum:
                    - pack
                    - whole
                    - spread
                    type: string
                  memory:
                    default: free
                    description: 'free: cpuset.mems is left alone. bind: memory comes from the chosen nodes, where
                      it must fit.'
                    enum:
                    - free
                    - bind
                    type: string
                  fill:
                    enum:
                    - pack
                    - balance
                    type: string
                    description: 'Which of equally good zones and caches is taken. pack, the default: the tightest,
                      which keeps room for large containers. balance: the emptiest, which spreads replicas out.'
                type: object
                description: For pods that don't say. A change applies to containers placed from then on.
                default: {}
              labels:
                properties:
                  hybrid:
                    default: false
                    description: On a hybrid CPU, label the Node with corepin.dev/hybrid and corepin.dev/core-type.NAME.
                    type: boolean
                type: object
                description: Labels on the Node.
                default: {}
              burst:
                properties:
                  enabled:
                    default: false
                    description: Nothing bursts without this, whatever pods ask for.
                    type: boolean
                  mode:
                    default: auto
                    description: 'For pods that don''t say. kernel: set the cgroup''s burst. quota: raise a throttled
                      container''s quota. auto: both. none: neither.'
                    enum:
                    - none
                    - kernel
                    - quota
                    - auto
                    type: string
                  quotaPercent:
                    default: 300
                    description: The highest quota, as a percentage of the container's limit.
                    maximum: 10000
                    minimum: 100
                    type: integer
                  sharePoolThresholdPercent:
                    default: 50
                    description: The share pool is overloaded from this usage on, and raised quotas are taken back.
                    maximum: 100
                    minimum: 0
                    type: integer
                  periodSeconds:
                    maximum: 86400
                    minimum: 0
                    type: integer
                    description: How long a container may run at the highest quota before it must rest. Unlimited
                      if unset.
                type: object
                description: CPU burst for LS and SYSTEM containers that have a limit.
                default: {}
              suppression:
                properties:
                  enabled:
                    default: false
                    description: Shrink the best-effort pool as the other classes get busy.
                    type: boolean
                  thresholdPercent:
                    default: 65
                    description: Best-effort pods get what the others leave of this share of the node's CPUs.
                    maximum: 100
                    minimum: 0
                    type: integer
                type: object
                description: Best-effort suppression.
                default: {}
              nodeResourceTopology:
                properties:
                  enabled:
                    default: false
                    description: Also publish a NodeResourceTopology (topology.node.k8s.io/v1alpha2). Its CRD must
                      be installed.
                    type: boolean
                type: object
                description: For schedulers that read NodeResourceTopology.
                default: {}
              pinning:
                properties:
                  pods:
                    default: guaranteed
                    description: 'guaranteed: every container that qualifies. labelled: only those of pods with
                      a class label.'
                    enum:
                    - guaranteed
                    - labelled
                    type: string
                  namespaces:
                    description: Only pods in these namespaces are pinned. Empty means all.
                    items:
                      type: string
                    type: array
                  minShared:
                    default: 1
                    description: The CPUs that the shared pool keeps, even if its containers request fewer.
                    maximum: 8192
                    minimum: 1
                    type: integer
                  repack:
                    default: false
                    description: Move a container that spans extra zones or caches, once, when a better place is
                      free. Containers with bound memory or tuning stay.
                    type: boolean
                type: object
                description: Which pods are pinned, and what is left for the others.
              partitions:
                properties:
                  enabled:
                    default: true
                    description: Make each LSE container's CPUs a cpuset partition, where the kernel allows it.
                      If this is false, plain cpusets keep others off those CPUs.
                    type: boolean
                type: object
                description: cpuset partitions, through which the kernel keeps every other task off a pinned container's
                  CPUs.
              tuning:
                properties:
                  enabled:
                    default: false
                    description: Act on the annotations interrupts, load-balancing, wake-latency and governor, and
                      on CRI-O's.
                    type: boolean
                  namespaces:
                    description: Only pods in these namespaces are tuned. Empty means all.
                    items:
                      type: string
                    type: array
                type: object
                description: Interrupts, load balancing and power settings for the CPUs of LSE containers that ask.
            type: object
            default: {}
          status:
            description: For other controllers. Each node reports on its policy in its NodeTopology.
            type: object
            properties:
              conditions:
                description: Ready, Enforcing and Degraded.
                items:
                  properties:
                    type:
                      description: 'Ready: the status is current. Enforcing: containers are placed. Degraded: something
                        needs repair.'
                      enum:
                      - Ready
                      - Enforcing
                      - Degraded
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    message:
                      description: The cause and the remedy.
                      type: string
                    lastTransitionTime:
                      format: date-time
                      type: string
                      description: When the status last changed.
                  required:
                  - type
                  - status
                  - reason
                  - message
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
