"""Manifests with DRA's objects that no API server or controller has seen."""

import pytest
import yaml

from offerkit import InputError, simulate
from tests.kubernetes.devices import (
    A100,
    DRIVER,
    claim,
    claiming,
    gpu_class,
    gpu_slice,
    request,
    resource_slice,
    result,
    taint_rule,
    template,
)
from tests.labs.kubernetes.lab import node

OLD = f'device.attributes["{DRIVER}"].productName == "{A100}"'


def of(kind, *objects, version="resource.k8s.io/v1"):
    return [
        {"apiVersion": "v1" if kind in ("Node", "Pod") else version, "kind": kind} | o
        for o in objects
    ]


def cluster():
    nodes = [node(name, cpu=16) for name in ("new", "old")]
    for each in nodes:
        each["status"]["allocatable"] = each["status"]["capacity"]
    slices = (gpu_slice("new", 2), gpu_slice("old", 2, product=A100, shareable=True))
    return [*of("Node", *nodes), *of("DeviceClass", gpu_class()), *of("ResourceSlice", *slices)]


def halves(count):
    half = template("t", request(where=[OLD], capacity={"memory": "40Gi"}))
    pods = (claiming(f"p{n}", templates=["t"]) for n in range(count))
    return [*of("Pod", *pods), *of("ResourceClaimTemplate", half)]


@pytest.fixture
def run(tmp_path):
    def nodes_of_placed(nodes, work):
        for name, objects in (("cluster", nodes), ("work", work)):
            (tmp_path / name).write_text(yaml.safe_dump_all(objects))
        found = simulate(tmp_path / "cluster", tmp_path / "work")
        return [placement["node"] for placement in found["placements"]]

    return nodes_of_placed


def test_each_pod_gets_a_claim_from_its_template_in_one_file_or_in_two(run):
    assert run(cluster(), halves(5)) == ["old"] * 4
    assert run(cluster() + halves(5), cluster() + halves(5)) == ["old"] * 4
    assert run(cluster()[:2], cluster()[2:] + halves(5)) == ["old"] * 4


def test_a_taint_rule_keeps_pods_off_its_device(run):
    rule = of(
        "DeviceTaintRule", taint_rule("r", device="gpu-0"), version="resource.k8s.io/v1alpha3"
    )
    assert run(cluster() + rule, halves(5)) == ["old"] * 2


def test_a_device_is_free_only_if_its_pod_is_left_out(run):
    made, user = claim("c"), claiming("user", ["c"], nodeName="old")
    made["metadata"]["finalizers"] = ["resource.kubernetes.io/delete-protection"]
    made["status"] = {"allocation": {"devices": {"results": [result("old", "gpu-0")]}}}
    assert len(run(cluster(), halves(5) + of("ResourceClaim", made))) == 2
    made["status"]["reservedFor"] = [{"uid": "default/user"}]
    running = of("ResourceClaim", made) + of("Pod", user)
    assert len(run(cluster(), halves(5) + running)) == 3
    assert len(run(cluster() + running, halves(5))) == 4


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        (of("ResourceSlice", {"metadata": {"name": "s"}}), "ResourceSlice 's': it lacks 'driver'"),
        (of("ResourceSlice", gpu_slice("n", memory="80GB")), "unknown unit 'GB'"),
        (of("ResourceSlice", resource_slice("n", [], pool={"generation": "x"})), "generation"),
        (of("ResourceClaim", claim("c"), claim("c")), "ResourceClaim 'c': it is repeated"),
        (
            of("ResourceClaim", claim("c"), version="resource.k8s.io/v1beta1"),
            "use resource.k8s.io/v1",
        ),
    ],
)
def test_a_mistake_names_its_object(run, objects, message):
    with pytest.raises(InputError, match=message):
        run(cluster(), halves(1) + objects)
