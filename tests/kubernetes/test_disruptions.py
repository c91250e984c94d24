"""Dead nodes, drains, evictions and pods that cannot start, with the real controllers."""

import pytest

from tests.kubernetes.peers import job, replicated
from tests.kubernetes.support import bound, nodes_of, used
from tests.labs.kubernetes.fixtures import need_programs
from tests.labs.kubernetes.hollow import hollow_kubelets
from tests.labs.kubernetes.lab import IMAGE, Kube, Lab, node, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

IMPATIENT = [
    {
        "key": f"node.kubernetes.io/{key}",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 6,
    }
    for key in ("unreachable", "not-ready")
]


@pytest.fixture
def mortal():
    """A cluster whose nodes are dead after a few seconds of silence."""
    need_programs()
    lab = Lab("--node-grace", "8")
    try:
        kube = Kube(lab.up())
        with hollow_kubelets(kube, heartbeats=True) as dead:
            yield kube, dead
    finally:
        lab.remove()


def test_a_gang_on_a_dead_node_is_unreachable_and_then_restarts_elsewhere(mortal, scheduler):
    kube, dead = mortal
    server = scheduler(kube, failures={"lost_after": 2, "confirm_timeout": 1}).start()
    kube.create("nodes", *(node(name, cpu=8, gpu=2) for name in "abcd"))
    fields = {"gpu": 2, "count": 2, "min": 2, "retries": 0, "grace_period": 1}
    server.submit("gang", tolerations=IMPATIENT, **fields)
    assert [each["node"] for each in server.until("gang", "running", "running")] == ["a", "b"]
    brief = {"tolerations": IMPATIENT, "terminationGracePeriodSeconds": 1}
    kube.create("pods", pod("tenant", nodeSelector={"kubernetes.io/hostname": "a"}, **brief))
    assert bound(kube, "tenant") == "a"
    dead.add("a")
    eventually(lambda: server.status("gang")["unreachable"] == 1)
    rows = [line.split() for line in server.run("status", "gang").stdout.splitlines()]
    assert [row[2] for row in rows[2:]] == ["unreachable", "running"]
    assert server.run("nodes").stdout.splitlines()[1].split()[:2] == ["a", "unreachable"]
    eventually(lambda: "deletionTimestamp" in kube.get("pods", "tenant")["metadata"])
    server.crash()
    server.start()
    eventually(lambda: all(len(e["attempts"]) == 2 for e in server.status("gang")["executors"]))
    first, second = server.until("gang", "running", "running")
    assert [first["node"], second["node"]] == ["b", "c"]
    lost = first["attempts"][0]
    assert (lost["state"], lost["reason"]) == ("lost", "its node is unreachable")
    server.until("tenant", "lost")
    # Nothing is deleted by force, so the dead node's pods still take its room.
    assert list(kube.placements().values()).count("a") == 2
    assert (server.get("/v1/nodes/a")["free"]["gpu"], used(server)) == (0, {"default": 4})
    server.crash()
    server.start()
    assert (server.status("tenant")["state"], server.status("gang")["unreachable"]) == ("failed", 0)


def test_a_drain_keeps_within_a_budget_and_leaves_daemons(kube, hollow, server):
    kube.create("nodes", node("a", cpu=8))
    kube.create("deployments", replicated("web", 3))
    kube.create(
        "daemonsets",
        replicated("agent", None, cpu=None, nodeSelector={"kubernetes.io/hostname": "a"}),
    )
    kube.create("pods", pod("plain"))
    budget = {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 2}
    kube.create("poddisruptionbudgets", {"metadata": {"name": "web"}, "spec": budget})
    eventually(lambda: kube.get("poddisruptionbudgets", "web")["status"]["disruptionsAllowed"] == 1)
    [daemon] = [name for name in kube.placements() if name.startswith("agent")]
    assert bound(kube, daemon) == bound(kube, "plain") == "a"

    def reasons():
        executors = (e for e in server.status("web")["executors"] if e["state"] == "running")
        return [each["attempts"][-1]["reason"] for each in executors]

    server.run("drain", "a")
    eventually(lambda: reasons() == ["a drain waits for the disruption budget default/web"] * 2)
    eventually(lambda: not kube.get("pods", "plain"))
    server.crash()
    server.start()
    assert nodes_of(kube, "web").count("a") == 2
    server.run("uncordon", "a")
    eventually(lambda: reasons() == [None] * 3)
    kube.create("nodes", node("b", cpu=8))
    server.run("drain", "a")

    def moved():
        ready = kube.list("pods", labelSelector="app=web", fieldSelector="status.phase=Running")
        assert sum("deletionTimestamp" not in each["metadata"] for each in ready) >= 2
        return nodes_of(kube, "web") == ["b"] * 3

    eventually(moved, 60)
    assert "deletionTimestamp" not in kube.get("pods", daemon)["metadata"]
    eventually(lambda: server.states("web")[:3] == ["preempted"] * 3)
    ended = [e["attempts"][-1] for e in server.status("web")["executors"][:3]]
    assert {(each["state"], each["reason"]) for each in ended} == {("preempted", "drained")}

    def causes():
        events = server.get("/v1/events", application="web", node="a")["events"]
        return [each["cause"] for each in events for _ in range(each["executors"])]

    # The first drain took one, whose replacement came to the same node after the uncordon.
    eventually(lambda: causes() == ["drain"] * 4)


