{{- include "corepin.defaults" . }}
{{- $classes := list .Values.agent.priorityClassName }}
{{- if or .Values.scheduler.enabled .Values.extender.nodes }}
{{- $classes = append $classes "system-cluster-critical" }}
{{- end }}
{{- if and (compact $classes) .Values.priorityQuota }}
# GKE admits a pod of a critical priority class only where a quota names that class. This quota has no `hard`
# limits, so it counts no pods and admits them before the quota controller has written its status.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: corepin-priority-classes
  namespace: {{ .Release.Namespace }}
  {{- include "corepin.labels" "agent" | nindent 2 }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: {{ compact $classes | uniq | toJson }}}
{{- end }}
