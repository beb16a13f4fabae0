"""Rewrites the files that are generated from the models and from .proto files."""

import json
import subprocess
import sys
from pathlib import Path

import yaml

from corepin.api import crds
from corepin.api.base import Object
from dev import PROJECT, admission, dashboard, reference
from dev.values import Values

HEADER = "# Generated from {} by `make generate`.\n"
CHART = PROJECT / "charts/corepin"


def files() -> dict[Path, str]:
    definitions = {
        folder / "crds" / f"{definition['spec']['names']['plural']}.yaml": HEADER.format(
            "operator/corepin/api"
        )
        + crds.to_yaml(definition)
        for definition in crds.definitions()
        for folder in (PROJECT, CHART)
    }
    return definitions | {
        CHART / "values.yaml": HEADER.format("dev/values.py") + reference.values_yaml(),
        CHART / "values.schema.json": json.dumps(_with_null_sections(crds.schema_of(Values)), indent=2)
        + "\n",
        CHART / "files/annotations.yaml": HEADER.format("dev/admission.py")
        + crds.to_yaml(admission.policy_spec()),
        CHART / "files/misplaced.yaml": HEADER.format("dev/admission.py")
        + crds.to_yaml(admission.misplaced_spec()),
        CHART / "files/dashboard.json": json.dumps(dashboard.dashboard(), indent=2) + "\n",
        CHART / "files/defaults.json": json.dumps(yaml.safe_load(reference.values_yaml())) + "\n",
        PROJECT / "docs/reference.md": reference.reference(),
    }


def _with_null_sections(schema: Object) -> Object:
    """Helm drops a null only where the chart has a default, and a policy's sections have none there."""
    below = [*schema.get("properties", {}).values(), schema.get("additionalProperties")]
    for section in below:
        if isinstance(section, dict) and section.get("type") == "object":
            _with_null_sections(section)["type"] = ["object", "null"]
    return schema


def compile_protos() -> None:
    for root, folder in (("operator", "corepin"), (".", "dev")):
        for proto in sorted((PROJECT / root / folder).rglob("*.proto")):
            flags = [
                "--proto_path=.",
                "--python_out=.",
                "--pyi_out=.",
                str(proto.relative_to(PROJECT / root)),
            ]
            subprocess.run(
                [sys.executable, "-m", "grpc_tools.protoc", *flags], cwd=PROJECT / root, check=True
            )


if __name__ == "__main__":
    compile_protos()
    for path, text in files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
