import signal
import time
from collections import Counter
from itertools import chain

import pytest
import yaml

from tests.labs.kubernetes.lab import node, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes


def bound_count(kube):
    return sum(map(bool, kube.placements().values()))


def test_an_api_server_restart_and_the_410_after_it(own_kube, scheduler):
    """offerkit is frozen meanwhile, so that only a new list can show what it missed."""
    kube = own_kube
    kube.create("nodes", node("n"), node("gone"))
    kube.create(
        "pods",
        pod("old", cpu=4, nodeName="n"),
        pod("stays", cpu=4, nodeName="gone"),
        pod("next", cpu=4),
    )
    server = scheduler(kube).start()
    eventually(lambda: kube.condition("next"))
    kube.lab.down()
    eventually(lambda: not server.ready())
    assert server.http.get("/healthz").status_code == 200
    server.submit("during", cpu=64)

    server.process.send_signal(signal.SIGSTOP)
    kube.lab.up("--keep")
    kube.delete("pods", "old")
    kube.delete("nodes", "gone")
    server.process.send_signal(signal.SIGCONT)
    assert eventually(lambda: kube.node_of("next"), 60) == "n"
    assert [entry["name"] for entry in server.get("/v1/nodes")["nodes"]] == ["n"]
    assert (server.status("old")["state"], server.status("during")["state"]) == (
        "killed",
        "pending",
    )
    assert server.ready()


def test_sigkill_in_mid_burst_binds_and_creates_everything_once(kube, scheduler):
    kube.create("nodes", *(node(f"n{n}", cpu=10) for n in range(60)))
    kube.create("pods", *(pod(f"p{n}", labels={"applicationId": "outside"}) for n in range(300)))
    server = scheduler(kube).start()
    server.submit("own", cpu=1, count=300, retries=0)
    server.crash()
    assert bound_count(kube) < 600
    server.start()
    eventually(lambda: bound_count(kube) > 350)
    server.crash()
    server.start()

    eventually(lambda: bound_count(kube) == len(kube.placements()) == 600, 60)
    for name in ("own", "outside"):
        server.until(name, *["starting"] * 300)
    assert set(Counter(kube.placements().values()).values()) == {10}
    indexes = [p["metadata"]["labels"].get("offerkit/index") for p in kube.list("pods")]
    assert len(set(filter(None, indexes))) == 300
    assert server.metric("offerkit_unknown_executors") == 0


def test_the_default_scheduler_fills_the_same_nodes(kube, server):
    kube.create("nodes", *(node(f"n{n}", cpu=10) for n in range(10)))
    other = kube.lab.scheduler()
    try:
        for n in range(60):
            kube.create("pods", pod(f"theirs-{n}", scheduler="default-scheduler"))
            eventually(lambda n=n: kube.node_of(f"theirs-{n}"))
            if n % 2:
                kube.create("pods", pod(f"ours-{n}"))
                eventually(lambda n=n: kube.node_of(f"ours-{n}"))
        server.submit("rest", cpu=1, count=15)
        server.until("rest", *["starting"] * 10, *["pending"] * 5)
        eventually(lambda: Counter(kube.placements().values()) == {f"n{n}": 10 for n in range(10)})
    finally:
        other.kill()
        other.wait()


def test_room_taken_just_before_a_launch_is_seen_and_costs_no_retry(kube, scheduler):
    """With one writer, the launches for the last node are still queued when it is taken."""
    kube.create("nodes", *(node(f"n{n}", cpu=100) for n in range(4)))
    server = scheduler(kube, kubernetes={"writers": 1}).start()
    server.submit("a", cpu=1, count=400, retries=0)
    kube.create("pods", pod("theirs", cpu=100, scheduler="x", nodeName="n3"))
    executors = server.until("a", *["starting"] * 300, *["pending"] * 100)
    assert "another scheduler took the cpu" in executors[-1]["attempts"][0]["reason"]
    assert Counter(kube.placements().values())["n3"] == 1


def test_pods_deleted_while_their_bindings_are_queued_leak_nothing(kube, scheduler):
    kube.create("nodes", node("n", cpu=100))
    kube.create("pods", *(pod(f"p{n}", labels={"applicationId": "a"}) for n in range(100)))
    server = scheduler(kube, kubernetes={"writers": 1}).start()
    kube.delete("pods")
    kube.create("pods", pod("whole", cpu=100))
    eventually(lambda: kube.node_of("whole"))
    eventually(lambda: server.metric("offerkit_live_executors") == 1)


