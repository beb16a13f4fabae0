"""How the commands reach a real API server: credentials, proxies, long lists and requests at once."""

import asyncio
import json
import os
import pty
import socket
import subprocess
import sys
from base64 import b64encode
from contextlib import asynccontextmanager, suppress
from tempfile import TemporaryDirectory

import pytest
import trustme
from click.testing import CliRunner
from kubernetes.aio.config import incluster_config

from corepin.cli import main
from corepin.cli.inputs import api_client
from corepin.cli.inputs.cluster import open_cluster
from corepin.cli.terminal import Failure
from corepin.kube.client import Client, connect
from corepin.kube.credentials import load
from dev.control_plane import control_plane
from dev.standins.background import in_background
from dev.standins.proxy import faulty_proxy
from dev.waiting import until

NAMESPACES = "/api/v1/namespaces"
AUTHORITY = trustme.CA()
CAROL = AUTHORITY.issue_cert("carol", common_name="carol")
CERTIFICATE, KEY = CAROL.cert_chain_pems[0].bytes().decode(), CAROL.private_key_pem.bytes().decode()


def encoded(text):
    return b64encode(text.encode()).decode()


EMBEDDED = {"client-certificate-data": encoded(CERTIFICATE), "client-key-data": encoded(KEY)}


@pytest.fixture(scope="module")
def cluster():
    """Its own, as it accepts client certificates."""
    with AUTHORITY.cert_pem.tempfile() as file, control_plane([f"--client-ca-file={file}"], False) as running:
        yield running


@pytest.fixture
def kubeconfig(cluster, tmp_path):
    """Writes the admin's kubeconfig, with another user or with changes to the cluster's entry."""

    def write(user=None, **changes):
        config = json.loads(cluster.kubeconfig.read_text())
        config["users"][0]["user"] = user or config["users"][0]["user"]
        entry = config["clusters"][0]["cluster"] | {k.replace("_", "-"): v for k, v in changes.items()}
        config["clusters"][0]["cluster"] = {key: value for key, value in entry.items() if value}
        (tmp_path / "config").write_text(json.dumps(config))
        return str(tmp_path / "config")

    return write


def plugin(file, **status):
    version = "client.authentication.k8s.io/v1"
    file.write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
    return {"exec": {"apiVersion": version, "command": "cat", "args": [str(file)]}}


def who(kubeconfig=None):
    with open_cluster(kubeconfig) as opened:
        opened.get("/version")  # The proxy's test shows that both requests share one connection.
        review = opened.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return review["status"]["userInfo"]["username"]


def test_every_kind_of_user_gets_in(cluster, kubeconfig, tmp_path):
    for name, text in {"token": f"{cluster.token}\n", "crt": CERTIFICATE, "key": KEY}.items():
        (tmp_path / name).write_text(text)
    for user, name in (
        ({"tokenFile": "token"}, "admin"),
        (plugin(tmp_path / "a", token=cluster.token), "admin"),
        (EMBEDDED, "carol"),
        ({"client-certificate": "crt", "client-key": "key"}, "carol"),
        (plugin(tmp_path / "b", clientCertificateData=CERTIFICATE, clientKeyData=KEY), "carol"),
    ):
        assert who(kubeconfig(user)) == name


def test_a_pod_needs_no_kubeconfig(cluster, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(cluster.token)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", tmp_path / "token")
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", cluster.folder / "ca.crt")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    assert who() == "admin"


@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
def test_the_servers_certificate_is_checked_as_the_kubeconfig_says(kubeconfig):
    assert who(kubeconfig(tls_server_name="kubernetes.default.svc")) == "admin"
    assert who(kubeconfig(certificate_authority_data=None, insecure_skip_tls_verify=True)) == "admin"
    for change in ({"tls_server_name": "other"}, {"certificate_authority_data": None}):
        with pytest.raises(Failure, match=r"Cannot connect to host 127.0.0.1:.*certificate verify failed"):
            who(kubeconfig(**change))


def test_a_refused_token_is_renewed(cluster, kubeconfig, tmp_path):
    with open_cluster(kubeconfig(plugin(tmp_path / "answer", token="expired"))) as opened:
        plugin(tmp_path / "answer", token=cluster.token)
        assert opened.get(NAMESPACES, "default")["kind"] == "Namespace"
    with pytest.raises(Failure, match="401 Unauthorized"):
        who(kubeconfig({"token": "expired"}))


def test_requests_that_are_refused_together_share_one_reload(cluster, kubeconfig):
    async def refused_together():
        finish, reloads = asyncio.Event(), []

        async def reload():
            reloads.append(None)
            await finish.wait()
            return await load(str(cluster.kubeconfig), None)

        client = Client(await load(kubeconfig({"token": "expired"}), None), reload)
        calls = [asyncio.create_task(client.call("GET", NAMESPACES)) for _ in range(2)]
        await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
        finish.set()
        assert [error.status for error in await asyncio.gather(*calls, return_exceptions=True)] == [401, 401]
        assert len(reloads) == 1 and (await client.call("GET", NAMESPACES))["items"]
        await client.close()

    asyncio.run(refused_together())


@asynccontextmanager
async def tunnel(port):
    """An HTTP proxy that leads only to this port. Yields its address and the requests that it got."""

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        answers, onward = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, onward), copy(answers, writer))

    requests = []
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", requests


