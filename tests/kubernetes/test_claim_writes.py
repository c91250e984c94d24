"""What is written to claims and in which order, and what is taken back."""

import pytest

from tests.kubernetes.access import cluster_of, write_kubeconfig
from tests.kubernetes.devices import (
    DRIVER,
    FINALIZER,
    GPU_CLASS,
    allocate,
    allocations,
    claim,
    claiming,
    device,
    first_available,
    gpu_class,
    gpu_slice,
    mig_class,
    mig_slice,
    publish_gpus,
    request,
    resource_slice,
    result,
    results_of,
    taint_rule,
    template,
    wanted,
)
from tests.kubernetes.relay import audit, overdrawn
from tests.kubernetes.support import all_bound, bound, waits
from tests.labs.kubernetes.lab import container, node, pod
from tests.support.waiting import eventually
from tests.support.world import group

pytestmark = pytest.mark.kubernetes

GPU = "nvidia.com/gpu"
ALLOCATE, BIND = "PATCH resourceclaims/status", "POST pods/binding"


def gang(size):
    return {"offerkit/gang": "g", "offerkit/gang-min": str(size), "offerkit/application": "g"}


def once(kind, act):
    """A hook of the relay that acts at the first write of that kind."""
    done = []

    def hook(write):
        if str(write) == kind and not done:
            done.append(write)
            return act(write)
        return None

    return hook


def reasons(server, name):
    executors = server.status(name)["executors"]
    return [[attempt.get("reason") for attempt in each["attempts"]] for each in executors]


def is_untouched(made):
    metadata = made["metadata"]
    return not (made["status"] or metadata.get("finalizers") or metadata.get("annotations"))


@pytest.fixture
def relayed(kube, relay, scheduler):
    """Starts a server, which then finds all that the test has made at once."""
    return lambda **settings: scheduler(kube, relay.kubeconfig, **settings).start()


def test_an_allocation_has_what_kube_scheduler_would_write(kube, relay, relayed):
    def config(text, **fields):
        return {"opaque": {"driver": DRIVER, "parameters": {"is": text}}, **fields}

    kube.create("deviceclasses", gpu_class(config=[config("class")]))
    publish_gpus(kube, "n", 1, shareable=True)
    tolerations = [{"key": "old", "operator": "Exists"}]
    small = wanted(capacity={"memory": "10Gi"}, tolerations=tolerations)
    requests = (
        first_available("z", pair=wanted(2), one=small),
        request("a", capacity={"memory": "1500Ki"}),
    )
    own = [config("all"), config("z", requests=["z"]), config("pair", requests=["z/pair"])]
    kube.create("resourceclaims", claim("c", *requests, config=own))
    [made] = kube.create("pods", claiming("p", claims=["c"]))
    relayed()
    assert bound(kube, "p") == "n"
    assert list(map(str, relay.writes)) == ["PATCH resourceclaims", ALLOCATE, BIND]
    written = kube.get("resourceclaims", "c")
    assert written["metadata"]["finalizers"] == [FINALIZER]
    status, results = written["status"], results_of(written)
    assert len({each.pop("shareID") for each in results}) == 2
    assert results == [
        result("n", "gpu-0", "z/one", consumedCapacity={"memory": "10Gi"}, tolerations=tolerations),
        result("n", "gpu-0", "a", consumedCapacity={"memory": "2Mi"}),
    ]
    assert status["allocation"]["devices"]["config"] == [
        config("class", source="FromClass", requests=["z/one", "a"]),
        config("all", source="FromClaim"),
        config("z", source="FromClaim", requests=["z"]),
    ]
    [term] = status["allocation"]["nodeSelector"]["nodeSelectorTerms"]
    assert term == {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}
    uid = made["metadata"]["uid"]
    assert status["reservedFor"] == [{"resource": "pods", "name": "p", "uid": uid}]

    kube.create("pods", claiming("joins", claims=["c"]))
    assert bound(kube, "joins") == "n"
    assert list(map(str, relay.writes[3:])) == [ALLOCATE, BIND]
    assert list(relay.writes[3].body["status"]) == ["reservedFor"]
    assert len(kube.get("resourceclaims", "c")["status"]["reservedFor"]) == 2


