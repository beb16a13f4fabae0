"""A real etcd and kube-apiserver on free loopback ports, with a small client for them."""

import json
import os
import secrets
import select
import signal
import socket
import ssl
import subprocess
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPSConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dev import PROJECT, TOOLS
from dev.waiting import until

Object = dict[str, Any]
GROUP = "/apis/corepin.dev/v1alpha1"
# This range is in qemu's private network, so a guest reaches the `kubernetes` Service without kube-proxy.
SERVICE_RANGE, SERVICE_ADDRESS = "10.0.2.96/28", "10.0.2.97"


class Refused(OSError):
    """The API server refused a request, or a client such as kubectl failed."""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class ControlPlane:
    """Owns a local cluster's processes, and the folder with their credentials, data and logs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.port, self.etcd_port = free_port(), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._write_credentials()
        self.kubeconfig = self.write_kubeconfig("admin", self.token)
        self.env = {
            **os.environ,
            "PATH": f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(folder / "cache"),
            **{f"HELM_{kind}_HOME": str(folder / "helm") for kind in ("CACHE", "CONFIG", "DATA")},
        }
        self._tls = ssl.create_default_context(cafile=folder / "ca.crt")
        self._idle_connections: list[HTTPSConnection] = []

    def _write_credentials(self) -> None:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "ca.crt")
        server = authority.issue_cert("127.0.0.1", SERVICE_ADDRESS, "kubernetes.default.svc")
        server.private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        signing_key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self.folder / "accounts.key").write_bytes(signing_key)
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")

    def write_kubeconfig(self, name: str, token: str, server: str = "") -> Path:
        authority = b64encode((self.folder / "ca.crt").read_bytes()).decode()
        cluster = {"server": server or self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": name}}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path

    def spawn(self, name: str, *command: str | Path, **env: str) -> subprocess.Popen[bytes]:
        """Starts a program that logs to NAME.log and is stopped with the cluster."""
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                command, env=self.env | env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self.processes[name]

    def stop(self, name: str, how: signal.Signals = signal.SIGKILL) -> None:
        if process := self.processes.pop(name, None):
            process.send_signal(how)
            process.wait()

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def start_etcd(self) -> None:
        url = f"http://127.0.0.1:{self.etcd_port}"
        self.spawn(
            "etcd",
            "etcd",
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            "--listen-peer-urls=http://127.0.0.1:0",
            "--unsafe-no-fsync",
        )

    def start_api_server(self, *flags: str) -> None:
        self.spawn(
            "kube-apiserver",
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self.etcd_port}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            f"--tls-cert-file={self.folder}/server.pem",
            f"--tls-private-key-file={self.folder}/server.pem",
            f"--token-auth-file={self.folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.folder}/accounts.key",
            f"--service-account-signing-key-file={self.folder}/accounts.key",
            "--kubelet-preferred-address-types=Hostname",
            # Without a controller manager, nothing would lift the not-ready taint from a Node.
            "--disable-admission-plugins=TaintNodesByCondition",
            *flags,
        )
        until(lambda: self.text("/readyz") == "ok", "the API server", timeout=180, poll=0.1)

    def make_namespace(self, name: str) -> None:
        """Creates a namespace and its default ServiceAccount, as the controller manager would."""
        with suppress(Refused):  # The namespace may already exist.
            self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})

    def start_controller_manager(self) -> None:
        self.spawn(
            "kube-controller-manager",
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            f"--service-account-private-key-file={self.folder}/accounts.key",
            f"--root-ca-file={self.folder}/ca.crt",
            "--node-monitor-grace-period=30m",
            f"--flex-volume-plugin-dir={self.folder}/flex",
        )

    def install_crds(self) -> None:
        self.kubectl("apply", "-f", PROJECT / "crds")
        until(lambda: self.get(f"{GROUP}/nodetopologies") and self.get(f"{GROUP}/cpupolicies"), "the CRDs")

    def text(self, path: str, method: str = "GET", body: object = None, token: str = "") -> str:
        """Sends a request. The body of a PATCH is a merge patch, or a JSON patch if it is a list."""
        patch = "json-patch+" if isinstance(body, list) else "merge-patch+"
        kind = f"application/{patch if method == 'PATCH' else ''}json"
        headers = {"Authorization": f"Bearer {token or self.token}", "Content-Type": kind}
        connection = self._take_connection()
        try:
            connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
            response = connection.getresponse()
            text = response.read().decode()
        except BaseException:
            connection.close()
            raise
        self._idle_connections.append(connection)
        if response.status >= 300:
            raise Refused(f"{method} {path}: {response.status} {text}")
        return text

    def _take_connection(self) -> HTTPSConnection:
        """Reuses a connection, because a TLS handshake costs more than most requests."""
        try:
            connection = self._idle_connections.pop()
        except IndexError:
            return HTTPSConnection("127.0.0.1", self.port, timeout=60, context=self._tls)
        if connection.sock:
            poller = select.poll()
            poller.register(connection.sock, select.POLLIN)
            if poller.poll(0):  # The server has closed it. After close(), the next request reconnects.
                connection.close()
        return connection

    def close(self) -> None:
        for name in reversed(list(self.processes)):
            self.stop(name)
        for connection in self._idle_connections:
            connection.close()

    def call(self, method: str, path: str, body: object = None, token: str = "") -> Object:
        return dict(json.loads(self.text(path, method, body, token)))

    def get(self, path: str) -> Object:
        return self.call("GET", path)

    @contextmanager
    def watch(self, path: str) -> Iterator[Iterator[Object]]:
        """Yields the objects of a collection as they are now, and then each time that one changes."""
        with closing(HTTPSConnection("127.0.0.1", self.port, timeout=60, context=self._tls)) as connection:
            headers = {"Authorization": f"Bearer {self.token}"}
            connection.request("GET", f"{path}?watch=1&resourceVersion=0", headers=headers)
            yield (json.loads(line)["object"] for line in connection.getresponse())

    def run(self, *command: str | Path, stdin: str | None = None) -> str:
        result = subprocess.run(command, input=stdin, env=self.env, capture_output=True, text=True)
        if result.returncode:
            raise Refused(f"{' '.join(map(str, command))}: {result.stderr.strip()}")
        return result.stdout

    def kubectl(self, *arguments: str | Path, stdin: str | None = None) -> str:
        return self.run("kubectl", *arguments, stdin=stdin)

    def helm(self, *arguments: str | Path) -> str:
        return self.run("helm", *arguments)


@contextmanager
def control_plane(api_server_flags: Sequence[str] = (), crds: bool = True) -> Iterator[ControlPlane]:
    with TemporaryDirectory(prefix="corepin-") as folder:
        cluster = ControlPlane(Path(folder))
        try:
            cluster.start_etcd()
            cluster.start_api_server(*api_server_flags)
            for namespace in ("default", "kube-system"):
                cluster.make_namespace(namespace)
            if crds:
                cluster.install_crds()
            yield cluster
        finally:
            cluster.close()
