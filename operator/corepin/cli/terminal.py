"""All terminal output goes through this module, which escapes control characters."""

import json
import os
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import click

lazy from corepin.api.crds import to_yaml

ANSWER_IS_NO = 3  # the exit code when a command worked, and something doesn't fit or is at fault


class Styled(NamedTuple):
    text: str
    colour: str | None = None
    bold: bool = False


Span = str | Styled
Line = list[Span]


class Failure(click.ClickException):
    """Ends the command with one line and exit code 1."""

    def __init__(self, cause: object) -> None:
        super().__init__(_printable(str(cause)))


def echo(lines: Iterable[Line]) -> None:
    """click drops the colours unless it writes to a terminal."""
    text = "\n".join("".join(map(_render, line)).rstrip() for line in lines)
    click.echo(text, color=False if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" else None)


def echo_object(fields: dict[str, object], form: str) -> None:
    """Prints JSON or YAML. Both formats escape control characters themselves."""
    if form == "json":
        click.echo(json.dumps(fields, indent=2))
    else:
        click.echo(to_yaml(fields), nl=False)


def width() -> int:
    return max(shutil.get_terminal_size().columns, 40)


def paragraph(text: str, lead: Span = "", indent: int = 0) -> Iterator[Line]:
    """Wraps text with a hanging indent after `lead`. Only a word longer than a line is broken."""
    margin = indent + _length(lead)
    space = max(width() - margin, 20)
    for number, part in enumerate(textwrap.wrap(_printable(text), space, break_on_hyphens=False) or [""]):
        yield [" " * margin, part] if number else [" " * indent, lead, part]


def table(rows: Sequence[Sequence[Span]], indent: int = 0) -> Iterator[Line]:
    """Aligns columns and wraps the last one. After a very long cell, the row continues on a new line."""
    columns = list(zip(*rows, strict=True))[:-1]
    longest = width() * 5 // 8
    widths = [2 + max((n for n in map(_length, column) if n <= longest), default=0) for column in columns]
    space = max(width() - indent - sum(widths), 16)
    for *cells, last in rows:
        line: Line = [" " * indent]
        for position, (cell, size) in enumerate(zip(cells, widths, strict=True), 1):
            if _length(cell) < size:
                line += [cell, " " * (size - _length(cell))]
            else:
                yield [*line, cell]
                line = [" " * (indent + sum(widths[:position]))]
        styled = _styled(last)
        for part in _fold(_printable(styled.text), space):
            yield [*line, styled._replace(text=part)]
            line = [" " * (indent + sum(widths))]


def heading(text: str, colour: str | None = None) -> Iterator[Line]:
    yield []
    yield [Styled(text, colour, bold=True)]


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def some(names: Sequence[str] | Mapping[str, object], shown: int = 4) -> str:
    more = len(names) - shown
    return ", ".join(list(names)[:shown]) + f" and {more} more" * (more > 0)


def _fold(text: str, space: int) -> list[str]:
    """A cpulist may break after a comma, but never inside a number."""
    if len(text) <= space:
        return [text]
    lines = [""]
    for word in text.replace(",", ",\n").replace(" ", " \n").split("\n"):
        if lines[-1] and len(lines[-1] + word.rstrip()) > space:
            lines.append("")
        lines[-1] += word if lines[-1] else word.lstrip()
    return [line.rstrip() for line in lines]


def _styled(span: Span) -> Styled:
    return Styled(span) if isinstance(span, str) else span


def _length(span: Span) -> int:
    return len(_printable(_styled(span).text))


def _render(span: Span) -> str:
    text, colour, bold = _styled(span)
    return click.style(_printable(text), fg=colour, bold=bold or None) if colour or bold else _printable(text)


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