def test_launches_that_queue_for_longer_than_lost_after_are_not_written_off(kube, relay, scheduler):
    kube.create("nodes", node("n", cpu=20))
    relay.before = lambda write: time.sleep(0.4)
    settings = {"kubernetes": {"writers": 1}, "failures": {"lost_after": "4s"}}
    server = scheduler(kube, relay.kubeconfig, **settings).start()
    server.submit("a", cpu=1, count=13)
    eventually(lambda: len(relay.writes) >= 13)
    attempts = [each["attempts"] for each in server.status("a")["executors"]]
    assert [attempt["state"] for attempt in chain(*attempts)] == ["starting"] * 13


def test_a_restart_adopts_each_pod_once_and_replaces_one_that_came_and_went(kube, scheduler):
    kube.create("nodes", node("n", cpu=8, gpu=2))
    kube.create(
        "pods", *(pod(name, gpu=1, nodeName="n", labels={"applicationId": "a"}) for name in "xy")
    )
    kube.create("pods", pod("withdrawn", cpu=99))
    server = scheduler(kube).start()
    server.submit("own", cpu=1, retries=0)
    [made] = eventually(lambda: [name for name in kube.placements() if name.startswith("own")])
    server.crash()
    for name in ("x", "withdrawn", made):
        kube.delete("pods", name)
    server.start().until("a", "lost", "starting")
    eventually(lambda: sorted(kube.placements()) == [made[:-1] + "1", "y"])
    assert server.status("withdrawn")["state"] == "killed"
    eventually(lambda: server.get("/v1/nodes")["nodes"][-1]["free"]["gpu"] == 1000)


def test_only_one_instance_acts_and_one_that_loses_the_lease_stops(kube, server, scheduler):
    second = scheduler(kube).start(ready=False)
    assert second.process.wait(30) == 1
    assert "only one instance may run" in second.log

    kube.patch(
        "leases",
        "offerkit",
        {"spec": {"holderIdentity": "usurper", "leaseDurationSeconds": 2}},
        namespace="kube-system",
    )
    assert server.process.wait(30) == 1
    assert "usurper holds the lease" in server.log
    assert second.start().ready()


def test_a_rotated_token_is_picked_up(kube, scheduler, tmp_path):
    """A token dies with its service account, which the API server notices within 10 s."""
    token_file, kubeconfig = tmp_path / "token", tmp_path / "kubeconfig"

    def use(name):
        kube.create("serviceaccounts", {"metadata": {"name": name}})
        subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
        role = {"kind": "ClusterRole", "name": "cluster-admin"}
        kube.create(
            "clusterrolebindings",
            {"metadata": {"name": name}, "subjects": [subject], "roleRef": role},
        )
        token_file.write_text(
            kube.call("POST", "serviceaccounts", f"{name}/token", {"spec": {}})["status"]["token"]
        )
        return token_file.read_text()

    old = use("before")
    config = yaml.safe_load(kube.lab.kubeconfig.read_text())
    config["users"][0]["user"] = {"tokenFile": str(token_file)}
    kubeconfig.write_text(yaml.safe_dump(config))
    server = scheduler(kube, kubeconfig).start()
    use("after")
    kube.delete("serviceaccounts", "before")
    eventually(
        lambda: kube.http.get("/api", headers={"Authorization": f"Bearer {old}"}).status_code == 401
    )
    kube.create("nodes", node("n"))
    kube.create("pods", pod("p"))
    eventually(lambda: kube.node_of("p"))
    assert old not in server.log


def test_the_pod_of_a_deleted_node_is_deleted_so_that_it_cannot_run_if_the_node_returns(
    kube, server
):
    kube.create("nodes", node("a"))
    server.submit("a", cpu=1)
    [name] = eventually(kube.placements)
    kube.delete("nodes", "a")
    eventually(lambda: "deletionTimestamp" in kube.get("pods", name)["metadata"])
    assert server.status("a")["executors"][0]["attempts"][0]["reason"] == "node lost"
