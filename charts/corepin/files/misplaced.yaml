# Generated from dev/admission.py by `make generate`.
failurePolicy: Ignore
matchConstraints:
  resourceRules:
  - apiGroups:
    - ''
    apiVersions:
    - v1
    resources:
    - replicationcontrollers
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - apps
    apiVersions:
    - v1
    resources:
    - daemonsets
    - deployments
    - replicasets
    - statefulsets
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - batch
    apiVersions:
    - v1
    resources:
    - cronjobs
    - jobs
    operations:
    - CREATE
    - UPDATE
matchConditions:
- name: not-owned
  expression: '!has(object.metadata.ownerReferences)'
variables:
- name: pod
  expression: 'object == null ? dyn({}) : (request.kind.kind == ''Pod'' ? dyn(object) : request.kind.kind == ''CronJob''
    ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template).?metadata.orValue({})'
- name: annotations
  expression: object.metadata.?annotations.orValue({}).filter(key, key.matches('^([^/]*[.])?corepin[.]dev/') &&
    !(key in variables.pod.?annotations.orValue({})))
- name: labels
  expression: object.metadata.?labels.orValue({}).filter(key, key.matches('^([^/]*[.])?corepin[.]dev/') && !(key
    in variables.pod.?labels.orValue({})))
validations:
- expression: size(variables.annotations) == 0
  messageExpression: '''the '' + request.kind.kind + '' itself has the annotation '' + variables.annotations[0]
    + ", which its pods don''t inherit; move it to the pod template''s metadata"'
- expression: size(variables.labels) == 0
  messageExpression: '''the '' + request.kind.kind + '' itself has the label '' + variables.labels[0] + ", which
    its pods don''t inherit; move it to the pod template''s metadata"'
