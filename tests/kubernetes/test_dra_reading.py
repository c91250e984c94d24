"""Slices, classes and claims of the real API server, as the running scheduler reads them."""

import json
import os

import pytest

from offerkit import simulate
from offerkit_kubernetes.kinds import kinds
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.view import View
from tests.kubernetes.access import cluster_of, rule, write_kubeconfig
from tests.kubernetes.devices import (
    A100,
    DRIVER,
    allocate,
    allocations,
    claim,
    claiming,
    consumes,
    counter_set,
    device,
    gpu_class,
    gpu_slice,
    publish_gpus,
    request,
    resource_slice,
    result,
    taint_rule,
    template,
)
from tests.kubernetes.expressions import COSTLY
from tests.kubernetes.support import bound, used, waits
from tests.labs.kubernetes.lab import node, pod
from tests.support.commands import offerkit
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

OLD = f'device.attributes["{DRIVER}"].productName == "{A100}"'
SLOW = r'"".matches("\\pL{50}")'  # Some tens of milliseconds for each device.


def test_pods_go_where_their_selectors_hold_and_wait_for_taints_and_other_claims(kube, server):
    publish_gpus(kube, "new", 1)
    publish_gpus(kube, "old", 3, product=A100)
    kube.create("devicetaintrules", taint_rule("r", pool="old", device="gpu-2"))
    kube.create("resourceclaims", claim("theirs"))
    allocate(kube, "theirs", "old", result("old", "gpu-0"))
    kube.create("resourceclaimtemplates", template("t", request(where=[OLD])))
    kube.create("pods", claiming("first", templates=["t"]))
    assert bound(kube, "first") == "old"
    kube.create("pods", claiming("second", templates=["t"]))
    assert waits(kube, "second", "1 without free devices")["reason"] == "Unschedulable"
    kube.delete("devicetaintrules", "r")
    assert bound(kube, "second") == "old"
    eventually(lambda: used(server) == {"default": 2})
    given = {name.split("-")[0]: found[0]["device"] for name, found in allocations(kube).items()}
    assert given == {"theirs": "gpu-0", "first": "gpu-1", "second": "gpu-2"}


def test_bad_and_costly_selectors_stop_only_their_own_pods(kube, server):
    publish_gpus(kube, "n", 2)
    for name in "abcd":
        crowd = [device(f"d{n}", {"type": "gpu", "uuid": f"{name}{n}"}) for n in range(128)]
        kube.create("resourceslices", resource_slice(name, crowd))
    texts = {"bad": f'device.attributes["{DRIVER}"].colour == "red"', "slow": SLOW}
    texts |= {"vast": COSTLY["memory"][0], "fine": f'device.driver == "{DRIVER}"'}
    for name, text in texts.items():
        kube.create("resourceclaims", claim(name, request(where=[text])))
    kube.create("pods", *(claiming(name, [name]) for name in texts), pod("plain", gpu=1))
    assert (bound(kube, "fine"), bound(kube, "plain")) == ("n", "n")
    causes = {"bad": "colour", "slow": "take too long", "vast": "for one device"}
    for name, text in causes.items():
        assert waits(kube, name, text)["reason"] == "SchedulingSkipped"


def test_vast_and_empty_devices_and_claims_stop_nothing(kube, server):
    kube.create("deviceclasses", gpu_class())
    kube.create("nodes", node("n"))
    drawn = {"consumesCounters": [consumes("s", none=0, vast="9e30")]}
    odd = [
        device("empty", {"type": "gpu"}, {"memory": 0}, shareable=True),
        device("vast", {"type": "gpu", "n": 2**63 - 1}, {"memory": "9e30"}, True, **drawn),
        device("part", {"type": "mig", "profile": "999g"}, {"memory": "1m"}, **drawn),
    ]
    counters = [counter_set("s", none=0, vast="9e30")]
    kube.create("resourceslices", resource_slice("n", odd, sharedCounters=counters))
    requests = {"many": request(count=2**62), "large": request(capacity={"memory": "1e18"})}
    kube.create("resourceclaims", *(claim(name, each) for name, each in requests.items()))
    kube.create("pods", *(claiming(name, [name]) for name in requests), pod("plain"))
    waits(kube, "many", "more than 32 devices")
    assert (bound(kube, "large"), bound(kube, "plain")) == ("n", "n")
    assert allocations(kube)["large"][0]["device"] == "vast"