def test_preemption_keeps_to_the_budget_of_a_running_pods_present_labels(kube, hollow, scheduler):
    server = scheduler(kube, preemption={"delay": 0}).start()
    kube.create("nodes", node("n", cpu=1))
    budget = {"selector": {"matchLabels": {"role": "primary"}}, "minAvailable": 1}
    kube.create("poddisruptionbudgets", {"metadata": {"name": "keep"}, "spec": budget})
    kube.create("pods", pod("low"))
    eventually(lambda: kube.get("pods", "low")["status"]["phase"] == "Running")
    kube.patch("pods", "low", {"metadata": {"labels": {"role": "primary"}}})
    eventually(lambda: kube.get("poddisruptionbudgets", "keep")["status"]["expectedPods"] == 1)
    kube.create("pods", pod("marker", cpu="0"))  # The same watch tells of it, after the label.
    assert bound(kube, "marker") == "n"
    server.submit("high", cpu=1, priority=1)
    eventually(lambda: "'default/keep' allows too few" in server.run("explain", "high").stdout)
    assert "deletionTimestamp" not in kube.get("pods", "low")["metadata"]
    kube.patch("pods", "low", {"metadata": {"labels": {"role": None}}})
    server.until("high", "running")


def test_a_job_that_ignores_disruptions_survives_its_preemption(kube, hollow, scheduler):
    server = scheduler(kube, preemption={"delay": 0}).start()
    kube.create("nodes", node("n", cpu=30))
    rule = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    kube.create(
        "jobs", job("low", 30, spec={"backoffLimit": 0, "podFailurePolicy": {"rules": [rule]}})
    )
    eventually(lambda: kube.get("jobs", "low")["status"].get("ready") == 30)
    server.submit("high", cpu=30, priority=1)
    server.until("high", "running")
    eventually(
        lambda: not any(name.startswith("low") and at for name, at in kube.placements().items())
    )
    status = kube.get("jobs", "low")["status"]
    assert (status.get("failed", 0), status.get("conditions", [])) == (0, [])
    assert server.status("low")["state"] == "running"


def test_what_cannot_start_shows_its_cause_and_then_fails(kube, real_kubelet, scheduler):
    server = scheduler(kube, failures={"start_timeout": 2}).start()
    runs = real_kubelet.runs("sleep 600; exit 0") | {"gpu": 1, "retries": 0}
    secret = {"hostNetwork": True, "volumes": [{"name": "v", "secret": {"secretName": "nope"}}]}
    secret["containers"] = [{"volumeMounts": [{"name": "v", "mountPath": "/v"}]}]
    server.submit("secret", **runs | {"kubernetes": {"pod_template": {"spec": secret}}})
    main = {"name": "main", "image": "localhost/nope:1", "imagePullPolicy": "Never"}
    main["resources"] = {"limits": {"nvidia.com/gpu": "1"}}
    kube.create(
        "pods", pod("image", hostNetwork=True, containers=[main], terminationGracePeriodSeconds=1)
    )
    eventually(lambda: kube.node_of("image"))
    for name, cause in (("image", "ErrImageNeverPull"), ("secret", 'secret "nope" not found')):
        [executor] = server.until(name, "failed", timeout=60)
        assert cause in executor["attempts"][0]["reason"]
    assert used(server) == {}
    eventually(lambda: len(kube.events("FailedToStart")) >= 2)


def test_an_executor_ends_with_its_own_container_and_keeps_its_logs(kube, real_kubelet, server):
    proxy = {"name": "proxy", "image": IMAGE, "command": ["sleep", "600"]}
    spec = {"hostNetwork": True, "containers": [{}, proxy]}
    runs = real_kubelet.runs("echo done; exit 3") | {"kubernetes": {"pod_template": {"spec": spec}}}
    server.submit("a", gpu=2, retries=0, **runs)
    [executor] = server.until("a", "failed")
    assert executor["attempts"][0]["exit_code"] == 3
    eventually(lambda: server.get(f"/v1/nodes/{real_kubelet.node}")["free"]["gpu"] == 2000)
    assert server.run("logs", "a").stdout == "done\n"


def test_a_refusal_under_pressure_uses_no_retry_and_one_by_a_policy_does(kube, server):
    kube.create("nodes", node("n"))
    server.submit("a", cpu=1, retries=0, ports={"http": 0})
    [name] = eventually(kube.placements)
    enforce = "pod-security.kubernetes.io/enforce"
    try:
        kube.patch("namespaces", "default", {"metadata": {"labels": {enforce: "baseline"}}})
        message = "Pod was rejected: The node had condition: [DiskPressure]. "
        kube.set_phase(name, "Failed", reason="Evicted", message=message)
        [executor] = server.until("a", "failed")
    finally:
        kube.patch("namespaces", "default", {"metadata": {"labels": {enforce: None}}})
    assert [attempt["state"] for attempt in executor["attempts"]] == ["lost", "failed"]
    assert "violates PodSecurity" in server.status("a")["reason"]
