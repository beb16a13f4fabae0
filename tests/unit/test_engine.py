"""The engine and its journal, on ordinary files."""

import errno
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pytest

from corepin import features
from corepin.apply.engine import NODE, TUNING, Engine
from corepin.apply.journal import ORIGINALS, Journal
from corepin.apply.setting import Phase, Setting, TextSetting, Write, text_of
from corepin.features.inputs import Intent
from corepin.host import files
from tests.unit.cgroup_tree import MACHINE, CgroupTree, make


@dataclass(frozen=True, kw_only=True)
class Text(Setting):
    value: str
    phase: Phase = Phase.GROW
    rank: int = 0

    def writes(self, content, read):
        return () if text_of(content) == self.value else [Write(self.phase, self.rank, self.value)]


@dataclass(frozen=True, kw_only=True)
class LaterText(Text):
    stage: ClassVar[int] = 1


@dataclass(frozen=True, kw_only=True)
class HostSetting(TextSetting):
    saves_original: ClassVar[bool] = True


class Host:
    """Owns the files a to e, which hold "old" at first, an engine, and a record of its writes."""

    def __init__(self, folder):
        self.folder, self.state = folder, folder / "state"
        self.written, self.refused, self.ignored = [], set(), set()
        self.a, self.b, self.c, self.d, self.e = paths = [str(folder / name) for name in "abcde"]
        for path in paths:
            Path(path).write_text("old\n")
        self.restart()

    def restart(self, boot="first"):
        self.journal = Journal(self.state, boot)
        self.journal.load()
        self.engine = Engine(self.journal, files.Files(), files.Files())

    def write(self, path, value):
        if path in self.refused:
            raise OSError(errno.EPERM, "not permitted")
        self.written.append((os.path.basename(path), value))
        if path not in self.ignored:
            Path(path).write_text(value)

    def apply(self, *settings):
        self.engine.apply({NODE: settings})

    def stored_marks(self):
        return set(files.names(f"{self.state}/marks"))


def text(path):
    return Path(path).read_text().strip()


@pytest.fixture
def host(tmp_path, monkeypatch):
    host = Host(tmp_path)
    monkeypatch.setattr(files, "write", host.write)
    return host


def test_writes_go_by_stage_phase_and_rank_across_owners_and_only_once(host):
    wanted = {
        "one": [
            LaterText(host.e, value="x", phase=Phase.RELEASE),
            Text(host.d, value="x", phase=Phase.ACQUIRE),
            Text(host.b, value="x", phase=Phase.SHRINK, rank=1),
        ],
        "two": [Text(host.c, value="x", rank=-9), Text(host.a, value="x", phase=Phase.SHRINK)],
    }
    for _ in range(2):
        host.engine.apply(wanted)
        assert [name for name, _ in host.written] == list("abcde")


def test_the_fallback_applies_whenever_a_requirement_fails(host):
    def apply(required):
        host.apply(
            Text(host.a, value=required),
            LaterText(host.b, value="new", requires=(host.a,), fallback=LaterText(host.b, value="safe")),
            LaterText(host.c, value=required, requires=(host.a,)),
        )
        return text(host.b), text(host.c)

    assert apply("first") == ("new", "first")
    host.refused.add(host.a)
    assert apply("second") == ("safe", "first")
    host.refused.clear()
    assert apply("second") == ("new", "second")


@pytest.mark.parametrize(
    ("fault", "message"), [("refused", "not permitted"), ("ignored", "reads 'old' after new was written")]
)
def test_a_write_that_does_not_read_back_fails_alone_until_it_works(host, fault, message):
    settings = Text(host.a, value="new"), Text(host.b, value="new")
    getattr(host, fault).add(host.a)
    for attempt in (1, 2):
        host.apply(*settings)
        assert (host.engine.failing, host.engine.write_errors) == ({NODE: attempt}, attempt)
    assert message in host.engine.failures(NODE)[host.a].problem.message
    assert [host.engine.holds(NODE, path) for path in (host.a, host.b)] == [False, True]
    getattr(host, fault).clear()
    host.apply(*settings)
    assert host.engine.holds(NODE, host.a) and not host.engine.failing


def test_a_missing_file_is_a_failure_only_if_it_must_exist_and_its_folder_does(host):
    needed, spare, gone = (str(host.folder / name) for name in ("needed", "spare", "gone/file"))
    host.apply(Text(needed, value="x"), Text(spare, must_exist=False, value="x"), Text(gone, value="x"))
    assert list(host.engine.failures(NODE)) == [needed] and not host.written


def test_only_putting_back_a_value_that_held_is_a_repair(host, caplog):
    caplog.set_level(logging.INFO)
    for value in ("first", "second"):
        host.apply(Text(host.a, value=value))
    assert (host.engine.repairs, host.engine.has_drifted(NODE), caplog.messages) == (0, False, [])
    Path(host.a).write_text("theirs")
    assert host.engine.has_drifted(NODE)
    host.apply(Text(host.a, value="second"))
    assert (host.engine.repairs, text(host.a)) == (1, "second")
    assert f"repaired {host.a}" in caplog.text


