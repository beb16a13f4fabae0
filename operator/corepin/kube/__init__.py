"""The Kubernetes API: watching through kopf, and publishing objects and Events."""

from importlib import import_module

from corepin.startup import lazy_imports

# These packages import everything below them. We use little of that, and the rest would cost 8 MiB.
with lazy_imports("kubernetes", "kubernetes.aio", "kubernetes.client"):
    import_module("kubernetes.aio")
    import_module("kubernetes.client")
