"""The chart and the plain manifests on a real API server, with its controllers and scheduler."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.labs.kubernetes.fixtures import need_programs
from tests.labs.kubernetes.hollow import hollow_kubelets
from tests.labs.kubernetes.lab import Kube, Lab, node
from tests.shipping.helm import DATABASE, HELM, apply, helm, template
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}


@pytest.fixture(scope="module")
def cluster():
    """A lab of its own, since these tests change the shipped roles and need kube-scheduler."""
    need_programs()
    lab = Lab("--scheduler")
    try:
        yield Kube(lab.up())
    finally:
        lab.remove()


def restricted(cluster, name):
    cluster.create("namespaces", {"metadata": {"name": name, "labels": RESTRICTED}})
    return name


def may(cluster, account, verb, resource, namespace, **more):
    asked = {"verb": verb, "resource": resource, "namespace": namespace, **more}
    spec = {"user": f"system:serviceaccount:{account}", "resourceAttributes": asked}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return cluster.http.post(path, json={"spec": spec}).json()["status"]["allowed"]


def test_the_manifests_upgrade_what_the_last_release_applied(cluster, tmp_path):
    def applied():
        kinds = "deployments,services,pvc,configmaps,secrets,serviceaccounts"
        listed = json.loads(cluster.lab.kubectl("get", kinds, "-nofferkit", "-ojson"))["items"]
        return {
            (each["kind"], each["metadata"]["name"], each["metadata"]["uid"]) for each in listed
        }

    released = shutil.copytree(Path(__file__).parent / "released", tmp_path / "released")
    (released / "token").write_text("a-token-for-tests\n")
    cluster.lab.kubectl("apply", "-k", released)
    before = applied()
    assert not may(cluster, "offerkit:offerkit", "patch", "pods", "default")
    cluster.lab.apply_manifests()
    assert applied() == before
    eventually(lambda: may(cluster, "offerkit:offerkit", "patch", "pods", "default"))


def test_one_replica_gets_the_rights_that_its_settings_need(cluster):
    namespace, account = restricted(cluster, "123"), "123:offerkit-1-a"
    for name in ("vision", "leases"):
        restricted(cluster, name)
    settings = {
        "kubernetes": {"scheduler_name": "no", "lease_namespace": "leases"},
        "queues": [{"name": "a", "queues": [{"name": "b", "namespace": "vision"}]}],
    }
    apply(cluster.lab, template("1.a", namespace, settings=settings, extendedResources=False))
    [pod] = eventually(lambda: cluster.list("pods", namespace=namespace))
    [claim] = cluster.list("persistentvolumeclaims", namespace=namespace)
    assert pod["spec"]["volumes"][0]["persistentVolumeClaim"] == {
        "claimName": claim["metadata"]["name"]
    }
    lease = {"group": "coordination.k8s.io"}
    assert may(cluster, account, "update", "leases", "leases", name="no", **lease)
    assert not may(cluster, account, "update", "leases", "leases", name="offerkit", **lease)
    everywhere = ("default", "vision", "leases", namespace)
    assert [n for n in everywhere if may(cluster, account, "patch", "pods", n)] == [*everywhere[:2]]
    assert not may(cluster, account, "create", "resourceclaims", "leases", group="resource.k8s.io")


def test_two_replicas_spread_and_only_one_may_be_evicted(cluster):
    namespace = restricted(cluster, "pair")
    chosen, taints = {"role": "control"}, [{"key": "control", "effect": "NoSchedule"}]
    # Left to its scores, kube-scheduler would put both on the node without the soft taint.
    shunned = [*taints, {"key": "shunned", "effect": "PreferNoSchedule"}]
    cluster.create(
        "nodes",
        node("liked", labels=chosen, taints=taints),
        node("shunned", labels=chosen, taints=shunned),
        node("other"),
    )
    rendered = template(
        "x" * 53,
        namespace,
        token={"secret": {"name": "mine", "key": "admin"}},
        database={"urlSecret": {"name": "db"}, "passwordSecret": {"name": "db"}},
        image={"repository": "localhost:5000/offerkit", "pullSecrets": ["pull"]},
        secrets=["users", "ca.pem"],
        tlsSecret="certificate",
        nodeSelector=chosen,
        tolerations=[{"key": "control", "operator": "Exists"}],
    )

    def healthy():
        [budget] = cluster.list("poddisruptionbudgets", namespace=namespace)
        return budget["status"]["currentHealthy"]

    with hollow_kubelets(cluster):
        apply(cluster.lab, rendered)
        eventually(lambda: healthy() == 2)
    pods = cluster.list("pods", namespace=namespace)
    assert {pod["spec"]["nodeName"] for pod in pods} == {"liked", "shunned"}
    assert {pod["spec"]["priority"] for pod in pods} == {10**9}
    assert cluster.list("persistentvolumeclaims", namespace=namespace) == []

    def evict(name):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        return cluster.http.post(f"/api/v1/namespaces/pair/pods/{name}/eviction", json=body)

    assert [evict(pod["metadata"]["name"]).status_code for pod in pods] == [201, 429]

    account = f"{namespace}:{pods[0]['spec']['serviceAccountName']}"
    assert may(cluster, account, "patch", "pods", namespace)
    assert not may(cluster, account, "patch", "pods", "kube-system")
    for verb, resource in (("create", "pods"), ("update", "pods"), ("get", "secrets")):
        assert not may(cluster, account, verb, resource, namespace)


@pytest.mark.soak
def test_the_claim_outlasts_a_move_to_a_database_and_the_release(cluster):
    namespace = restricted(cluster, "kept")
    where = (f"--kubeconfig={cluster.lab.kubeconfig}", f"--namespace={namespace}")

    def claims():
        listed = cluster.list("persistentvolumeclaims", namespace=namespace)
        return [(c["metadata"]["uid"], c["metadata"].get("deletionTimestamp")) for c in listed]

    seen = []
    for database in ({}, DATABASE, {}):
        done = helm("upgrade", "--install", *where, "offerkit", database=database)
        assert done.returncode == 0, done.stderr
        seen += claims()
    subprocess.run([HELM, "uninstall", *where, "offerkit"], check=True)
    assert cluster.list("deployments", namespace=namespace) == []
    assert [*seen, *claims()] == [(seen[0][0], None)] * 4
