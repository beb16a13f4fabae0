{{- include "corepin.defaults" . }}
{{- $publishOnly := include "corepin.publishOnly" . | empty | not }}
{{- $capabilities := include "corepin.agentCapabilities" . | fromJsonArray }}
{{- $tuning := include "corepin.tuningMounts" . | empty | not }}
{{- $paths := .Values.hostPaths }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: corepin
  namespace: {{ .Release.Namespace }}
  {{- include "corepin.labels" "agent" | nindent 2 }}
  annotations:
    corepin.dev/publish-only: {{ quote $publishOnly }}
    corepin.dev/tuning-mounts: {{ quote $tuning }}
spec:
  selector:
    matchLabels:
      {{- include "corepin.selector" "agent" | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxSurge: 0 # a node has one writer
      maxUnavailable: {{ .Values.agent.maxUnavailable }}
  template:
    metadata:
      labels: {{ merge (include "corepin.selector" "agent" | fromYaml) .Values.agent.podLabels | toJson }}
      # The agent stays in the shared pool, even if its resources would qualify it for CPUs of its own.
      annotations: {{ merge (dict "corepin.dev/pin" "false") .Values.agent.podAnnotations | toJson }}
    spec:
      serviceAccountName: corepin
      priorityClassName: {{ quote .Values.agent.priorityClassName }}
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      affinity: {{ toJson .Values.agent.affinity }}
      tolerations: {{ toJson .Values.agent.tolerations }}
      {{- include "corepin.pullSecrets" . | nindent 6 }}
      securityContext:
        seLinuxOptions: {type: spc_t} # an ordinary container may not touch the host's files
      containers:
        - name: agent
          {{- include "corepin.image" . | nindent 10 }}
          args:
            - run
            - --host-root=/host
            - --fallback-policy=/etc/corepin/policy.json
            - --log-format={{ .Values.agent.logFormat }}
            - --metrics-port={{ .Values.metrics.port }}
            {{- if $publishOnly }}
            - --publish-only
            {{- end }}
            {{- if $tuning }}
            - --irqbalance-folder=/host/var/run/irqbalance
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: AGENT_POD, value: "{{ .Release.Namespace }}/$(POD_NAME)"}
            {{- range .Values.agent.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          # Patient, because a busy node is the worst time to restart the agent.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 15
          resources: {{ toJson .Values.agent.resources }}
          {{- include "corepin.securityContext" (dict "user" 0 "add" $capabilities) | nindent 10 }}
          volumeMounts:
            - {name: policy, mountPath: /etc/corepin, readOnly: true}
            # Not all of /sys: the file systems mounted below it would stay writable.
            - {name: devices, mountPath: /host/sys/devices, readOnly: true}
            - {name: bus, mountPath: /host/sys/bus, readOnly: true}
            - {name: mm, mountPath: /host/sys/kernel/mm, readOnly: true}
            - {name: stat, mountPath: /host/proc/stat, readOnly: true}
            - {name: interrupts, mountPath: /host/proc/interrupts, readOnly: true}
            - {name: meminfo, mountPath: /host/proc/meminfo, readOnly: true}
            # The whole folder, as the kubelet replaces its files by rename. Without propagation the agent
            # would keep other pods' volumes mounted.
            - {name: kubelet, mountPath: /host/var/lib/kubelet, readOnly: true, mountPropagation: HostToContainer}
            # An empty folder hides those that hold secrets. The runtime can't make a mount point in a
            # read-only mount, and pki may be missing, but the kubelet makes a subPath and its parent.
            {{- range list "pki" "plugins" "pods" }}
            - {name: kubelet, subPath: pki/corepin-empty, mountPath: /host/var/lib/kubelet/{{ . }}, readOnly: true}
            {{- end }}
            {{- if $publishOnly }}
            - {name: cgroup, mountPath: /host/sys/fs/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
            {{- else }}
            - {name: cgroup, mountPath: /host/sys/fs/cgroup}
            - {name: state, mountPath: /host/var/lib/corepin}
            - {name: nri, mountPath: /host/run/nri, readOnly: true}
            {{- end }}
            {{- if $tuning }}
            - {name: irq, mountPath: /host/proc/irq}
            - {name: cmdline, mountPath: /host/proc/cmdline, readOnly: true}
            - {name: cpu, mountPath: /host/sys/devices/system/cpu}
            - {name: workqueue, mountPath: /host/sys/devices/virtual/workqueue}
            # The parent, because systemd replaces irqbalance's own folder at each restart.
            - {name: run, mountPath: /host/var/run, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
      volumes:
        - {name: policy, configMap: {name: corepin}}
        - {name: devices, hostPath: {path: "{{ $paths.sys }}/devices", type: Directory}}
        - {name: bus, hostPath: {path: "{{ $paths.sys }}/bus", type: Directory}}
        - {name: mm, hostPath: {path: "{{ $paths.sys }}/kernel/mm", type: Directory}}
        - {name: stat, hostPath: {path: "{{ $paths.proc }}/stat", type: File}}
        - {name: interrupts, hostPath: {path: "{{ $paths.proc }}/interrupts", type: File}}
        - {name: meminfo, hostPath: {path: "{{ $paths.proc }}/meminfo", type: File}}
        - {name: kubelet, hostPath: {path: "{{ include "corepin.kubeletPath" . }}", type: Directory}}
        - {name: cgroup, hostPath: {path: "{{ $paths.cgroup }}", type: Directory}}
        {{- if not $publishOnly }}
        - {name: state, hostPath: {path: "{{ $paths.state }}", type: DirectoryOrCreate}}
        - {name: nri, hostPath: {path: "{{ $paths.nri }}", type: DirectoryOrCreate}}
        {{- end }}
        {{- if $tuning }}
        - {name: irq, hostPath: {path: "{{ $paths.proc }}/irq", type: Directory}}
        - {name: cmdline, hostPath: {path: "{{ $paths.proc }}/cmdline", type: File}}
        - {name: cpu, hostPath: {path: "{{ $paths.sys }}/devices/system/cpu", type: Directory}}
        - {name: workqueue, hostPath: {path: "{{ $paths.sys }}/devices/virtual/workqueue", type: Directory}}
        - {name: run, hostPath: {path: "{{ $paths.run }}", type: Directory}}
        {{- end }}
