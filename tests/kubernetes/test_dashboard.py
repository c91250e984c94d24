"""The data of the dashboard, against what is done to a real Kubernetes cluster."""

import os
import signal
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from tests.kubernetes import devices
from tests.kubernetes.peers import job
from tests.kubernetes.support import bound
from tests.labs.kubernetes.hollow import hollow_kubelets
from tests.labs.kubernetes.lab import node, pod
from tests.support.dashboard import gpus, notices, page, printed, tiles
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes


def totals(server):
    overview = server.get("/v1/overview")
    return overview["running"], overview["waiting"]


def work(server, name):
    return [(w["executor"], w["state"], w["remark"]) for w in page(server, "node", name)["work"]]


def unhealthy(server):
    found = server.get("/v1/overview/applications", state="unhealthy")["applications"]
    return {each["name"]: each["counts"] for each in found}


def becomes(look, expected, timeout=30):
    try:
        eventually(lambda: look() == expected, timeout)
    except AssertionError:
        assert look() == expected


def set_ready(kube, name, status):
    conditions = [{"type": "Ready", "status": status}]
    kube.patch("nodes", f"{name}/status", {"status": {"conditions": conditions}})


@contextmanager
def frozen_api_server(kube):
    pid = int((kube.lab.folder / "run/apiserver.pid").read_text().split()[0])
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_nodes_that_are_closed_drained_and_lost_under_a_gang(kube, scheduler):
    kube.create("nodes", *(node(name, gpu=2) for name in "abcd"))
    server = scheduler(kube, failures={"lost_after": 1, "confirm_timeout": 0.5}).start()

    def places():
        executors = page(server, "application", "gang")["executors"]
        return sorted(
            (e["attempts"][0].get("node", ""), e["attempts"][0]["state"]) for e in executors
        )

    def states(name):
        return [state for state in tiles(server)[name].states if state != "tainted"]

    with hollow_kubelets(kube) as dead:
        server.submit("gang", gpu=2, count=2, min=2, retries=0, grace_period=1)
        becomes(places, [("a", "running"), ("b", "running")])

        taint = {"key": "repair", "value": "fan", "effect": "NoSchedule"}
        kube.patch("nodes", "d", {"spec": {"taints": [taint]}})
        kube.patch("nodes", "a", {"spec": {"unschedulable": True}})
        becomes(lambda: states("a"), ["closed", "cordoned"])
        cordoned, [tainted] = page(server, "node", "a"), page(server, "node", "d")["reasons"]
        assert (cordoned["state"], cordoned["open"]) == ("cordoned", False)
        assert "The cluster itself has cordoned it" in cordoned["reasons"][0]["text"]
        assert (work(server, "a"), totals(server)) == ([("w/0", "running", "")], (2, 0))
        assert tiles(server)["d"].states == ["tainted"]
        assert tainted["text"].startswith("repair=fan:NoSchedule: only work that tolerates it")

        dead.add("a")  # So that its pod is slow to go.
        kube.lab.kubectl("drain", "a", "--force", "--skip-wait-for-delete-timeout=1")
        becomes(
            lambda: work(server, "a"), [("w/0", "running", "stopping: its pod is being deleted")]
        )
        dead.clear()
        becomes(places, [("b", "running"), ("c", "running")])
        drained = page(server, "application", "gang")["executors"][0]["attempts"][1]
        assert (drained["node"], drained["state"], drained["reason"]) == (
            "a",
            "preempted",
            "drained",
        )
        becomes(lambda: gpus(server, "a"), ("0", "0", "2"))

        set_ready(kube, "a", "False")
        becomes(lambda: states("a"), ["closed", "not ready", "cordoned"])
        dead.add("b")
        set_ready(kube, "b", "Unknown")
        becomes(places, [("b", "unreachable"), ("c", "running")])
        assert (states("b"), tiles(server)["b"].ours) == (["closed", "unreachable"], [1000, 1000])
        assert [state for _, state, _ in work(server, "b")] == ["unreachable"]
        [row] = server.get("/v1/overview/applications")["applications"]
        assert (row["counts"], row["unreachable"]) == ("2 running (1 unreachable)", True)
        nodes = printed(server, "nodes")
        assert nodes["a"].startswith("not ready, cordoned ") and nodes["b"].startswith(
            "unreachable"
        )
        assert "1 unreachable b" in " ".join(server.run("status", "gang").stdout.split())

        # As Kubernetes does when its toleration runs out. Nobody is there to end it.
        kube.call("DELETE", "pods", fieldSelector="spec.nodeName=b")
        becomes(lambda: totals(server), (0, 2))
        lost = page(server, "node", "b")
        assert (lost["work"], lost["others_pods"], lost["given_up"]) == ([], [], 1)

        kube.patch("nodes", "d", {"spec": {"taints": None}})
        becomes(places, [("c", "running"), ("d", "running")])
        kube.delete("nodes", "d")
        becomes(lambda: totals(server), (0, 2))
    gone, gang = page(server, "node", "d"), page(server, "application", "gang")
    assert "d" not in tiles(server) and "is in the cluster now" in gone["missing"]
    ends = {e["attempts"][1]["node"]: e["attempts"][1]["reason"] for e in gang["executors"]}
    assert (ends["d"], gang["counts"], gang["unhealthy"]) == ("node lost", "2 pending", False)


