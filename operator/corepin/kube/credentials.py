"""Finds the cluster and its credentials in the same way as kubectl."""

import os
from contextlib import suppress

from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from kubernetes.aio.config.kube_config import KubeConfigMerger
from yaml import YAMLError


class NoCluster(Exception):
    """No usable credentials were found."""


def usual_kubeconfig() -> str:
    return os.environ.get("KUBECONFIG") or "~/.kube/config"


async def load(kubeconfig: str | None, context: str | None) -> Configuration:
    """Tries in-cluster credentials and then KUBECONFIG, unless a kubeconfig or a context is named."""
    configuration = Configuration()
    if not (kubeconfig or context):
        with suppress(config.ConfigException):
            config.load_incluster_config(client_configuration=configuration)
            return configuration
    kubeconfig = kubeconfig or usual_kubeconfig()
    context, _ = choose_context(kubeconfig, context)
    try:
        await config.load_kube_config(kubeconfig, context, configuration, persist_config=False)
    except (config.ConfigException, OSError) as error:
        raise NoCluster(f"no cluster to talk to: {error}") from error
    return configuration


def choose_context(kubeconfig: str, wanted: str | None) -> tuple[str, str | None]:
    """Returns the context's name and namespace.

    With several files, kubectl prefers the first and the client library the last. We follow kubectl.
    """
    try:
        files = list(KubeConfigMerger(kubeconfig).config_files.values())
        if not files:
            raise NoCluster(f"no cluster to talk to: there is no kubeconfig at {kubeconfig}")
        contexts = {c["name"]: c["context"] for file in reversed(files) for c in file.get("contexts") or []}
        name = wanted or next(filter(None, (file.get("current-context") for file in files)), "")
        if name not in contexts:
            missing = f'context "{name}"' if name else "current context"
            raise NoCluster(
                f"{kubeconfig} has no {missing}; its contexts are: {', '.join(contexts) or 'none'}"
            )
        return name, contexts[name].get("namespace")
    except OSError as error:
        raise NoCluster(error) from None
    except YAMLError, ValueError, TypeError, LookupError, AttributeError:
        raise NoCluster(f"{kubeconfig} is not a kubeconfig") from None
