import pytest

from tests.kubernetes.support import bound
from tests.labs.kubernetes.lab import node, pod
from tests.support.usage import hours_on_nodes
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes


def test_outside_pods_are_charged_across_a_crash_and_their_preemption_is_an_event(kube, scheduler):
    kube.create("nodes", node("n", cpu=900, gpu=500, labels={"nvidia.com/gpu.product": "T4"}))
    queues = [{"name": "default"}, {"name": "team"}]
    server = scheduler(kube, queues=queues, preemption={"delay": 0}).start()
    kube.create(
        "pods",
        pod("ends", cpu=100, gpu=200, labels={"queue": "team"}),
        pod("victim", cpu=300, gpu=100),
    )
    assert bound(kube, "ends") == bound(kube, "victim") == "n"
    server.crash()
    kube.set_phase("ends", "Succeeded")
    server.start().until("ends", "finished")
    server.submit("urgent", cpu=900, priority=1, image="none")
    eventually(lambda: "deletionTimestamp" in kube.get("pods", "victim")["metadata"])
    kube.delete("pods", "victim")
    server.until("victim", "preempted")

    ends, victim = (hours_on_nodes(server.status(name)) for name in ("ends", "victim"))
    by_owner = {row["owner"]: row for row in server.get("/v1/usage", by="owner")["usage"]}
    pods = by_owner["namespace:default"]
    assert pods["gpu_hours_by_model"] == {"T4": pytest.approx(200 * ends + 100 * victim, abs=2e-6)}
    assert pods["cpu_hours"] == pytest.approx(100 * ends + 300 * victim, abs=2e-6)
    [team] = [row for row in server.get("/v1/usage")["usage"] if row["queue"] == "team"]
    assert team["gpu_hours"] == pytest.approx(200 * ends, abs=2e-6)
    [event] = server.get("/v1/events", node="n")["events"]
    assert (event["application"], event["cause"], event["preemptor"]) == (
        "victim",
        "priority",
        "urgent",
    )
