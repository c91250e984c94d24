"""Distributed jobs, maintenance and teams."""

import pytest

from tests.kubernetes.support import waits
from tests.labs.kubernetes.lab import node, pod
from tests.support.gangs import heard, histories, members
from tests.support.waiting import eventually
from tests.support.world import app_document

pytestmark = pytest.mark.kubernetes


def pod_name(executor):
    return executor["attempts"][-1]["backend_id"].split("/")[1]


def test_a_gang_that_loses_a_member_comes_back_whole_and_finds_itself(kube, real_kubelet, server):
    serve = 'exec busybox nc -ll -p "$PORT_RPC" -e echo "attempt $OFFERKIT_ATTEMPT"'
    call = 'sleep 0.3 | busybox nc "$OFFERKIT_HEAD_HOST" "$OFFERKIT_HEAD_PORT_RPC"'
    server.submit("g", *members(real_kubelet.runs, serve, call))
    assert heard(server, 0) == ["attempt 0"]
    kube.call("DELETE", "pods", pod_name(server.until("g", "running", "running")[0]))
    assert heard(server, 1) == ["attempt 1"]
    assert histories(server) == [["killed", "running"]] * 2


def indexed_job(name):
    """Six completions, four at once, in a gang of four."""
    member = pod("", cpu=1, annotations={"offerkit/gang": "train", "offerkit/gang-min": "4"})
    template = {
        "metadata": {"annotations": member["metadata"]["annotations"]},
        "spec": member["spec"] | {"restartPolicy": "Never"},
    }
    spec = {"completionMode": "Indexed", "completions": 6, "parallelism": 4, "template": template}
    return {"metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize("restart", [False, True])
def test_an_indexed_jobs_last_wave_starts_and_a_later_job_needs_its_own_four(
    own_kube, scheduler, restart
):
    kube = own_kube

    def placed(job, count):
        found = {name: at for name, at in kube.placements().items() if name.startswith(job)}
        return len(found) == count and all(found.values()) and sorted(found)

    kube.create("nodes", node("n", cpu=4))
    server = scheduler(kube).start()
    kube.create("jobs", indexed_job("first"))
    wave = eventually(lambda: placed("first", 4))
    if restart:
        server.crash()
    for name in wave:
        kube.set_phase(name, "Succeeded")
    if restart:
        eventually(lambda: len(kube.placements()) == 6)
        server.start()
    for name in eventually(lambda: placed("first", 6))[4:]:
        kube.set_phase(name, "Succeeded")
    eventually(lambda: kube.get("jobs", "first")["status"].get("succeeded") == 6)

    kube.create("pods", pod("other", cpu=1, scheduler="x", nodeName="n"))
    kube.create("jobs", indexed_job("second"))
    eventually(lambda: len(kube.placements()) == 11)
    for name in kube.placements():
        if name.startswith("second"):
            waits(kube, name, "gang")
    kube.delete("pods", "other")
    eventually(lambda: placed("second", 4))


def test_an_eviction_from_outside_is_a_drain_and_uses_no_retry(kube, server):
    kube.create("nodes", node("n"))
    server.submit("a", cpu=1, retries=0)
    [name] = eventually(kube.placements)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    kube.call("POST", "pods", f"{name}/eviction", eviction)
    kube.delete("pods", name)
    eventually(lambda: len(server.status("a")["executors"][0]["attempts"]) == 2)
    first = server.status("a")["executors"][0]["attempts"][0]
    assert (first["state"], first["reason"]) == ("preempted", "drained")


def test_a_teams_pods_stay_within_its_queues_bounds(kube, scheduler, tmp_path):
    if not kube.get("namespaces", "team"):
        kube.create("namespaces", {"metadata": {"name": "team"}})
    role, account = "--clusterrole=offerkit-launcher", "--serviceaccount=offerkit:offerkit"
    kube.lab.kubectl("create", "rolebinding", "offerkit-launcher", "-nteam", role, account)
    eventually(lambda: kube.get("serviceaccounts", "default", namespace="team"))
    kube.create("nodes", node("n"))
    (tmp_path / "token").write_text("the-token-of-the-team")
    user = {"name": "team", "token_file": str(tmp_path / "token"), "queues": ["default"]}
    server = scheduler(
        kube,
        server={"users": [user], "allowed_mounts": ["/data"]},
        queues=[{"name": "default", "namespace": "team"}],
    ).start()
    team = server.client("the-token-of-the-team")

    def post(template, **fields):
        document = app_document("a", cpu=1, kubernetes={"pod_template": template}, **fields)
        return team.post("/v1/applications", json=document).status_code

    privileged = {"name": "x", "securityContext": {"privileged": True}}
    for spec in (
        {"nodeName": "n"},
        {"hostNetwork": True},
        {"hostPID": True},
        {"volumes": [{"name": "v", "hostPath": {"path": "/"}}]},
        {"containers": [privileged]},
        {"initContainers": [privileged]},
        {"containers": [{"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}}]},
    ):
        assert post({"spec": spec}) == 403, spec
    assert post({"metadata": {"namespace": "default"}}) == 403
    assert post({}, mounts=[{"host": "/data/x/../y", "path": "/y"}], shm="1Gi") == 201
    [made] = eventually(lambda: kube.list("pods", namespace="team"))
    host, shm = made["spec"]["volumes"][:2]
    assert (host["hostPath"]["path"], shm["emptyDir"]["sizeLimit"]) == ("/data/y", "1Gi")