def test_a_gang_has_every_claim_before_any_member_has_a_node(kube, relay, relayed):
    """One writer does it all, so none waits for another."""
    publish_gpus(kube, "n", 6)
    kube.create("resourceclaimtemplates", template("t"))
    members = [claiming(f"g-{n}", templates=["t"], annotations=gang(4)) for n in range(2)]
    plain = pod("g-plain", annotations=gang(4))
    kube.create("pods", plain, *members, pod("g-limit", gpu=1, annotations=gang(4)))
    server = relayed(kubernetes={"writers": 1})
    all_bound(kube, "g-", 4)
    kinds = list(map(str, relay.writes))
    assert (kinds[:-4].count(ALLOCATE), kinds[-4:]) == (3, [BIND] * 4)

    relay.writes.clear()
    server.submit("own", group("head", cpu=1, min=1), group("w", gpu=1, count=3, min=3))
    all_bound(kube, "own", 4)
    placing = [str(w) == BIND or "nodeName" in w.body.get("spec", ()) for w in relay.writes]
    assert placing == [False] * 9 + [True] * 4


def test_when_one_member_fails_its_whole_gang_is_undone(kube, relay, relayed):
    publish_gpus(kube, "n", 4)
    kube.create("resourceclaims", claim("a"), claim("b"), claim("theirs"))
    allocate(kube, "theirs", "n", result("n", "gpu-0"))
    theirs = kube.get("resourceclaims", "theirs")
    kube.create(
        "pods",
        claiming("g-a", claims=["a", "theirs"], annotations=gang(4)),
        pod("g-limit", gpu=1, annotations=gang(4)),
        pod("g-plain", annotations=gang(4)),
        claiming("g-z", claims=["b"], annotations=gang(4)),
    )
    relay.before = lambda write: 500 if (str(write), write.name) == (ALLOCATE, "b") else None
    server = relayed(kubernetes={"writers": 1}, failures={"backoff": "1h"})
    # The first loss is retried at once.
    eventually(lambda: [len(each) for each in reasons(server, "g")] == [2] * 4)
    server.until("g", *["pending"] * 4)
    *others, own = (each[-1] for each in reasons(server, "g"))
    assert own == "the relay says 500"
    assert others == [f"g-z of its gang could not be launched: {own}"] * 3
    assert {"a", "theirs"} < {write.name for write in relay.writes if str(write) == ALLOCATE}
    assert BIND not in map(str, relay.writes)
    a, b, after = kube.list("resourceclaims")
    assert is_untouched(a) and is_untouched(b)
    assert (after["status"], after["metadata"]["finalizers"]) == (theirs["status"], [FINALIZER])
    assert "extendedResourceClaimStatus" not in kube.get("pods", "g-limit")["status"]


@pytest.mark.parametrize("clash", ["whole", "share", "counters", "taint", "gone"])
def test_what_happens_just_before_our_allocation_makes_us_yield(kube, relay, relayed, clash):
    kube.create("deviceclasses", gpu_class(), mig_class())
    kube.create("nodes", node("n"))
    listed = gpu_slice("n", 1, shareable=clash == "share")
    kube.create("resourceslices", mig_slice("n") if clash == "counters" else listed)
    kube.create("resourceclaims", claim("theirs"))
    share = {"shareID": "48de2ad7-3e4b-4e38-828a-040bd2f6fb4f"}
    taken = {
        "whole": result("n", "gpu-0"),
        "share": result("n", "gpu-0", consumedCapacity={"memory": "41Gi"}, **share),
        "counters": result("n", "gpu-0-mig-1g20gb-3"),
    }

    def interfere(write):
        if clash in taken:
            allocate(kube, "theirs", "n", taken[clash])
            return
        before = server.get("/v1/nodes/n")
        if clash == "gone":  # A vanished GPU stays listed, so another device shows the change.
            kube.delete("resourceslices")
            kube.create("resourceslices", resource_slice("n", [device("other")]))
        kube.create("devicetaintrules", taint_rule("r", driver=DRIVER))
        eventually(lambda: server.get("/v1/nodes/n")["devices"] != before["devices"])

    server, relay.before = relayed(), once(ALLOCATE, interfere)
    server.submit("own", gpu=0.5 if clash == "share" else 1, retries=0)
    eventually(lambda: ALLOCATE in map(str, relay.writes))
    server.until("own", "pending")
    cause = {"counters": "that overlaps", "taint": "the taint broken", "gone": "is gone"}
    [[reason]] = reasons(server, "own")
    assert cause.get(clash, "another claim took the device gpu.nvidia.com/n/gpu-0") in reason
    assert BIND not in map(str, relay.writes)
    assert not kube.list("pods")
    [theirs] = kube.list("resourceclaims")
    assert results_of(theirs) == ([taken[clash]] if clash in taken else [])


