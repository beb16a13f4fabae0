"""Installed as a user would, away from the checkout, corepin does its main job."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from dev import PROJECT
from dev.manifests import pod
from dev.waiting import until

PIP = (sys.executable, "-m", "pip", "--quiet")


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, text=True, stdout=subprocess.PIPE).stdout


def wheel(folder):
    run(*PIP, "wheel", "--no-deps", PROJECT, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """Of the working tree, less what git ignores, so that an uncommitted change is tested too."""
    source = folder / "source"
    shutil.copytree(PROJECT / "operator", source / "operator")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(PROJECT / name, source)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (("init", "-q"), ("add", "."), (*author, "commit", "-qm", "Test")):
        run("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_installs_its_crds_and_pins_a_pod(cluster, make_node, tmp_path, package):
    venv.create(home := tmp_path / "venv", symlinks=True)
    run(*PIP, "--python", home / "bin/python", "install", "--no-deps", package(tmp_path), cwd=tmp_path)
    # The libraries are borrowed to save fetching them. Their .pth files, and so the checkout, are not.
    (next(home.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    origin = run(home / "bin/python", "-c", "import corepin; print(corepin.__file__)", cwd=tmp_path)
    assert Path(origin).is_relative_to(home)

    applied = cluster.kubectl("apply", "-f-", stdin=run(home / "bin/corepin", "crds", cwd=tmp_path))
    assert "nodetopologies.corepin.dev" in applied and "cpupolicies.corepin.dev" in applied
    node = make_node()
    flags = ("--node-name", node.name, "--host-root", node.root, "--metrics-port", "0")
    cluster.spawn(node.name, home / "bin/corepin", "run", *flags)
    node.run(pod("db", "2"))
    until(lambda: node.held()["db/app"] == node.cpus("db"), "the pod to be pinned")
    path = f"PATH={home / 'bin'}:{cluster.env['PATH']}"
    assert "default/db/app" in cluster.run("env", path, "kubectl", "corepin", "show", node.name)
