"""Other schedulers' gangs, with pods shaped as their operators make them."""

import json

import pytest

from tests.kubernetes import peers as kinds
from tests.kubernetes.peers import GROUP_NAME, VOLCANO, job, owned, replicated, template
from tests.kubernetes.support import all_bound, applications, bound, none_bound, used, waits
from tests.labs.kubernetes.lab import node, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

KUEUE, YUNIKORN = "kueue.x-k8s.io", "yunikorn.apache.org"
ALIASES = {"scheduler_aliases": ["volcano", "yunikorn", "kai-scheduler"]}


def quota_usage(gpus):
    """`minResources` as Volcano's controllers fill it in, for pods of one CPU and one GPU."""
    keys = ("cpu", "pods", "count/pods", "requests.cpu", "requests.nvidia.com/gpu")
    return dict.fromkeys((*keys, "nvidia.com/gpu"), str(gpus))


def once_in_queue(peers, name):
    """What Volcano's and Kubeflow's controllers wait for before they make a pod."""
    eventually(lambda: peers.status(VOLCANO, name).get("phase") not in (None, "Pending"))


def volcano_job(kube, peers, name):
    spec = {"schedulerName": "offerkit", "tasks": [{"name": "worker", "replicas": 6}]}
    made = peers.create(kinds.VOLCANO_JOB, name, spec)
    group = f"{name}-{made['metadata']['uid']}"
    spec = {"minMember": 6, "queue": name, "minResources": quota_usage(6)}
    peers.create(VOLCANO, group, spec | {"minTaskMember": {"worker": 6}}, made)
    once_in_queue(peers, group)
    keys = {"volcano.sh/job-name": name, "volcano.sh/queue-name": name}
    keys["volcano.sh/task-spec"] = "worker"
    fields = {"gpu": 1, "labels": keys, "annotations": keys | {GROUP_NAME: group}}
    kube.create("pods", *(owned(pod(f"{name}-worker-{n}", **fields), made) for n in range(6)))


def pytorch_job(kube, peers, name):
    made = peers.create(
        kinds.PYTORCH_JOB, name, {"pytorchReplicaSpecs": {"Worker": {"template": template()}}}
    )
    peers.create(
        VOLCANO, name, {"minMember": 6, "queue": name, "minResources": quota_usage(6)}, made
    )
    once_in_queue(peers, name)
    for n, role in enumerate(["master"] + ["worker"] * 5):
        labels = {"job-name": name, "replica-type": role, "replica-index": str(n)}
        labels = {f"training.kubeflow.org/{key}": value for key, value in labels.items()}
        member = pod(f"{name}-{role}-{n}", gpu=1, labels=labels, annotations={GROUP_NAME: name})
        kube.create("pods", owned(member, made))


def ray_under_yunikorn(kube, peers, name):
    made = peers.create(kinds.RAY_CLUSTER, name, {})
    size = {"cpu": "1", "nvidia.com/gpu": "1"}
    sizes = {"headgroup": 1, "gpus": 5, "spare": 0}
    groups = json.dumps(
        [{"name": g, "minMember": n, "minResource": size} for g, n in sizes.items()]
    )
    for n, group in enumerate(["headgroup"] + ["gpus"] * 5):
        labels = {"ray.io/cluster": name, "ray.io/group": group, "queue": f"Root.{name.upper()}"}
        notes = {f"{YUNIKORN}/task-groups": groups, f"{YUNIKORN}/task-group-name": group}
        member = pod(f"{name}-{n}", gpu=1, scheduler="yunikorn", labels=labels, annotations=notes)
        kube.create("pods", owned(member, made))


def kueue_pod_group(kube, peers, name):
    labels = {f"{KUEUE}/queue-name": name, f"{KUEUE}/pod-group-name": name}
    notes = {f"{KUEUE}/pod-group-total-count": "6"}
    kube.create(
        "pods", *(pod(f"{name}-{n}", gpu=1, labels=labels, annotations=notes) for n in range(6))
    )


def job_set_under_coscheduling(kube, peers, name):
    """Kueue's label is on the JobSet alone. The real Job controller makes the pods."""
    made = peers.create(kinds.JOB_SET, name, {}, labels={f"{KUEUE}/queue-name": name})
    peers.create(kinds.COSCHEDULING, name, {"minMember": 6, "minResources": {"cpu": "6"}}, made)
    for part in ("leader", "workers"):
        labels = {"jobset-name": name, "replicatedjob-name": part}
        labels = {f"jobset.sigs.k8s.io/{key}": value for key, value in labels.items()}
        labels["scheduling.x-k8s.io/pod-group"] = name
        count = 1 if part == "leader" else 5
        kube.create("jobs", owned(job(f"{name}-{part}-0", count, gpu=1, labels=labels), made))


