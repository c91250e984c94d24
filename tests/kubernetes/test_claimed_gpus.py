"""Submitted applications and gangs on nodes that publish their GPUs through DRA."""

import pytest

from tests.kubernetes.devices import (
    GPU_CLASS,
    allocations,
    claiming,
    gpu_class,
    gpu_slice,
    publish_gpus,
    request,
    results_of,
    template,
)
from tests.kubernetes.relay import audit
from tests.kubernetes.support import all_bound, bound, none_bound, used, waits
from tests.labs.kubernetes.lab import IMAGE, container, node, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

GPU = "nvidia.com/gpu"


def test_a_whole_gpu_and_two_halves_run_on_the_kubelet_and_are_freed(kube, dra_plugin, server):
    real = dra_plugin.kubelet
    # In 1.34 the kubelet refuses a pod whose limit names a resource of which it advertises 0.
    unlisted = {key: {GPU: None} for key in ("capacity", "allocatable")}
    kube.patch("nodes", f"{real.node}/status", {"status": unlisted})
    kube.create("deviceclasses", gpu_class())
    kube.create("resourceslices", gpu_slice(real.node, 2, shareable=True))
    eventually(lambda: server.get(f"/v1/nodes/{real.node}")["free"].get("gpu") == 2000)
    jobs = {"whole": 1, "left": 0.5, "right": 0.5}
    for name, amount in jobs.items():
        server.submit(name, gpu=amount, retries=0, **real.runs("sleep 600"))
    for name in jobs:
        server.until(name, "running", timeout=60)
    claims = {each["metadata"]["name"]: each for each in kube.list("resourceclaims")}
    assert sorted(dra_plugin.prepared) == sorted(claims) == sorted(kube.placements())
    devices = []
    for made, memory in zip(claims.values(), ("40Gi", "40Gi", "80Gi"), strict=True):
        [asked], [given] = made["spec"]["devices"]["requests"], results_of(made)
        assert (asked["exactly"]["deviceClassName"], asked["exactly"]["count"]) == (GPU_CLASS, 1)
        amounts = (asked["exactly"]["capacity"]["requests"], given["consumedCapacity"])
        assert amounts == ({"memory": memory},) * 2
        devices.append(given["device"])
    assert devices[0] == devices[1] != devices[2]
    assert GPU not in str([each["spec"]["containers"] for each in kube.list("pods")])
    assert used(server) == {"default": 2}

    # An outside pod's limit is served too, once a GPU is free, and its end frees that again.
    main = container(limits={GPU: "1"}, command=["true"])
    first = main | {"name": "init"}
    spec = {"hostNetwork": True, "restartPolicy": "Never"}
    kube.create("pods", pod("outside", containers=[main], initContainers=[first], **spec))
    server.submit("brief", gpu=0.5, retries=0, **real.runs("true"))
    for name in jobs:
        server.run("kill", name)
    server.until("brief", "finished", timeout=60)
    eventually(lambda: kube.get("pods", "outside")["status"]["phase"] == "Succeeded", 60)
    eventually(lambda: not kube.list("resourceclaims"), 60)
    assert len(set(dra_plugin.prepared)) == 5
    assert set(dra_plugin.unprepared) == set(dra_plugin.prepared)
    eventually(lambda: server.get(f"/v1/nodes/{real.node}")["free"]["gpu"] == 2000)


def test_limits_and_claims_count_under_one_queue_max(kube, scheduler):
    """Of 4 GPUs in each node, the queue may have 7: three pairs, and then two of three halves."""
    kube.create("nodes", node("plugin", gpu=4))
    publish_gpus(kube, "dra", 4, shareable=True)
    server = scheduler(kube, queues=[{"name": "default", "max": {"gpu": 7}}]).start()
    for name, count in (("plugin", 2), ("dra", 1)):
        server.submit(name, gpu=2, count=count, node_selector={"kubernetes.io/hostname": name})
    server.submit("halves", gpu=0.5, count=3)
    assert all_bound(kube, "halves", 2) == ["dra"] * 2
    eventually(lambda: used(server) == {"default": 7})
    assert "max" in str(server.get("/v1/applications/halves/explain"))
    all_bound(kube, "", 5)
    for made in kube.list("pods"):
        spec, by_limit = made["spec"], made["spec"]["nodeName"] == "plugin"
        limits = spec["containers"][0]["resources"].get("limits", {})
        assert (limits.get(GPU), "resourceClaims" in spec) == ("2" * by_limit or None, not by_limit)
    assert sorted(map(len, allocations(kube).values())) == [1, 1, 2]


