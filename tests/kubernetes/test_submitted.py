import os
import subprocess

import pytest

from tests.labs.kubernetes.lab import REAL_NODE, container, node, pod
from tests.support.commands import OFFERKIT
from tests.support.waiting import eventually
from tests.support.world import app_document

pytestmark = pytest.mark.kubernetes


def pod_of(kube, executor):
    return kube.get("pods", executor["attempts"][-1]["backend_id"].split("/")[1])


def created(server, name, count=1):
    def look():
        executors = server.status(name)["executors"]
        named = [
            e for e in executors if e["state"] == "starting" and e["attempts"][-1]["backend_id"]
        ]
        return len(named) == count and named

    return eventually(look)


def test_any_port_is_below_the_node_ports_and_a_fixed_one_may_be_among_them(kube, server):
    kube.create("nodes", node("n"))
    server.submit("a", cpu=1, ports={"any": 0, "fixed": 31005})
    assert created(server, "a")[0]["ports"] == {"any": 29000, "fixed": 31005}


def test_an_application_becomes_pods(kube, server):
    models = [
        node(name, gpu=2, labels={"nvidia.com/gpu.product": name.upper()})
        for name in ("a100", "h100")
    ]
    kube.create("nodes", *models)
    kube.create(
        "pods",
        pod(
            "theirs",
            nodeName="h100",
            scheduler="x",
            containers=[container(ports=[{"containerPort": 1, "hostPort": 29000}])],
        ),
    )
    eventually(lambda: len(server.get("/v1/nodes")["nodes"]) >= 2)
    template = {
        "metadata": {"labels": {"tier": 1}},
        "spec": {"volumes": [{"name": "v", "emptyDir": {}}]},
    }
    run = server.submit(
        "My_App",
        labels={"id": "{{APP_ID}}"},
        annotations={"executor": "{{EXECUTOR_ID}}"},
        cpu="500m",
        memory="1Gi",
        gpu=2,
        gpu_models=["H100"],
        ports={"ui": 0},
        env={"A": "$(B)"},
        kubernetes={"pod_template": template},
    )
    [executor] = created(server, "My_App")
    made = pod_of(kube, executor)
    [main] = made["spec"]["containers"]
    assert (made["spec"]["nodeName"], executor["ports"]) == ("h100", {"ui": 29001})
    amounts = {"cpu": "500m", "memory": "1Gi", "nvidia.com/gpu": "2"}
    assert main["resources"] == {"requests": amounts, "limits": amounts}
    assert main["ports"] == [{"containerPort": 29001, "hostPort": 29001, "protocol": "TCP"}]
    assert {"name": "PORT_UI", "value": "29001"} in main["env"]
    assert (
        made["metadata"]["labels"].items()
        >= {"id": run["id"], "offerkit/run": run["id"], "tier": "1"}.items()
    )
    assert made["metadata"]["annotations"] == {"executor": "0"}
    assert made["spec"]["volumes"][0]["name"] == "v"
    assert len(eventually(lambda: kube.events("Scheduled"))) == 1


def test_a_pod_counts_as_the_server_admits_it(kube, server):
    kube.create("nodes", node("n", cpu=4))
    defaults = {"type": "Container", "defaultRequest": {"cpu": "1"}}
    kube.create("limitranges", {"metadata": {"name": "l"}, "spec": {"limits": [defaults]}})
    template = {"spec": {"containers": [{"name": "main"}, container(name="helper")]}}
    server.submit("a", cpu=1, count=4, kubernetes={"pod_template": template})
    created(server, "a", 2)
    assert server.states("a") == ["starting", "starting", "pending", "pending"]
    assert server.metric("offerkit_over_committed_nodes") == 0


def test_what_kubernetes_cannot_run_is_refused_at_submission(server):
    def spec(**fields):
        return {"cpu": 1, "kubernetes": {"pod_template": {"spec": fields}}}

    own, template = "executors[0]", "executors[0].kubernetes.pod_template"
    bad_port = [{"name": "m", "ports": [{"containerPort": 99999}]}]
    for fields, field, message in [
        ({"gpu": 0.5}, f"{own}.resources.gpu", "no GPU shares"),
        (spec(serviceAcount="x"), f"{template}.spec.serviceAcount", "serviceAcount"),
        (
            spec(containers=bad_port),
            f"{template}.spec.containers[0].ports[0].containerPort",
            "65535",
        ),
        (spec(nodeName="n"), f"{template}.spec.nodeName", "bypass"),
        (spec(containers="x"), template, "not laid out as a pod"),
        (
            {"cpu": 1, "kubernetes": {"pod_templat": {}}},
            f"{own}.kubernetes.pod_templat",
            "did you mean 'pod_template'",
        ),
        ({"cpu": 1, "image": " x"}, f"{own}.image", "whitespace"),
        ({"cpu": 1, "labels": {"a": "not a label"}}, "labels", "metadata.labels"),
    ]:
        response = server.post("a", **fields)
        assert (response.status_code, response.json()["field"]) == (422, field)
        assert message in response.json()["message"]


