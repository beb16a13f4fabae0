{{- include "corepin.defaults" . }}
{{- if .Values.metrics.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: corepin
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (include "corepin.selector" "agent" | fromYaml) .Values.metrics.podMonitor.labels | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "corepin.selector" "agent" | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      honorLabels: true # Otherwise the agent's own namespace, pod and container replace the measured ones.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: replace, replacement: corepin, targetLabel: job}
{{- end }}
{{- if .Values.metrics.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: corepin
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (include "corepin.selector" "agent" | fromYaml) .Values.metrics.alerts.labels | toJson }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: corepin-dashboard
  namespace: {{ .Values.metrics.dashboard.namespace | default .Release.Namespace | quote }}
  labels: {{ merge (include "corepin.selector" "agent" | fromYaml) .Values.metrics.dashboard.labels | toJson }}
  annotations: {{ toJson .Values.metrics.dashboard.annotations }}
data:
  corepin.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
