"""Reads kernel files, compares them with settings, writes what differs in order, and reads it back.

Every setting has an owner: a pod, by its UID, the node's cgroups, or tuning. A repair is the same call as a
first write. When an owner no longer has a setting for a file of the host, that file is restored from the
journal.
"""

import errno
import logging
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from corepin.apply.journal import Journal
from corepin.apply.originals import Restore, find_original, note_writes, restores
from corepin.apply.setting import WRITE_FAILED, Setting, Write, text_of
from corepin.host.files import Files
from corepin.kube.conditions import Problem

log = logging.getLogger(__name__)
NODE, TUNING = HOST_OWNERS = "", "tuning"
ROUNDS = 2  # One write can spoil another setting of its owner. A second round puts that right.


class Failure(NamedTuple):
    setting: Setting
    problem: Problem
    errno: int = 0

    @property
    def is_lasting(self) -> bool:
        return self.errno in self.setting.lasting_errors


@dataclass(slots=True)
class _Outcome:
    """The result of applying one owner's settings. All keys are paths."""

    files: Files
    starting: bool
    verified: dict[str, Setting] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    readings: dict[str, bytes | None] = field(default_factory=dict)

    def read(self, path: str) -> bytes | None:
        content = self.readings[path] = self.files.read(path)
        return content


class _Task(NamedTuple):
    owner: str
    setting: Setting