def leader_worker_set(kube, peers, name):
    """The set owns a StatefulSet, whose pod owns the PodGroup and the workers' StatefulSet."""
    made, group = peers.create(kinds.LEADER_WORKER_SET, name, {}), f"{name}-0-abc"
    fields = {"gpu": 1, "labels": {"leaderworkerset.sigs.k8s.io/name": name}}
    fields |= {"annotations": {GROUP_NAME: group}, "spec": {"podManagementPolicy": "Parallel"}}
    kube.create("statefulsets", owned(replicated(name, 1, **fields), made))
    leader = eventually(lambda: kube.get("pods", f"{name}-0"))
    peers.create(VOLCANO, group, {"minMember": 6, "queue": name}, leader)
    kube.create("statefulsets", owned(replicated(f"{name}-0", 5, **fields), leader))


def job_under_kai(kube, peers, name):
    own = {"labels": {"kai.scheduler/queue": name}}
    own["annotations"] = {"kai.scheduler/batch-min-member": "6"}
    kube.create("jobs", job(name, 6, of_job=own, gpu=1, scheduler="kai-scheduler"))


def deployment_under_volcano(kube, peers, name):
    notes = {"scheduling.volcano.sh/queue-name": name}
    made = replicated(name, 6, gpu=1, annotations=notes, scheduler="volcano")
    made["metadata"]["annotations"] = {"scheduling.volcano.sh/group-min-member": "6"}
    kube.create("deployments", made)


MAKERS = {
    "vcjob": volcano_job,
    "torch": pytorch_job,
    "ray": ray_under_yunikorn,
    "kueue": kueue_pod_group,
    "jobset": job_set_under_coscheduling,
    "lws": leader_worker_set,
    "kai": job_under_kai,
    "deploy": deployment_under_volcano,
}


def test_each_peers_gang_of_six_starts_whole_as_one_application_in_its_queue(
    kube, peers, scheduler
):
    queues = [{"name": name, "max": {"gpu": 6}} for name in MAKERS]
    server = scheduler(kube, queues=queues, kubernetes=ALIASES).start()
    kube.create("nodes", node("four", cpu=64, gpu=4))
    for name, make in MAKERS.items():
        make(kube, peers, name)
    for name in MAKERS:
        none_bound(kube, name, 6, "can never fit")
    assert peers.status(VOLCANO, "torch")["phase"] == "Inqueue"
    server.crash()
    kube.create("nodes", node("more", cpu=64, gpu=44))
    server.start()
    for name in MAKERS:
        all_bound(kube, name, 6)
    assert used(server) == dict.fromkeys(MAKERS, 6)
    live = [run for run in applications(server) if run[2] != "killed"]
    assert sorted(live) == sorted((name, name, "running") for name in MAKERS)
    eventually(lambda: peers.status(VOLCANO, "torch")["phase"] == "Running")
    shown = server.run("status", "torch").stdout
    assert "master/0" in shown and "torch-worker-5" in shown
    for name in [name for name in kube.placements() if name.startswith("torch")]:
        kube.set_phase(name, "Succeeded")
    eventually(lambda: peers.status(VOLCANO, "torch")["phase"] == "Completed")
    assert peers.status(VOLCANO, "torch")["succeeded"] == 6


def test_a_gang_that_cannot_be_read_waits_and_another_schedulers_is_left_alone(kube, peers, server):
    kube.create("nodes", node("n", cpu=64))
    theirs = peers.create(kinds.VOLCANO_JOB, "theirs", {"schedulerName": "volcano"})
    peers.create(VOLCANO, "theirs", {"minMember": 1}, theirs)
    peers.create(VOLCANO, "plain", {"minMember": 1})
    kube.create("pods", pod("plain", scheduler="volcano", annotations={GROUP_NAME: "plain"}))
    peers.create(VOLCANO, "odd", {"minMember": "many"})
    peers.create(VOLCANO, "nested", {"minMember": 1, "subGroupPolicy": [{"name": "a"}]})
    peers.create(VOLCANO, "empty", {})
    causes = {
        "missing": "is its PodGroup missing",
        "odd": "cannot be read: minMember",
        "nested": "has subGroupPolicy",
    }
    kube.create("pods", *(pod(name, annotations={GROUP_NAME: name}) for name in causes))
    kube.create(
        "pods",
        pod("uncounted", labels={f"{KUEUE}/pod-group-name": "g"}),
        pod("nameless", annotations={"offerkit/gang-min": "2"}),
        pod("labelled", labels={"offerkit/gang": "l", "offerkit/gang-min": "2"}),
        pod("old", labels={"pod-group.scheduling.sigs.k8s.io": "g"}),
        pod("none", annotations={f"{YUNIKORN}/task-groups": ""}),
    )
    causes |= {"uncounted": "pod-group-total-count", "old": "which offerkit cannot read"}
    causes |= {"nameless": "lacks the annotation offerkit/gang", "labelled": "fewer than its 2"}
    for name, cause in causes.items():
        assert waits(kube, name, cause)["reason"] == "SchedulingSkipped"
    assert bound(kube, "none") == "n"
    once_in_queue(peers, "empty")
    once_in_queue(peers, "odd")
    assert [name for name, at in kube.placements().items() if at] == ["none"]
    assert peers.status(VOLCANO, "theirs") == peers.status(VOLCANO, "plain") == {}


