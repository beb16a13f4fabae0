"""A length of time as an option's value."""

import re

import click

_UNITS = {"": 1, "s": 1, "m": 60}
SHORTEST, LONGEST = 1, 540  # An agent forgets its counters after ten minutes without a request.


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([sm]?)", str(value))
        if not (match and SHORTEST <= (seconds := float(match[1]) * _UNITS[match[2]]) <= LONGEST):
            self.fail(f"{value!r} is not a time from {SHORTEST}s to {LONGEST // 60}m", param, ctx)
        return seconds
