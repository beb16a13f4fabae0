"""Runs the named benchmarks, or all, and prints a table for each."""

import importlib
import pkgutil
import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

import dev.bench

everything = [module.name for module in pkgutil.iter_modules(dev.bench.__path__) if module.name[0] != "_"]
if unknown := set(sys.argv[1:]) - set(everything):
    sys.exit(f"no benchmark {', '.join(sorted(unknown))}; there are: {', '.join(everything)}")
for name in sys.argv[1:] or everything:
    table = Table("What", "Measured", "Target", title=name, title_justify="left")
    for row in importlib.import_module(f"dev.bench.{name}").run():
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 140).print(table)
