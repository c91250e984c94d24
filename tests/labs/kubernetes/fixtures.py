import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from offerkit.model.resources import parse_amount
from tests.labs.common import unavailable
from tests.labs.kubernetes.hollow import hollow_kubelets
from tests.labs.kubernetes.lab import (
    IMAGE,
    PROGRAMS,
    REAL_NODE,
    Kube,
    Lab,
    missing_for_kubelet,
    node,
    taint_keys,
)
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"


def need_programs():
    if not (PROGRAMS / "bin/kube-apiserver").exists():
        unavailable("the Kubernetes lab is not installed: `make labs` needs micromamba")


@pytest.fixture(scope="session")
def kubernetes_lab():
    """One control plane for the whole run, with the real node where the machine allows it."""
    need_programs()
    lab = Lab()
    lab.no_kubelet = missing_for_kubelet()
    try:
        if not lab.no_kubelet:
            try:
                lab.up("--kubelet")
            except OSError as error:
                lab.no_kubelet = str(error)
        yield lab.up() if lab.no_kubelet else lab
    finally:
        lab.remove()


@pytest.fixture
def kube(kubernetes_lab):
    """An empty cluster. The real node is cordoned unless a test asks for it."""
    kube = Kube(kubernetes_lab)
    if not kubernetes_lab.no_kubelet:
        kube.patch("nodes", REAL_NODE, {"spec": {"unschedulable": True}})
    kube.clear()
    return kube


def _apart(*flags):
    need_programs()
    lab = Lab(*flags)
    try:
        yield Kube(lab.up())
    finally:
        lab.remove()


@pytest.fixture
def own_kube():
    """A control plane that the test may restart."""
    yield from _apart()


@pytest.fixture
def ungated_kube():
    """A control plane of the test's own, with the alpha parts of DRA off, as by default."""
    yield from _apart("--no-gates")


@pytest.fixture
def hollow(kube):
    with hollow_kubelets(kube):
        yield


def runs(command):
    template = {"spec": {"hostNetwork": True}}
    return {
        "image": IMAGE,
        "command": command,
        "grace_period": 1,
        "kubernetes": {"pod_template": template},
    }


@pytest.fixture
def real_kubelet(kube):
    with _real_node(kube, gpus=2) as real:
        yield real


@contextmanager
def _real_node(kube, gpus):
    if kube.lab.no_kubelet:
        pytest.skip(f"the lab's kubelet needs {kube.lab.no_kubelet}")
    kube.patch(
        "nodes",
        REAL_NODE,
        {"metadata": {"labels": {"rack": "r1"}}, "spec": {"unschedulable": False}},
    )
    kube.patch("nodes", f"{REAL_NODE}/status", {"status": {"capacity": {GPU: str(gpus)}}})

    def allocatable():
        listed = kube.get("nodes", REAL_NODE)["status"]["allocatable"]
        return listed.get(GPU) == str(gpus) and listed

    eventually(lambda: not taint_keys(kube.get("nodes", REAL_NODE)))
    amounts = {name: parse_amount(name, text) for name, text in eventually(allocatable).items()}
    yield SimpleNamespace(node=REAL_NODE, cpu=amounts["cpu"], memory=amounts["memory"], runs=runs)
    _empty_real_node(kube)
    # Even cordoned, its GPUs would change why later tests' pods wait.
    status = {"capacity": {GPU: None}, "allocatable": {GPU: None}}
    kube.patch("nodes", f"{REAL_NODE}/status", {"status": status})


def _empty_real_node(kube):
    # Gracefully, or the kubelet would refuse the next test's pods while these still run.
    kube.call("DELETE", "pods", gracePeriodSeconds=1, fieldSelector=f"spec.nodeName={REAL_NODE}")
    eventually(lambda: REAL_NODE not in kube.placements().values(), 60)


@pytest.fixture
def dra_plugin(kube):
    """A stand-in for NVIDIA's DRA driver on the real node, which here advertises no GPU.

    Publish slices only once it has started: the kubelet removes those of a driver that it lacks.
    """
    from tests.labs.kubernetes.dra_plugin import DraPlugin

    with _real_node(kube, gpus=0) as real, DraPlugin(kube.lab) as plugin:
        plugin.kubelet = real
        yield plugin
        _empty_real_node(kube)  # A pod cannot end without the plugin.


@pytest.fixture
def kubelet(request, kube):
    """The real kubelet, or where that cannot run, a stand-in that only moves pods' phases."""
    if not kube.lab.no_kubelet:
        yield request.getfixturevalue("real_kubelet")
        return
    kube.create("nodes", node("n", cpu=4, gpu=2, memory="4Gi", labels={"rack": "r1"}))
    stop = threading.Event()
    thread = threading.Thread(target=_stand_in, args=(kube, stop))
    thread.start()
    yield SimpleNamespace(node="n", cpu=4000, memory=4 << 30, runs=runs)
    stop.set()
    thread.join()


def _stand_in(kube, stop):
    started = {}
    while not stop.wait(0.05):
        move_phases(kube, kube.list("pods"), started)


def move_phases(kube, pods, started):
    """One round of a stand-in kubelet. It understands the command `sleep SECONDS; exit CODE`."""
    for pod in pods:
        name, main = pod["metadata"]["name"], pod["spec"]["containers"][0]
        _, seconds, _, code = main["command"][-1].replace(";", "").split()
        phase, since = pod["status"]["phase"], started.setdefault(name, time.monotonic())
        if "deletionTimestamp" in pod["metadata"]:
            kube.delete("pods", name)
        elif phase == "Pending":
            kube.set_phase(name, "Running")
        elif phase == "Running" and time.monotonic() > since + float(seconds):
            status = {"name": main["name"], "state": {"terminated": {"exitCode": int(code)}}}
            kube.set_phase(name, "Failed" if int(code) else "Succeeded", containerStatuses=[status])
