"""Objects that an API server accepts, and that must harm nobody but their owner."""

import json

import pytest

from offerkit.model.commands import Accept, Kill
from offerkit.model.resources import MAX_AMOUNT
from offerkit.model.runs import ExecutorState
from offerkit_kubernetes.backend import KubernetesBackend
from offerkit_kubernetes.gangs import TASK_GROUPS
from offerkit_kubernetes.settings import KubernetesSettings
from tests.extremes.odd import INT64, REQUIRED, lacks, preferred, spread, toleration
from tests.kubernetes.support import bound, waits
from tests.labs.kubernetes.lab import container, node, pod
from tests.support.probe import MemoryStore, Probe, make_launch
from tests.support.waiting import eventually
from tests.support.world import app

pytestmark = pytest.mark.kubernetes

GROUP = {"name": "w", "minMember": 1, "minResource": {"cpu": "1"}}


def asking(name, requests, **fields):
    return pod(name, containers=[container(requests=requests, limits=requests)], **fields)


def extended(count):
    return {f"example.com/r{n}": "1" for n in range(count)}


def test_a_pod_that_cannot_be_placed_waits_and_says_why(kube, server):
    kube.create("nodes", node("n"))
    declared = {
        "weight must be from 1": [GROUP | {"affinity": preferred(0)}],
        "maxSkew must be from 1": [GROUP | {"topologySpreadConstraints": [spread(10**30)]}],
        "tolerationSeconds must fit": [GROUP | {"tolerations": [toleration(10**30)]}],
        "Expected `int`, got `float`": [GROUP | {"affinity": preferred(0.5)}],
        "two different groups are named 'w'": [GROUP, GROUP | {"minMember": 2}],
    }
    odd = {
        text: pod(f"p{n}", annotations={TASK_GROUPS: json.dumps(groups)})
        for n, (text, groups) in enumerate(declared.items())
    } | {
        "memory": asking("huge", {"memory": "1e102"}),
        "example.com/r0": asking("many", extended(256)),
        "it has 1,025 resources, over the limit of 1,024": asking("too-many", extended(1025)),
    }
    kube.create("pods", *odd.values(), pod("ordinary", terminationGracePeriodSeconds=INT64))
    for text, each in odd.items():
        waits(kube, each["metadata"]["name"], text)
    assert bound(kube, "ordinary") == "n"


@pytest.mark.parametrize("scheduler_name", ["offerkit", "other"])
def test_bound_pods_take_their_room_however_large(kube, server, scheduler_name):
    kube.create("nodes", node("a", memory="1e102"), node("b"), node("c"))
    theirs = {"scheduler": scheduler_name}
    kube.create(
        "pods",
        *(asking(f"p{n}", {"memory": "1Ei"}, nodeName="a", **theirs) for n in range(9)),
        asking("many", {"memory": "64Gi"} | extended(2000), nodeName="b", **theirs),
        asking("first", {"memory": "64Gi"}),
        asking("second", {"memory": "1"}),
    )
    assert bound(kube, "first") == "c"
    waits(kube, "second", "memory")
    assert server.get("/v1/nodes/a")["resources"]["memory"] == MAX_AMOUNT


def test_a_pod_nested_deeper_than_python_follows(kube, server):
    kube.create("nodes", node("n"))
    kube.create("pods", pod("deep", schedulingGates=[{"name": "a.b/c"}]))
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    patch = json.dumps({"metadata": {"managedFields": [entry | {"fieldsV1": "DEEP"}]}})
    answer = kube.http.patch(
        "/api/v1/namespaces/default/pods/deep",
        content=patch.replace('"DEEP"', '{"f:a":' * 3000 + "{}" + "}" * 3000),
        headers={"Content-Type": "application/merge-patch+json"},
    )
    try:
        assert answer.text.count('"f:a"') == 3000
        kube.create("pods", pod("ordinary"))
        assert bound(kube, "ordinary") == "n"
        server.crash()
        server.start()
    finally:
        kube.http.delete("/api/v1/namespaces/default/pods/deep")


