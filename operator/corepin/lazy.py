"""Defers the imports of other people's packages, which load far more than we use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lazy_imports(*importers: str) -> Iterator[None]:
    """In the block, these modules, or else all modules, load what they import only when they first use it."""
    mode, selection = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports("all")
    if importers and mode != "all":
        sys.set_lazy_imports_filter(lambda importer, *_: importer in importers)
    try:
        yield
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(selection)