def test_a_claim_that_is_allocated_meanwhile_is_followed_to_its_node(kube, relay, relayed):
    for name in "ab":
        publish_gpus(kube, name, 1)
    kube.create("resourceclaims", claim("c"))
    kube.create("pods", claiming("p", claims=["c"]))
    elsewhere = []

    def interfere(write):
        [ours] = write.body["status"]["allocation"]["devices"]["results"]
        elsewhere.append(at := "a" if ours["pool"] == "b" else "b")
        allocate(kube, "c", at, result(at, "gpu-0"))

    relay.before = once(ALLOCATE, interfere)
    relayed()
    assert [bound(kube, "p")] == elsewhere
    assert allocations(kube) == {"c": [result(elsewhere[0], "gpu-0")]}


def test_writes_in_doubt_count_as_done_and_a_binding_is_verified(kube, relay, relayed):
    publish_gpus(kube, "n", 1)
    server = relayed(failures={"backoff": "10ms"})
    kinds = ("POST pods", "POST resourceclaims", ALLOCATE, BIND)
    hooks = [once(kind, lambda write: 504) for kind in kinds]
    relay.after = lambda write: max(hook(write) or 0 for hook in hooks)
    with audit(kube):
        server.submit("own", gpu=1, retries=0)
        all_bound(kube, "own", 1)
        eventually(lambda: server.status("own")["executors"][0]["attempts"][-1].get("backend_id"))
    assert reasons(server, "own") == [["the relay says 504"] * 3 + [None]]
    [name] = kube.placements()
    assert [each["metadata"]["name"] for each in kube.list("resourceclaims")] == [name]
    assert list(allocations(kube)) == [name]


def test_a_kill_before_the_binding_is_undone_though_that_fails_at_first(kube, relay, relayed):
    publish_gpus(kube, "n", 1)
    server, refused = relayed(), []

    def kill(write):
        server.run("kill", "own")

    def refuse(write):
        return refused.append(write) or 503 if write.method == "DELETE" and not refused[1:] else 0

    relay.before, relay.after = refuse, once("POST resourceclaims", kill)
    server.submit("own", gpu=1)
    server.until("own", "killed")
    assert len(refused) == 2 and BIND not in map(str, relay.writes)
    assert not (kube.list("pods") or kube.list("resourceclaims"))


def test_a_share_whose_fields_are_dropped_is_never_bound(kube, relay, relayed):
    """The gate goes off after the slice and the claim were stored with those fields."""
    publish_gpus(kube, "n", 1, shareable=True)
    kube.create("resourceclaims", claim("c", request(capacity={"memory": "20Gi"})))
    kube.create("pods", claiming("p", claims=["c"], annotations=gang(1)))

    def drop(write):
        for each in results_of(write.body) if write.body["status"].get("allocation") else ():
            del each["shareID"], each["consumedCapacity"]

    relay.before = lambda write: drop(write) if str(write) == ALLOCATE else None
    server = relayed(failures={"backoff": "1h"})
    eventually(lambda: len(reasons(server, "g")[0]) == 2)
    server.until("g", "pending")
    assert "DRAConsumableCapacity is off" in reasons(server, "g")[0][-1]
    assert kube.node_of("p") is None and is_untouched(kube.get("resourceclaims", "c"))


def test_a_quota_on_claims_makes_launches_back_off_and_say_why(kube, relay, relayed):
    publish_gpus(kube, "n", 2)
    quota = {"hard": {f"{GPU_CLASS}.deviceclass.resource.k8s.io/devices": "0"}}
    kube.create("resourcequotas", {"metadata": {"name": "q"}, "spec": quota})
    eventually(lambda: kube.get("resourcequotas", "q")["status"].get("used"))
    kube.create("pods", pod("p", gpu=1, annotations=gang(1)))
    server = relayed(failures={"backoff": "1h"})
    server.submit("own", gpu=1, retries=0)
    for name in ("own", "g"):
        eventually(lambda name=name: len(reasons(server, name)[0]) == 2)
        server.until(name, "pending")
        assert "Backing off" in server.run("explain", name).stdout
        assert all("exceeded quota" in reason for reason in reasons(server, name)[0])
    eventually(lambda: "exceeded quota" in str(kube.events("FailedScheduling")))
    assert kube.placements() == {"p": None}


