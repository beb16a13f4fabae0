# A database on whole cores of one NUMA node, with its memory there too. See docs/pinning.md.
# The exporter asks for a fraction of a CPU, so it runs in the shared pool.
#
# First: kubectl create secret generic db --from-literal=password=...
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  serviceName: db
  replicas: 1
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels:
        app: db
        corepin.dev/qos-class: LSE  # latency-sensitive exclusive; the label pins a Burstable pod too
      annotations:
        postgres.corepin.dev/cores: whole
        postgres.corepin.dev/numa: single
        postgres.corepin.dev/memory: bind
    spec:
      containers:
        - name: postgres
          image: postgres:17
          # The shell exits until the container is pinned, so that postgres allocates its buffers on the right
          # NUMA node. Without NRI it would never start, so remove this command there. See docs/classes.md.
          command: [sh, -c, ': "${COREPIN_CPUS:?not pinned yet}"; exec docker-entrypoint.sh postgres']
          env:
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: db, key: password}
          resources:
            limits: {cpu: 4, memory: 8Gi}
        - name: exporter
          image: quay.io/prometheuscommunity/postgres-exporter:v0.17.1
          env:
            - {name: DATA_SOURCE_URI, value: "localhost:5432/postgres?sslmode=disable"}
            - {name: DATA_SOURCE_USER, value: postgres}
            - name: DATA_SOURCE_PASS
              valueFrom:
                secretKeyRef: {name: db, key: password}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
