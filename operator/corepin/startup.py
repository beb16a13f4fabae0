"""Skips the start-up work of libraries that load far more than we use."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Pydantic finds the fields' descriptions by parsing the models' source. Only the CRDs and the docs use them.
describe_fields = ContextVar("describe_fields", default=True)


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


@contextmanager
def quick_start() -> Iterator[None]:
    """For a command, whose time is mostly imports. Models first loaded in the block have no descriptions."""
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # The search reads every package's metadata.
    with lazy_imports(), describe_fields.set(False):
        yield
