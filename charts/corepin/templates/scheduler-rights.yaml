{{- include "corepin.defaults" . }}
{{- if .Values.scheduler.enabled }}
{{- $namespace := .Release.Namespace }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" "corepin-scheduler" "namespace" $namespace) | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: corepin-scheduler
  namespace: {{ $namespace }}
  {{- include "corepin.labels" "scheduler" | nindent 2 }}
---
# The stock role covers only the default scheduler's lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: corepin-scheduler
  namespace: {{ $namespace }}
  {{- include "corepin.labels" "scheduler" | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [corepin-scheduler], verbs: [get, update]}
{{- range $role := list "system:kube-scheduler" "system:volume-scheduler" "corepin-extender" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: corepin-scheduler:{{ $role }}
  {{- include "corepin.labels" "scheduler" | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects: {{ $subjects }}
{{- end }}
{{- range $role, $where := dict "corepin-scheduler" $namespace "extension-apiserver-authentication-reader" "kube-system" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: corepin-scheduler:{{ $role }}
  namespace: {{ $where }}
  {{- include "corepin.labels" "scheduler" | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }}}
subjects: {{ $subjects }}
{{- end }}
{{- end }}
