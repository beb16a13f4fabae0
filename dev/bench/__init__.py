"""The benchmarks. Each public module here has a `run()` that yields rows of the table."""

from typing import NamedTuple


class Row(NamedTuple):
    what: str
    measured: str
    target: str = ""