def test_a_driver_waits_for_its_groups_min_resources_and_keeps_them(kube, peers, scheduler):
    """As the Spark operator has it: a minimum of one pod, and the total of all."""

    def spark(application, role, name, cpu):
        labels = {"spark-app-selector": application, "spark-role": role}
        return pod(name, cpu, labels=labels, annotations={GROUP_NAME: application})

    server = scheduler(kube).start()
    kube.create("nodes", node("n", cpu=8))
    for name in "ab":
        peers.create(VOLCANO, name, {"minMember": 1, "minResources": {"cpu": "5"}})
        kube.create("pods", spark(name, "driver", f"{name}-driver", 1))
        bound(kube, "a-driver")
    waits(kube, "b-driver", "with 5 CPUs in all")
    server.crash()
    server.start()
    kube.create(
        "pods",
        pod("stranger", cpu=4),
        spark("a", "executor", "a-1", 2),
        spark("a", "executor", "a-2", 2),
    )
    all_bound(kube, "a-", 3)
    assert (used(server, "cpu"), kube.node_of("stranger")) == ({"default": 5}, None)


def test_a_class_gives_a_group_its_priority_and_can_forbid_preemption(kube, peers, scheduler):
    notes = {f"{YUNIKORN}/allow-preemption": "false"}
    high = {"metadata": {"name": "groups"}, "value": 10}
    kube.create(
        "priorityclasses", high, {"metadata": {"name": "kept", "annotations": notes}, "value": -1}
    )
    try:
        scheduler(kube, preemption={"delay": 0}).start()
        kube.create("nodes", node("n", cpu=2))
        kube.create("pods", pod("low-kept", priorityClassName="kept"), pod("low-plain"))
        all_bound(kube, "low", 2)
        peers.create(VOLCANO, "g", {"minMember": 1, "priorityClassName": "groups"})
        kube.create("pods", pod("member", annotations={GROUP_NAME: "g"}))
        eventually(lambda: "deletionTimestamp" in kube.get("pods", "low-plain")["metadata"])
        assert "deletionTimestamp" not in kube.get("pods", "low-kept")["metadata"]
    finally:
        for name in ("groups", "kept"):
            kube.delete("priorityclasses", name)


def racks(kube):
    """Packing alone would start on the fullest node, in rack a, which holds only two."""
    sizes = {"a1": 1, "a2": 1, "b1": 2, "b2": 2, "c1": 2, "c2": 2, "d1": 2, "d2": 2}
    nodes = (node(name, 8, gpus, labels={"rack": name[0]}) for name, gpus in sizes.items())
    kube.create("nodes", *nodes, node("cpu", 8))


def test_each_peers_topology_keys_keep_a_gang_in_one_rack(kube, peers, scheduler):
    server = scheduler(kube, topology={"levels": ["rack"]}).start()
    racks(kube)
    tier = {"mode": "hard", "highestTierAllowed": 1}
    peers.create(VOLCANO, "volcano", {"minMember": 3, "networkTopology": tier})
    kube.create("jobs", job("volcano", 3, gpu=1, annotations={GROUP_NAME: "volcano"}))
    own = {"annotations": {"kai.scheduler/topology-required-placement": "rack"}}
    kube.create("jobs", job("kai", 3, of_job=own, gpu=1))
    # Only the workers are a pod set with a rule. Their launcher must be outside any rack.
    labels, notes = {f"{KUEUE}/pod-group-name": "kueue"}, {f"{KUEUE}/pod-group-total-count": "4"}
    outside = {"kubernetes.io/hostname": "cpu"}
    kube.create("pods", pod("launcher", labels=labels, annotations=notes, nodeSelector=outside))
    notes = notes | {f"{KUEUE}/podset-required-topology": "rack"}
    kube.create(
        "pods", *(pod(f"kueue-{n}", gpu=1, labels=labels, annotations=notes) for n in range(3))
    )
    chosen = [{at[0] for at in all_bound(kube, name, 3)} for name in ("volcano", "kai", "kueue")]
    assert sorted(map(sorted, chosen)) == [["b"], ["c"], ["d"]]
    assert bound(kube, "launcher") == "cpu"
    # Five GPUs are free, and no rack has three of them.
    kube.create(
        "jobs", job("late", 3, gpu=1, annotations={f"{KUEUE}/podset-required-topology": "rack"})
    )
    none_bound(kube, "late", 3, "does not fit at once in one rack")
    assert "rack b: room for 1 of 3" in server.run("explain", "late").stdout


