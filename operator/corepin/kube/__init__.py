"""The Kubernetes API: watching through kopf, and publishing objects and Events."""

import sys

# The library's package imports its whole synchronous half, which costs 7 MiB and is not used here.
sys.set_lazy_imports_filter(lambda importer, *_: importer == "kubernetes")
sys.set_lazy_imports("all")
try:
    import kubernetes  # noqa: F401
finally:
    sys.set_lazy_imports("normal")
    sys.set_lazy_imports_filter(None)
