"""The commands that need no cluster, and the habits that all of them share."""

import io
import json
import os
import pty
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from corepin import CPUSet, Topology
from corepin.api.node_topology import Status
from corepin.cli import main
from corepin.cli.inputs import capture
from corepin.planner.status import topology_of
from dev import PROJECT, machines


def corepin(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def root(tmp_path):
    hybrid = machines.without(machines.hybrid(), CPUSet.parse("15"))
    nodes = (replace(hybrid.nodes[0], hugepages={"hugepages-2Mi": machines.GIB}),)
    machines.write_sysfs(tmp_path / "box", replace(hybrid, nodes=nodes, isolated=CPUSet.parse("6-7")))
    return tmp_path / "box"


@pytest.mark.parametrize(("form", "load"), [("json", json.loads), ("yaml", yaml.safe_load)])
def test_discover_prints_the_machine_as_a_node_topology(root, form, load):
    found = load(corepin("discover", "--host-root", root, "-o", form).stdout)
    assert (found["kind"], found["metadata"]["name"]) == ("NodeTopology", "box")
    assert topology_of(Status.model_validate(found["status"])) == Topology.discover(root)


@pytest.mark.parametrize("command", [["discover"], ["doctor", "--save-sysfs", "-"]])
@pytest.mark.parametrize("path", ["sys", "missing", "sys/devices/system/cpu/online"])
def test_a_root_that_is_no_host_gets_one_line(root, command, path):
    result = corepin(*command, "--host-root", root / path)
    assert (result.exit_code, result.stdout) == (1, "")
    [line] = result.stderr.splitlines()
    assert line.startswith(f"Error: {root / path} is ") and "a host's root" in line


def test_crds_prints_those_of_the_repository():
    kept = [
        yaml.safe_load((PROJECT / f"crds/{name}.yaml").read_text())
        for name in ("nodetopologies", "cpupolicies")
    ]
    assert list(yaml.safe_load_all(corepin("crds").stdout)) == kept


def test_a_saved_sysfs_reads_back_the_same_and_holds_nothing_else(root, tmp_path):
    machines.write(root / "sys/devices/system/cpu/cpu0/topology/ppin", "a serial number")
    corepin("doctor", "--save-sysfs", archive := tmp_path / "box.tar.gz", "--host-root", root)
    before, after = (
        corepin("discover", "--host-root", each, "-o", "json").stdout for each in (root, archive)
    )
    assert json.loads(after) == json.loads(before)
    with tarfile.open(archive) as saved:
        assert not [name for name in saved.getnames() if "ppin" in name]


def test_an_archive_writes_only_expected_plain_files(tmp_path):
    with tarfile.open(path := tmp_path / "odd.tar", "w") as archive:
        link = tarfile.TarInfo("sys/devices/system/cpu/present")
        link.type, link.linkname = tarfile.SYMTYPE, str(path)
        archive.addfile(link)
        for name in ("../escaped", "sys/devices/cpu_x/../../../../cpus", "./sys/devices/system/cpu/online"):
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    capture.unpack(path, tmp_path / "out")
    assert {each.name for each in tmp_path.rglob("*") if not each.is_dir()} == {"odd.tar", "online"}


def test_an_archive_that_claims_too_much_is_refused(tmp_path):
    member = tarfile.TarInfo("proc/meminfo")
    member.size = capture.MOST_BYTES
    (path := tmp_path / "bomb.tar").write_bytes(member.tobuf())
    assert "unpacks to more than 128 MiB" in corepin("discover", "--host-root", path).stderr


@pytest.mark.parametrize(("setting", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_it_declines(root, setting, coloured):
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "corepin", "discover", "--host-root", root]
    subprocess.run(command, stdout=terminal, env={"TERM": "xterm"} | setting, check=True)
    assert (b"\x1b[" in os.read(reader, 4096)) == coloured
    os.close(reader)
    os.close(terminal)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"pydantic", "yaml", "asyncio"}),
        (["plan", "-f", PROJECT / "examples/database.yaml", "--host-root", "box"], {"aiohttp", "kubernetes"}),
    ],
)
def test_a_command_imports_only_what_it_needs(root, arguments, unwanted):
    (root / "sys/devices/system/cpu/isolated").write_text("")  # or the agent would stand down
    command = [sys.executable, "-X", "importtime", "-m", "corepin", *arguments]
    log = subprocess.run(command, cwd=root.parent, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported and not imported & unwanted


def test_the_agent_leaves_the_synchronous_kubernetes_client_unloaded():
    code = "import sys, corepin.agent.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "kubernetes.aio.config" in loaded
    assert not {"kubernetes.config", "kubernetes.aio.dynamic", "requests"} & set(loaded)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('eval "$(corepin completion bash)"; complete -p corepin', "-F _corepin_completion corepin\n"),
        ("sh <(corepin completion kubectl) d", "discover\ndoctor\n"),
        ("sh <(corepin completion kubectl) show -o ''", "json\nyaml\n"),
    ],
)
def test_completion_works_in_a_shell_and_for_kubectl(script, expected):
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True).endswith(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "there is no kubeconfig at"),
        ("", "is not a kubeconfig"),
        ("a: [", "is not a kubeconfig"),
        ("contexts: [{name: one, context: {}}]", 'has no context "two"; its contexts are: one'),
    ],
)
def test_a_bad_kubeconfig_gets_one_line(tmp_path, content, message):
    if content is not None:
        (tmp_path / "config").write_text(content)
    result = corepin("--kubeconfig", tmp_path / "config", "--context=two", "show")
    [line] = result.stderr.splitlines()
    assert result.exit_code == 1 and message in line
