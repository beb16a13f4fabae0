"""The Kubernetes API: watching through kopf, and publishing objects and Events."""

import sys

# These packages import everything below them. We use little of that, and the rest would cost 8 MiB.
_PACKAGES = ("kubernetes", "kubernetes.aio", "kubernetes.client")
sys.set_lazy_imports_filter(lambda importer, *_: importer in _PACKAGES)
sys.set_lazy_imports("all")
try:
    import kubernetes.aio
    import kubernetes.client  # noqa: F401
finally:
    sys.set_lazy_imports("normal")
    sys.set_lazy_imports_filter(None)
