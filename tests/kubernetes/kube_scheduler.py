"""Asks the real kube-scheduler about each waiting pod, and lets it change nothing.

It passes an extender the nodes that are left after its own filters, and then those on which
evicting would make room. The extender turns them all down.
"""

import json
import subprocess
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.labs.kubernetes.lab import PROGRAMS
from tests.support.waiting import eventually


class Answers:
    """Sets of nodes, by the pod's name."""

    def __init__(self):
        self.feasible = defaultdict(set)
        self.candidates = defaultdict(set)  # For preemption.


@contextmanager
def kube_scheduler(lab, gates=None):
    answers = Answers()

    class Extender(BaseHTTPRequestHandler):
        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            name = call["Pod"]["metadata"]["name"]
            if self.path.endswith("/filter"):
                answers.feasible[name], reply = set(call["NodeNames"]), {"NodeNames": []}
            else:
                answers.candidates[name] = set(call["NodeNameToMetaVictims"])
                reply = {"NodeNameToMetaVictims": {}}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Extender) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}"
        verbs = {"filterVerb": "filter", "preemptVerb": "preempt"}
        extenders = [{"urlPrefix": url, "nodeCacheCapable": True, **verbs}]
        try:
            with running(lab, gates, profiles=[{"schedulerName": "offerkit"}], extenders=extenders):
                yield answers
        finally:
            server.shutdown()


@contextmanager
def running(lab, gates=None, **settings):
    """The real kube-scheduler with these keys in its configuration, and nothing to stop it.

    Its feature gates are the lab's, unless others are given.
    """
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"kubeconfig": str(lab.kubeconfig), "qps": 1000, "burst": 1000},
        **settings,
    }
    (lab.folder / "differential.json").write_text(json.dumps(config))
    flags = ["--config", lab.folder / "differential.json", "--secure-port", "0"]
    flags.append(f"--feature-gates={lab.gates if gates is None else gates}")
    process = subprocess.Popen([PROGRAMS / "bin/kube-scheduler", *flags], stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        process.kill()
        process.wait()


def await_verdicts(kube):
    """Waits until every pod without a node has been turned down."""

    def judged():
        listed = kube.list("pods", namespace=None, fieldSelector="spec.nodeName=")
        return all(item["status"].get("conditions") for item in listed)

    eventually(judged, 120)
