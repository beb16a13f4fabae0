{{- if ne .Values.admission.annotations "Ignore" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: corepin-annotations
  {{- include "corepin.labels" "admission" | nindent 2 }}
spec:
  {{- .Files.Get "files/annotations.yaml" | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: corepin-annotations
  {{- include "corepin.labels" "admission" | nindent 2 }}
spec:
  policyName: corepin-annotations
  validationActions: [{{ .Values.admission.annotations }}]
{{- end }}