def test_another_schedulers_gpus_claims_and_shares_and_a_frozen_api_server(kube, scheduler):
    kube.create("nodes", node("counted", gpu=4))
    devices.publish_gpus(kube, "listed", 3, shareable=True)
    kube.create("resourceclaims", devices.claim("whole"), devices.claim("share"))
    theirs = {"scheduler": "other", "nodeName": "listed"}
    users = kube.create(
        "pods",
        *(devices.claiming(name, [name], **theirs) for name in ("whole", "share")),
        pod("plain", gpu=3, scheduler="other", nodeName="counted"),
    )
    for n, (name, memory) in enumerate([("whole", "80Gi"), ("share", "20Gi")]):
        share = {"shareID": users[n]["metadata"]["uid"], "consumedCapacity": {"memory": memory}}
        result = devices.result("listed", f"gpu-{n}", **share)
        devices.allocate(kube, name, "listed", result, users=[users[n]])
    server = scheduler(kube, kubernetes={"lease_seconds": 6}).start()
    server.submit("one", gpu=1, node_selector={"kubernetes.io/hostname": "counted"})
    server.submit("half", gpu=0.5)
    becomes(lambda: gpus(server, "counted"), ("1", "3", "0"))
    becomes(lambda: gpus(server, "listed"), ("0.5", "1.25", "1.25"))
    counted, listed = tiles(server)["counted"], tiles(server)["listed"]
    assert (counted.ours, counted.others) == ([1000, 0, 0, 0], [0, 1000, 1000, 1000])
    assert (listed.ours, listed.others, listed.offered_at) == ([0, 500, 0], [1000, 250, 0], None)
    shown = page(server, "node", "listed")
    assert [(d["ours"], d["others"], d["claims"], len(d["users"])) for d in shown["devices"]] == [
        ("0%", "100%", ["default/whole"], 0),
        ("50%", "25%", ["default/share"], 1),
        ("0%", "0%", [], 0),
    ]
    assert shown["others_pods"] == ["2 pods of namespace default"]
    nodes = printed(server, "nodes")
    assert " 1/4 3 0 " in nodes["counted"] and " 0.5/3 1.25 1.25 " in nodes["listed"]

    becomes(lambda: notices(server), {})
    with frozen_api_server(kube):
        assert (
            "no answer from the API server" in eventually(lambda: notices(server))["disconnected"]
        )
        assert not server.get("/v1/overview")["ready"]
        assert (gpus(server, "counted"), totals(server)) == (("1", "3", "0"), (2, 0))
    becomes(lambda: notices(server), {})

    kube.set_phase("plain", "Succeeded")
    for name in ("whole", "share"):
        kube.delete("pods", name)
    becomes(lambda: gpus(server, "counted"), ("1", "0", "3"))
    becomes(lambda: gpus(server, "listed"), ("0.5", "0", "2.5"))
    assert not any(tile.others for tile in tiles(server).values())
    assert page(server, "node", "listed")["others_pods"] == []


def restarted(kube, name, count, code=1, up_for=None):
    """Reports as a kubelet does of a container whose last life took 2 seconds."""

    def ago(seconds):
        return f"{datetime.now(UTC) - timedelta(seconds=seconds + (up_for or 0)):%FT%TZ}"

    end = {"exitCode": code, "startedAt": ago(12), "finishedAt": ago(10)}
    down, up = {"waiting": {"reason": "CrashLoopBackOff"}}, {"running": {"startedAt": ago(0)}}
    status = {"name": "main", "restartCount": count, "lastState": {"terminated": end}}
    kube.set_phase(name, "Running", containerStatuses=[status | {"state": up if up_for else down}])


