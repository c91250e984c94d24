"""Queues, gangs and preemption among other people's pods."""

import json

import pytest

from tests.kubernetes.support import bound, waits
from tests.labs.kubernetes.lab import node, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

AT_ONCE = {"preemption": {"delay": 0}}
YUNIKORN = "yunikorn.apache.org"


@pytest.fixture
def classes(kube):
    high = {"metadata": {"name": "high"}, "value": 10}
    polite = {"metadata": {"name": "polite"}, "value": 20, "preemptionPolicy": "Never"}
    kube.create("priorityclasses", high, polite)
    yield
    for name in ("high", "polite"):
        kube.delete("priorityclasses", name)


def terminating(kube):
    pods = kube.list("pods")
    return [p["metadata"]["name"] for p in pods if "deletionTimestamp" in p["metadata"]]


def member(name, size=3):
    return pod(name, cpu=4, annotations={"offerkit/gang": "g", "offerkit/gang-min": str(size)})


def spark(name, role, cpu, application="s", timeout=600):
    annotations = {f"{YUNIKORN}/task-group-name": f"spark-{role}"}
    if role == "driver":
        groups = [
            {"name": "spark-driver", "minMember": 1, "minResource": {"cpu": "1"}},
            {"name": "spark-executor", "minMember": 2, "minResource": {"cpu": "2"}},
        ]
        annotations[f"{YUNIKORN}/task-groups"] = json.dumps(groups)
        parameters = f"placeholderTimeoutInSeconds={timeout}"
        annotations[f"{YUNIKORN}/schedulingPolicyParameters"] = parameters
    return pod(name, cpu=cpu, labels={"spark-app-selector": application}, annotations=annotations)


def test_annotated_pods_are_bound_together_or_not_at_all(kube, server):
    kube.create("nodes", node("a"), node("b"))
    kube.create("pods", member("m0"), member("m1"))
    assert waits(kube, "m1", "fewer than its 3 members")["reason"] != "Unschedulable"
    kube.create("pods", member("m2"), member("bad", size="many"))
    assert waits(kube, "m2", "can never fit")["reason"] == "Unschedulable"
    waits(kube, "bad", "gang-min cannot be read")
    assert not any(kube.placements().values())
    kube.create("nodes", node("c"))
    assert sorted(bound(kube, f"m{n}") for n in range(3)) == ["a", "b", "c"]


def test_a_pod_group_gives_the_size_of_a_gang(kube, peers, scheduler):
    scheduler(kube).start()
    kube.create("nodes", node("a"))
    labels = {"scheduling.x-k8s.io/pod-group": "g"}
    kube.create("pods", *(pod(f"m{n}", cpu=2, labels=labels) for n in range(3)))
    waits(kube, "m0", "PodGroup missing")
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup"}
    kube.create("podgroups", group | {"metadata": {"name": "g"}, "spec": {"minMember": 2}})
    waits(kube, "m2", "too little free cpu")
    assert [bound(kube, name) for name in ("m0", "m1")] == ["a", "a"]


def test_a_driver_is_bound_only_with_room_held_for_its_executors_even_over_a_restart(kube, server):
    kube.create("nodes", node("n", cpu=6))
    kube.create("pods", spark("driver", "driver", 1), spark("second", "driver", 1, "other"))
    assert bound(kube, "driver") == "n"
    waits(kube, "second", "its gang of 3")
    kube.delete("pods", "second")
    server.crash()
    server.start()
    kube.create("pods", pod("stranger", cpu=2))
    waits(kube, "stranger", "too little free cpu")
    # Smaller than they were declared, so the rest of the room comes free once both have started.
    kube.create("pods", spark("e0", "executor", 1), spark("e1", "executor", 1))
    assert [bound(kube, name) for name in ("e0", "e1", "stranger")] == ["n"] * 3


def test_room_for_executors_that_never_come_is_let_go(kube, server):
    kube.create("nodes", node("n", cpu=5))
    kube.create("pods", spark("driver", "driver", 1, timeout=3), pod("stranger"))
    waits(kube, "stranger", "too little free cpu")
    assert bound(kube, "stranger") == "n"


def test_a_pod_held_by_its_queue_asks_for_no_new_node(kube, scheduler):
    scheduler(kube, queues=[{"name": "team", "max": {"cpu": 1}}]).start()
    kube.create("nodes", node("n"))
    kube.create("pods", *(pod(name, labels={"queue": "root.team"}) for name in "ab"))
    assert waits(kube, "b", "queue team's max")["reason"] != "Unschedulable"
    kube.set_phase("a", "Succeeded")
    assert bound(kube, "b") == "n"


def test_preemption_spares_what_it_must_and_holds_the_room(kube, scheduler, classes):
    scheduler(kube, **AT_ONCE).start()
    kube.create("nodes", node("n"))
    budget = {"selector": {"matchLabels": {"guarded": "yes"}}, "maxUnavailable": 0}
    kube.create("poddisruptionbudgets", {"metadata": {"name": "b"}, "spec": budget})
    kube.create(
        "pods",
        pod("victim", terminationGracePeriodSeconds=7),
        pod("guarded", labels={"guarded": "yes"}),
        pod("theirs", scheduler="x", nodeName="n"),
        pod("came-bound", nodeName="n"),
    )
    assert [bound(kube, name) for name in ("victim", "guarded")] == ["n", "n"]
    kube.create(
        "pods", pod("polite", priorityClassName="polite"), pod("big", 2, priorityClassName="high")
    )
    waits(kube, "big")
    kube.create("pods", pod("high", priorityClassName="high"))
    assert eventually(lambda: terminating(kube)) == ["victim"]
    victim = kube.get("pods", "victim")
    assert victim["metadata"]["deletionGracePeriodSeconds"] == 7
    assert "PreemptionByScheduler" in [c.get("reason") for c in victim["status"]["conditions"]]
    assert kube.node_of("high") is None
    kube.delete("pods", "victim")
    assert (bound(kube, "high"), kube.node_of("polite"), terminating(kube)) == ("n", None, [])


def test_a_submitted_gang_preempts_and_the_victim_comes_back(kube, kubelet, scheduler):
    server = scheduler(kube, **AT_ONCE).start()
    server.submit("low", gpu=2, retries=0, **kubelet.runs("sleep 600; exit 0"))
    server.until("low", "running")
    server.submit("g", gpu=1, count=2, min=2, priority=1, **kubelet.runs("sleep 1; exit 0"))
    server.until("g", "finished", "finished", timeout=60)
    [low] = server.until("low", "running")
    assert [attempt["state"] for attempt in low["attempts"]] == ["preempted", "running"]
