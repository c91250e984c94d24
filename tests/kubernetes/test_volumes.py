"""Volumes on the real API server, with its volume controllers and its scheduler's answers."""

import pytest

from tests.kubernetes.kube_scheduler import await_verdicts, kube_scheduler, running
from tests.kubernetes.support import all_bound, bound, waits
from tests.kubernetes.test_differential import offerkit_answers
from tests.labs.kubernetes.lab import REAL_NODE, node, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

DISK, EBS = "disk.example.com", "ebs.csi.aws.com"
ZONE, REGION = (f"topology.kubernetes.io/{key}" for key in ("zone", "region"))
OLD_ZONE, OLD_REGION = (f"failure-domain.beta.kubernetes.io/{key}" for key in ("zone", "region"))
LOCAL = "kubernetes.io/no-provisioner"


def storage_class(name, provisioner, **fields):
    late = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    return {"metadata": {"name": name}, **late, **fields}


def claim(name, storage="", size=1, **spec):
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": f"{size}Gi"}}}
    return {"metadata": {"name": name}, "spec": wanted | {"storageClassName": storage} | spec}


def volume(name, storage="", size=1, on=None, labels=None, source=None, **spec):
    has = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": f"{size}Gi"}}
    if on:
        term = {"key": "kubernetes.io/hostname", "operator": "In", "values": [on]}
        has["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [term]}]}}
    has |= {"storageClassName": storage} | (source or {"hostPath": {"path": "/x"}})
    return {"metadata": {"name": name, "labels": labels or {}}, "spec": has | spec}


def disk(name, handle=None, driver=DISK, **fields):
    return volume(
        name, source={"csi": {"driver": driver, "volumeHandle": handle or name}}, **fields
    )


def csi_node(name, **limits):
    drivers = [
        {"name": driver, "nodeID": name, "allocatable": {"count": limits[key]}}
        for key, driver in (("disk", DISK), ("ebs", EBS))
        if key in limits
    ]
    migrated = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}
    return {"metadata": {"name": name, "annotations": migrated}, "spec": {"drivers": drivers}}


def using(name, *claims, **fields):
    volumes = [
        {"name": f"v{n}", "persistentVolumeClaim": {"claimName": each}}
        for n, each in enumerate(claims)
    ]
    return pod(name, cpu="10m", volumes=volumes, **fields)


def ephemeral(name, storage):
    template = {"volumeClaimTemplate": {"spec": claim("", storage)["spec"]}}
    return pod(name, cpu="10m", volumes=[{"name": "tmp", "ephemeral": template}])


def create_bound(kube, *volumes):
    """Each with a claim of its name, as a provisioner would make it."""
    claims = kube.create("persistentvolumeclaims", *(claim(v["metadata"]["name"]) for v in volumes))
    for each, made in zip(volumes, claims, strict=True):
        each["spec"]["claimRef"] = {k: made["metadata"][k] for k in ("namespace", "name", "uid")}
    kube.create("persistentvolumes", *volumes)
    await_phases(kube, "persistentvolumeclaims", "Bound")


def await_phases(kube, kind, *phases):
    eventually(lambda: all(each["status"]["phase"] in phases for each in kube.list(kind)))


def volumes_of(kube):
    listed = kube.list("persistentvolumeclaims")
    return {each["metadata"]["name"]: each["spec"].get("volumeName") for each in listed}


def test_both_schedulers_allow_the_same_nodes(kube):
    labels = {
        "a": {ZONE: "1", REGION: "r"},
        "b": {ZONE: "2", REGION: "r", OLD_ZONE: "1"},
        "c": {OLD_ZONE: "2"},
        "d": {REGION: "s"},
        "e": {},
    }
    kube.create("nodes", *(node(name, labels=own) for name, own in labels.items()))
    limits = [csi_node("a", disk=2, ebs=1), csi_node("b", disk=1), csi_node("c", disk=1, ebs=0)]
    kube.create("csinodes", *limits, csi_node("d", disk=2))
    in_zone_2 = [{"matchLabelExpressions": [{"key": ZONE, "values": ["2"]}]}]
    kube.create(
        "storageclasses",
        storage_class("late", DISK),
        storage_class("gp2", "kubernetes.io/aws-ebs"),
        storage_class("local", LOCAL),
        storage_class("zoned", "other.example.com", allowedTopologies=in_zone_2),
    )
    zones = {
        "zone": {ZONE: "1"},
        "zones": {ZONE: "1__2"},
        "malformed": {ZONE: "1____2"},
        "old-zone": {OLD_ZONE: "2"},
        "old-region": {OLD_REGION: "s"},
        "both": {ZONE: "2", REGION: "r"},
    }
    create_bound(
        kube,
        *(volume(name, labels=own) for name, own in zones.items()),
        *map(disk, ("x", "y", "z")),
        disk("same-as-x", "x"),
        volume("built-in", source={"awsElasticBlockStore": {"volumeID": "vol-1"}}),
    )
    kube.create(
        "persistentvolumes",
        volume("a1", "local", on="a"),
        volume("a2", "local", 5, on="a", labels={"fast": "yes"}),
        volume("b1", "local", 5, on="b", accessModes=["ReadWriteOnce", "ReadWriteMany"]),
        volume("c1", "local", 9, on="c", volumeMode="Block"),
        volume("d1", "local", 9, on="d", claimRef={"namespace": "default", "name": "nobody"}),
        volume("e1", "zoned", on="e"),
    )
    unbound = [
        *(claim(name, name) for name in ("late", "gp2", "local", "zoned")),
        claim("late-2", "late"),
        claim("five", "local", 5),
        claim("nine", "local", 9),
        claim("block", "local", volumeMode="Block"),
        claim("many", "local", accessModes=["ReadWriteMany"]),
        claim("fast", "local", selector={"matchLabels": {"fast": "yes"}}),
    ]
    kube.create("persistentvolumeclaims", *unbound, claim("squatter-tmp", "late"))
    there = {"a": ["x", "built-in"], "b": ["x", "y"], "d": ["late"]}
    for name, claims in there.items():
        kube.create("pods", using(f"on-{name}", *claims, scheduler="x", nodeName=name))
    kube.create("pods", using("also-on-a", "x", scheduler="x", nodeName="a"))
    wanted = [[name] for name in volumes_of(kube) if name != "squatter-tmp"]
    wanted += [["x", "z"], ["y", "z"], ["late", "late-2"], ["local", "five"], ["five", "fast"]]
    pods = [using(".".join(claims), *claims) for claims in wanted]
    kube.create("pods", *pods, ephemeral("owner", "late"), ephemeral("squatter", "late"))
    eventually(lambda: "owner-tmp" in volumes_of(kube))
    await_phases(kube, "persistentvolumes", "Available", "Bound")

    with kube_scheduler(kube.lab) as answers:
        await_verdicts(kube)
    ours = {name: nodes - {REAL_NODE} for name, nodes in offerkit_answers(kube).items()}

    assert len(ours) == len(pods) + 2
    assert ours == {name: answers.feasible[name] for name in ours}
    # So that agreeing to allow all, or nothing, does not pass.
    samples = {"y.z": "e", "old-zone": "ce", "local.five": "a", "owner": "acde", "squatter": ""}
    assert {name: "".join(sorted(ours[name])) for name in samples} == samples


