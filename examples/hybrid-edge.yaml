# An edge box with a hybrid CPU: a control loop on a performance core, telemetry on the efficiency cores.
#
# First: kubectl label node NODE node-role.kubernetes.io/edge=
apiVersion: corepin.dev/v1alpha1
kind: CPUPolicy
metadata:
  name: edge
spec:
  nodeSelector:
    matchExpressions:
      - {key: node-role.kubernetes.io/edge, operator: Exists}
  priority: 10
  reserved: {count: 2}
  labels: {hybrid: true}  # gives the Node the label that the pods below select
---
apiVersion: v1
kind: Pod
metadata:
  name: control
  annotations:
    corepin.dev/core-type: performance
    corepin.dev/cores: whole
spec:
  nodeSelector: {corepin.dev/hybrid: "true"}
  containers:
    - name: loop
      image: busybox:1.37
      command: [sleep, infinity]
      resources:
        limits: {cpu: 2, memory: 256Mi}
---
apiVersion: v1
kind: Pod
metadata:
  name: telemetry
  annotations:
    corepin.dev/core-type: efficiency
spec:
  nodeSelector: {corepin.dev/hybrid: "true"}
  containers:
    - name: upload
      image: busybox:1.37
      command: [sleep, infinity]
      resources:
        requests: {cpu: 200m, memory: 64Mi}