def test_a_restart_keeps_a_waiting_pods_reservation_and_a_bound_ones_charge(kube, scheduler):
    publish_gpus(kube, "n", 2, product=A100)
    kube.create("resourceclaims", claim("one"), claim("both", request(count=2, where=[OLD])))
    server = scheduler(kube, reservations={"delay": 0}).start()
    kube.create("pods", claiming("small", ["one"]))
    bound(kube, "small")
    kube.create("pods", claiming("big", ["both"]))

    def reservations():
        return [
            (r["application"], r["start"]) for r in server.get("/v1/reservations")["reservations"]
        ]

    before, runs = eventually(reservations), server.get("/v1/applications")["applications"]
    server.stop()
    server.start()
    assert (reservations(), used(server)) == (before, {"default": 1})
    now = server.get("/v1/applications")["applications"]
    assert [run["id"] for run in now] == [run["id"] for run in runs]
    kube.delete("pods", "small")
    assert bound(kube, "big") == "n"


def test_without_the_extra_pods_that_need_devices_say_how_to_get_it(kube, scheduler, tmp_path):
    hide = "import sys\nsys.modules['cel_expr_python'] = None\n"
    (tmp_path / "sitecustomize.py").write_text(hide)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    publish_gpus(kube, "n", 1)
    publish_gpus(kube, "m", 1)
    kube.create("resourceclaims", claim("c"))
    kube.create("pods", claiming("claims", ["c"]), pod("limit", gpu=1), pod("plain"))
    server = scheduler(kube, env={"PYTHONPATH": path}).start()
    bound(kube, "plain")
    for name in ("claims", "limit"):
        waits(kube, name, 'pip install ".[dra]"')
    assert server.log.count("the extra dra") == 1
    assert "shared, as device selectors need the extra dra" in server.post("a", gpu=0.5).text
    kube.create("nodes", node("plugin", gpu=1))
    assert bound(kube, "limit") == "plugin"


def test_no_device_is_listed_until_the_role_allows_every_kind(kube, account, scheduler, tmp_path):
    every = kinds(View(KubernetesSettings()), KubernetesSettings())
    plurals = {kind.path.rpartition("/")[2] for kind in every}
    writes = ("pods/binding", "pods/status", "leases", "events")
    account.allow(rule(*plurals - {"resourceclaims", "devicetaintrules"}, *writes, verbs=["*"]))
    publish_gpus(kube, "n", 1)
    kube.create("resourceclaims", claim("c"))
    kube.create("pods", claiming("p", ["c"]))
    server = scheduler(kube, write_kubeconfig(tmp_path, cluster_of(kube), account.user)).start()
    waits(kube, "p", "role does not let it list and watch")
    assert "gpu" not in server.get("/v1/nodes")["nodes"][0]["resources"]
    account.allow(rule("*", verbs=["*"]))
    assert bound(kube, "p") == "n"


@pytest.fixture
def theirs(kube):
    """Of four GPUs, a pod has one and a claim without a pod another. Two are left."""
    kube.create("deviceclasses", gpu_class())
    kube.create("nodes", node("n", cpu=8))
    kube.create("resourceslices", gpu_slice("n", 4, product=A100))
    kube.create("resourceclaims", claim("used"), claim("idle"))
    kube.create("resourceclaimtemplates", template("t", request(where=[OLD])))
    runs = kube.create("pods", claiming("runs", ["used"], scheduler="x", nodeName="n"))
    allocate(kube, "used", "n", result("n", "gpu-0"), users=runs)
    allocate(kube, "idle", "n", result("n", "gpu-1"))
    kube.create("pods", *(claiming(name, templates=["t"], scheduler="x") for name in "abc"))
    eventually(lambda: all("resourceClaimStatuses" in kube.get("pods", n)["status"] for n in "abc"))
    return kube


def test_a_snapshot_and_kubectls_output_count_every_allocated_device(theirs, tmp_path):
    done = offerkit("snapshot", tmp_path / "s", "--kubeconfig", theirs.lab.kubeconfig, "--json")
    listed = {
        "cluster": "nodes,resourceslices,deviceclasses",
        "work": "pods,resourceclaims,resourceclaimtemplates",
    }
    for name, plurals in listed.items():
        (tmp_path / name).write_text(theirs.lab.kubectl("get", plurals, "-A", "-o", "yaml"))
    from_files = simulate(tmp_path / "cluster", tmp_path / "work")
    for found in (simulate(**json.loads(done.stdout)), from_files):
        placed = {each["workload"] for each in found["placements"]}
        assert placed == {"default/runs", "default/a", "default/b"}
        assert [ask["application"] for ask in found["pending"]] == ["c"]