def test_each_replica_of_a_leader_worker_set_has_a_rack_of_its_own(kube, server):
    racks(kube)
    notes = {f"{KUEUE}/podset-required-topology": "rack", f"{KUEUE}/podset-group-name": "all"}
    for replica in "01":
        labels = {"name": "set", "group-index": replica}
        labels = {f"leaderworkerset.sigs.k8s.io/{key}": value for key, value in labels.items()}
        fields = {"gpu": 1, "labels": labels, "annotations": notes}
        kube.create("pods", *(pod(f"set-{replica}-{n}", **fields) for n in range(3)))
    chosen = [{at[0] for at in all_bound(kube, f"set-{replica}", 3)} for replica in "01"]
    assert sorted(map(sorted, chosen)) == [["b"], ["c"]]


def test_a_volcano_gang_in_a_rack_reclaims_its_guarantee_across_a_restart(kube, peers, scheduler):
    """Rack b is the only one where three evictions do. Nothing starts until all three have gone."""
    queues = [
        {"name": "team", "guaranteed": {"gpu": 4}, "max": {"gpu": 4}},
        {"name": "rest", "namespaces": ["def*"]},
    ]
    settings = {"queues": queues, "preemption": {"delay": 0}, "topology": {"levels": ["rack"]}}
    server = scheduler(kube, **settings).start()
    kube.create("nodes", *(node(n, 8, 2, labels={"rack": n[0]}) for n in ("a1", "a2", "b1", "b2")))
    tenants = {"a1": (1, 1), "a2": (1, 1), "b1": (2,), "b2": (1, 1)}
    for at, sizes in tenants.items():
        there = {"nodeSelector": {"kubernetes.io/hostname": at}}
        kube.create(
            "pods", *(pod(f"on-{at}-{n}", gpu=size, **there) for n, size in enumerate(sizes))
        )
    all_bound(kube, "on-", 7)
    tier = {"mode": "hard", "highestTierName": "rack"}
    for name in ("train", "twin"):
        peers.create(VOLCANO, name, {"minMember": 2, "queue": "team", "networkTopology": tier})
    kube.create("jobs", job("train", 2, gpu=2, annotations={GROUP_NAME: "train"}))

    def leaving():
        pods = (p["metadata"] for p in kube.list("pods"))
        return [each["name"] for each in pods if "deletionTimestamp" in each]

    eventually(lambda: leaving() == ["on-b1-0", "on-b2-0", "on-b2-1"])
    server.crash()
    kube.delete("pods", "on-b1-0")
    kube.create("jobs", job("twin", 2, gpu=2, annotations={GROUP_NAME: "twin"}))
    kube.create("pods", pod("small", gpu=1))
    server.start()
    none_bound(kube, "twin", 2, "queue team's max")
    waits(kube, "small")
    none_bound(kube, "train", 2, "")
    for name in leaving():
        kube.delete("pods", name)
    assert sorted(all_bound(kube, "train", 2)) == ["b1", "b2"]
    assert (used(server), leaving()) == ({"team": 4, "rest": 4}, [])


def test_pods_whose_group_has_gone_neither_start_alone_nor_change_queue(kube, peers, scheduler):
    server = scheduler(kube, queues=[{"name": "default"}, {"name": "team"}]).start()
    kube.create("nodes", node("n", gpu=1))
    kube.create(
        "pods", *(pod(f"grouped-{n}", gpu=1, annotations={GROUP_NAME: "grouped"}) for n in "ab")
    )
    peers.create(VOLCANO, "grouped", {"minMember": 2, "queue": "team"})
    none_bound(kube, "", 2, "can never fit")
    peers.delete(VOLCANO, "grouped")
    none_bound(kube, "grouped", 2, "is its PodGroup missing")
    assert applications(server) == [("grouped", "team", "pending")]