def test_outside_pods_that_keep_crashing_do_not_look_healthy(kube, scheduler):
    kube.create("nodes", node("n", cpu=16))
    server = scheduler(kube).start()
    odd = {"offerkit/application": "<b>Étude</b> 1/2?#", "offerkit/group": "a/b c"}
    kube.create("pods", pod("looping", annotations=odd), pod("once"), pod("mended"))
    for name in ("looping", "once", "mended"):
        bound(kube, name)
    restarted(kube, "once", 1, up_for=1)
    restarted(kube, "mended", 9, up_for=600)
    restarted(kube, "looping", 2, code=3)
    name = "b-tude-b-1-2"
    becomes(lambda: unhealthy(server), {name: "1 running (1 unhealthy)"})
    run = page(server, "application", name)
    [executor] = run["executors"]
    assert (run["owner"], executor["group"], executor["pod"]) == (
        "namespace:default",
        "a-b-c",
        "default/looping",
    )
    reason = "CrashLoopBackOff: container main has ended 3 times, last with exit code 3"
    assert (executor["unhealthy"], executor["attempts"][0]["reason"]) == (True, reason)
    on_node = page(server, "node", "n")["work"]
    assert [each["pod"] for each in on_node if each["unhealthy"]] == ["default/looping"]
    shown = server.run("status", name).stdout
    assert "but unhealthy" in shown and reason in shown
    restarted(kube, "looping", 3, up_for=600)
    becomes(lambda: unhealthy(server), {})

    def start(name):
        kube.create("pods", pod(name, labels={"applicationId": "tries"}))
        bound(kube, name)
        kube.set_phase(name, "Running")

    # A Job pauses for 10 s and more, so the test replaces pods itself, beside one that stays.
    start("stays")
    start("try-1")
    server.until("tries", "running", "running")
    kube.set_phase("try-1", "Failed")
    start("try-2")
    server.until("tries", "running", "failed", "running")
    assert unhealthy(server) == {}
    kube.set_phase("try-2", "Failed")
    becomes(lambda: unhealthy(server), {"tries": "2 failed, 1 running (1 unhealthy)"})
    server.crash()
    server.start()
    start("try-3")
    becomes(lambda: unhealthy(server), {"tries": "2 failed, 2 running (1 unhealthy)"})
    executors = page(server, "application", "tries")["executors"]
    assert [each["pod"] for each in executors if each["unhealthy"]] == ["default/try-3"]
    kube.set_phase("try-3", "Succeeded")
    becomes(lambda: unhealthy(server), {})


def shell(spec, command):
    spec["containers"][0]["command"] = ["sh", "-c", command]
    spec |= {"hostNetwork": True, "terminationGracePeriodSeconds": 1}


def log_of(server, name, index=0):
    run = page(server, "application", name)
    which = {"run": run.get("id"), "group": "pod", "index": index, "attempt": 0}
    return server.http.get("/v1/overview/log", params=which).json().get("text")


def test_the_log_of_an_outside_pod_or_of_the_init_container_that_holds_it_up(
    kube, real_kubelet, server
):
    made = pod("talks", cpu="10m")
    shell(made["spec"], r"printf '\033[1m<i>é</i>\033[0m\n'; exec sleep 600")
    kube.create("pods", made)
    stuck = pod("stuck", cpu="10m")
    shell(stuck["spec"], "echo no schema; exit 5")
    stuck["spec"]["initContainers"] = [stuck["spec"]["containers"][0] | {"name": "migrate"}]
    kube.create("pods", stuck)
    becomes(lambda: log_of(server, "talks"), "<i>é</i>\n")
    becomes(lambda: log_of(server, "stuck"), "no schema\n")


@pytest.mark.soak
def test_a_real_job_and_a_real_crash_loop_are_unhealthy(kube, real_kubelet, server):
    failing, looping = job("failing", 1, cpu="10m"), pod("looping", cpu="10m")
    shell(failing["spec"]["template"]["spec"], "echo no data; exit 2")
    shell(looping["spec"], "echo no config; exit 3")
    kube.create("jobs", failing)
    kube.create("pods", looping)
    expected = {"failing": "2 failed (1 unhealthy)", "looping": "1 running (1 unhealthy)"}
    becomes(lambda: unhealthy(server), expected, 60)
    [executor] = page(server, "application", "looping")["executors"]
    assert executor["attempts"][0]["reason"].endswith("times, last with exit code 3")
    becomes(lambda: log_of(server, "looping"), "no config\n")
    assert log_of(server, "failing", 1) == "no data\n"


@pytest.mark.soak
def test_a_killed_api_server_is_noticed_and_so_is_its_return(own_kube, scheduler):
    own_kube.create("nodes", node("n", gpu=2))
    server = scheduler(own_kube).start()
    server.submit("a", gpu=1)
    eventually(own_kube.placements)
    own_kube.lab.restart("apiserver")
    assert list(eventually(lambda: notices(server))) == ["disconnected"]
    assert (gpus(server, "n"), totals(server)) == (("1", "0", "1"), (1, 0))
    becomes(lambda: notices(server), {}, 60)
    assert (gpus(server, "n"), totals(server)) == (("1", "0", "1"), (1, 0))