def test_a_role_without_the_status_says_so_until_it_is_mended(kube, account, scheduler, tmp_path):
    """The pods of one step share an unallocated claim, which is then allocated just once."""
    anything = {"apiGroups": ["*"], "resources": ["*"]}
    reading = anything | {"verbs": ["get", "list", "watch", "create", "update"]}
    account.allow(reading, anything | {"resources": ["resourceclaims"], "verbs": ["patch"]})
    publish_gpus(kube, "n", 2)
    kube.create("resourceclaims", claim("c"))
    kube.create("pods", *(claiming(f"p{n}", claims=["c"]) for n in range(12)))
    kubeconfig = write_kubeconfig(tmp_path, cluster_of(kube), account.user)
    scheduler(kube, kubeconfig, failures={"backoff": "100ms"}).start()
    refusal = 'cannot patch resource "resourceclaims/status"'
    eventually(lambda: any(refusal in each["message"] for each in kube.events("FailedScheduling")))
    assert not any(kube.placements().values())
    account.allow(anything | {"verbs": ["*"]})
    all_bound(kube, "p", 12)
    [made] = kube.list("resourceclaims")
    assert (len(results_of(made)), len(made["status"]["reservedFor"])) == (1, 12)


def mapped(kube, name):
    """The devices of each container, by its pod's status."""
    status = kube.get("pods", name)["status"]["extendedResourceClaimStatus"]
    results, found = allocations(kube)[status["resourceClaimName"]], {}
    for each in status["requestMappings"]:
        devices = {r["device"] for r in results if r["request"] == each["requestName"]}
        found.setdefault(each["containerName"], set()).update(devices)
    return found


def test_extended_resources_are_shared_out_among_containers(kube, relayed):
    def asking(name, count, resource=GPU, **fields):
        return container(name=name, limits={resource: str(count)}, **fields)

    publish_gpus(kube, "n", 8)
    first = [asking("side", 1, restartPolicy="Always"), asking("init", 2)]
    implicit = f"deviceclass.resource.kubernetes.io/{GPU_CLASS}"
    [made, *_] = kube.create(
        "pods",
        pod("many", initContainers=first, containers=[asking("a", 2), asking("b", 1)]),
        pod("wide", gpu=1, initContainers=[asking("init", 2)]),
        pod("implicit", containers=[asking("a", 2, implicit)]),
    )
    relayed()
    all_bound(kube, "", 3)
    many = mapped(kube, "many")
    assert {name: len(each) for name, each in many.items()} == {
        "side": 1,
        "init": 2,
        "a": 2,
        "b": 1,
    }
    assert many["init"] == many["a"] and len(many["side"] | many["a"] | many["b"]) == 4
    assert [len(mapped(kube, "wide")["init"]), len(mapped(kube, "implicit")["a"])] == [2, 2]
    claims = kube.list("resourceclaims")
    assert sum(len(results_of(each)) for each in claims) == 8 and not overdrawn(claims)
    metadata = next(c["metadata"] for c in claims if c["metadata"]["name"].startswith("many"))
    assert metadata["annotations"]["resource.kubernetes.io/extended-resource-claim"] == "true"
    assert [each["uid"] for each in metadata["ownerReferences"]] == [made["metadata"]["uid"]]


def test_devices_are_kept_while_a_volume_is_made_and_written_after_it(kube, relay, relayed):
    publish_gpus(kube, "n", 1)
    late = {"provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer"}
    kube.create("storageclasses", {"metadata": {"name": "late"}, **late})
    traits = {"storageClassName": "late", "accessModes": ["ReadWriteOnce"]}
    spec = traits | {"resources": {"requests": {"storage": "1Gi"}}}
    [data] = kube.create("persistentvolumeclaims", {"metadata": {"name": "data"}, "spec": spec})
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    kube.create("pods", pod("p", gpu=1, volumes=volumes))
    relayed()
    eventually(lambda: "selected-node" in str(kube.get("persistentvolumeclaims", "data")))
    kube.create("pods", pod("rival", gpu=1))
    waits(kube, "rival")
    assert not relay.writes
    owner = {key: data["metadata"][key] for key in ("namespace", "name", "uid")}
    spec = traits | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/x"}, "claimRef": owner}
    kube.create("persistentvolumes", {"metadata": {"name": "made"}, "spec": spec})
    assert (bound(kube, "p"), len(allocations(kube)), kube.node_of("rival")) == ("n", 1, None)
