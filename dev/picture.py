"""Runs the demo on a terminal, and saves what `top` and `advise` print there as docs/top.svg."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from io import StringIO

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from dev import PROJECT

COLUMNS = 110
# rich's own template loads a font from the internet.
SVG = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-size: {char_height}px; font-family: "DejaVu Sans Mono", Menlo, monospace }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def _demo() -> str:
    ours, theirs = pty.openpty()
    env = os.environ | {"COLUMNS": str(COLUMNS), "TERM": "xterm", "NO_COLOR": ""}
    chunks = []
    with subprocess.Popen([sys.executable, "-m", "dev.demo"], cwd=PROJECT, env=env, stdout=theirs):
        os.close(theirs)
        with suppress(OSError):  # This is how a terminal ends.
            while chunk := os.read(ours, 65536):
                chunks.append(chunk)
    return b"".join(chunks).decode().replace("\r\n", "\n")


if __name__ == "__main__":
    shown = Text.from_ansi(_demo())
    console = Console(record=True, width=COLUMNS, file=StringIO())
    console.print(
        shown[shown.plain.index("$ kubectl corepin top") : shown.plain.index("\n\nTo keep the cluster")]
    )
    console.save_svg(str(PROJECT / "docs/top.svg"), title="", theme=MONOKAI, code_format=SVG, unique_id="top")