def test_a_mark_is_on_disk_before_the_write_and_until_every_file_is_back(host, monkeypatch):
    at_write = []
    monkeypatch.setattr(
        files, "write", lambda *args: (at_write.append(host.stored_marks()), host.write(*args))
    )
    host.apply(Text(host.a, "m", value="new"), Text(host.b, "m", value="new"), Text(host.c, "n", value="old"))
    assert at_write == [{"m"}, {"m"}]
    host.restart()
    back = [Text(path, "m", restores=True, value="old") for path in (host.a, host.b)]
    host.refused.add(host.b)
    host.apply(*back)
    assert host.journal.marks == host.stored_marks() == {"m"}
    host.refused.clear()
    host.apply(*back)
    assert host.journal.marks == host.stored_marks() == set()


def test_a_mark_that_could_not_be_written_is_reported_and_written_later(host):
    host.state.touch()
    host.apply(Text(host.a, "m", value="new"))
    assert "cannot keep state" in host.journal.error
    host.state.unlink()
    host.journal.flush()
    assert (host.stored_marks(), host.journal.error) == ({"m"}, "")


def test_the_journal_writes_nothing_before_it_is_loaded(tmp_path):
    journal = Journal(tmp_path / "state", "boot")
    journal.mark("m")
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("restarts", [False, True])
def test_the_original_comes_back_after_several_values(host, restarts):
    for settings in ([HostSetting(host.a, value="first")], [HostSetting(host.a, value="second")], []):
        if restarts:
            host.restart()
        host.apply(*settings)
    assert [value for _, value in host.written] == ["first", "second", "old"]
    assert not host.journal.originals and not (host.state / ORIGINALS).exists()


@pytest.mark.parametrize("overwritten", [False, True])
def test_an_administrators_later_value_is_the_one_that_stays(host, overwritten):
    host.apply(HostSetting(host.a, value="ours"))
    Path(host.a).write_text("theirs")
    if overwritten:
        host.apply(HostSetting(host.a, value="ours"))
        assert text(host.a) == "ours"
    host.apply()
    assert text(host.a) == "theirs" and not host.journal.originals


def test_a_file_of_the_host_is_not_written_until_its_original_is_on_disk(host):
    host.state.touch()
    host.apply(HostSetting(host.a, value="ours"), Text(host.b, value="new"))
    assert host.written == [("b", "new")]
    assert "cannot keep state" in host.engine.failures(NODE)[host.a].problem.message
    host.state.unlink()
    host.apply(HostSetting(host.a, value="ours"))
    assert text(host.a) == "ours"
    host.restart()
    host.apply()
    assert text(host.a) == "old"


def test_a_reboot_forgets_the_originals(host):
    host.apply(HostSetting(host.a, value="ours"))
    host.restart(boot="second")
    host.apply()
    assert text(host.a) == "ours" and not (host.state / ORIGINALS).exists()


def test_each_owner_restores_only_its_own_files(host):
    host.engine.apply(
        {NODE: [HostSetting(host.a, value="ours")], TUNING: [HostSetting(host.b, value="ours")]}
    )
    host.restart()
    host.apply()
    assert [text(host.a), text(host.b)] == ["old", "ours"]
    host.engine.apply({TUNING: []})
    assert text(host.b) == "old"


def test_an_original_is_kept_while_it_cannot_be_restored(host):
    host.apply(HostSetting(host.a, value="ours"))
    host.refused.add(host.a)
    host.apply()
    assert host.a in host.engine.failures(NODE)
    host.refused.clear()
    host.restart()
    host.apply()
    assert text(host.a) == "old"


@pytest.mark.parametrize(
    "content",
    [
        '{"PATH": ["ol',
        "[]",
        "{}",
        *(f'{{"boot": "first", "files": {{"PATH": {bad}}}}}' for bad in ('["old"]', 1)),
    ],
)
def test_corrupt_originals_leave_the_files_as_they_are(host, content):
    host.apply(HostSetting(host.a, value="ours"))
    (host.state / ORIGINALS).write_text(content.replace("PATH", host.a))
    host.restart()
    host.apply()
    assert text(host.a) == "ours"


NEW_FEATURE = """
from corepin.features.inputs import Intent
from corepin.features.tuning import ValueSetting

def for_node(context, node):
    if context.intent is Intent.ENFORCE:
        yield ValueSetting(f"{context.layout.root}/governor", annotation="", cpus=None, value="performance")
"""


def test_a_new_feature_is_one_new_file(tmp_path, monkeypatch, request):
    (tmp_path / "novel.py").write_text(NEW_FEATURE)
    monkeypatch.setattr(features, "__path__", [*features.__path__, str(tmp_path)])
    features._features.cache_clear()
    request.addfinalizer(features._features.cache_clear)
    request.addfinalizer(lambda: sys.modules.pop("corepin.features.novel", None))
    make(tmp_path, 2, "kubepods")
    (governor := tmp_path / "sys/fs/cgroup/governor").write_text("powersave\n")
    CgroupTree(tmp_path).apply([], {}, MACHINE.cpus)
    assert text(governor) == "performance"
    CgroupTree(tmp_path).apply([], {}, MACHINE.cpus, Intent.UNDO)
    assert text(governor) == "powersave"
