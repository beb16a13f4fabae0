{{- include "corepin.defaults" . }}
{{- if ne .Values.admission.annotations "Ignore" }}
{{- /* A key on a workload may be meant for something else, so it only ever gets a warning. */}}
{{- range $name, $action := dict "annotations" .Values.admission.annotations "misplaced" "Warn" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: corepin-{{ $name }}
  {{- include "corepin.labels" "admission" | nindent 2 }}
spec:
  {{- $.Files.Get (printf "files/%s.yaml" $name) | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: corepin-{{ $name }}
  {{- include "corepin.labels" "admission" | nindent 2 }}
spec:
  policyName: corepin-{{ $name }}
  validationActions: [{{ $action }}]
{{- end }}
{{- end }}
