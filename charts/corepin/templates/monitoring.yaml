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
