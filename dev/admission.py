"""The ValidatingAdmissionPolicies that catch a misspelt or misplaced annotation or class label."""

import json
from collections.abc import Mapping

from corepin.api.annotations import CLASS_LABELS, CLASSES, KEYS, NUMBER, NUMBER_IN_WORDS
from corepin.api.base import GROUP, Object
from corepin.api.misplaced import ADVICE

_RESOURCES = {
    "": ["pods", "replicationcontrollers"],
    "apps": ["daemonsets", "deployments", "replicasets", "statefulsets"],
    "batch": ["cronjobs", "jobs"],
}
_OURS = f"^([^/]*[.])?{GROUP.replace('.', '[.]')}/"


def _pod_metadata(name: str) -> str:
    """CEL for the metadata of a pod, or of a workload's pod template."""
    return (
        f"{name} == null ? dyn({{}}) : "
        f"(request.kind.kind == 'Pod' ? dyn({name}) : "
        f"request.kind.kind == 'CronJob' ? dyn({name}).spec.jobTemplate.spec.template : "
        f"dyn({name}).spec.template).?metadata.orValue({{}})"
    )


def _checks(field: str, allowed: Mapping[str, tuple[str, ...]]) -> tuple[dict[str, str], list[Object]]:
    """The variables and validations for `annotations` or `labels`."""
    new, old = f"variables.pod.{field}", f"variables.oldPod.?{field}.orValue({{}})"
    table, name = f"variables.{field}Allowed", "key.split('/')[1]"
    unknown, bad = f"variables.{field}Unknown", f"variables.{field}Bad"
    variables = {
        f"{field}Allowed": json.dumps(allowed),
        # Unchanged keys pass, so that an object that is older than the policy can still be updated.
        f"{field}Changed": f"variables.pod.?{field}.orValue({{}}).filter(key, key.matches('{_OURS}') && "
        f"!(key in {old} && {old}[key] == {new}[key]))",
        f"{field}Unknown": f"variables.{field}Changed.filter(key, !({name} in {table}))",
        f"{field}Bad": f"variables.{field}Changed.filter(key, {name} in {table} && "
        f"!(size({table}[{name}]) == 0 ? {new}[key].trim().matches('^{NUMBER}$') : "
        f"{table}[{name}].exists(value, value.lowerAscii() == {new}[key].trim().lowerAscii())))",
    }
    keys = ", ".join(f"{GROUP}/{key}" for key in allowed)
    values = f"{table}[{bad}[0].split('/')[1]]"
    messages = {
        unknown: f"'unknown {field[:-1]} ' + {unknown}[0] + '; the known {field} are {keys}'",
        bad: f"{bad}[0] + ' must be ' + "
        f"(size({values}) == 0 ? '{NUMBER_IN_WORDS}' : 'one of ' + {values}.join(', '))",
    }
    return variables, [
        {"expression": f"size({faults}) == 0", "messageExpression": message}
        for faults, message in messages.items()
    ]


def policy_spec() -> Object:
    variables = {"pod": _pod_metadata("object"), "oldPod": _pod_metadata("oldObject")}
    validations = []
    for field, allowed in (("annotations", KEYS), ("labels", {CLASS_LABELS[0].partition("/")[2]: CLASSES})):
        more_variables, more_validations = _checks(field, allowed)
        variables |= more_variables
        validations += more_validations
    conditions = {
        "not-a-mirror-pod": "!('kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))",
        # A controller's pods pass, or a workload that is older than the policy could not replace them.
        "not-made-by-a-controller": "request.operation != 'CREATE' || "
        "!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))",
    }
    return {
        "failurePolicy": "Ignore",  # the agent checks annotations again, so this check is optional
        "matchConstraints": {"resourceRules": _rules()},
        "matchConditions": _named(conditions),
        "variables": _named(variables),
        "validations": validations,
    }


def misplaced_spec() -> Object:
    """Finds the keys that a workload has and its pod template lacks."""
    variables, validations = {"pod": _pod_metadata("object")}, []
    for field in ("annotations", "labels"):
        variables[field] = (
            f"object.metadata.?{field}.orValue({{}}).filter(key, key.matches('{_OURS}') && "
            f"!(key in variables.pod.?{field}.orValue({{}})))"
        )
        message = f"'the ' + request.kind.kind + ' itself has the {field[:-1]} ' + variables.{field}[0]"
        validations.append(
            {"expression": f"size(variables.{field}) == 0", "messageExpression": f'{message} + ", {ADVICE}"'}
        )
    return {
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": _rules(without="pods")},
        # A Deployment's annotations are copied to its ReplicaSets.
        "matchConditions": _named({"not-owned": "!has(object.metadata.ownerReferences)"}),
        "variables": _named(variables),
        "validations": validations,
    }


def _rules(without: str = "") -> list[Object]:
    return [
        {
            "apiGroups": [group],
            "apiVersions": ["v1"],
            "resources": [name for name in names if name != without],
            "operations": ["CREATE", "UPDATE"],
        }
        for group, names in _RESOURCES.items()
    ]


def _named(expressions: Mapping[str, str]) -> list[Object]:
    return [{"name": name, "expression": expression} for name, expression in expressions.items()]
