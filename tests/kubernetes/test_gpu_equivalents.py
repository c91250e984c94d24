"""MIG instances under a queue's max of GPUs."""

import pytest

from tests.kubernetes.support import all_bound, bound, used, waits
from tests.labs.kubernetes.lab import node, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

MIG = "nvidia.com/mig-1g.10gb"


def instance(name):
    made = pod(name)
    made["spec"]["containers"][0]["resources"]["limits"] = {MIG: "1"}
    return made


def test_mig_instances_count_as_gpus_across_a_restart_and_a_reload(kube, scheduler):
    divided = node("divided", cpu=32)
    divided["status"]["capacity"][MIG] = "14"
    kube.create("nodes", divided, node("whole", gpu=1))
    queues = [{"name": "default", "max": {"gpu": 1}}]
    server = scheduler(kube, gpu_equivalents={MIG: "1/7"}, queues=queues).start()
    server.submit("ours", resources={MIG: 1}, count=3)
    kube.create("pods", *(instance(f"theirs{n}") for n in range(4)))
    assert all_bound(kube, "", 7) == ["divided"] * 7
    kube.create("pods", instance("eighth"))
    waits(kube, "eighth", f"max of 1 gpu (one {MIG} counts as 0.142 gpu)")
    assert "0.994/1.988" in server.run("nodes").stdout
    assert "gpu=0.994" in server.run("queues").stdout

    server.crash()
    server.start()
    assert used(server) == {"default": 0.994}
    kube.create("pods", pod("device", gpu=1))
    waits(kube, "device", "max of 1 gpu")
    assert not kube.node_of("eighth")

    server.config.write_text(server.config.read_text().replace("1/7", "1/8"))
    assert bound(kube, "eighth") == "divided"
    eventually(lambda: used(server) == {"default": 1})
    assert not kube.node_of("device")
