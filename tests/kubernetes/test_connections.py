"""TLS, proxies and the pool. The lab has one certificate, so others come from a small server."""

import json
import select
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from socketserver import BaseRequestHandler, ThreadingTCPServer
from types import SimpleNamespace

import pytest

from offerkit import InputError
from offerkit_kubernetes.api import ApiError
from tests.kubernetes.access import Plugin, admin_token, api_for, cluster_of

NO_IDENTIFIERS = ("subjectKeyIdentifier=none", "authorityKeyIdentifier=none")


@contextmanager
def serving(server):
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def relay(near, far):
    while data := (ready := select.select([near, far], [], [])[0][0]).recv(65536):
        (far if ready is near else near).sendall(data)


def issue(folder, name, *extensions, by=None):
    """A certificate as older clusters have them, without key identifiers."""
    command = "openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    command += f" -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt"
    command += f" -CA {by}.crt -CAkey {by}.key" if by else ""
    command += "".join(f" -addext {each}" for each in (*extensions, *NO_IDENTIFIERS))
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


@pytest.fixture
def old_cluster(tmp_path, monkeypatch):
    """It answers with the subject of the client's certificate."""
    monkeypatch.setattr("urllib3.util.ssl_.sys", SimpleNamespace(version_info=(3, 13)))
    for name in ("ca", "other"):
        issue(tmp_path, name, "basicConstraints=critical,CA:TRUE")
    issue(tmp_path, "server", "subjectAltName=IP:127.0.0.1,DNS:kubernetes", by="ca")
    issue(tmp_path, "client", "extendedKeyUsage=clientAuth", by="ca")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            subject = (self.connection.getpeercert() or {}).get("subject", ())
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(dict(part[0] for part in subject)).encode())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    context.load_verify_locations(tmp_path / "ca.crt")
    context.verify_mode = ssl.CERT_OPTIONAL
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with serving(server) as port:
        yield {"server": f"https://127.0.0.1:{port}", "certificate-authority": "ca.crt"}


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"tls-server-name": "kubernetes"},
        {"certificate-authority": "other.crt", "insecure-skip-tls-verify": True},
    ],
)
def test_certificates_without_key_identifiers_are_accepted(old_cluster, tmp_path, change):
    assert api_for(tmp_path, old_cluster | change, {}).call("GET", "/") == {}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"certificate-authority": "other.crt"}, "self-signed certificate in certificate chain"),
        ({"tls-server-name": "elsewhere"}, "Hostname mismatch"),
    ],
)
def test_a_wrong_chain_or_name_is_refused_until_it_is_mended(old_cluster, tmp_path, change, cause):
    api = api_for(tmp_path, old_cluster | change, {})
    api_for(tmp_path, old_cluster, {})  # Rewrites the file.
    with pytest.raises(ApiError, match=cause):
        api.call("GET", "/")
    assert api.call("GET", "/") == {}


def test_a_client_certificate_comes_from_files_or_from_a_plugin(old_cluster, tmp_path):
    plugin = Plugin(tmp_path)
    plugin.gives(
        clientCertificateData=(tmp_path / "client.crt").read_text(),
        clientKeyData=(tmp_path / "client.key").read_text(),
    )
    for user in ({"client-certificate": "client.crt", "client-key": "client.key"}, plugin.user):
        assert api_for(tmp_path, old_cluster, user).call("GET", "/") == {"commonName": "client"}


def test_a_proxy_that_cannot_be_used_is_an_error_in_the_kubeconfig(tmp_path):
    cluster = {"server": "https://localhost:1", "proxy-url": "gopher://me:hunter2@127.0.0.1:1"}
    with pytest.raises(InputError, match="ProxySchemeUnknown") as error:
        api_for(tmp_path, cluster, {})
    assert "hunter2" not in str(error.value)


@pytest.fixture
def no_bypass(monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_http_proxy_gives_a_tunnel(old_cluster, tmp_path, no_bypass, scheme):
    asked, port = [], int(old_cluster["server"].rpartition(":")[2])

    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            with socket.create_connection(("127.0.0.1", port)) as far:
                relay(self.connection, far)

    proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    if scheme == "https":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
    with serving(proxy) as own:
        api = api_for(tmp_path, old_cluster | {"proxy-url": f"{scheme}://127.0.0.1:{own}"}, {})
        assert list(chain(*api.stream("/", 30).batches())) == [b"{}"]
    assert asked == [f"127.0.0.1:{port}"]


def test_without_tls_a_proxy_gets_the_whole_url_with_the_servers_own_path(tmp_path, no_bypass):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({self.headers["Host"]: self.path}).encode())

    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Proxy)) as port:
        host = f"localhost:{port}"
        cluster = {"server": f"http://{host}/k8s/c-1", "proxy-url": f"http://127.0.0.1:{port}"}
        answer = api_for(tmp_path, cluster, {}).call("GET", "/api")
    assert answer == {host: f"http://{host}/k8s/c-1/api"}


@pytest.mark.kubernetes
def test_a_socks5_proxy_carries_requests_and_resolves_the_name(kube, tmp_path, no_bypass):
    asked = []

    class Relay(BaseRequestHandler):
        """Whatever it is asked for, it leads to the lab."""

        def handle(self):
            near = self.request
            near.recv(256)
            near.sendall(b"\5\0")
            asked.append(near.recv(256)[3:-2])
            near.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", kube.lab.port)) as far:
                relay(near, far)

    with serving(ThreadingTCPServer(("127.0.0.1", 0), Relay)) as port:
        cluster = cluster_of(kube) | {
            "server": f"https://localhost:{kube.lab.port}",
            "tls-server-name": "127.0.0.1",
            "proxy-url": f"socks5://127.0.0.1:{port}",
        }
        api = api_for(tmp_path, cluster, {"token": admin_token(kube)})
        assert api.call("GET", "/api/v1/namespaces/default")["kind"] == "Namespace"
    assert asked == [b"\3\x09localhost"]


@pytest.mark.kubernetes
def test_the_pool_keeps_the_connections_of_every_watch_and_writer(kube, tmp_path, caplog):
    api = api_for(tmp_path, cluster_of(kube), {"token": admin_token(kube)})
    for response in [api.stream("/api/v1/namespaces", 30) for _ in range(40)]:
        response.read()
    assert "Connection pool is full" not in caplog.text
