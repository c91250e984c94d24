"""Workloads through Kubernetes' own controllers."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.kubernetes.peers import job, replicated
from tests.kubernetes.support import all_bound, applications, bound, used, waits
from tests.labs.kubernetes.lab import node, pod
from tests.support.waiting import eventually

pytestmark = [pytest.mark.kubernetes, pytest.mark.usefixtures("hollow")]

QUEUES = [{"name": "a", "namespaces": ["default"]}, {"name": "b"}]
KUEUES = "kueue.x-k8s.io/queue-name"


def roll(kube, name, **labels):
    template = {"metadata": {"labels": labels}}
    kube.patch("deployments", name, {"spec": {"template": template}})
    selector = ",".join(f"{key}={value}" for key, value in labels.items())

    def done():
        pods = kube.list("pods", labelSelector=f"app={name}")
        new = kube.list("pods", labelSelector=selector, fieldSelector="status.phase=Running")
        return len(pods) == len(new) == 2

    eventually(done)


@pytest.mark.parametrize("strategy", ["RollingUpdate", "Recreate"])
def test_a_deployment_is_one_application_and_its_pods_are_charged_as_they_now_say(
    kube, scheduler, strategy
):
    server = scheduler(kube, queues=QUEUES).start()
    kube.create("nodes", node("n", cpu=8))
    kube.create("deployments", replicated("web", 2, {"strategy": {"type": strategy}}))
    all_bound(kube, "web", 2)
    roll(kube, "web", version="2")
    assert applications(server) == [("web", "a", "running")]
    roll(kube, "web", version="3", queue="b")
    eventually(lambda: used(server, "cpu") == {"b": 2})
    eventually(lambda: applications(server) == [("web", "a", "killed"), ("web", "b", "running")])
    kube.delete("deployments", "web")
    eventually(lambda: server.status("web")["state"] == "killed")


def test_a_deployment_that_is_a_gang_rolls_out(kube, server):
    kube.create("nodes", node("n", cpu=8))
    made = replicated("web", 2)
    made["metadata"]["annotations"] = {"scheduling.volcano.sh/group-min-member": "2"}
    kube.create("deployments", made)
    all_bound(kube, "web", 2)
    roll(kube, "web", version="2")
    assert applications(server) == [("web", "default", "running")]


def test_a_pod_that_is_relabelled_moves_unless_that_would_escape_every_queue(kube, scheduler):
    server = scheduler(kube, queues=[{"name": "a", "max": {"gpu": 1}}, {"name": "b"}]).start()
    kube.create("nodes", node("n", gpu=3))
    kube.create("statefulsets", replicated("db", 3, labels={"queue": "a"}, gpu=1))
    eventually(lambda: kube.get("pods", "db-1"))
    waits(kube, "db-1", "queue a's max")
    kube.patch("pods", "db-0", {"metadata": {"labels": {"queue": "nowhere"}}})
    kube.patch("pods", "db-1", {"metadata": {"labels": {"queue": "b"}}})
    eventually(lambda: kube.get("pods", "db-2"))
    waits(kube, "db-2", "queue a's max")
    assert used(server) == {"a": 1, "b": 1}
    kube.patch("pods", "db-0", {"metadata": {"labels": {"queue": "b"}}})
    bound(kube, "db-2")
    server.crash()
    server.start()
    assert used(server) == {"a": 1, "b": 2}
    pods = {n: [e["workload"] for e in server.status(n)["executors"]] for n in ("db", "db.b")}
    assert pods == {"db": ["default/db-2"], "db.b": ["default/db-1", "default/db-0"]}


def test_a_cron_jobs_indexed_job_is_one_application_across_its_waves_and_a_restart(kube, scheduler):
    server = scheduler(kube, queues=QUEUES).start()
    kube.create("nodes", node("n", cpu=8))
    made = job("", 2, 4, {"backoffLimitPerIndex": 1}, {"labels": {KUEUES: "b"}})
    del made["metadata"]["name"]
    spec = {"schedule": "0 0 * * *", "jobTemplate": made}
    kube.create("cronjobs", {"metadata": {"name": "nightly"}, "spec": spec})
    # So that it has missed a run, and makes up for it at once.
    last = (datetime.now(UTC) - timedelta(days=2)).strftime("%Y-%m-%dT%H:%M:%SZ")
    kube.patch("cronjobs", "nightly/status", {"status": {"lastScheduleTime": last}})

    def running():
        pods = kube.list("pods", fieldSelector="status.phase=Running")
        return len(pods) == 2 and [each["metadata"]["name"] for each in pods]

    wave = eventually(running)
    [name] = [each["metadata"]["name"] for each in kube.list("jobs")]
    # It keeps the next wave back.
    kube.create("resourcequotas", {"metadata": {"name": "q"}, "spec": {"hard": {"pods": "0"}}})
    eventually(lambda: kube.get("resourcequotas", "q")["status"].get("used"))
    for each in wave:
        kube.set_phase(each, "Succeeded")
    eventually(lambda: "running" not in server.states(name))
    server.crash()
    server.start()
    kube.delete("resourcequotas", "q")
    for each in eventually(running):
        kube.set_phase(each, "Succeeded")
    eventually(lambda: kube.get("jobs", name)["status"].get("completionTime"))
    eventually(lambda: applications(server) == [(name, "b", "finished")])
    assert len(server.states(name)) == 4


def test_explain_knows_a_gated_pod_and_its_gang_waits_for_it(kube, server):
    kube.create("nodes", node("n"))
    gang = {"offerkit/gang": "g", "offerkit/gang-min": "2"}
    gates = [{"name": "kueue.x-k8s.io/admission"}]
    kube.create(
        "pods", pod("gated", annotations=gang, schedulingGates=gates), pod("free", annotations=gang)
    )
    assert waits(kube, "free", "fewer than its 2")["reason"] == "SchedulingSkipped"
    answer = server.run("explain", "gated").stdout
    assert "scheduling gate kueue.x-k8s.io/admission" in answer and "never" not in answer
    assert kube.condition("gated")["reason"] == "SchedulingGated"
    kube.patch("pods", "gated", {"spec": {"schedulingGates": None}})
    assert (bound(kube, "gated"), bound(kube, "free")) == ("n", "n")


def test_room_that_another_scheduler_has_nominated_is_left_to_it(kube, server):
    kube.create("nodes", node("n"))
    kube.create("pods", pod("theirs", cpu=3, scheduler="x"))
    kube.patch("pods", "theirs/status", {"status": {"nominatedNodeName": "n"}})
    kube.create("pods", pod("ours", cpu=2))
    waits(kube, "ours", "too little free cpu")
    kube.patch("pods", "theirs/status", {"status": {"nominatedNodeName": None}})
    assert bound(kube, "ours") == "n"