def test_a_node_lists_only_what_can_be_asked_for(kube, server):
    odd = node("n", gpu=10**6)
    odd["status"]["capacity"] |= {"gpu": "5", "whole gpus": "7", "cpus": "1"}
    kube.create("nodes", odd)
    [listed] = eventually(lambda: [n for n in server.get("/v1/nodes")["nodes"] if n["name"] == "n"])
    assert listed["resources"] == {"cpu": 4000, "memory": 64 << 30, "gpu": 1024_000, "pods": 110}


def test_copied_labels_do_not_speak_for_an_executor(kube, server):
    kube.create("nodes", node("n", cpu=8))
    kube.call("POST", "namespaces", body={"metadata": {"name": "copies"}})
    eventually(lambda: kube.get("serviceaccounts", "default", namespace="copies"))
    server.submit("real", cpu=1)
    [real] = eventually(lambda: kube.list("pods"))
    name, labels = real["metadata"]["name"], real["metadata"]["labels"]
    kube.set_phase(name, "Running")
    following = name.removesuffix("0") + "1"
    kube.create("pods", pod("copy", labels=labels, nodeName="n"), pod("unbound", labels=labels))
    copies = pod(name, labels=labels, nodeName="n")
    early = pod(following, labels=labels | {"offerkit/attempt": "1"}, nodeName="n")
    kube.create("pods", copies, early, namespace="copies")
    failed = {"status": {"phase": "Failed"}}
    kube.patch("pods", f"{name}/status", failed, namespace="copies")
    kube.set_phase("copy", "Failed")
    assert bound(kube, "unbound") == "n"
    kube.set_phase("unbound", "Running")
    server.until("unbound", "running")
    assert len(server.until("real", "running")[0]["attempts"]) == 1

    kube.set_phase(name, "Failed")
    eventually(lambda: kube.get("pods", following))
    kube.patch("pods", f"{following}/status", failed, namespace="copies")
    kube.set_phase(following, "Running")
    attempts = server.until("real", "running")[0]["attempts"]
    assert [a["backend_id"] for a in attempts] == [f"default/{name}", f"default/{following}"]


def test_an_executor_whose_pod_loses_its_labels_is_replaced(kube, server):
    kube.create("nodes", node("n"))
    server.submit("a", cpu=1)
    [first] = eventually(lambda: kube.list("pods"))
    kube.patch("pods", first["metadata"]["name"], {"metadata": {"labels": None}})
    eventually(lambda: len(kube.list("pods")) == 2)
    attempt = server.status("a")["executors"][0]["attempts"][0]
    assert (attempt["state"], attempt["reason"]) == ("lost", "its pod's labels were changed")


def test_selectors_that_would_multiply_are_refused(kube, server):
    terms = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [lacks(n) for n in range(4000)]}}}
    template = {"pod_template": {"spec": {"affinity": terms}}}
    refusal = server.post("a", cpu=1, affinity=terms, kubernetes=template).json()
    assert "combine to 32,000,000 conditions on nodes, over the limit" in refusal["message"]


def test_a_launch_or_command_that_raises_stops_no_other(kube):
    kube.create("nodes", node("n", cpu=1))
    [theirs] = kube.create("pods", pod("theirs", cpu=None, scheduler="other", nodeName="n"))
    settings = KubernetesSettings(kubeconfig=str(kube.lab.shipped), writers=1)
    probe = Probe(KubernetesBackend(settings), MemoryStore())
    try:
        broken = make_launch(app("unprepared", cpu=1), "n")  # It has no template to make a pod of.
        like_a_uid = f"{theirs['metadata']['uid']}.x-0123456789.w.0.0"
        probe.send(Kill(None, 0), Kill(like_a_uid, 0), Accept("n", (), (broken,)))
        lost = probe.news(broken.attempt.id, ExecutorState.LOST)
        assert lost.reason == "internal error: KeyError"
        probe.news(probe.launch(app("a", cpu=1), "n"), ExecutorState.STARTING)
        assert "deletionTimestamp" not in kube.get("pods", "theirs")["metadata"]
    finally:
        probe.backend.stop()
