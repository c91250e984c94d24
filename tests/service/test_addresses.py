"""Which addresses a client calls, and with which secrets.

The stubs give answers that a real standby cannot be made to give.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

import offerkit
from offerkit.client.addresses import Address, Addresses
from offerkit.service.folder import default_folder

LEADS = (200, {"status": "ok"})


def standby(leader):
    return 503, {"message": "this server stands by", "leader": leader}


@pytest.fixture(autouse=True)
def bare(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("OFFERKIT_SERVER", "OFFERKIT_TOKEN", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)


class Stub(ThreadingHTTPServer):
    def __init__(self, answer, probe=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.probe, self.calls = answer, probe, []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        stub = self.server
        self.rfile.read(int(self.headers.get("content-length", 0)))
        stub.calls.append((self.command, self.headers.get("authorization")))
        code, body = (self.path == "/readyz" and stub.probe) or stub.answer
        self.send_response(code)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def stubs():
    made = []

    def make(*answers):
        made.append(Stub(*answers))
        return made[-1]

    yield make
    for stub in made:
        stub.shutdown()
        stub.server_close()


@pytest.mark.parametrize(
    "given",
    [
        "a:1,https://u:p,w@b/base/",
        " a:1 , https://u:p,w@b/base/ ,a:1,",
        ["http://a:1", "https://u:p,w@b/base/"],
    ],
)
def test_addresses_are_a_list_or_have_commas(given):
    first, second = Addresses(given, None).listed
    assert (str(first), str(second)) == ("http://a:1", "https://b/base")
    assert second.url.password == "p,w"


@pytest.mark.parametrize("given", ["a:1,b:port", ["a:1", 2], 9080])
def test_a_bad_address_is_bad_input(given):
    with pytest.raises(offerkit.InputError, match=r"^server: "):
        offerkit.Client(given)


@pytest.mark.parametrize(
    ("asked", "named", "followed"),
    [
        ("http://a", "http://b:1", True),
        ("http://a", "https://b", True),
        ("https://a", "https://b", True),
        ("http://localhost:1", "http://127.0.0.1:2", True),
        ("https://a", "http://b", False),
        ("http://a", "http://127.0.0.1:9080", False),
        ("http://a", "http://0.0.0.0:9080", False),
        ("http://a", "http://[::1]:9080", False),
        ("http://a", "http://u:p@b", False),
        ("http://a", "ftp://b", False),
        ("http://a", "http://b:port", False),
        ("http://a", "", False),
    ],
)
def test_which_leaders_are_followed(asked, named, followed):
    found = Addresses(asked, None).follow(Address(httpx.URL(asked)), named)
    assert (found and str(found)) == (named if followed else None)


def test_the_default_folders_token_stays_on_this_machine():
    default_folder().mkdir(parents=True)
    (default_folder() / "token").write_text("a-token-in-the-folder")
    addresses = Addresses("localhost:1,far:1", None)
    near, far = addresses.listed
    assert addresses.headers(near) == {"Authorization": "Bearer a-token-in-the-folder"}
    assert addresses.headers(far) == addresses.headers(addresses.follow(near, "http://b")) == {}


def test_a_password_goes_only_to_its_own_address(stubs):
    leader = stubs(LEADS)
    first = stubs(standby(leader.url))
    with offerkit.Client(f"http://u:p@{first.host}", "a-token-for-tests") as client:
        client.nodes()
    assert {secret for _, secret in first.calls} == {"Basic dTpw"}
    assert {secret for _, secret in leader.calls} == {"Bearer a-token-for-tests"}


def test_standbys_that_name_each_other_end_in_an_error(stubs, monkeypatch):
    monkeypatch.setattr("offerkit.client.transport._OUTLAST_TAKEOVER", 0.5)
    one = stubs(None)
    two = stubs(standby(one.url))
    one.answer = standby(two.url)
    client = offerkit.Client(f"http://u:secret@{one.host}")
    with client, pytest.raises(offerkit.UnavailableError, match="no server leads") as failure:
        client.cordon("a")
    assert "secret" not in str(failure.value)
    assert not isinstance(failure.value, offerkit.NoAnswerError)


def test_a_server_that_claims_to_lead_and_refuses_ends_in_an_error(stubs, monkeypatch):
    monkeypatch.setattr("offerkit.client.transport._OUTLAST_TAKEOVER", 0.5)
    client = offerkit.Client(stubs(standby(None), LEADS).url)
    with client, pytest.raises(offerkit.UnavailableError):
        client.cordon("a")


@pytest.mark.parametrize("answer", [(504, {"message": "in mid-commit"}), (502, "a proxy's page")])
def test_a_change_in_doubt_is_not_sent_again(stubs, answer):
    leader = stubs(answer, LEADS)
    other = stubs(standby(leader.url))
    client = offerkit.Client([other.url, leader.url])
    with client, pytest.raises(offerkit.NoAnswerError, match="whether the change was made"):
        client.submit({"name": "once"})
    assert [method for method, _ in leader.calls + other.calls].count("POST") == 1


def test_a_leader_that_is_not_ready_is_called_and_its_refusal_is_final(stubs):
    leader = stubs((503, {"message": "the server is busy"}))
    client = offerkit.Client([stubs(standby(None)).url, leader.url])
    with client, pytest.raises(offerkit.UnavailableError, match=r"^the server is busy$"):
        client.cordon("a")
    assert [method for method, _ in leader.calls] == ["GET", "POST"]
