"""Two real servers on one database and the lab's cluster."""

import signal

import pytest

from tests.kubernetes.support import all_bound, bound, nodes_of, waits
from tests.labs.kubernetes.lab import node, pod
from tests.support.installation import follows
from tests.support.waiting import eventually

pytestmark = [pytest.mark.kubernetes, pytest.mark.postgres]

GANG = {"offerkit/gang": "g", "offerkit/gang-min": "2"}


@pytest.fixture
def make_server(installation):
    def make(kubeconfig):
        flags = ("--backend", "kubernetes", "--kubeconfig", kubeconfig)
        # With one writer, the rest of a step's launches wait in the process.
        return installation.server(*flags, lease=5, kubernetes={"writers": 1})

    return make


def test_a_leader_that_freezes_amid_a_gang_sends_no_more_of_it_on_waking(
    kube, hollow, relay, make_server
):
    def freeze(write):
        if str(write) == "POST pods":
            old.process.send_signal(signal.SIGSTOP)

    def waiting_since(server):
        runs = server.get("/v1/applications")["applications"]
        [run] = (run for run in runs if run["name"] == "big")
        return run["id"], run["submitted"]

    kube.create("nodes", node("n", cpu=8))
    old = make_server(relay.kubeconfig).start()
    new = make_server(kube.lab.shipped).start(ready=False)
    kube.create("pods", pod("big", cpu=9), *(pod(f"pair-{n}", annotations=GANG) for n in "01"))
    all_bound(kube, "pair", 2)
    waits(kube, "big")
    since = waiting_since(old)
    eventually(lambda: new.http.get("/readyz?standby=true").is_success)
    pair = {name: kube.get("pods", name)["metadata"]["uid"] for name in ("pair-0", "pair-1")}

    kube.patch("nodes", "n", {"spec": {"unschedulable": True}})
    eventually(lambda: not old.get("/v1/nodes")["nodes"][-1]["schedulable"])
    old.submit("gang", cpu=1, count=4, min=4, retries=0)
    relay.before = freeze
    kube.patch("nodes", "n", {"spec": {"unschedulable": False}})
    try:
        eventually(new.ready, 60)
        written = list(relay.writes)
        assert [str(write) for write in written].count("POST pods") == 1
        kube.create("pods", pod("meanwhile"))
        new.until("gang", *["running"] * 4)
        assert bound(kube, "meanwhile") == "n"
    finally:
        relay.before = lambda write: None
        old.process.send_signal(signal.SIGCONT)
    follows(old, new)
    eventually(lambda: old.http.get("/readyz?standby=true").is_success)
    assert relay.writes == written
    assert nodes_of(kube, "gang") == ["n"] * 4
    assert waiting_since(new) == since

    placed = kube.placements()
    assert new.stop() == 0
    eventually(old.ready)
    old.until("gang", *["running"] * 4)
    assert kube.placements() == placed
    assert pair == {name: kube.get("pods", name)["metadata"]["uid"] for name in pair}
    assert waiting_since(old) == since
    assert "Traceback" not in old.log + new.log
