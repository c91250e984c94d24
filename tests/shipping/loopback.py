"""An admission webhook that fits the chart's pods to a lab without a pod network.

Each pod goes on the real node's own network, and listens on loopback at a port of its own.
Its probes follow, since they name the port.
"""

import base64
import itertools
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.labs.kubernetes.lab import pod
from tests.support.waiting import eventually


def _moved(spec, port, api_port):
    [main] = spec["containers"]
    main["ports"][0]["containerPort"] = port
    main["args"] = [
        each.replace("0.0.0.0", "127.0.0.1").replace(":9080", f":{port}") for each in main["args"]
    ]
    scheme = main["readinessProbe"]["httpGet"]["scheme"].lower()
    variables = {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(api_port),
        # These two are for the commands that a test runs in the pod.
        "OFFERKIT_SERVER": f"{scheme}://127.0.0.1:{port}",
        "SSL_CERT_FILE": "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt",
    }
    main["env"] += [{"name": name, "value": value} for name, value in variables.items()]
    return spec | {"hostNetwork": True}


def _base64(text):
    return base64.b64encode(text.encode()).decode()


def _register(kube, port):
    certificate = (kube.lab.folder / "run/tls.crt").read_text()
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    hook = {
        "name": "loopback.offerkit.test",
        "clientConfig": {"url": f"https://127.0.0.1:{port}", "caBundle": _base64(certificate)},
        "rules": [pods | {"operations": ["CREATE"]}],
        "objectSelector": {
            "matchExpressions": [{"key": "pod-template-hash", "operator": "Exists"}]
        },
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
    body = {"metadata": {"name": "loopback"}, "webhooks": [hook]}
    kube.http.post(path, json=body).raise_for_status()


@contextmanager
def servers_on_loopback(kube):
    ports, asked = itertools.count(9100), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            review["response"] = {"uid": request["uid"], "allowed": True}
            if not request["dryRun"]:
                spec = _moved(request["object"]["spec"], next(ports), kube.lab.port)
                patch = json.dumps([{"op": "replace", "path": "/spec", "value": spec}])
                review["response"] |= {"patchType": "JSONPatch", "patch": _base64(patch)}
            asked.set()
            body = json.dumps(review).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def is_in_force():
        trial = pod("trial", labels={"pod-template-hash": "none"})
        kube.call("POST", "pods", body=trial, dryRun="All")
        return asked.is_set()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(kube.lab.folder / "run/tls.crt", kube.lab.folder / "run/tls.key")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        try:
            _register(kube, server.server_address[1])
            eventually(is_in_force)
            yield
        finally:
            server.shutdown()