class Engine:
    """Owns the last outcome for each owner, and the counts of changed files, repairs and failed writes."""

    def __init__(self, journal: Journal, cgroup_files: Files, tunables: Files) -> None:
        self._journal, self._cgroup_files, self._tunables = journal, cgroup_files, tunables
        self._outcomes: dict[str, _Outcome] = {}
        self.failing: dict[str, int] = {}  # For each owner that should try again, the attempts in a row.
        self.changes = self.repairs = self.write_errors = 0

    @property
    def owners(self) -> Collection[str]:
        return self._outcomes.keys()

    def holds(self, owner: str, path: str) -> bool:
        return owner in self._outcomes and path in self._outcomes[owner].verified

    def failures(self, owner: str) -> Mapping[str, Failure]:
        return self._outcomes[owner].failures if owner in self._outcomes else {}

    def problems(self, owner: str) -> list[Problem]:
        return [failure.problem for failure in self.failures(owner).values() if not failure.setting.optional]

    def has_drifted(self, owner: str) -> bool:
        """Whether a file differs from what `apply` last read. It costs far less than `apply`."""
        if not (outcome := self._outcomes.get(owner)):
            return False
        return [*map(outcome.files.read, outcome.readings)] != [*outcome.readings.values()]

    def forget(self, owners: Iterable[str]) -> None:
        for owner in owners:
            self._outcomes.pop(owner, None)
            self.failing.pop(owner, None)

    def apply(self, wanted: Mapping[str, Sequence[Setting]], starting: Collection[str] = ()) -> None:
        """Each list holds all the settings of its owner. A failure stops no other setting.

        The runtime may still be setting up the cgroups of the owners in `starting`. Its writes are no drift.
        """
        last = ((owner, self._outcomes[owner]) for owner in wanted if owner in self._outcomes)
        before = {owner: outcome.verified for owner, outcome in last if not outcome.starting}
        for owner in wanted:
            files = self._tunables if owner == TUNING else self._cgroup_files
            self._outcomes[owner] = _Outcome(files, owner in starting)
        tasks = [_Task(owner, setting) for owner, settings in wanted.items() for setting in settings]
        for owner in wanted.keys() & HOST_OWNERS:
            paths = {setting.path for setting in wanted[owner]}
            tasks += (_Task(owner, setting) for setting in restores(self._journal, owner, paths))
        changed: list[_Task] = []
        for stage in sorted({task.setting.stage for task in tasks}):
            resolved = (self._resolve(task) for task in tasks if task.setting.stage == stage)
            changed += self._converge([task for task in resolved if task])
        self.changes += sum(self.holds(owner, setting.path) for owner, setting in changed)
        self._count_repairs(changed, before)
        self._release(tasks)
        if wanted.keys() & HOST_OWNERS:
            self._journal.flush()
        for owner in wanted:
            if any(not failure.is_lasting for failure in self._outcomes[owner].failures.values()):
                self.failing[owner] = self.failing.get(owner, 0) + 1
            else:
                self.failing.pop(owner, None)

    def _resolve(self, task: _Task) -> _Task | None:
        owner, setting = task
        if not setting.requires or all(self.holds(owner, path) for path in setting.requires):
            return task
        return _Task(owner, setting.fallback) if setting.fallback else None

    def _converge(self, tasks: list[_Task]) -> list[_Task]:
        """Returns the tasks whose files differed at first."""
        pending = self._compare(tasks)
        changed = [task for task, _ in pending]
        errors: dict[str, OSError] = {}
        for _ in range(ROUNDS):
            if not pending:
                break
            errors = self._write(pending)
            owners = {task.owner for task, _ in pending} - {TUNING}  # No tunable spoils another.
            tasks = [task for task in tasks if task.owner in owners]
            tasks += (_after(task, errors) for task, _ in pending if task.owner == TUNING)
            pending = self._compare(tasks)
            if all(_has_lasting_error(task.setting, errors) for task, _ in pending):
                break
        for (owner, setting), writes in pending:
            outcome = self._outcomes[owner]
            content = text_of(outcome.readings[setting.path] or b"")
            unread = OSError(0, f"{setting.path} reads {content!r} after {writes[-1].value} was written")
            error = errors.get(setting.path, unread)
            problem = Problem(WRITE_FAILED, str(error.strerror))
            outcome.failures[setting.path] = Failure(setting, problem, error.errno or 0)
            self.write_errors += not setting.optional
        return changed

    def _compare(self, tasks: list[_Task]) -> list[tuple[_Task, list[Write]]]:
        """Records what holds and what is missing, and returns the writes that the other settings need."""
        pending = []
        for task in tasks:
            setting, outcome = task.setting, self._outcomes[task.owner]
            path = setting.path
            if (content := outcome.read(path)) is None:
                outcome.verified.pop(path, None)
                if setting.must_exist and os.path.isdir(os.path.dirname(path)):  # Else the cgroup is gone.
                    outcome.failures[path] = Failure(setting, setting.when_missing(), errno.ENOENT)
                continue
            concrete = setting
            if setting.saves_original:
                concrete = setting.given(find_original(self._journal, task.owner, setting, text_of(content)))
            if writes := list(concrete.writes(content, outcome.read)):
                outcome.verified.pop(path, None)
                pending.append((task, writes))
            else:
                outcome.verified[path] = setting
        return pending

    def _write(self, pending: list[tuple[_Task, list[Write]]]) -> dict[str, OSError]:
        """Returns the first error for each path."""
        self._journal.mark(*{task.setting.mark for task, _ in pending if task.setting.mark})
        errors = {path: OSError(0, self._journal.error) for path in self._unjournaled(pending)}
        steps = [
            (write, task)
            for task, writes in pending
            for write in (self._way_back(task) if task.setting.path in errors else writes)
        ]
        for write, (owner, setting) in sorted(steps, key=lambda step: step[0][:2]):
            try:
                self._outcomes[owner].files.write(setting.path, write.value)
            except OSError as error:
                errors.setdefault(setting.path, error)
        return errors

    def _unjournaled(self, pending: list[tuple[_Task, list[Write]]]) -> list[str]:
        """Saves the originals, and returns the files that can't be written for lack of a journal on disk."""
        journal, saved = self._journal, []
        for (owner, setting), writes in pending:
            if setting.saves_original:
                outcome, path = self._outcomes[owner], setting.path
                settled = path not in journal.originals or outcome.files.is_settled(path)
                note_writes(journal, owner, setting, text_of(outcome.readings[path] or b""), writes, settled)
                saved.append(path)
        unmarked = [s.path for (_, s), _ in pending if s.needs_stored_mark and not journal.is_stored(s.mark)]
        return unmarked if not saved or journal.store_originals() else unmarked + saved

    def _way_back(self, task: _Task) -> Iterable[Write]:
        """A file that can't get our new value gets its original, because our old value is wrong by now."""
        path, outcome = task.setting.path, self._outcomes[task.owner]
        if not (original := self._journal.originals.get(path)):
            return ()
        return Restore(path, original=original).writes(outcome.readings[path] or b"", outcome.read)

    def _count_repairs(self, changed: list[_Task], before: Mapping[str, Mapping[str, Setting]]) -> None:
        """A repair is a write for a setting that held before, so someone else has changed the file."""
        repaired = [
            setting.path
            for owner, setting in changed
            if before.get(owner, {}).get(setting.path) == setting and self.holds(owner, setting.path)
        ]
        if repaired:
            self.repairs += len(repaired)
            more = f" and {len(repaired) - 1} more files" if len(repaired) > 1 else ""
            log.info("repaired %s%s, which something else had changed", repaired[0], more)

    def _release(self, tasks: list[_Task]) -> None:
        """Removes from the journal whatever has been put back."""
        restored, kept = set[str](), set[str]()
        for owner, setting in tasks:
            outcome = self._outcomes[owner]
            failed = setting.path in outcome.failures
            (restored if setting.restores and not failed else kept).add(setting.mark)
            if isinstance(setting, Restore) and not failed and outcome.files.is_settled(setting.path):
                self._journal.set_original(setting.path, None)
        self._journal.unmark(*(restored - kept))


def _after(task: _Task, errors: Mapping[str, OSError]) -> _Task:
    error = errors.get(task.setting.path)
    return _Task(task.owner, task.setting.after(error.errno or 0)) if error else task


def _has_lasting_error(setting: Setting, errors: Mapping[str, OSError]) -> bool:
    return setting.path in errors and errors[setting.path].errno in setting.lasting_errors
