"""What stands between a server and the lab's API: a relay of its writes, and an audit of claims."""

import json
import ssl
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx
import yaml

from tests.kubernetes.access import write_kubeconfig
from tests.kubernetes.devices import results_of
from tests.labs.kubernetes.lab import Kube

_UNITS = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


class Write(NamedTuple):
    method: str
    kind: str  # With its subresource, as in `pods/binding`.
    name: str
    body: dict

    def __str__(self):
        return f"{self.method} {self.kind}"


def _as_write(method, url, content):
    """Only those that change claims, or make, bind or delete pods."""
    steps = url.partition("?")[0].partition("/namespaces/")[2].split("/")[1:]
    if method == "GET" or "dryRun" in url or steps[0] not in ("pods", "resourceclaims"):
        return None
    body = json.loads(content)
    if "conditions" in body.get("status", ()):
        return None
    name = steps[1] if steps[1:] else body["metadata"]["name"]
    return Write(method, "/".join([steps[0], *steps[2:]]), name, body)


class Relay:
    """Passes writes on one at a time, and keeps those that the API server has accepted.

    `before(write)` may change it, or return a status to answer with in place of the API server, and
    `after(write)` one to answer with although the write has been applied. `holds(path)` says
    whether to keep a watch's news back for now.
    """

    def __init__(self, kube):
        self.era, self._writes = 0, []
        self.before = self.after = lambda write: None
        self.holds = lambda path: False
        self.reads = []
        self._lock = threading.RLock()
        self._http = httpx.Client(
            base_url=kube.http.base_url,
            verify=ssl.create_default_context(cafile=kube.lab.folder / "run/tls.crt"),
            trust_env=False,
            timeout=120,
            limits=httpx.Limits(max_connections=None),  # A killed server's watches linger.
        )

    @property
    def writes(self):
        """It waits for one in progress, whose effect the caller may have seen already."""
        with self._lock:
            return self._writes

    def cut_off(self):
        """Refuses every later write on the connections that there are now."""
        with self._lock:
            self.era += 1

    def pass_on(self, handler):
        content = handler.rfile.read(length := int(handler.headers.get("Content-Length", 0)))
        if len(content) < length:
            raise ConnectionAbortedError
        if handler.command == "GET":
            self.reads.append(handler.path)
        headers = {key: handler.headers[key] for key in ("Authorization", "Content-Type")}
        build = partial(self._http.build_request, handler.command, handler.path, headers=headers)
        if write := _as_write(handler.command, handler.path, content):
            with self._lock:
                status, answer = self._write(write, build, handler.era)
            _answer(handler, status, [answer])
            return
        response = self._http.send(build(content=content), stream=True)
        try:
            _answer(handler, response.status_code, self._held(handler.path, response.iter_bytes()))
        finally:
            response.close()

    def _held(self, path, chunks):
        for chunk in chunks:
            while "watch=true" in path and self.holds(path):
                time.sleep(0.01)
            yield chunk

    def _write(self, write, build, era):
        if not (status := 503 if era < self.era else self.before(write)):
            response = self._http.send(build(json=write.body))
            if response.is_success:
                self.writes.append(write)
            if not (response.is_success and (status := self.after(write))):
                return response.status_code, response.content
        return status, json.dumps({"message": f"the relay says {status}"}).encode()


def _answer(handler, status, chunks):
    handler.send_response(status)
    handler.send_header("Transfer-Encoding", "chunked")
    handler.end_headers()
    for chunk in filter(None, chunks):
        handler.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
    handler.wfile.write(b"0\r\n\r\n")


@contextmanager
def relaying(kube, folder):
    """Its `kubeconfig` has the shipped service account."""
    relay = Relay(kube)

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def handle(self):
            self.era = relay.era
            with suppress(OSError, httpx.HTTPError):  # The server has been killed.
                super().handle()

        def log_message(self, *arguments):
            pass

    for method in ("GET", "POST", "PUT", "PATCH", "DELETE"):
        setattr(Handler, f"do_{method}", lambda handler: relay.pass_on(handler))

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        user = yaml.safe_load(kube.lab.shipped.read_text())["users"][0]["user"]
        cluster = {"server": f"http://127.0.0.1:{server.server_address[1]}"}
        relay.kubeconfig = write_kubeconfig(folder, cluster, user)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield relay
        finally:
            relay.holds = lambda path: False
            server.shutdown()


def _bytes(text):
    return int(text[:-2]) * _UNITS[text[-2:]] if text[-2:] in _UNITS else int(text)


def overdrawn(claims, memory="80Gi"):
    """The GPUs of which these claims have more than all."""
    taken = Counter()
    for result in (result for claim in claims for result in results_of(claim)):
        share = result.get("consumedCapacity", {}).get("memory", memory)
        taken[result["pool"], result["device"]] += _bytes(share)
    return [device for device, amount in taken.items() if amount > _bytes(memory)]


@contextmanager
def audit(kube):
    """Afterwards, replays each change to any claim. At none may a GPU have been given twice."""
    listed = kube.call("GET", "resourceclaims")
    claims = {each["metadata"]["name"]: each for each in listed["items"]}
    query = {"watch": "true", "resourceVersion": listed["metadata"]["resourceVersion"]}
    path, events = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims", []

    def follow():
        with Kube(kube.lab).http.stream("GET", path, params=query, timeout=None) as response:
            for event in map(json.loads, response.iter_lines()):
                events.append(event)
                if event["object"]["metadata"].get("name") == "end-of-audit":
                    return

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        kube.create("resourceclaims", {"metadata": {"name": "end-of-audit"}, "spec": {}})
        thread.join(30)
        kube.delete("resourceclaims", "end-of-audit")
    assert events[-1]["object"]["metadata"]["name"] == "end-of-audit"
    for event in events:
        name = event["object"]["metadata"]["name"]
        claims[name] = {} if event["type"] == "DELETED" else event["object"]
        assert not overdrawn(claims.values()), f"given twice when {name} changed"
