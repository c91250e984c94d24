"""Demand pods, as an autoscaler would read them."""

import re

import pytest

from tests.kubernetes.support import waits
from tests.labs.kubernetes.lab import node
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

SHOWN = {"kubernetes": {"demand_pods": True}}


def demand(kube):
    return {p["metadata"]["name"]: p for p in kube.list("pods", labelSelector="offerkit/demand")}


def owners(kube):
    return sorted(name.split("-")[0] for name in demand(kube))


def test_only_what_a_new_node_would_start_is_shown_and_never_bound(kube, scheduler):
    queues = [{"name": "default"}, {"name": "small", "max": {"gpu": 4}}]
    server = scheduler(kube, queues=queues, **SHOWN).start()
    kube.create("nodes", node("n", gpu=1))
    server.submit("gang", gpu=2, count=2, min=2, gpu_models=["H100"], max_per_node=1)
    server.submit("over", gpu=2, count=3, min=3, queue="small")
    server.submit("capped", gpu=2, count=5, queue="small")
    server.submit("pinned", gpu=2, node_selector={"kubernetes.io/hostname": "n"})
    eventually(lambda: owners(kube) == ["capped"] * 2 + ["gang"] * 2)
    before = demand(kube)
    for name in before:
        assert waits(kube, name)["reason"] == "Unschedulable"
    spec = next(pod for name, pod in before.items() if name.startswith("gang"))["spec"]
    assert spec["containers"][0]["resources"]["requests"] == {"nvidia.com/gpu": "2"}
    assert spec["nodeSelector"] == {"nvidia.com/gpu.product": "H100"}
    assert "kubernetes.io/hostname" in str(spec["affinity"]["podAntiAffinity"])
    server.crash()
    server.start()
    server.run("kill", "capped")
    eventually(lambda: owners(kube) == ["gang"] * 2)
    assert all(
        p["metadata"]["uid"] == before[n]["metadata"]["uid"] for n, p in demand(kube).items()
    )
    assert not any(kube.placements().values())
    assert len(server.get("/v1/applications")["applications"]) == 4
    kube.create("nodes", *(node(n, gpu=2, labels={"nvidia.com/gpu.product": "H100"}) for n in "ab"))
    server.until("gang", "starting", "starting")
    eventually(lambda: not demand(kube))


def test_demand_pods_give_up_their_quota_to_a_real_pod(kube, scheduler):
    server = scheduler(kube, **SHOWN).start()
    quota = {"hard": {"requests.nvidia.com/gpu": "4"}}
    kube.create("resourcequotas", {"metadata": {"name": "q"}, "spec": quota})
    eventually(lambda: kube.get("resourcequotas", "q")["status"].get("used"))
    server.submit("gang", gpu=2, count=2, min=2)
    eventually(lambda: len(demand(kube)) == 2)
    kube.create("nodes", node("n", gpu=4))
    eventually(lambda: list(kube.placements().values()) == ["n", "n"])
    assert [len(each["attempts"]) for each in server.status("gang")["executors"]] == [1, 1]


def test_a_demand_pod_names_the_rack_that_its_application_is_in(kube, scheduler):
    server = scheduler(kube, **SHOWN).start()
    kube.create("nodes", *(node(name, gpu=1, labels={"rack": name, "ssd": "y"}) for name in "ab"))
    server.submit("g", gpu=1, count=2, constraints="ssd:y", topology={"required": "rack"})
    [made] = eventually(lambda: demand(kube)).values()
    spec = made["spec"]
    assert all(
        word in str(spec["affinity"])
        for word in ("'rack', 'operator': 'In', 'values': ['a']", "ssd")
    )
    kube.patch("nodes", "b", {"spec": {"unschedulable": True}})
    eventually(lambda: server.get("/v1/nodes/b")["cordoned"])
    assert "the cluster itself has cordoned it" in server.run("uncordon", "b").stderr


def test_a_demand_pod_names_the_label_values_that_a_short_name_covers(kube, scheduler):
    def models():
        return [re.findall(r"NVIDIA[\w-]+", str(pod["spec"])) for pod in demand(kube).values()]

    server = scheduler(kube, gpu_models={"A100": ["NVIDIA A100 PCIe", "*SXM*"]}, **SHOWN).start()
    server.submit("a", gpu=2, gpu_models=["A100"])
    eventually(lambda: models() == [["NVIDIA-A100-PCIe"]])
    kube.create("nodes", node("n", gpu=1, labels={"nvidia.com/gpu.product": "NVIDIA-A100-SXM4"}))
    eventually(lambda: models() == [["NVIDIA-A100-PCIe", "NVIDIA-A100-SXM4"]])
