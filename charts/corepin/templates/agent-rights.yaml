{{- include "corepin.defaults" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: corepin
  namespace: {{ .Release.Namespace }}
  {{- include "corepin.labels" "agent" | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: corepin
  {{- include "corepin.labels" "agent" | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [corepin.dev], resources: [cpupolicies], verbs: [list, watch]}
  - {apiGroups: [corepin.dev], resources: [nodetopologies], verbs: [list, watch, create, patch]}
  - {apiGroups: [corepin.dev], resources: [nodetopologies/status], verbs: [patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch]}
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: corepin
  {{- include "corepin.labels" "agent" | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: corepin}
subjects:
  - {kind: ServiceAccount, name: corepin, namespace: {{ .Release.Namespace }}}
{{- if .Values.admission.ownNodeOnly }}
---
# RBAC can't tell one node's agent from another's, but the token names the node of its pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: corepin-own-node
  {{- include "corepin.labels" "agent" | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], operations: ["*"], resources: [nodes, events]}
      - apiGroups: [corepin.dev, topology.node.k8s.io]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [nodetopologies, nodetopologies/status, noderesourcetopologies]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:corepin'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - name: changedLabels
      expression: >-
        (variables.new.metadata.?labels.orValue({}).map(key, key) + variables.old.metadata.?labels.orValue({}).map(key, key))
        .filter(key, variables.new.metadata.?labels[?key] != variables.old.metadata.?labels[?key])
  validations:
    - expression: variables.node != ''
      message: an agent's token must be bound to a pod on a node
      reason: Forbidden
    - expression: >-
        request.kind.kind == 'Event'
        ? variables.new.?source.?host.orValue('') == variables.node &&
          variables.new.?reportingInstance.orValue('') in ['', variables.node]
        : request.name == variables.node
      messageExpression: "'the agent on ' + variables.node + ' may write only for its own node'"
      reason: Forbidden
    - expression: >-
        request.kind.kind != 'Node' ||
        variables.changedLabels.all(key, key.startsWith('corepin.dev/')) &&
        variables.new.?spec == variables.old.?spec &&
        variables.new.metadata.?annotations == variables.old.metadata.?annotations &&
        variables.new.metadata.?finalizers == variables.old.metadata.?finalizers &&
        variables.new.metadata.?ownerReferences == variables.old.metadata.?ownerReferences
      message: on its Node an agent may change only corepin.dev/ labels
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: corepin-own-node
  {{- include "corepin.labels" "agent" | nindent 2 }}
spec:
  policyName: corepin-own-node
  validationActions: [Deny]
{{- end }}
