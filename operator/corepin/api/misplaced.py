"""Notices corepin's labels and annotations on a workload, where they have no effect."""

from collections.abc import Iterator

from corepin.api.annotations import relevant
from corepin.api.base import Object, quote

ADVICE = "which its pods don't inherit; move it to the pod template's metadata"


def misplaced_keys(workload: str, metadata: Object, template_metadata: Object) -> Iterator[str]:
    for field in ("labels", "annotations"):
        inherited = template_metadata.get(field) or {}
        for key in sorted(relevant(metadata.get(field) or {}).keys() - inherited.keys()):
            yield f"{workload} itself has the {field[:-1]} {quote(key)}, {ADVICE}"
