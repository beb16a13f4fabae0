# Generated from operator/corepin/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodetopologies.corepin.dev
spec:
  group: corepin.dev
  scope: Cluster
  names:
    kind: NodeTopology
    plural: nodetopologies
    shortNames:
    - ntopo
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: CPUs
      type: string
      jsonPath: .status.summary.cpus
    - name: Sockets
      type: string
      jsonPath: .status.summary.sockets
    - name: Zones
      type: string
      jsonPath: .status.summary.zones
    - name: Core-Types
      type: string
      jsonPath: .status.summary.coreTypes
    - name: Free
      type: string
      jsonPath: .status.summary.free
    - name: Pinned
      type: string
      jsonPath: .status.summary.pinned
    - name: Enforcement
      type: string
      jsonPath: .status.enforcement
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Exclusivity
      type: string
      jsonPath: .status.exclusivity
      priority: 1
    - name: Reserved
      type: string
      jsonPath: .status.pools.reserved
      priority: 1
    - name: Shared
      type: string
      jsonPath: .status.pools.shared
      priority: 1
    - name: Best-Effort
      type: string
      jsonPath: .status.pools.bestEffort
      priority: 1
    - name: Policy
      type: string
      jsonPath: .status.policy.name
      priority: 1
    - name: Degraded
      type: string
      jsonPath: .status.conditions[?(@.type=="Degraded")].status
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: A node's CPU topology and who holds which CPU. Named after its Node, which owns it.
        properties:
          status:
            description: The node's CPUs and who holds them. CPU sets are kernel cpulists.
            properties:
              cpus:
                description: Online CPUs.
                type: string
              offline:
                description: CPUs that are present and offline.
                type: string
              isolated:
                description: CPUs named by the kernel's isolcpus.
                type: string
              fenced:
                description: Online CPUs that the host keeps all pods off.
                type: string
              sockets:
                description: The CPUs of each socket.
                items:
                  type: string
                type: array
              caches:
                description: The CPUs of each last-level cache.
                items:
                  type: string
                type: array
              cores:
                description: The threads of each core.
                items:
                  type: string
                type: array
              coreTypes:
                description: On a hybrid CPU, fastest first.
                items:
                  properties:
                    name:
                      description: From sysfs (core, atom, lowpower), or by capacity (big, mid, little).
                      type: string
                    cpus:
                      description: Its online CPUs.
                      type: string
                    tier:
                      description: What the core-type annotation may call it, besides its name.
                      enum:
                      - performance
                      - efficiency
                      type: string
                  required:
                  - name
                  - cpus
                  - tier
                  type: object
                type: array
              attributes:
                description: The core types, under the names that Node Feature Discovery uses.
                items:
                  properties:
                    name:
                      description: cpu_NAME for each core type.
                      type: string
                    value:
                      description: Its CPUs.
                      type: string
                  required:
                  - name
                  - value
                  type: object
                type: array
              zones:
                description: Every NUMA node, by id. Each CPU is in exactly one.
                items:
                  properties:
                    name:
                      description: node-ID.
                      type: string
                    id:
                      description: The kernel's id of the NUMA node.
                      type: integer
                    cpus:
                      description: Its online CPUs.
                      type: string
                    costs:
                      description: Distances to every zone.
                      items:
                        properties:
                          name:
                            description: The other zone.
                            type: string
                          value:
                            description: The firmware's distance to it; 10 is local.
                            type: integer
                        required:
                        - name
                        - value
                        type: object
                      type: array
                    resources:
                      description: Its resources, and how much of each is left.
                      items:
                        properties:
                          name:
                            description: cpu, memory, hugepages-SIZE, a device plugin's resource, a DRA driver,
                              or corepin.dev/cpu-TYPE.
                            type: string
                          capacity:
                            description: The zone's total amount.
                            type: string
                          allocatable:
                            description: The capacity less reserved CPUs, or less the memory set aside as hugepages.
                            type: string
                          available:
                            description: The allocatable less what pinned containers hold and the hugepages that
                              others use, or less the devices in use.
                            type: string
                          mapped:
                            type: string
                            description: For hugepages, how much the kernel has handed out, if any.
                        required:
                        - name
                        - capacity
                        - allocatable
                        - available
                        type: object
                      type: array
                  required:
                  - name
                  - id
                  type: object
                type: array
              devices:
                items:
                  properties:
                    resource:
                      description: Its DRA driver, or its device plugin's resource.
                      type: string
                    name:
                      description: Its name or ID there.
                      type: string
                    pool:
                      type: string
                      description: Its DRA pool.
                    zones:
                      type: string
                      description: The zones that it is attached to, if they are known.
                    available:
                      description: Another claim can have it.
                      type: boolean
                    usedBy:
                      items:
                        type: string
                      type: array
                      description: NAMESPACE/POD/CONTAINER of each container that has it.
                  required:
                  - resource
                  - name
                  type: object
                type: array
                description: DRA devices in the order of their ResourceSlices, and the device plugins' devices that
                  are in use. At most 512 are listed.
              pools:
                properties:
                  reserved:
                    description: Never given to one container.
                    type: string
                  shared:
                    description: Where LS containers run.
                    type: string
                  bestEffort:
                    description: Where BE containers run.
                    type: string
                  requests:
                    items:
                      properties:
                        coreType:
                          type: string
                          description: The core type that the containers ask for. Without it, this is the whole
                            shared pool.
                        millicpus:
                          description: What they request together, in thousandths of a CPU.
                          type: integer
                      required:
                      - millicpus
                      type: object
                    type: array
                    description: What the shared pool must keep. The whole pool's entry is left out while the pool
                      has every CPU that isn't pinned and nobody waits, because the scheduler then protects it.
                type: object
                description: The CPUs that no container holds.
              assignments:
                description: Containers that hold CPUs of their own. Under the kubelet's static policy, those that
                  the kubelet pinned.
                items:
                  properties:
                    namespace:
                      description: The pod's namespace.
                      type: string
                    pod:
                      description: The pod's name.
                      type: string
                    uid:
                      description: The UID by which the runtime knows the pod.
                      type: string
                    container:
                      description: The container's name.
                      type: string
                    qosClass:
                      description: LSE or LSR.
                      enum:
                      - LSE
                      - LSR
                      - LS
                      - BE
                      - SYSTEM
                      type: string
                    cpus:
                      description: Its CPUs. Those that an init container uses first are listed under that one until
                        it has finished.
                      type: string
                    idle:
                      type: string
                      description: 'With smt: idle, those of its CPUs that it holds and doesn''t run on.'
                    later:
                      additionalProperties:
                        type: string
                      type: object
                      description: For an init container, the containers of its pod that take some of these CPUs
                        next, with those CPUs.
                    memoryZones:
                      type: string
                      description: The zones that its memory is bound to, if it is.
                    startedUnpinned:
                      type: boolean
                      description: True if it has a class label or a hard demand, and began to run before it was
                        pinned.
                    tuning:
                      additionalProperties:
                        type: string
                      type: object
                      description: The tuning annotations that are in force for it, as read back from the kernel.
                  required:
                  - namespace
                  - pod
                  - container
                  - qosClass
                  - cpus
                  type: object
                type: array
              waiting:
                description: Containers whose request doesn't fit, oldest first.
                items:
                  properties:
                    namespace:
                      description: The pod's namespace.
                      type: string
                    pod:
                      description: The pod's name.
                      type: string
                    uid:
                      description: The UID by which the runtime knows the pod.
                      type: string
                    container:
                      description: The container's name.
                      type: string
                    reason:
                      description: What was asked, what is free, and which hard demand can't be met.
                      type: string
                    refused:
                      description: It is kept from starting. Otherwise it runs in a pool meanwhile.
                      type: boolean
                  required:
                  - namespace
                  - pod
                  - container
                  - reason
                  type: object
                type: array
              waitingOmitted:
                type: integer
                description: How many younger containers are left out of waiting, to keep the object small. Absent
                  if none are.
              enforcement:
                description: How containers are placed now.
                enum:
                - nri
                - cgroup
                - none
                type: string
              exclusivity:
                enum:
                - kernel
                - agent
                type: string
                description: 'What keeps other tasks off LSE containers'' CPUs. kernel: cpuset partitions, with
                  or without the agent. agent: plain cpusets. The Enforcing condition says why. It is absent while
                  nothing is enforced.'
              tuning:
                properties:
                  mounted:
                    description: The agent can reach the host's files for tuning.
                    type: boolean
                  nohzFull:
                    description: CPUs whose timer tick stops while they run one task.
                    type: string
                  rcuNocbs:
                    description: CPUs whose RCU callbacks run elsewhere.
                    type: string
                  managedIrq:
                    description: CPUs that the boot argument isolcpus=managed_irq names.
                    type: string
                type: object
                description: What the chart and the kernel's boot arguments provide, while the policy enables tuning.
              kubelet:
                properties:
                  cpuManagerPolicy:
                    description: Its CPU manager's policy. Empty if that can't be read.
                    type: string
                  reservedCpus:
                    description: The CPUs that it reserves, where it names any.
                    type: string
                  reservedCount:
                    description: The Node's CPU capacity less its allocatable, rounded up.
                    type: integer
                type: object
                description: The kubelet's settings that affect pinning.
              policy:
                properties:
                  name:
                    description: The CPUPolicy's name. Empty for the agent's fallback.
                    type: string
                  spec:
                    description: Its settings, as in a CPUPolicy.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                description: The policy in force.
              sharePool:
                enum:
                - unknown
                - idle
                - cooling
                - overloaded
                type: string
                description: How busy the shared CPUs are, while burst is enabled. Quotas are raised only while
                  they are idle.
              cgroupVersion:
                type: integer
                description: 1 or 2.
              summary:
                properties:
                  cpus:
                    description: Online CPUs.
                    type: integer
                  sockets:
                    description: Sockets.
                    type: integer
                  zones:
                    description: NUMA zones.
                    type: integer
                  coreTypes:
                    description: Each core type with its count of CPUs.
                    type: string
                  free:
                    description: CPUs that could still be given to one container.
                    type: integer
                  pinned:
                    description: CPUs that containers hold.
                    type: integer
                type: object
                description: The columns of `kubectl get`.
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
              agentPod:
                type: string
                description: 'NAMESPACE/NAME of the agent. There is no heartbeat: the status is stale while that
                  Pod is not Ready.'
            required:
            - cpus
            - sockets
            - caches
            - cores
            - zones
            type: object
