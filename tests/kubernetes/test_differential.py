"""offerkit and the real kube-scheduler must agree on whether each pod may go on each node.

kube-scheduler gives its answer for every node at once, through an extender: it passes the
extender the nodes that are left after its own filters, and the extender turns them all down.
"""

import json
import random
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from offerkit.core.scheduler import Core
from offerkit.model.settings import Settings
from offerkit_kubernetes.backend import KubernetesBackend
from offerkit_kubernetes.settings import KubernetesSettings
from tests.labs.kubernetes.lab import PROGRAMS, container, node, pod
from tests.support.probe import MemoryStore, Probe
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NAMESPACES = ["default", "kube-public"]
NODES = [f"n{n}" for n in range(16)]
TOPOLOGIES = ["zone", "size", "kubernetes.io/hostname"]


class Dice(random.Random):
    def some(self, chance, **makers):
        return {key: make() for key, make in makers.items() if self.random() < chance}

    def several(self, make):
        return lambda: [make() for _ in range(self.choice([1, 1, 2]))]

    def of(self, *values):
        return lambda: self.choice(values)

    def node(self, name):
        labels = self.some(0.85, zone=self.of("a", "b", "c"), size=self.of("1", "5", "big"))
        effect = self.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"])
        taints = self.of([{"key": self.choice("tu"), "value": self.choice("xy"), "effect": effect}])
        spec = self.some(0.25, taints=taints) | self.some(0.1, unschedulable=self.of(True))
        return node(
            name,
            self.choice([4, 8]),
            self.choice([0, 2, 2]),
            self.choice([2, 9, 9]),
            labels=labels,
            **spec,
        )

    def expression(self, key, values, operators=("In", "NotIn", "Exists", "DoesNotExist")):
        operator = self.choice(operators)
        listed = {
            "In": self.sample(values, 2),
            "NotIn": self.sample(values, 1),
            "Gt": ["1"],
            "Lt": ["5"],
        }
        return {"key": key, "operator": operator, "values": listed.get(operator, [])}

    def node_term(self):
        name = {
            "key": "metadata.name",
            "operator": self.choice(["In", "NotIn"]),
            "values": [self.choice(NODES)],
        }
        expression = self.of(
            self.expression("zone", "abc"), self.expression("size", "15", ["Gt", "Lt"])
        )
        return self.some(0.9, matchExpressions=self.several(expression)) | self.some(
            0.2, matchFields=self.of([name])
        )

    def selector(self):
        exact, expression = {"app": self.choice("pqrs")}, self.expression("app", "pqrs")
        return self.choices(
            [{"matchLabels": exact}, {"matchExpressions": [expression]}, {}, None], [8, 3, 1, 1]
        )[0]

    def pod_term(self):
        by_label = {"matchLabels": {"kubernetes.io/metadata.name": self.choice(NAMESPACES)}}
        scope = self.some(
            0.2, namespaces=self.of(NAMESPACES[1:]), namespaceSelector=self.of({}, by_label)
        )
        return {"topologyKey": self.choice(TOPOLOGIES), "labelSelector": self.selector(), **scope}

    def spread(self, key):
        policy = self.of("Honor", "Ignore")
        extras = self.some(
            0.3, minDomains=self.of(2, 4), nodeAffinityPolicy=policy, nodeTaintsPolicy=policy
        )
        selector = self.selector()
        keys = self.some(0.3, matchLabelKeys=self.of(["tier"])) if selector else {}
        basics = {"topologyKey": key, "maxSkew": self.choice([1, 1, 2]), "labelSelector": selector}
        return basics | extras | keys | {"whenUnsatisfiable": "DoNotSchedule"}

    def toleration(self):
        exact = {"key": self.choice("tu"), "value": self.choice("xy")}
        any_value = {
            "key": self.choice(["t", "", "node.kubernetes.io/unschedulable"]),
            "operator": "Exists",
        }
        return self.choice([exact, any_value]) | self.some(
            0.4, effect=self.of("NoSchedule", "NoExecute")
        )

    def container(self, name, **fields):
        port = {"containerPort": 80, "hostPort": self.choice([80, 31000])}
        port |= self.some(0.3, protocol=self.of("UDP"), hostIP=self.of("10.0.0.1", "10.0.0.2"))
        ports = self.some(0.25, ports=self.of([port])) if name in ("main", "i0") else {}
        limits = self.some(0.2, **{"nvidia.com/gpu": self.of("1", "2")})
        return container(self.choice([None, "500m", 1, 2]), name, limits=limits, **ports, **fields)

    def pod(self, name, chance, **spec):
        def terms():
            return {REQUIRED: self.several(self.pod_term)()}

        def inits():
            return [
                self.container(f"i{n}", **self.some(0.5, restartPolicy=self.of("Always")))
                for n in range(2)
            ]

        spec |= self.some(
            chance,
            nodeSelector=self.of({"zone": self.choice("abc")}),
            tolerations=self.several(self.toleration),
            initContainers=inits,
            topologySpreadConstraints=lambda: [
                self.spread(key) for key in self.sample(TOPOLOGIES, self.choice([1, 2]))
            ],
        )
        spec |= self.some(0.1, resources=self.of({"requests": {"cpu": "6"}}))
        spec["affinity"] = self.some(
            chance,
            nodeAffinity=lambda: {REQUIRED: {"nodeSelectorTerms": self.several(self.node_term)()}},
            podAffinity=terms,
            podAntiAffinity=terms,
        )
        labels = self.some(0.9, app=self.of(*"pqrs"), tier=self.of("1", "2"))
        return pod(name, labels=labels, containers=[self.container("main")], **spec)


