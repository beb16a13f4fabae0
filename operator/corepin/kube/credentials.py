"""Finds the cluster and its credentials in the same way as kubectl."""

import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from kubernetes.aio.config import kube_config
from yaml import YAMLError


class NoCluster(Exception):
    """No usable credentials were found."""


class Credentials:
    """Holds what the Kubernetes client has found. The certificates and the key are read at once."""

    def __init__(self, configuration: Configuration, namespace: str | None = None) -> None:
        self._configuration, self.namespace = configuration, namespace
        self.server = str(configuration.host).rstrip("/")
        self.proxy: str | None = configuration.proxy
        self.tls_server_name: str | None = configuration.tls_server_name
        self.tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
        if configuration.cert_file:
            self.tls.load_cert_chain(configuration.cert_file, configuration.key_file)
        if not configuration.verify_ssl:
            self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE

    async def headers(self) -> dict[str, str]:
        settings = cast(Mapping[str, Any], await self._configuration.auth_settings())
        return {setting["key"]: setting["value"].strip() for setting in settings.values()}


def usual_kubeconfig() -> str:
    return os.environ.get("KUBECONFIG") or "~/.kube/config"


async def load(kubeconfig: str | None, context: str | None) -> Credentials:
    """Tries in-cluster credentials and then KUBECONFIG, unless a kubeconfig or a context is named."""
    try:
        return await _load(kubeconfig, context)
    except (config.ConfigException, OSError, ValueError) as error:
        raise NoCluster(f"no cluster to talk to: {error}") from error
    finally:
        # The library copies embedded keys to temporary files, and removes them only at a normal exit.
        # It remembers their names, so they must be removed by its own function, which is private.
        kube_config._cleanup_temp_files()


async def _load(kubeconfig: str | None, context: str | None) -> Credentials:
    configuration = Configuration()
    if not (kubeconfig or context):
        with suppress(config.ConfigException):
            config.load_incluster_config(client_configuration=configuration)
            return Credentials(configuration)
    kubeconfig = kubeconfig or usual_kubeconfig()
    try:
        merger = kube_config.KubeConfigMerger(kubeconfig)
        context, namespace = _choose_context(kubeconfig, list(merger.config_files.values()), context)
    except YAMLError, ValueError, TypeError, LookupError, AttributeError:
        raise NoCluster(f"{kubeconfig} is not a kubeconfig") from None
    # Without a base path, a relative path starts at the file that names it.
    loader = kube_config.KubeConfigLoader(merger.config, context, config_base_path=None)
    await loader.load_and_set(configuration)
    return Credentials(configuration, namespace)


def _choose_context(kubeconfig: str, files: list[Any], wanted: str | None) -> tuple[str, str | None]:
    """Returns the context's name and namespace.

    With several files, kubectl prefers the first and the client library the last. We follow kubectl.
    """
    if not files:
        raise NoCluster(f"no cluster to talk to: there is no kubeconfig at {kubeconfig}")
    contexts = {c["name"]: c["context"] for file in reversed(files) for c in file.get("contexts") or []}
    name = wanted or next(filter(None, (file.get("current-context") for file in files)), "")
    if name not in contexts:
        missing = f'context "{name}"' if name else "current context"
        raise NoCluster(f"{kubeconfig} has no {missing}; its contexts are: {', '.join(contexts) or 'none'}")
    return name, contexts[name].get("namespace")
