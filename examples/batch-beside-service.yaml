# A service with CPUs of its own, and a batch job that uses whatever the service leaves idle.
# The class LSR (latency-sensitive reserved) keeps all other pods off the service's CPUs,
# except BestEffort pods such as those of the job.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels:
        app: web
        corepin.dev/qos-class: LSR
    spec:
      containers:
        - name: nginx
          image: nginx:1.28
          resources:
            limits: {cpu: 2, memory: 512Mi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: batch
spec:
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: crunch  # no requests or limits, so its class is BE (best-effort)
          image: busybox:1.37
          command: [sh, -c, "head -c 100G /dev/zero | sha256sum"]
