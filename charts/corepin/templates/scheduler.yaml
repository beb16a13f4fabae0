{{- include "corepin.defaults" . }}
{{- define "corepin.schedulerConfiguration" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {resourceName: corepin-scheduler, resourceNamespace: {{ .Release.Namespace }}}
profiles:
  - schedulerName: corepin
extenders:
  - urlPrefix: http://127.0.0.1:{{ .Values.extender.port }}
    filterVerb: filter
    prioritizeVerb: prioritize
    bindVerb: bind
    weight: 2
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 10s
{{- end }}
{{- if .Values.scheduler.enabled }}
{{- $version := regexFind "^v[0-9]+[.][0-9]+[.][0-9]+" .Capabilities.KubeVersion.Version }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: corepin-scheduler
  namespace: {{ .Release.Namespace }}
  {{- include "corepin.labels" "scheduler" | nindent 2 }}
data:
  config.yaml: |
    {{- include "corepin.schedulerConfiguration" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: corepin-scheduler
  namespace: {{ .Release.Namespace }}
  {{- include "corepin.labels" "scheduler" | nindent 2 }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  selector:
    matchLabels:
      {{- include "corepin.selector" "scheduler" | nindent 6 }}
  template:
    metadata:
      {{- include "corepin.labels" "scheduler" | nindent 6 }}
      annotations: # the scheduler reads its configuration only once
        checksum/config: {{ include "corepin.schedulerConfiguration" . | sha256sum | quote }}
    spec:
      serviceAccountName: corepin-scheduler
      priorityClassName: system-cluster-critical
      nodeSelector: {{ toJson .Values.scheduler.nodeSelector }}
      tolerations: {{ toJson .Values.scheduler.tolerations }}
      {{- include "corepin.pullSecrets" . | nindent 6 }}
      containers:
        - name: kube-scheduler
          image: {{ .Values.scheduler.image | default (print "registry.k8s.io/kube-scheduler:" $version) | quote }}
          command:
            - kube-scheduler
            - --config=/etc/corepin/config.yaml
            # A change of a NodeTopology is no event to it, so a refused pod would wait for five minutes.
            - --pod-max-in-unschedulable-pods-duration=10s
          livenessProbe:
            httpGet: {scheme: HTTPS, port: 10259, path: /healthz}
            timeoutSeconds: 15
            failureThreshold: 8
          resources: {{ toJson .Values.scheduler.resources }}
          {{- include "corepin.securityContext" (dict "user" 65534) | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/corepin, readOnly: true}
        - {{ include "corepin.extender" . | indent 10 | trim }}
      volumes:
        - {name: config, configMap: {name: corepin-scheduler}}
{{- end }}
