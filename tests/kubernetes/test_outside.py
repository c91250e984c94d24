import pytest

from tests.kubernetes.support import bound, waits
from tests.labs.kubernetes.lab import container, node, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes


def spark(name, role, **fields):
    return pod(name, labels={"spark-app-selector": "spark-1", "spark-role": role}, **fields)


def test_pods_join_an_application_whose_result_is_its_drivers(kube, server):
    kube.create("nodes", node("cpu"), node("gpu", gpu=2))
    kube.create(
        "pods", spark("d", "driver"), spark("e1", "executor", gpu=1), spark("e2", "executor", gpu=1)
    )
    assert [bound(kube, name) for name in ("d", "e1", "e2")] == ["cpu", "gpu", "gpu"]
    kube.set_phase("d", "Running")
    kube.set_phase("e1", "Failed")
    executors = server.until("spark-1", "running", "failed", "starting")
    assert [(e["group"], e["index"], e["gpus"]) for e in executors] == [
        ("driver", 0, []),
        ("executor", 0, [0]),
        ("executor", 1, [1]),
    ]
    kube.set_phase("d", "Succeeded")
    kube.delete("pods", "e2")
    server.until("spark-1", "finished", "failed", "killed")
    assert server.status("spark-1")["state"] == "finished"
    eventually(lambda: len(kube.events("Scheduled")) == 3)


def test_the_keys_are_settings(kube, scheduler):
    kube.create("nodes", node("n"))
    keys = {"application_keys": [{"annotation": "team/job"}], "scheduler_name": "batch"}
    kube.lab.allow_scheduler_name("batch")
    server = scheduler(kube, kubernetes=keys).start()
    kube.create(
        "pods",
        pod(
            "a",
            scheduler="batch",
            annotations={"team/job": "my job"},
            labels={"queue": "root.default"},
        ),
    )
    kube.create("pods", pod("b", scheduler="batch", labels={"queue": "nope"}), pod("c"))
    bound(kube, "a")
    assert server.status("my-job")["executors"][0]["workload"] == "default/a"
    assert waits(kube, "b", "no queue is named 'nope'")["reason"] == "SchedulingSkipped"
    assert (kube.node_of("c"), kube.condition("c")) == (None, None)


def test_a_waiting_pod_is_reported_once_and_its_reservation_is_no_nomination(kube, scheduler):
    kube.create("nodes", node("n"))
    kube.create("pods", pod("first", cpu=3, scheduler="x", nodeName="n"), pod("big", cpu=4))
    server = scheduler(kube, reservations={"delay": 0}).start()
    assert waits(kube, "big", "1 with too little free cpu")["reason"] == "Unschedulable"
    assert server.get("/v1/reservations")["reservations"][0]["application"] == "big"
    eventually(lambda: kube.events("FailedScheduling"))
    server.stop()
    server.start()
    kube.create("pods", pod("tiny", cpu=None))
    bound(kube, "tiny")
    eventually(lambda: kube.events("Scheduled"))
    assert len(kube.events("FailedScheduling")) == 1
    assert "nominatedNodeName" not in kube.get("pods", "big")["status"]


def test_a_terminating_pod_holds_its_room_until_it_is_gone(kube, server):
    kube.create("nodes", node("n", gpu=1))
    kube.create("pods", pod("old", gpu=1, scheduler="x", nodeName="n"))
    kube.call("DELETE", "pods", "old", gracePeriodSeconds=600)
    kube.create("pods", pod("new", gpu=1))
    waits(kube, "new", "too little free gpu")
    kube.delete("pods", "old")
    assert bound(kube, "new") == "n"


def test_init_containers_sidecars_and_overhead_of_any_pod_count(kube, server):
    kube.create("nodes", node("n", cpu=6))
    kube.delete("runtimeclasses")
    kube.create(
        "runtimeclasses",
        {"metadata": {"name": "vm"}, "handler": "vm", "overhead": {"podFixed": {"cpu": "1"}}},
    )
    inits = [container(1, "sidecar", restartPolicy="Always"), container(3, "init")]
    eventually(
        lambda: (
            kube.http.post(
                "/api/v1/namespaces/default/pods",
                json=pod(
                    "theirs",
                    scheduler="x",
                    nodeName="n",
                    initContainers=inits,
                    runtimeClassName="vm",
                ),
            ).is_success
        )
    )
    kube.create("pods", pod("too-big", cpu="1001m"), pod("fits", cpu=1))
    bound(kube, "fits")
    waits(kube, "too-big")


