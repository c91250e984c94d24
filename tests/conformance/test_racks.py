"""A gang that requires a rack, on the real Mesos and Kubernetes."""

import threading

import pytest

from tests.labs.kubernetes.fixtures import move_phases
from tests.labs.kubernetes.lab import node
from tests.support.waiting import eventually

RACKS = {"a0": "a", "a1": "a", "b0": "b", "b1": "b"}


def job(seconds, **fields):
    return {"cpu": 0.1, "memory": "32Mi", "command": f"sleep {seconds}; exit 0", **fields}


@pytest.fixture
def on_kubernetes(kube):
    """The API server is real. Its nodes have no kubelet, so a thread moves the pods' phases."""
    kube.create("nodes", *(node(n, 4, 2, labels={"rack": rack}) for n, rack in RACKS.items()))
    stop, started = threading.Event(), {}

    def run():
        while not stop.wait(0.2):
            live = kube.list("pods")
            ended = ("Succeeded", "Failed")
            move_phases(kube, [pod for pod in live if pod["status"]["phase"] not in ended], started)

    thread = threading.Thread(target=run)
    thread.start()
    yield "kubernetes", "--kubeconfig", kube.lab.shipped
    stop.set()
    thread.join()


@pytest.fixture
def on_mesos(mesos):
    lab = mesos(*((n, "cpus:4;gpus:2;mem:4096", f"rack:{rack}") for n, rack in RACKS.items()))
    return "mesos", "--master", lab.address


@pytest.mark.parametrize(
    "backend",
    [
        pytest.param("on_kubernetes", marks=pytest.mark.kubernetes),
        pytest.param("on_mesos", marks=pytest.mark.mesos),
    ],
)
def test_a_gang_starts_through_its_rack_s_reservation_under_a_stream_and_across_a_crash(
    request, servers, backend
):
    """No node empties by itself, since the stream takes each GPU that frees. Rack b frees first."""
    settings = {"server": {"check_invariants_every": "100ms"}, "offers": {"max_hold": 3}}
    server = servers("--backend", *request.getfixturevalue(backend), **settings).start()
    for name, seconds in (("a0", 600), ("a1", 600), ("b0", 16), ("b1", 22)):
        where = {"node_selector": {"kubernetes.io/hostname": name}}
        server.submit(f"on-{name}", **job(seconds, gpu=1, max_runtime=seconds + 30), **where)
        server.until(f"on-{name}", "running")
    server.submit("stream", **job(3, gpu=1, count=500, max_runtime=300))
    eventually(lambda: server.states("stream").count("running") == 4)
    server.submit("gang", **job(600, gpu=2, count=2, min=2), topology={"required": "rack"})

    def held():
        listed = server.get("/v1/reservations")["reservations"]
        return sorted(each["node"] for each in listed if each["application"] == "gang")

    eventually(lambda: held() == ["b0", "b1"])
    assert (
        "rack b: room for 0 of 2 executors; reserved for gang"
        in server.run("explain", "gang").stdout
    )
    server.crash()
    server.start()
    executors = server.until("gang", "running", "running", timeout=90)
    assert [each["node"] for each in executors] == ["b0", "b1"]
    assert server.status("gang")["topology"] == {"required": "rack"}
    states = server.states("stream")
    assert states.count("pending") > 400 and states.count("finished") > 4
    assert server.http.get("/healthz").status_code == 200
    assert server.metric("offerkit_core_failures_total") == 0
