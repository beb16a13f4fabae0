{{/* A cluster has one corepin, so names don't depend on the release's. */}}

{{/*
Every template starts with this. It gives a missing value its default, because Helm drops a key that is set to
null, and `helm upgrade --reuse-values` from an older chart brings no new keys.
*/}}
{{- define "corepin.defaults" }}
{{- include "corepin.fill" (list .Values (.Files.Get "files/defaults.json" | fromJson)) }}
{{- include "corepin.dropNulls" (pick .Values "policy" "policies") }}
{{- end }}

{{/* Server-side apply refuses a null in a CPUPolicy. */}}
{{- define "corepin.dropNulls" }}
{{- range $key, $value := . }}
  {{- if kindIs "invalid" $value }}
    {{- $_ := unset $ $key }}
  {{- else if kindIs "map" $value }}
    {{- include "corepin.dropNulls" $value }}
  {{- end }}
{{- end }}
{{- end }}

{{/* For four of Kubernetes' own fields, null means none. A policy has the CRD's defaults. */}}
{{- define "corepin.fill" }}
{{- $values := first . }}
{{- range $key, $default := omit (last .) "resources" "nodeSelector" "tolerations" "priorityClassName" }}
  {{- if kindIs "invalid" (index $values $key) }}
    {{- $_ := set $values $key $default }}
  {{- else if and (kindIs "map" $default) (ne $key "policy") }}
    {{- include "corepin.fill" (list (index $values $key) $default) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* This and the next take the name of a component. */}}
{{- define "corepin.selector" -}}
app.kubernetes.io/name: corepin
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "corepin.labels" -}}
labels:
  {{- include "corepin.selector" . | nindent 2 }}
{{- end }}

{{- define "corepin.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "corepin.pullSecrets" -}}
imagePullSecrets:
  {{- range .Values.image.pullSecrets }}
  - name: {{ quote . }}
  {{- else }} []
  {{- end }}
{{- end }}

{{/* For every container. Takes a dict of the `user` id and, optionally, the capabilities to `add`. */}}
{{- define "corepin.securityContext" -}}
securityContext:
  runAsUser: {{ .user }}
  runAsGroup: {{ .user }}
  runAsNonRoot: {{ ne .user 0 }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]{{ with .add }}, add: {{ toJson . }}{{ end }}}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "corepin.kubeletPath" -}}
{{- $moved := dict "k0s" "/var/lib/k0s/kubelet" "microk8s" "/var/snap/microk8s/common/var/lib/kubelet" }}
{{- .Values.hostPaths.kubelet | default (get $moved .Values.distribution) | default "/var/lib/kubelet" }}
{{- end }}

{{/* "true" or nothing. */}}
{{- define "corepin.openshift" -}}
{{- if or (eq .Values.distribution "openshift") (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}true{{ end }}
{{- end }}

{{/* An RBAC rule. Takes the name of OpenShift's SecurityContextConstraints. */}}
{{- define "corepin.useSCC" -}}
{apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [{{ . }}], verbs: [use]}
{{- end }}

{{/* "true" or nothing. Under auto, an agent that could write keeps its mounts, as it may have work to undo. */}}
{{- define "corepin.publishOnly" -}}
{{- $result := eq (toString .Values.publishOnly) "true" }}
{{- if eq (toString .Values.publishOnly) "auto" }}
  {{- $installed := lookup "apps/v1" "DaemonSet" .Release.Namespace "corepin" }}
  {{- $result = or .Release.IsInstall (eq (dig "metadata" "annotations" "corepin.dev/publish-only" "" $installed) "true") }}
  {{- range append (values .Values.policies) .Values.policy }}
    {{- $result = and $result (eq (get . "enforcement") "none") }}
  {{- end }}
{{- end }}
{{- if $result }}true{{ end }}
{{- end }}

{{/* "true" or nothing. */}}
{{- define "corepin.tuningMounts" -}}
{{- $result := eq (toString .Values.agent.tuningMounts) "true" }}
{{- if not (kindIs "bool" .Values.agent.tuningMounts) }}
  {{- $installed := lookup "apps/v1" "DaemonSet" .Release.Namespace "corepin" }}
  {{- $result = eq (dig "metadata" "annotations" "corepin.dev/tuning-mounts" "" $installed) "true" }}
  {{- range append (values .Values.policies) .Values.policy }}
    {{- $result = or $result (get (get . "tuning" | default dict) "enabled") }}
  {{- end }}
{{- end }}
{{- if and $result (not (include "corepin.publishOnly" .)) }}true{{ end }}
{{- end }}

{{/*
The agent's capabilities, as a JSON list. The name has no CAP_ prefix, because the API server refuses
CAP_SYS_ADMIN beside `allowPrivilegeEscalation: false`.
*/}}
{{- define "corepin.agentCapabilities" -}}
{{- if or (include "corepin.publishOnly" .) (not .Values.agent.sysAdmin) }}[]{{ else }}["SYS_ADMIN"]{{ end }}
{{- end }}

{{/* Whoever reaches the extender can bind pods, so it listens only on loopback. */}}
{{- define "corepin.extender" -}}
name: extender
{{ include "corepin.image" . }}
args: [extender, --address=127.0.0.1, --port={{ .Values.extender.port }}]
readinessProbe:
  exec: # the kubelet is outside a pod's loopback
    command:
      - python3
      - -c
      - import http.client as h; c = h.HTTPConnection('127.0.0.1', {{ .Values.extender.port }}); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)
  timeoutSeconds: 10
resources: {{ toJson .Values.extender.resources }}
{{ include "corepin.securityContext" (dict "user" 65534) }}
{{- end }}
