{{- include "corepin.defaults" . }}
{{- /* These are all hooks, so that the rights exist only during an uninstall. */}}
{{- define "corepin.hookRights" -}}
name: corepin-uninstall
{{ include "corepin.labels" "uninstall" }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "corepin.hookRights" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "corepin.hookRights" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [corepin], verbs: [delete]}
  - {apiGroups: [corepin.dev], resources: [cpupolicies], verbs: [create]}
  - {apiGroups: [corepin.dev], resources: [cpupolicies], resourceNames: [0-corepin-uninstall], verbs: [delete]}
  - {apiGroups: [corepin.dev], resources: [nodetopologies], verbs: [list, deletecollection]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [corepin-uninstall]
    verbs: [get]
  {{- if include "corepin.openshift" . }}
  - {{ include "corepin.useSCC" "nonroot-v2" }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "corepin.hookRights" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: corepin-uninstall}
subjects:
  - {kind: ServiceAccount, name: corepin-uninstall, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: corepin-uninstall
  namespace: {{ .Release.Namespace }}
  {{- include "corepin.labels" "uninstall" | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 3600 # its log names the nodes that were not restored
  template:
    metadata:
      {{- include "corepin.labels" "uninstall" | nindent 6 }}
    spec:
      serviceAccountName: corepin-uninstall
      restartPolicy: Never
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: {{ toJson .Values.uninstall.tolerations }}
      {{- include "corepin.pullSecrets" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "corepin.image" . | nindent 10 }}
          args: [uninstall, "--namespace={{ .Release.Namespace }}", --timeout={{ .Values.uninstall.timeoutSeconds }}]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          {{- include "corepin.securityContext" (dict "user" 65534) | nindent 10 }}