def test_what_cannot_go_with_a_share_or_a_submission_is_refused(kube, scheduler):
    def refusal(spec=None, **fields):
        response = server.post("a", kubernetes={"pod_template": {"spec": spec or {}}}, **fields)
        assert response.status_code == 422, response.text
        return response.text

    publish_gpus(kube, "whole", 1)
    server = scheduler(kube).start()
    assert "no node lists a GPU that can be shared" in refusal(gpu=0.5)
    claims = [{"name": "c", "resourceClaimName": "c"}]
    assert "resourceClaims work only in pods that" in refusal({"resourceClaims": claims}, cpu=1)
    second = {"name": "second", "image": IMAGE, "resources": {"limits": {GPU: "1"}}}
    assert "no other GPU" in refusal({"containers": [{}, second]}, gpu=0.5)


def test_waiting_shares_are_shown_to_autoscalers_as_whole_gpus(kube, scheduler):
    """A GPU holds three shares of 0.3. Of ten, three run, and the other seven need three GPUs."""
    publish_gpus(kube, "n", 1, shareable=True)
    server = scheduler(kube, kubernetes={"demand_pods": True}).start()
    server.submit("a", gpu=0.3, count=10)

    def shown():
        pods = kube.list("pods", labelSelector="offerkit/demand")
        return [each["spec"]["containers"][0]["resources"]["limits"] for each in pods]

    eventually(lambda: len(allocations(kube)) == 3 and shown() == [{GPU: "1"}] * 3)


def test_a_gang_of_shares_in_a_rack_reclaims_its_guarantee_across_a_restart(kube, scheduler):
    """Each node has one GPU of 80Gi, and each of the two members needs 60Gi.

    a1 has that free, but a2 only after three evictions, so rack a costs three. Rack b costs two:
    the 60Gi on b1 and the 40Gi on b2. Two members are 1.5 GPUs, all that their queue may have, so
    the twin gang waits. Of two late pods of 60Gi, one gets a1, and the other may not have the room
    that was freed on b1. The rest then has 20 + 60, 80, 20 and 20Gi, or 2.5 GPUs.
    """
    queues = [
        {"name": "team", "guaranteed": {"gpu": 1.5}, "max": {"gpu": 1.5}},
        {"name": "rest", "namespaces": ["default"]},
    ]
    tenants = {"a1": (20,), "a2": (20, 20, 20, 20), "b1": (60, 20), "b2": (40, 20)}
    kube.create("deviceclasses", gpu_class())
    kube.create("nodes", *(node(name, 8, labels={"rack": name[0]}) for name in tenants))
    kube.create("resourceslices", *(gpu_slice(name, 1, shareable=True) for name in tenants))
    for size in (20, 40, 60):
        share = template(f"of-{size}", request(capacity={"memory": f"{size}Gi"}))
        kube.create("resourceclaimtemplates", share)

    def asking(name, size, **options):
        return claiming(name, templates=[f"of-{size}"], **options)

    def gang(name):
        marks = {"offerkit/gang": name, "offerkit/gang-min": "2", "offerkit/queue": "team"}
        marks["kueue.x-k8s.io/podset-required-topology"] = "rack"
        return [asking(f"{name}-{n}", 60, annotations=marks) for n in range(2)]

    def leaving():
        pods = (p["metadata"] for p in kube.list("pods"))
        return [each["name"] for each in pods if "deletionTimestamp" in each]

    server = scheduler(kube, queues=queues, preemption={"delay": 0}).start()
    with audit(kube):
        for at, sizes in tenants.items():
            there = {"nodeSelector": {"kubernetes.io/hostname": at}}
            kube.create("pods", *(asking(f"on-{at}-{n}", s, **there) for n, s in enumerate(sizes)))
        all_bound(kube, "on-", 9)
        kube.create("pods", *gang("train"))
        eventually(lambda: leaving() == ["on-b1-0", "on-b2-0"])
        server.crash()
        kube.delete("pods", "on-b1-0")
        kube.create("pods", *gang("twin"), asking("late-0", 60), asking("late-1", 60))
        server.start()
        assert bound(kube, "late-0") == "a1"
        waits(kube, "late-1")
        none_bound(kube, "twin", 2, "queue team's max")
        none_bound(kube, "train", 2, "")
        assert not any(name.startswith("train") for name in allocations(kube))
        kube.delete("pods", "on-b2-0")
        assert sorted(all_bound(kube, "train", 2)) == ["b1", "b2"]
    assert (used(server), leaving()) == ({"team": 1.5, "rest": 2.5}, [])
    assert kube.node_of("late-1") is None
