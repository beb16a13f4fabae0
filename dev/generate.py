"""Rewrites the files that are generated from the models and from .proto files."""

import subprocess
import sys
from pathlib import Path

from corepin.api import crds
from dev import PROJECT

HEADER = "# Generated from operator/corepin/api by `make generate`.\n"


def files() -> dict[Path, str]:
    return {
        PROJECT / folder / f"{definition['spec']['names']['plural']}.yaml": HEADER + crds.to_yaml(definition)
        for definition in crds.definitions()
        for folder in ("crds", "charts/corepin/crds")
    }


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
