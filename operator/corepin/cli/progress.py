"""A line of progress, which appears only if standard error is a terminal."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click


@contextmanager
def progress(what: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yields a function that shows how many are done, of how many. The line is erased after the block."""
    visible, shown = sys.stderr.isatty() and os.environ.get("TERM") != "dumb", False

    def show(done: int, total: int | None) -> None:
        nonlocal shown
        if shown := visible:
            text = f"Reading {what}: {done:,}" + (f" of {total:,}" if total else "")
            click.echo(f"\r{text}\x1b[K", nl=False, err=True)

    try:
        yield show
    finally:
        if shown:
            click.echo("\r\x1b[K", nl=False, err=True)