def test_a_proxy_comes_from_the_kubeconfig_or_the_environment(cluster, kubeconfig, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with in_background(tunnel(cluster.port)) as (address, requests):
        assert who(kubeconfig(proxy_url=f"http://me:p%40ss@{address}")) == "admin"
        assert requests[0].startswith(f"CONNECT 127.0.0.1:{cluster.port} ")
        assert f"Basic {encoded('me:p@ss')}" in requests[0] and cluster.token not in requests[0]
        monkeypatch.setenv("HTTPS_PROXY", f"http://{address}")
        assert (who(kubeconfig()), len(requests)) == ("admin", 2)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert (who(kubeconfig()), len(requests)) == ("admin", 2)


def test_a_bad_address_or_key_gets_one_line(kubeconfig):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        away = f"127.0.0.1:{closed.getsockname()[1]}"
        for changes, message in (
            ({"proxy_url": f"http://{away}"}, "Cannot connect through the proxy: [Errno 111]"),
            ({"proxy_url": f"socks5://me:secret@{away}"}, "the proxy's URL must start with http"),
            ({"user": EMBEDDED | {"client-key-data": "x"}}, "no cluster to talk to: "),
        ):
            result = CliRunner().invoke(main, ["show", "--kubeconfig", kubeconfig(**changes)])
            [line] = result.stderr.splitlines()
            assert result.exit_code == 1 and message in line and "secret" not in line


def test_no_key_stays_on_disk_while_a_command_or_an_agent_runs(kubeconfig, monkeypatch):
    """A process that is killed has no chance to remove one."""

    async def as_the_agent(path):
        async with connect(path) as client:
            assert not os.listdir(folder)
            return await client.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})

    with TemporaryDirectory() as folder:
        monkeypatch.setattr("tempfile.tempdir", folder)
        with open_cluster(kubeconfig(EMBEDDED)):
            assert not os.listdir(folder)
        assert asyncio.run(as_the_agent(kubeconfig(EMBEDDED)))["status"]["userInfo"]["username"] == "carol"


def test_requests_run_at_once_and_each_fails_alone(cluster, kubeconfig):
    names = ["default", "absent", "kube-system"] * 10
    with in_background(faulty_proxy(cluster)) as proxy, open_cluster(kubeconfig(server=proxy.url)) as opened:
        proxy.stall, proxy.refuse = NAMESPACES, {"kube-system": 503}
        answers = opened.get_each({n: f"{NAMESPACES}/{name}" for n, name in enumerate(names)}, timeout=60)
        until(lambda: len(proxy.requests) == len(names), "all requests to wait together")
        proxy.stall = "/version"
        for number, answer in answers:
            if status := {"absent": 404, "kube-system": 503}.get(names[number]):
                assert answer.status == status
            else:
                assert json.loads(answer)["metadata"]["name"] == "default"
        [(_, silence)] = opened.get_each({"slow": "/version"}, timeout=0.05)
        assert (silence.status, str(silence)) == (0, "GET /version: timed out")


def test_an_answer_that_the_server_compresses_is_read(cluster):
    path, data = f"{NAMESPACES}/default/configmaps", {"text": "é" * 200_000}
    cluster.call("POST", path, {"metadata": {"name": "long"}, "data": data})
    with open_cluster(str(cluster.kubeconfig)) as opened:
        assert opened.get(path, "long")["data"] == data


def test_a_long_list_shows_progress_only_on_a_terminal(cluster, monkeypatch, capsys):
    monkeypatch.setattr(api_client, "PAGE_SIZE", 1)
    monkeypatch.setattr(api_client, "SHORT_LIST", 1)
    monkeypatch.setenv("TERM", "xterm")
    expected = ["default", "kube-node-lease", "kube-public", "kube-system"]
    until(lambda: len(cluster.get(f"{NAMESPACES}?resourceVersion=0")["items"]) == len(expected))
    with open_cluster(str(cluster.kubeconfig)) as opened:
        for read in (opened.stream, opened.scan):
            assert [item["metadata"]["name"] for item in read(NAMESPACES)] == expected
        assert not capsys.readouterr().err
        reader, terminal = pty.openpty()
        with open(terminal, "w") as stderr, open(reader, "rb", 0) as screen, monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stderr)
            assert list(opened.names(NAMESPACES)) == expected
            shown = b""
            while not shown.endswith(b"\r\x1b[K"):
                shown += screen.read(4096)
    assert f"\rReading namespaces: 1 of {len(expected)}\x1b[K".encode() in shown


def test_a_command_loads_only_what_it_needs(kubeconfig):
    """Only a new interpreter defers the libraries' imports, so this also shows that they work that way."""
    command = [sys.executable, "-X", "importtime", "-m", "corepin", "doctor", "--kubeconfig"]
    result = subprocess.run([*command, kubeconfig(EMBEDDED)], capture_output=True, text=True)
    assert result.returncode == 0 and "you may not get pods" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "pydantic.fields" in imported
    assert not imported & {"aiohttp", "aiohttp.client", "kopf", "requests", "importlib.metadata"}
