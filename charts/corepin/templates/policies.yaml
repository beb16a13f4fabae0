{{- include "corepin.defaults" . }}
{{- if hasKey .Values.policies "default" }}
{{- fail "policies.default: the CPUPolicy of that name comes from the value `policy`" }}
{{- end }}
# The agent's fallback.
apiVersion: v1
kind: ConfigMap
metadata:
  name: corepin
  namespace: {{ .Release.Namespace }}
  {{- include "corepin.labels" "agent" | nindent 2 }}
data:
  policy.json: {{ toJson .Values.policy | quote }}
{{- range $name, $spec := merge (dict "default" .Values.policy) .Values.policies }}
---
apiVersion: corepin.dev/v1alpha1
kind: CPUPolicy
metadata:
  name: {{ quote $name }}
  {{- include "corepin.labels" "policy" | nindent 2 }}
spec: {{ toJson $spec }}
{{- end }}
