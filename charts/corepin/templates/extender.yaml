{{- include "corepin.defaults" . }}
{{- if or .Values.extender.nodes .Values.scheduler.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: corepin-extender
  {{- include "corepin.labels" "extender" | nindent 2 }}
rules:
  - {apiGroups: [corepin.dev], resources: [nodetopologies], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, deviceclasses], verbs: [get]}
{{- end }}
{{- if .Values.extender.nodes }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: corepin-extender
  namespace: {{ .Release.Namespace }}
  {{- include "corepin.labels" "extender" | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: corepin-extender
  {{- include "corepin.labels" "extender" | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: corepin-extender}
subjects:
  - {kind: ServiceAccount, name: corepin-extender, namespace: {{ .Release.Namespace }}}
{{- end }}
{{- range $node := .Values.extender.nodes }}
{{- $name := print "extender-" (sha256sum $node | trunc 8) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: corepin-{{ $name }}
  namespace: {{ $.Release.Namespace }}
  {{- include "corepin.labels" $name | nindent 2 }}
spec:
  strategy: {type: Recreate} # two can't share the port
  selector:
    matchLabels:
      {{- include "corepin.selector" $name | nindent 6 }}
  template:
    metadata:
      {{- include "corepin.labels" $name | nindent 6 }}
    spec:
      # By name, as a scheduler whose extender is down can't schedule even the extender.
      nodeName: {{ quote $node }}
      # A Service would be open to every pod wherever NetworkPolicies aren't enforced.
      hostNetwork: true
      serviceAccountName: corepin-extender
      priorityClassName: system-cluster-critical
      tolerations: [{operator: Exists}]
      {{- include "corepin.pullSecrets" $ | nindent 6 }}
      containers:
        - {{ include "corepin.extender" $ | indent 10 | trim }}
{{- end }}
