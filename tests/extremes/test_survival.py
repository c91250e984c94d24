"""No single application or pod stops the server, or keeps it from serving everyone else."""

import json
from itertools import count, cycle, product

import pytest
from hypothesis import Phase, given, seed, settings

from tests.extremes.odd import APPLICATIONS, PODS, STATUSES
from tests.labs.kubernetes.lab import node, pod
from tests.support.commands import offerkit
from tests.support.waiting import eventually
from tests.support.world import app_document

CHECKING = {"server": {"check_invariants_every": "100ms"}, "reservations": {"delay": 0}}
PLAIN = "example.com/plain"  # Only the spare node has it, and no odd input asks for it.
SPARE = {"tolerations": [{"key": "spare", "operator": "Exists"}]}
ROOM = {"cpu": 64, "memory": "1Ei", "gpu": 8, "pods": 40} | {
    f"example.com/r{n}": 9 for n in range(256)
}
NODES = [
    {"name": "n", "count": 3, "resources": ROOM, "ports": "1-65535", "labels": {"zone": "a"}},
    {"name": "spare", "resources": {PLAIN: 1000}},
]


def examples(number):
    """They add up in one server, which is then restarted, so none can be shrunk."""
    return settings(max_examples=number, phases=[Phase.generate])


class Bystander:
    """An ordinary user, with one application that waits."""

    def __init__(self, server):
        self.server, self.numbers = server, count()
        server.submit("waits", resources={PLAIN: 1001}, **SPARE)

    def is_served(self):
        server, name = self.server, f"ordinary-{next(self.numbers)}"
        document = app_document(name, resources={PLAIN: 1}, **SPARE)
        dry = server.http.post("/v1/dry-run", json={"applications": [document]})
        assert dry.raise_for_status().json()["applications"][0]["placements"][0]["node"] == "spare"
        server.http.post("/v1/applications", json=document).raise_for_status()
        eventually(lambda: server.status(name)["executors"][0]["node"] == "spare")
        assert PLAIN in server.get("/v1/applications/waits/explain")["text"]

    def survives_a_restart(self, *to_explain):
        server = self.server
        self.sees_no_trouble()
        server.crash()
        server.start()
        self.is_served()
        for name, query in to_explain:
            assert server.get(f"/v1/applications/{name}/explain", **query)["text"]
        for run in server.get("/v1/applications", limit=1000)["applications"]:
            assert "internal error" not in json.dumps(server.status(run["name"]))
        for path in ("/v1/overview", "/v1/nodes", "/ws/v1/scheduler/node-utilizations", "/metrics"):
            server.http.get(path).raise_for_status()
        files = server.json("snapshot", server.folder / "snapshot")
        flags = [f"--{flag}={path}" for flag, path in files.items()]
        result = json.loads(offerkit("simulate", *flags, "--explain=waits", "--json").stdout)
        assert "waits" in {ask["application"] for ask in result["pending"]}
        self.sees_no_trouble()

    def sees_no_trouble(self):
        log = self.server.log
        assert self.server.http.get("/healthz").is_success, log
        assert not any(word in log for word in ("Traceback", "invariant:", "set aside")), log
        assert "Warning" not in log, log  # As numpy gives for an overflow.


@pytest.mark.parametrize("offers", ["kubernetes", "mesos"])
@pytest.mark.parametrize("policy", ["binpack", "spread", "usable-gpu"])
def test_applications(servers, tmp_path, policy, offers):
    (tmp_path / "cluster.json").write_text(json.dumps({"nodes": NODES}))
    backend = ("--backend", "fake", "--cluster", tmp_path / "cluster.json")
    chosen = {"scoring": {"policy": policy}, "fake": {"offers": offers}}
    server = servers(*backend, offers={"revive_interval": "10ms"}, **chosen, **CHECKING).start()
    bystander, accepted = Bystander(server), []

    @examples(10)
    @seed(f"{policy} {offers}")
    @given(APPLICATIONS)
    def submit(application):
        document = application | {"name": f"odd-{len(accepted)}"}
        dry = server.http.post("/v1/dry-run", content=json.dumps({"applications": [document]}))
        response = server.http.post("/v1/applications", content=json.dumps(document))
        assert (dry.status_code, response.status_code) in ((200, 201), (422, 422)), server.log
        if response.is_success:
            accepted.append(document["name"])

    submit()
    assert len(accepted) >= 3
    bystander.is_served()
    bystander.survives_a_restart(*((name, {}) for name in accepted))


@pytest.mark.kubernetes
def test_pods(kube, servers):
    spare = node("spare", taints=[{"key": "spare", "effect": "NoSchedule"}])
    spare["status"]["capacity"][PLAIN] = "1000"
    nodes = [node(name, 64, 8, memory="1Ei", labels={"zone": name}) for name in ("a", "b")]
    nodes[1]["status"]["capacity"] |= {f"example.com/r{n}": "9" for n in range(256)}
    kube.create("nodes", spare, *nodes)
    server = servers("--backend", "kubernetes", "--kubeconfig", kube.lab.shipped, **CHECKING)
    bystander, numbers, waiting = Bystander(server.start()), count(), []
    kinds = cycle(product(("offerkit", "other"), ({}, {"nodeName": "a"})))

    @examples(40)
    @seed(1)
    @given(PODS, STATUSES)
    def create(odd, status):
        name, (scheduler, place) = f"odd-{next(numbers)}", next(kinds)
        spec = odd["spec"] | place | {"schedulerName": scheduler}
        kube.create("pods", {"metadata": odd["metadata"] | {"name": name}, "spec": spec})
        if place:
            kube.patch("pods", f"{name}/status", {"status": status})
        elif scheduler == "offerkit":
            waiting.append(name)

    create()
    for name in waiting:
        eventually(lambda name=name: kube.node_of(name) or kube.condition(name))
    kube.create("pods", pod("ordinary", nodeSelector={"kubernetes.io/hostname": "spare"}, **SPARE))
    eventually(lambda: kube.node_of("ordinary"))
    bystander.is_served()
    bystander.survives_a_restart(*((name, {"namespace": "default"}) for name in waiting))
