{{- include "corepin.defaults" . }}
{{- /* What both of the chart's own SecurityContextConstraints say. */}}
{{- define "corepin.confined" -}}
priority: 0
allowPrivilegedContainer: false
allowPrivilegeEscalation: false
allowHostIPC: false
allowHostPID: false
allowHostPorts: false
defaultAddCapabilities: []
requiredDropCapabilities: [ALL]
readOnlyRootFilesystem: true
seccompProfiles: [runtime/default]
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
{{- end }}
{{- if include "corepin.openshift" . }}
{{- /* By component, its ServiceAccount and its SCC. The uninstall hook's grant is in its own role. */}}
{{- $grants := dict "agent" (list "corepin" "corepin") }}
# The stock SCC for root with host paths, spc_t and a seccomp profile is `privileged`, which allows far more.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: corepin
  {{- include "corepin.labels" "agent" | nindent 2 }}
{{ include "corepin.confined" . }}
allowedCapabilities: {{ include "corepin.agentCapabilities" . }}
allowHostNetwork: false
allowHostDirVolumePlugin: true
volumes: [configMap, hostPath, projected]
runAsUser: {type: MustRunAs, uid: 0}
seLinuxContext: {type: RunAsAny} # MustRunAs would also demand the namespace's SELinux level
{{- if .Values.extender.nodes }}
{{- $_ := set $grants "extender" (list "corepin-extender" "corepin-extender") }}
---
# The stock `hostnetwork-v2` refuses a fixed UID.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: corepin-extender
  {{- include "corepin.labels" "extender" | nindent 2 }}
{{ include "corepin.confined" . }}
allowedCapabilities: []
allowHostNetwork: true
allowHostDirVolumePlugin: false
volumes: [projected]
runAsUser: {type: MustRunAsNonRoot}
seLinuxContext: {type: MustRunAs}
{{- end }}
{{- if .Values.scheduler.enabled }}
{{- $_ := set $grants "scheduler" (list "corepin-scheduler" "nonroot-v2") }}
{{- end }}
{{- range $component, $grant := $grants }}
{{- $account := first $grant }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $account }}-scc
  namespace: {{ $.Release.Namespace }}
  {{- include "corepin.labels" $component | nindent 2 }}
rules:
  - {{ include "corepin.useSCC" (last $grant) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $account }}-scc
  namespace: {{ $.Release.Namespace }}
  {{- include "corepin.labels" $component | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $account }}-scc}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
{{- end }}