@contextmanager
def kube_scheduler(lab, feasible):
    class Extender(BaseHTTPRequestHandler):
        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            feasible[call["Pod"]["metadata"]["name"]] = set(call["NodeNames"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"NodeNames": []}')

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Extender) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}"
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(lab.kubeconfig), "qps": 1000, "burst": 1000},
            "profiles": [{"schedulerName": "offerkit"}],
            "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True}],
        }
        (lab.folder / "differential.json").write_text(json.dumps(config))
        flags = ["--config", lab.folder / "differential.json", "--secure-port", "0"]
        process = subprocess.Popen(
            [PROGRAMS / "bin/kube-scheduler", *flags], stderr=subprocess.DEVNULL
        )
        try:
            yield
        finally:
            process.kill()
            process.wait()
            server.shutdown()


def offerkit_answers(kube):
    backend = KubernetesBackend(KubernetesSettings(kubeconfig=str(kube.lab.shipped)))
    events = Probe(backend, MemoryStore()).events
    backend.stop()
    core = Core(Settings(), backend.capabilities, paused=True)
    core.step(events, 0)
    inside = core._engine.wiring
    table, filters, planner = inside.cluster.table.columns, inside.filters, inside.planner
    return {
        ask.workload.name.split("/")[1]: {
            table.rows[row].name
            for row in planner.fitting(ask, filters.passing(ask), planner.view(ask)).nonzero()[0]
        }
        for ask in inside.pending.asks()
    }


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_both_schedulers_allow_the_same_nodes(kube, seed):
    dice = Dice(seed)
    kube.create("nodes", *map(dice.node, NODES))
    # The real node would change as the test runs.
    elsewhere = {item["metadata"]["name"] for item in kube.list("nodes")} - set(NODES)
    for n in range(24):
        namespace = dice.choice(NAMESPACES)
        placed = dice.pod(f"placed-{n}", 0.1, scheduler="x", nodeName=dice.choice(NODES))
        kube.create("pods", placed, namespace=namespace)
        if n % 6 == 0:
            kube.call("DELETE", "pods", f"placed-{n}", namespace=namespace, gracePeriodSeconds=600)
    pods = {f"p{n}": dice.pod(f"p{n}", 0.25) for n in range(300)}
    for namespace, part in zip(NAMESPACES, (slice(200), slice(200, None)), strict=True):
        kube.create("pods", *list(pods.values())[part], namespace=namespace)

    theirs = {name: set() for name in pods}
    with kube_scheduler(kube.lab, theirs):

        def judged():
            listed = kube.list("pods", namespace=None, fieldSelector="spec.nodeName=")
            return sum(bool(item["status"].get("conditions")) for item in listed)

        eventually(lambda: judged() == len(pods), 120)
    ours = offerkit_answers(kube)

    for name in pods:
        assert ours[name] - elsewhere == theirs[name] - elsewhere, json.dumps(pods[name])
    allowed = sum(map(len, theirs.values())) / (len(pods) * len(NODES))
    assert 0.1 < allowed < 0.9
