"""Kubernetes' own PodGroups. The lab's version has none, so the objects are hand-made."""

from types import SimpleNamespace

import pytest
import yaml

from offerkit import simulate
from offerkit_kubernetes.group_status import GroupStatus
from offerkit_kubernetes.kinds import kinds
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shared import Shared
from tests.labs.kubernetes.lab import node, pod


def pod_group(version, least, **spec):
    policy = {"gang": {"minCount": least}} if least else {"basic": {}}
    return {
        "apiVersion": f"scheduling.k8s.io/{version}",
        "kind": "PodGroup",
        "metadata": {"name": "train", "namespace": "default"},
        "spec": {"schedulingPolicy": policy, **spec},
    }


def members(count, **spec):
    spec = spec or {"schedulingGroup": {"podGroupName": "train"}}
    return [{"apiVersion": "v1", "kind": "Pod", **pod(f"p{n}", 4, **spec)} for n in range(count)]


def outcome(tmp_path, *objects):
    made = [node(name, labels={"rack": name[0]}) for name in ("a1", "b1", "b2")]
    nodes = [
        each
        | {
            "apiVersion": "v1",
            "kind": "Node",
            "status": {"allocatable": each["status"]["capacity"]},
        }
        for each in made
    ]
    for name, documents in (("nodes", nodes), ("pods", objects)):
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump_all(documents))
    result = simulate(tmp_path / "nodes.yaml", tmp_path / "pods.yaml")
    return sorted(each["node"] for each in result["placements"]), result["pending"]


@pytest.mark.parametrize("version", ["v1alpha2", "v1beta1"])
def test_a_native_gang_starts_whole_and_in_its_domain(tmp_path, version):
    rack = {"schedulingConstraints": {"topology": [{"key": "rack"}]}}
    assert outcome(tmp_path, *members(2), pod_group(version, 2, **rack))[0] == ["b1", "b2"]
    assert outcome(tmp_path, *members(4), pod_group(version, 4))[0] == []
    assert outcome(tmp_path, *members(4), pod_group(version, None))[0] == ["a1", "b1", "b2"]


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        (members(1), "is its PodGroup missing"),
        (members(1, workloadRef={"name": "w"}), "spec.workloadRef"),
        ([*members(1), pod_group("v1beta1", 1, parentCompositePodGroupName="c")], "cannot honour"),
    ],
)
def test_a_native_gang_that_cannot_be_read_waits(tmp_path, objects, cause):
    placed, [waiting] = outcome(tmp_path, *objects)
    assert placed == [] and cause in waiting["reason"]


@pytest.mark.parametrize(
    ("version", "kind"),
    [("v1alpha2", "PodGroupScheduled"), ("v1beta1", "PodGroupInitiallyScheduled")],
)
def test_a_native_group_gets_its_condition_once_its_minimum_is_bound(version, kind):
    settings, calls = KubernetesSettings(), []
    shared = Shared(lambda events: None, settings)
    shared.add = lambda job: job()
    by_path = {each.path: each for each in kinds(shared.view, settings)}
    groups, pods = by_path[f"/apis/scheduling.k8s.io/{version}/podgroups"], by_path["/api/v1/pods"]
    groups.apply({"default/train": groups.digest(pod_group(version, 1))}, True)
    [member] = members(1, schedulingGroup={"podGroupName": "train"}, nodeName="n")
    member["metadata"] |= {"uid": "u", "namespace": "default"}
    pods.apply({"u": pods.digest(member)}, True)
    GroupStatus(SimpleNamespace(call=lambda *call: calls.append(call)), shared).tick()
    [(_, path, patch, _)] = calls
    [condition] = patch["status"]["conditions"]
    assert path == f"/apis/scheduling.k8s.io/{version}/namespaces/default/podgroups/train/status"
    assert (condition["type"], condition["status"], condition["reason"]) == (
        kind,
        "True",
        "Scheduled",
    )