def test_host_ports_clash_by_address_and_protocol(kube, server):
    def listens(name, **port):
        return pod(
            name, containers=[container(ports=[{"containerPort": 80, "hostPort": 8081, **port}])]
        )

    kube.create("nodes", node("n"))
    pods = [
        listens("a", hostIP="10.0.0.1"),
        listens("b", hostIP="10.0.0.2"),
        listens("udp", protocol="UDP"),
    ]
    sidecar = container(name="s", restartPolicy="Always", ports=[{"containerPort": 8081}])
    kube.create(
        "pods", *pods, listens("all"), pod("sidecar", hostNetwork=True, initContainers=[sidecar])
    )
    assert [bound(kube, name) for name in ("a", "b", "udp")] == ["n"] * 3
    for name in ("all", "sidecar"):
        waits(kube, name, "port 8081 taken")


def test_a_gated_pod_is_left_alone_and_one_without_its_claim_says_so(kube, server):
    kube.create("nodes", node("n"))
    claims = [{"name": "gpu", "resourceClaimName": "c"}]
    kube.create(
        "pods", pod("gated", schedulingGates=[{"name": "x"}]), pod("dra", resourceClaims=claims)
    )
    assert waits(kube, "dra", "default/c does not exist")["reason"] == "SchedulingSkipped"
    assert kube.condition("gated")["reason"] == "SchedulingGated"
    kube.patch("pods", "gated", {"spec": {"schedulingGates": None}})
    assert (bound(kube, "gated"), kube.node_of("dra")) == ("n", None)


def test_killing_an_outside_application_deletes_its_pods(kube, server):
    kube.create("nodes", node("n"))
    kube.create("pods", spark("a", "executor", cpu=3), spark("b", "executor", cpu=3))
    bound(kube, "a")
    server.until("spark-1", "starting", "pending")
    assert "cannot be scaled" in server.run("scale", "spark-1", "executor", 1, status=2).stderr
    server.run("kill", "spark-1")
    eventually(lambda: ["deletionTimestamp" in p["metadata"] for p in kube.list("pods")] == [True])


def claim(name, storage_class, mode="ReadWriteOnce"):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
    return {"metadata": {"name": name}, "spec": spec | {"storageClassName": storage_class}}


def using(name, claim_name):
    return pod(name, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": claim_name}}])


def provide(kube, claim_name, zone):
    """What a provisioner and the volume controller would do."""
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": "/x"},
    }
    spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    kube.create("persistentvolumes", {"metadata": {"name": claim_name}, "spec": spec})
    done = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    kube.patch(
        "persistentvolumeclaims", claim_name, {"metadata": done, "spec": {"volumeName": claim_name}}
    )


def test_a_bound_volume_restricts_its_pod_and_one_for_a_single_pod_admits_one(kube, server):
    kube.create("nodes", *(node(zone, labels={"zone": zone}) for zone in "ab"))
    kube.create("pods", using("first", "data"), using("second", "data"))
    assert waits(kube, "first", "default/data does not exist")["reason"] == "SchedulingSkipped"
    kube.create("persistentvolumeclaims", claim("data", "", "ReadWriteOncePod"))
    provide(kube, "data", "b")
    [winner] = eventually(lambda: [name for name, at in kube.placements().items() if at == "b"])
    [other] = {"first", "second"} - {winner}
    waits(kube, other, "another pod uses it")
    kube.delete("pods", winner)
    assert bound(kube, other) == "b"


def test_a_volume_that_waits_for_its_pod_is_provisioned_before_the_binding(kube, server):
    kube.create("nodes", *(node(zone, labels={"zone": zone}) for zone in "ab"))
    topology = [{"matchLabelExpressions": [{"key": "zone", "values": ["b"]}]}]
    late = {"provisioner": "example.com/x", "volumeBindingMode": "WaitForFirstConsumer"}
    kube.create(
        "storageclasses", {"metadata": {"name": "late"}, "allowedTopologies": topology, **late}
    )
    kube.create("persistentvolumeclaims", claim("data", "late"))
    kube.create("pods", using("p", "data"))
    key = "volume.kubernetes.io/selected-node"

    def selected():
        return (
            kube.get("persistentvolumeclaims", "data")["metadata"].get("annotations", {}).get(key)
        )

    assert (eventually(selected), kube.node_of("p")) == ("b", None)
    kube.patch("persistentvolumeclaims", "data", {"metadata": {"annotations": {key: None}}})
    assert (eventually(selected), kube.node_of("p")) == ("b", None)
    provide(kube, "data", "b")
    assert bound(kube, "p") == "b"
    assert (
        server.status("p")["executors"][0]["attempts"][0]["reason"]
        == "provisioning a volume failed"
    )


def test_explain_takes_a_pods_name(kube, server):
    kube.create("nodes", node("n", gpu=2))
    kube.create("pods", pod("p", gpu=4, labels={"offerkit/application": "job"}))
    waits(kube, "p")
    for name in ("job", "p", "default/p"):
        assert "2 GPUs instead of 4: 1 node" in server.run("explain", name).stdout
