"""Reads YAML and JSON files as documents, with limits on their size and nesting."""

import json
import re
import sys
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import yaml

from corepin.api.base import quote
from corepin.cli.terminal import Failure

MOST_BYTES = 16 * 2**20
MOST_VALUES = 1_000_000  # with aliases expanded; text counts once more for each 64 characters
DEEPEST = 100
ALL_FILES = 2  # together, the files may be this many times the size of one
_SUFFIXES = (".yaml", ".yml", ".json")
# libyaml reads all JSON except a surrogate pair, which is how JSON escapes an emoji.
_SURROGATES = re.compile(rb"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)


class _Loader(yaml.CSafeLoader):
    """Reads a date and a lone `=` as text, as Kubernetes does."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def read_documents(paths: Iterable[str]) -> Iterator[tuple[str, object]]:
    """Yields the location and content of each non-empty document. A path may be a folder or `-`."""
    size = values = 0
    for name, data in (file for path in paths for file in _read(path)):
        values += yield from _parse(name, data)
        size += len(data)
        if size > ALL_FILES * MOST_BYTES or values > ALL_FILES * MOST_VALUES:
            limits = f"{ALL_FILES * MOST_BYTES // 2**20} MiB or {ALL_FILES * MOST_VALUES:,} values"
            raise Failure(f"{name}: together, the files hold more than {limits}")


def _read(path: str) -> Iterator[tuple[str, bytes]]:
    try:
        if path == "-":
            yield "standard input", sys.stdin.buffer.read(MOST_BYTES + 1)
            return
        given = Path(path)
        files = [f for f in sorted(given.iterdir()) if f.suffix in _SUFFIXES] if given.is_dir() else [given]
        for file in files:
            with file.open("rb") as stream:
                yield str(file), stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise Failure(f"{error.filename or path}: {error.strerror}") from None


def _parse(name: str, data: bytes) -> Generator[tuple[str, object], None, int]:
    """Yields the file's documents, and returns its number of values."""
    if len(data) > MOST_BYTES:
        raise Failure(f"{name} is larger than {MOST_BYTES // 2**20} MiB")
    data = _SURROGATES.sub(lambda pair: json.loads(b'"%b"' % pair[0].lower()).encode(), data)
    loader, checker, number = _Loader(data), _Checker(data), 1
    try:
        while checker.check_document():
            if (document := loader.get_data()) is not None:
                yield f"{name}, document {number}", document
            number += 1
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = " ".join(filter(None, (error.problem, error.context)))
        if error.problem_mark and _is_tab(data, error.problem_mark):
            cause = "YAML doesn't allow a tab here; indent with spaces"
        raise Failure(f"{name}, document {number}{line}: {cause}") from None
    except yaml.reader.ReaderError as error:
        raise Failure(f"{name}, byte {error.position}: not UTF-8 text ({error.reason})") from None
    except (ValueError, LookupError) as error:  # PyYAML's way of refusing `!!int x`
        raise Failure(f"{name}, document {number}: a value can't be read: {quote(str(error))}") from None
    return checker.values


def _is_tab(data: bytes, mark: yaml.Mark) -> bool:
    line = b"".join(data.splitlines()[mark.line : mark.line + 1])
    return line[mark.column : mark.column + 1] == b"\t"


@dataclass
class _Collection:
    anchor: str | None
    starts_at: int
    is_mapping: bool
    children: int = 0
    keys: set[str] = field(default_factory=set)


class _Checker:
    """Counts a file's values before the loader sees them, because the loader has no limits."""

    def __init__(self, data: bytes) -> None:
        self._events = yaml.parse(data, _Loader)
        self.values = 0

    def check_document(self) -> bool:
        """Checks the next document. Returns False at the end of the file."""
        sizes: dict[str | None, int] = {}  # by anchor
        nesting = [_Collection(None, 0, is_mapping=False)]
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                _check_key(nesting[-1], event)
            match event:
                case yaml.ScalarEvent():
                    sizes[event.anchor] = 1 + len(event.value) // 64
                    self.values += sizes[event.anchor]
                case yaml.CollectionStartEvent():
                    sizes[event.anchor] = MOST_VALUES  # an alias inside its own anchor would expand forever
                    is_mapping = isinstance(event, yaml.MappingStartEvent)
                    nesting.append(_Collection(event.anchor, self.values, is_mapping))
                    self.values += 1
                case yaml.CollectionEndEvent():
                    ended = nesting.pop()
                    sizes[ended.anchor] = self.values - ended.starts_at
                case yaml.AliasEvent():
                    self.values += sizes.get(event.anchor, 0)
                case yaml.DocumentEndEvent():
                    return True
            if self.values > MOST_VALUES:
                raise _refusal(f"more than {MOST_VALUES:,} values, with aliases expanded", event)
            if len(nesting) > DEEPEST + 1:
                raise _refusal(f"nested more than {DEEPEST} deep", event)
        return False


def _check_key(parent: _Collection, event: yaml.NodeEvent) -> None:
    """Refuses a repeated key. PyYAML keeps only the last, so a missing `---` would drop a whole pod."""
    parent.children += 1
    if parent.is_mapping and parent.children % 2 and isinstance(event, yaml.ScalarEvent):
        if event.value in parent.keys and event.value != "<<":
            hint = "; is a --- missing?" * (event.value in ("apiVersion", "kind"))
            raise _refusal(f"the key {quote(event.value)} comes twice{hint}", event)
        parent.keys.add(event.value)


def _refusal(problem: str, event: yaml.Event) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=cast(yaml.Mark, event.start_mark))
