"""Answers that the lab's API server cannot be made to give on demand, from a small server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from offerkit import InputError
from offerkit_kubernetes.api import Api, ApiError
from offerkit_kubernetes.lease import Lease
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.watch import Kind, Watch
from tests.support.probe import MemoryStore


@pytest.fixture
def scripted(tmp_path):
    """Gives an `Api` whose server sends `answers` in turn, and the paths that it was asked for."""
    answers, paths = [], []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answers.pop(0)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = answer  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        cluster = {"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}
        context = {"name": "c", "context": {"cluster": "c", "namespace": "team"}}
        path = tmp_path / "kubeconfig"
        path.write_text(
            json.dumps(
                {"current-context": "c", "clusters": [cluster], "contexts": [context], "users": []}
            )
        )
        yield Api(KubernetesSettings(kubeconfig=str(path))), answers, paths
        server.shutdown()


def test_a_write_waits_as_long_as_a_429_says(scripted, monkeypatch):
    api, answers, _ = scripted
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    answers += [
        (429, {"Retry-After": "7"}, b"{}"),
        (429, {}, b"slow down"),
        (201, {}, b'{"ok": 1}'),
    ]
    assert (api.call("POST", "/x", {}), slept, api.namespace) == ({"ok": 1}, [7, 1], "team")


def test_an_impatient_call_gets_the_first_429(scripted):
    api, answers, paths = scripted
    answers += [(429, {"Retry-After": "0"}, b'{"message": "budget"}'), (201, {}, b"{}")]
    with pytest.raises(ApiError, match="budget") as error:
        api.call("POST", "/x", {}, patient=False)
    assert (error.value.status, paths) == (429, ["/x"])


def test_a_dropped_watch_resumes_from_its_last_version_and_a_410_lists_again(scripted):
    api, answers, paths = scripted

    def listed(version):
        return (
            200,
            {},
            json.dumps({"items": [], "metadata": {"resourceVersion": version}}).encode(),
        )

    def line(kind, raw):
        return json.dumps({"type": kind, "object": raw}).encode() + b"\n"

    added = line("ADDED", {"metadata": {"name": "a", "resourceVersion": "2"}})
    cut_short = (200, {"Transfer-Encoding": "chunked"}, b"%x\r\n%s\r\n9\r\n{" % (len(added), added))
    answers += [listed("1"), cut_short, (200, {}, line("ERROR", {"code": 410})), listed("9")]
    stopping, fresh, applied = threading.Event(), [], []

    def on_state(trouble):
        fresh.append(trouble is None)
        if not answers:
            stopping.set()

    Watch(
        api, Kind("/k", bool, lambda *change: applied.append(change), None), stopping, on_state
    ).run()
    assert "resourceVersion=2" in paths[2]
    assert applied == [({}, True), ({"a": True}, False), ({}, True)]
    assert fresh == [True, False, False, True]


def says(body, status=200):
    return status, {}, json.dumps(body).encode() + b"\n"


def listing(*names):
    items = [{"metadata": {"name": name}} for name in names]
    return says({"items": items, "metadata": {"resourceVersion": "1"}})


def follow(api, answers, **fields):
    """Until the answers run out. Gives what was applied, and the troubles that were told."""
    stopping, applied, troubles = threading.Event(), [], []

    def on_state(trouble):
        troubles.extend(filter(None, [trouble]))
        if not answers:
            stopping.set()

    kind = Kind("/k", bool, lambda digests, complete: applied.append(digests), None, **fields)
    Watch(api, kind, stopping, on_state).run()
    return applied, troubles


def test_events_that_come_together_are_applied_together_and_no_state_is_skipped(scripted):
    api, answers, paths = scripted
    changes = [("ADDED", "a"), ("ADDED", "b"), ("MODIFIED", "a"), ("DELETED", "c"), ("ADDED", "d")]
    lines = b"".join(
        says({"type": kind, "object": {"metadata": {"name": name, "resourceVersion": str(n)}}})[2]
        for n, (kind, name) in enumerate(changes, 2)
    )
    answers += [listing(), (200, {}, lines), says({}, 500)]
    applied, _ = follow(api, answers)
    assert applied[1:] == [{"a": True, "b": True}, {"a": True, "c": True}, {"c": None, "d": True}]
    assert "resourceVersion=6" in paths[2]


def test_a_list_is_applied_only_when_each_of_its_pages_has_come(scripted):
    api, answers, paths = scripted
    first = says({"items": [{"metadata": {"name": "a"}}], "metadata": {"continue": "more"}})
    answers += [first, says({}, 410), first, listing("b")]
    assert follow(api, answers) == ([{"a": True, "b": True}], ["/k: HTTP 410"])
    assert ["continue=more" in path for path in paths] == [False, True, False, True]


@pytest.mark.parametrize("framing", [{"Content-Length": "9"}, {"Transfer-Encoding": "chunked"}])
def test_an_answer_that_is_cut_short_or_garbled_leaves_a_write_in_doubt(scripted, framing):
    api, answers, _ = scripted
    answers.append((201, framing, b"{}"))
    with pytest.raises(ApiError, match="no answer from the API server") as error:
        api.call("POST", "/x", {})
    assert error.value.in_doubt


def test_the_version_of_an_idle_kind_ages_out_without_a_disconnection(scripted):
    api, answers, _ = scripted
    gone = says({"type": "ERROR", "object": {"code": 410}})
    answers += [listing("a"), (200, {}, b""), gone, listing("a")]
    assert follow(api, answers) == ([{"a": True}] * 2, [])


def test_a_403_from_just_before_the_roles_were_read_wipes_nothing(scripted):
    api, answers, paths = scripted
    answers += [listing("a"), says({}, 403), listing(), (200, {}, b""), (200, {}, b"")]
    assert follow(api, answers, optional=True) == ([{"a": True}], ["/k: HTTP 403"])
    assert paths[2] == "/api/v1/namespaces?limit=1"


def test_a_429_for_the_lease_is_trouble_only_while_it_is_not_held(scripted):
    api, answers, _ = scripted
    busy = (429, {"Retry-After": "60"}, b"{}")
    answers += [busy, says({}, 404), says({}), says({"spec": {}}), busy]
    states = []
    stopping = SimpleNamespace(is_set=lambda: not answers, wait=lambda seconds: None)
    Lease(api, KubernetesSettings(), MemoryStore()).run(stopping, states.append)
    assert states == ["the lease: HTTP 429", None]


def test_a_broken_kubeconfig_is_named_and_not_quoted(tmp_path):
    (tmp_path / "k").write_text("users: [{token: hunter2")
    with pytest.raises(InputError, match="cannot load the kubeconfig") as error:
        Api(KubernetesSettings(kubeconfig=str(tmp_path / "k")))
    assert "hunter2" not in str(error.value)