def test_a_quota_refusal_shows_in_status_and_uses_no_retry(kube, server):
    kube.create("nodes", node("n"))
    kube.create("resourcequotas", {"metadata": {"name": "q"}, "spec": {"hard": {"pods": "0"}}})
    kube.patch(
        "resourcequotas", "q/status", {"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}}
    )
    server.submit("a", cpu=1, retries=0)
    eventually(lambda: "exceeded quota" in server.run("status", "a").stdout)
    kube.delete("resourcequotas")
    created(server, "a")


def test_ended_pods_are_cleared_and_failed_ones_kept(kube, scheduler):
    kube.create("nodes", node("n"))
    server = scheduler(kube, kubernetes={"keep_finished_pods": 0}).start()
    for name, phase in (("bad", "Failed"), ("good", "Succeeded")):
        server.submit(name, cpu=1, retries=0)
        kube.set_phase(pod_of(kube, created(server, name)[0])["metadata"]["name"], phase)
    server.until("good", "finished")
    eventually(lambda: [name.split("-")[0] for name in kube.placements()] == ["bad"])
    assert server.status("bad")["state"] == "failed"


def test_a_long_sweep_has_pods_only_for_its_turns_and_its_newest_ends(kube, scheduler):
    kube.create("nodes", node("n", cpu=1))
    server = scheduler(kube, kubernetes={"keep_pods_per_run": 2, "demand_pods": True}).start()
    server.submit("a", cpu=1, count=100_000, parallelism=3, retries=0, on_failure="continue")

    def pods(bound):
        return {name for name, on in kube.placements().items() if bool(on) == bound}

    ended = []
    for phase in ("Succeeded", "Failed", "Failed", "Failed"):
        [name] = eventually(lambda: pods(bound=True) - set(ended))
        kube.set_phase(name, phase)
        ended.append(name)
    eventually(lambda: ended[1] not in pods(bound=True))
    eventually(lambda: (len(pods(bound=True)), len(pods(bound=False))) == (4, 2))
    assert pods(bound=True) > {ended[0], *ended[2:]}


def test_a_kubelets_refusal_is_relaunched_without_charge(kube, server):
    kube.create("nodes", node("n"))
    server.submit("a", cpu=1, retries=0)
    first = pod_of(kube, created(server, "a")[0])["metadata"]["name"]
    kube.set_phase(first, "Failed", reason="OutOfcpu")
    eventually(lambda: list(kube.placements()) == [first[:-1] + "1"])
    assert "OutOfcpu" in server.status("a")["executors"][0]["attempts"][0]["reason"]


def test_a_pod_of_ours_that_the_state_lacks_is_counted_and_left_alone(kube, scheduler):
    kube.create("nodes", node("n", cpu=4))
    first = scheduler(kube).start()
    first.submit("a", cpu=3)
    created(first, "a")
    first.stop()
    second = scheduler(kube).start()
    second.submit("b", cpu=1, count=2)
    created(second, "b")
    assert (second.states("b"), second.metric("offerkit_unknown_executors")) == (
        ["starting", "pending"],
        1,
    )
    assert not any("deletionTimestamp" in made["metadata"] for made in kube.list("pods"))


def test_an_application_really_runs_and_its_exit_code_and_logs_come_back(real_kubelet, server):
    script = 'echo "attempt $OFFERKIT_ATTEMPT: $TEXT $((6 * 7))"; exit 3'
    job = app_document(
        "a", cpu=0.1, retries=1, env={"TEXT": "$(HOME) $$"}, **real_kubelet.runs(script)
    )
    status = server.json("submit", server.write("w.yaml", job), "--wait", status=1)
    [executor] = status["executors"]
    assert [(a["node"], a["exit_code"]) for a in executor["attempts"]] == [(REAL_NODE, 3)] * 2
    assert server.run("logs", "a").stdout == "attempt 1: $(HOME) $$ 42\n"
    assert server.run("logs", "a", "w/0", "--attempt", 0).stdout.startswith("attempt 0")
    assert "no attempt 5" in server.run("logs", "a", "--attempt", 5, status=1).stderr


def test_kill_ends_it_after_sigterm_and_a_followed_log_shows_that(kube, real_kubelet, server):
    script = "trap 'echo stopping; exit 0' TERM; echo up; while true; do sleep 0.1; done"
    server.submit("a", cpu=0.1, **real_kubelet.runs(script) | {"grace_period": 20})
    server.until("a", "running")
    command, env = [OFFERKIT, "logs", "a", "-f"], os.environ | server.env
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as follower:
        assert follower.stdout.readline() == "up\n"
        server.run("kill", "a")
        assert follower.stdout.read() == "stopping\n"
    server.until("a", "killed")
    eventually(lambda: kube.placements() == {})


def test_a_failing_image_shows_in_status(real_kubelet, server):
    template = {"spec": {"hostNetwork": True, "containers": [{"imagePullPolicy": "Never"}]}}
    server.submit("a", cpu=0.1, image="localhost/missing:1", kubernetes={"pod_template": template})
    eventually(lambda: "ErrImageNeverPull" in server.run("status", "a").stdout)


def test_a_pod_that_finished_before_its_node_went_does_not_run_again(kube, relay, scheduler):
    kube.create("nodes", node("n"))
    server = scheduler(kube, relay.kubeconfig).start()
    server.submit("a", cpu=1)
    [name] = eventually(lambda: [each["metadata"]["name"] for each in kube.list("pods")])
    kube.set_phase(name, "Running")
    server.until("a", "running")
    relay.holds = lambda path: path.startswith("/api/v1/pods")
    kube.set_phase(name, "Succeeded")
    kube.delete("nodes", "n")
    eventually(lambda: server.states("a") != ["running"] or "nodeName" in "".join(relay.reads))
    relay.holds = lambda path: False
    assert len(server.until("a", "finished")[0]["attempts"]) == 1
    eventually(lambda: "n" not in [each["name"] for each in server.get("/v1/nodes")["nodes"]])


def test_old_news_of_a_node_s_deletion_does_not_replace_a_later_pod(kube, relay, scheduler):
    kube.create("nodes", node("n"))
    server = scheduler(kube, relay.kubeconfig).start()
    relay.holds = lambda path: path.startswith("/api/v1/nodes")
    kube.delete("nodes", "n")
    kube.create("nodes", node("n"))
    server.submit("a", cpu=1)
    placed = eventually(kube.placements)
    kube.create("nodes", node("marker"))
    relay.holds = lambda path: False
    eventually(lambda: "marker" in [each["name"] for each in server.get("/v1/nodes")["nodes"]])
    [attempt] = server.status("a")["executors"][0]["attempts"]
    assert (attempt["end"], kube.placements()) == (None, placed)


def test_old_news_of_its_node_s_deletion_spares_a_gang_that_preempted(kube, relay, scheduler):
    """Only rack a can hold the gang, so `low` keeps b1. The twin would exceed the queue's max."""
    made = {name: node(name, cpu=1, labels={"rack": name[0]}) for name in ("a1", "a2", "b1")}
    kube.create("nodes", *made.values())
    queues = [{"name": "team", "guaranteed": {"cpu": 2}, "max": {"cpu": 2}}, {"name": "rest"}]
    server = scheduler(kube, relay.kubeconfig, queues=queues, preemption={"delay": 0}).start()
    relay.holds = lambda path: path.startswith("/api/v1/nodes")
    kube.delete("nodes", "a2")
    kube.create("nodes", made["a2"])
    server.submit("low", cpu=1, count=3, queue="rest")
    created(server, "low", 3)
    low = {at: name for name, at in kube.placements().items()}
    for name in ("train", "twin"):
        server.submit(name, cpu=1, count=2, min=2, queue="team", topology={"required": "rack"})
    for victim in (low["a1"], low["a2"]):
        eventually(lambda name=victim: "deletionTimestamp" in kube.get("pods", name)["metadata"])
        kube.delete("pods", victim)
    created(server, "train", 2)
    placed = kube.placements()

    kube.create("nodes", node("marker", cpu=1, unschedulable=True))
    relay.holds = lambda path: False
    eventually(lambda: "marker" in [each["name"] for each in server.get("/v1/nodes")["nodes"]])
    server.crash()
    members = server.start().status("train")["executors"]
    attempts = [(each["node"], each["end"]) for member in members for each in member["attempts"]]
    assert sorted(attempts) == [("a1", None), ("a2", None)]
    assert (kube.placements(), placed[low["b1"]]) == (placed, "b1")
    eventually(lambda: "queue team's max of 2 cpu" in server.run("explain", "twin").stdout)


@pytest.mark.parametrize("stop", ["DELETE pods", "POST pods/eviction"])
def test_a_victim_that_finishes_just_before_its_stop_outlasts_a_crash(kube, relay, scheduler, stop):
    def finish_first(write):
        if str(write) == stop and not deletions:
            relay.holds = lambda path: path.startswith("/api/v1/pods")
            kube.set_phase(name, "Succeeded")
            deletions.append(write)

    kube.create("nodes", node("n", cpu=1))
    server, deletions = scheduler(kube, relay.kubeconfig, preemption={"delay": 0}).start(), []
    server.submit("low", cpu=1)
    [name] = eventually(lambda: [each["metadata"]["name"] for each in kube.list("pods")])
    kube.set_phase(name, "Running")
    server.until("low", "running")
    relay.before = finish_first
    if stop == "DELETE pods":
        server.submit("urgent", cpu=1, priority=1)
    else:
        server.run("drain", "n")
    eventually(lambda: deletions and relay.writes)  # That waits for the write in progress.
    server.crash()
    relay.holds = lambda path: False
    assert len(server.start().until("low", "finished")[0]["attempts"]) == 1
