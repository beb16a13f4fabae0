# Generated from dev/admission.py by `make generate`.
failurePolicy: Ignore
matchConstraints:
  resourceRules:
  - apiGroups:
    - ''
    apiVersions:
    - v1
    resources:
    - pods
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
- name: not-a-mirror-pod
  expression: '!(''kubernetes.io/config.mirror'' in object.metadata.?annotations.orValue({}))'
- name: not-made-by-a-controller
  expression: request.operation != 'CREATE' || !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
variables:
- name: pod
  expression: 'object == null ? dyn({}) : (request.kind.kind == ''Pod'' ? dyn(object) : request.kind.kind == ''CronJob''
    ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template).?metadata.orValue({})'
- name: oldPod
  expression: 'oldObject == null ? dyn({}) : (request.kind.kind == ''Pod'' ? dyn(oldObject) : request.kind.kind
    == ''CronJob'' ? dyn(oldObject).spec.jobTemplate.spec.template : dyn(oldObject).spec.template).?metadata.orValue({})'
- name: annotationsAllowed
  expression: '{"pin": ["true", "false"], "numa": ["pack", "distribute", "single"], "cores": ["pack", "whole", "spread"],
    "cache": ["pack", "single"], "smt": ["use", "idle"], "core-type": ["performance", "efficiency", "core", "atom",
    "lowpower", "big", "mid", "little"], "memory": ["free", "bind"], "isolated": ["false", "true"], "cpu-burst":
    ["none", "kernel", "quota", "auto"], "interrupts": ["keep", "away"], "load-balancing": ["true", "false"], "wake-latency":
    [], "governor": ["performance", "powersave", "schedutil", "ondemand", "conservative", "userspace"]}'
- name: annotationsChanged
  expression: variables.pod.?annotations.orValue({}).filter(key, key.matches('^([^/]*[.])?corepin[.]dev/') && !(key
    in variables.oldPod.?annotations.orValue({}) && variables.oldPod.?annotations.orValue({})[key] == variables.pod.annotations[key]))
- name: annotationsUnknown
  expression: variables.annotationsChanged.filter(key, !(key.split('/')[1] in variables.annotationsAllowed))
- name: annotationsBad
  expression: 'variables.annotationsChanged.filter(key, key.split(''/'')[1] in variables.annotationsAllowed && !(size(variables.annotationsAllowed[key.split(''/'')[1]])
    == 0 ? variables.pod.annotations[key].trim().matches(''^[0-9]{1,9}$'') : variables.annotationsAllowed[key.split(''/'')[1]].exists(value,
    value.lowerAscii() == variables.pod.annotations[key].trim().lowerAscii())))'
- name: labelsAllowed
  expression: '{"qos-class": ["LSE", "LSR", "LS", "BE", "SYSTEM"]}'
- name: labelsChanged
  expression: variables.pod.?labels.orValue({}).filter(key, key.matches('^([^/]*[.])?corepin[.]dev/') && !(key in
    variables.oldPod.?labels.orValue({}) && variables.oldPod.?labels.orValue({})[key] == variables.pod.labels[key]))
- name: labelsUnknown
  expression: variables.labelsChanged.filter(key, !(key.split('/')[1] in variables.labelsAllowed))
- name: labelsBad
  expression: 'variables.labelsChanged.filter(key, key.split(''/'')[1] in variables.labelsAllowed && !(size(variables.labelsAllowed[key.split(''/'')[1]])
    == 0 ? variables.pod.labels[key].trim().matches(''^[0-9]{1,9}$'') : variables.labelsAllowed[key.split(''/'')[1]].exists(value,
    value.lowerAscii() == variables.pod.labels[key].trim().lowerAscii())))'
validations:
- expression: size(variables.annotationsUnknown) == 0
  messageExpression: '''unknown annotation '' + variables.annotationsUnknown[0] + ''; the known annotations are
    corepin.dev/pin, corepin.dev/numa, corepin.dev/cores, corepin.dev/cache, corepin.dev/smt, corepin.dev/core-type,
    corepin.dev/memory, corepin.dev/isolated, corepin.dev/cpu-burst, corepin.dev/interrupts, corepin.dev/load-balancing,
    corepin.dev/wake-latency, corepin.dev/governor'''
- expression: size(variables.annotationsBad) == 0
  messageExpression: 'variables.annotationsBad[0] + '' must be '' + (size(variables.annotationsAllowed[variables.annotationsBad[0].split(''/'')[1]])
    == 0 ? ''a whole number of microseconds, of up to nine digits'' : ''one of '' + variables.annotationsAllowed[variables.annotationsBad[0].split(''/'')[1]].join('',
    ''))'
- expression: size(variables.labelsUnknown) == 0
  messageExpression: '''unknown label '' + variables.labelsUnknown[0] + ''; the known labels are corepin.dev/qos-class'''
- expression: size(variables.labelsBad) == 0
  messageExpression: 'variables.labelsBad[0] + '' must be '' + (size(variables.labelsAllowed[variables.labelsBad[0].split(''/'')[1]])
    == 0 ? ''a whole number of microseconds, of up to nine digits'' : ''one of '' + variables.labelsAllowed[variables.labelsBad[0].split(''/'')[1]].join('',
    ''))'