def test_pods_stop_at_the_attach_limit_and_start_when_an_attachment_frees(kube, scheduler):
    kube.create("nodes", node("n"))
    kube.create("csinodes", csi_node("n", disk=2))
    create_bound(kube, *map(disk, "wxyz"))
    kube.create("pods", using("theirs", "w", scheduler="x", nodeName="n"))
    kube.create("pods", using("p1", "x"), using("p2", "x", "w"), using("p3", "y"), using("p4", "z"))
    scheduler(kube).start()
    assert [bound(kube, name) for name in ("p1", "p2")] == ["n", "n"]
    for name in ("p3", "p4"):
        waits(kube, name, f"1 at the limit of attached {DISK} volumes")
    kube.delete("pods", "p2")
    kube.delete("pods", "theirs")
    assert (bound(kube, "p3"), kube.node_of("p4")) == ("n", None)
    kube.delete("csinodes", "n")
    assert bound(kube, "p4") == "n"


def create_unbound(kube):
    """Four pods, each with one best answer. The class `late` could provision instead."""
    kube.create("nodes", node("a"), node("b"))
    kube.create("storageclasses", storage_class("local", LOCAL), storage_class("late", DISK))
    kube.create(
        "persistentvolumes",
        *(volume(f"on-{name}", "local", on=name) for name in "ab"),
        *(disk(f"size-{size}", storage="late", size=size) for size in (9, 1, 3, 5)),
    )
    await_phases(kube, "persistentvolumes", "Available")
    claims = [claim("l1", "local"), claim("l2", "local"), claim("two", "late", 2)]
    kube.create("persistentvolumeclaims", *claims, claim("four", "late", 4))
    kube.create("pods", *(using(f"p-{name}", name) for name in volumes_of(kube)))


@pytest.mark.parametrize("who", ["kube-scheduler", "offerkit"])
def test_claims_get_the_smallest_existing_volumes_and_never_the_same(kube, scheduler, who):
    create_unbound(kube)
    if who == "offerkit":
        server = scheduler(kube).start()
        all_bound(kube, "p-", 4)
        for name in ("p-l1", "p-l2"):
            assert len(server.status(name)["executors"][0]["attempts"]) == 1
    else:
        with running(kube.lab, profiles=[{"schedulerName": "offerkit"}]):
            all_bound(kube, "p-", 4)
    local = {name: f"on-{kube.node_of(f'p-{name}')}" for name in ("l1", "l2")}
    assert volumes_of(kube) == {"two": "size-3", "four": "size-5"} | local
    assert "selected-node" not in str(kube.list("persistentvolumeclaims"))


def test_a_pod_says_what_its_claim_lacks(kube, scheduler):
    def set_verbs(*verbs):
        [place] = [n for n, rule in enumerate(rules) if "persistentvolumes" in rule["resources"]]
        changed = [*rules[:place], rules[place] | {"verbs": verbs}, *rules[place + 1 :]]
        kube.patch("clusterroles", "offerkit-scheduler", {"rules": changed})

    rules = kube.get("clusterroles", "offerkit-scheduler")["rules"]
    kube.create("nodes", node("n"))
    kube.create("storageclasses", storage_class("local", LOCAL))
    kube.create("persistentvolumes", volume("v", "local"))
    kube.create("persistentvolumeclaims", claim("p-tmp", "local"), claim("big", "local", 2))
    await_phases(kube, "persistentvolumes", "Available")
    kube.create("pods", ephemeral("p", "local"), using("q", "big"), using("r", "p-tmp"))
    set_verbs("list", "watch")
    try:
        scheduler(kube).start()
        waits(kube, "p", "default/p-tmp of its ephemeral volume was not made for it")
        waits(kube, "q", "matches no available volume")
        waits(kube, "r", "may not patch persistentvolumes")
    finally:
        set_verbs("list", "watch", "patch")
    assert (bound(kube, "r"), kube.node_of("p")) == ("n", None)
    uid = kube.get("pods", "p")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": uid, "controller": True}
    kube.patch("persistentvolumeclaims", "p-tmp", {"metadata": {"ownerReferences": [owner]}})
    assert bound(kube, "p") == "n"
