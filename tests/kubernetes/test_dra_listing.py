"""From slices, classes and taint rules to a node's devices, on hand-made objects."""

import pytest

from offerkit.model.devices import Consumable
from offerkit.model.events import NodeChanged
from offerkit.model.selectors import Taint
from tests.kubernetes.devices import (
    A100,
    DRIVER,
    H100,
    consumes,
    counter_set,
    device,
    device_class,
    gpu,
    gpu_class,
    gpu_slice,
    mig_slice,
    resource_slice,
    selectors,
    taint_rule,
)
from tests.kubernetes.offline import Cluster

GI = 2**30


@pytest.fixture
def cluster():
    made = Cluster(placing=False)
    made.add_node("n", labels={"nvidia.com/gpu.product": "labelled"})
    made.put("deviceclasses", gpu_class())
    return made


def listed(cluster, *slices):
    cluster.put("resourceslices", *slices)
    return {each.id.rpartition("/")[2]: each for each in cluster.view.nodes["n"].devices}


def part(name, devices, generation=1, count=2, **spec):
    pool = {"generation": generation, "resourceSliceCount": count}
    return resource_slice("n", devices, name, pool=pool, **spec)


def test_gpus_are_listed_in_natural_order_and_set_the_nodes_count_and_model(cluster):
    devices = listed(cluster, resource_slice("n", [gpu(10), gpu(2), gpu(1, A100)]))
    assert list(devices) == ["gpu-1", "gpu-2", "gpu-10"]
    assert (devices["gpu-1"].gpu, devices["gpu-1"].models) == (1000, (A100,))
    node = cluster.view.nodes["n"]
    assert (node.resources["gpu"], node.gpu_model, node.gpu_vendor) == (3000, H100, "nvidia.com")
    assert cluster.view.inventory.class_for("n", "gpu") == "gpu.nvidia.com"
    cluster.put("resourceslices", gpu_slice("n"), deleted=True)
    node = cluster.view.nodes["n"]
    assert ("gpu" in node.resources, node.gpu_model, node.devices) == (False, "labelled", ())


def test_only_the_newest_generation_counts_and_is_partial_until_it_is_whole(cluster):
    listed(cluster, part("old", [gpu(0)], count=1))
    first = listed(cluster, part("a", [gpu(1)], 2))
    assert {name: each.partial for name, each in first.items()} == {"gpu-1": True}
    both = listed(cluster, part("b", [gpu(2)], 2))
    assert {name: each.partial for name, each in both.items()} == {"gpu-1": False, "gpu-2": False}


@pytest.mark.parametrize(
    ("second", "fault"),
    [
        (gpu(0), "two of its devices have one name"),
        (gpu(1, consumesCounters=[consumes("none", x=1)]), "it lacks the counter"),
    ],
)
def test_a_pool_that_is_not_valid_is_left_out(cluster, second, fault, caplog):
    assert listed(cluster, part("a", [gpu(0)]), part("b", [second])) == {}
    assert fault in caplog.text
    assert list(listed(cluster, part("b", [gpu(1)]))) == ["gpu-0", "gpu-1"]


def test_counters_may_come_later_in_a_slice_of_their_own(cluster):
    whole = gpu(0, consumesCounters=[consumes("s", memory="80Gi", cores=98)])
    small = device("small", consumesCounters=[consumes("s", memory="20Gi", cores=14, jpeg=0)])
    assert listed(cluster, part("devices", [whole, small])) == {}
    counters = [counter_set("s", memory="80Gi", cores=98, jpeg=7)]
    found = listed(cluster, part("counters", [], sharedCounters=counters))["small"]
    # The mean of 20/80, 14/98 and 0/7.
    assert (found.gpu, found.models, "gpu" in found.selections) == (130, (H100,), False)
    assert dict(cluster.view.nodes["n"].counters)[f"{DRIVER}/n/s/cores"] == 98


def test_a_part_without_counters_is_worth_its_profiles_slices(cluster):
    profiles = {"a": "1g.10gb", "b": "1c.3g.40gb", "c": "7g.80gb"}
    parts = [device(name, {"type": "mig", "profile": text}) for name, text in profiles.items()]
    assert [d.gpu for d in listed(cluster, resource_slice("n", parts)).values()] == [142, 428, 1000]
    assert "gpu" not in cluster.view.nodes["n"].resources


def test_attributes_of_different_types_differ_and_are_qualified(cluster):
    values = [1, "1", True, "True", "bool(True)", "1.0.0", {"version": "1.0.0"}, "version(1.0.0)"]
    devices = [device(f"d{n}", {"x": value}) for n, value in enumerate(values)]
    devices.append(device("same", {f"{DRIVER}/x": 1}))
    found = listed(cluster, resource_slice("n", devices))
    assert len({each.attributes for each in found.values()}) == len(values)
    assert found["same"].attributes == found["d0"].attributes == ((f"{DRIVER}/x", 1),)


def test_capacities_round_down_and_the_measure_of_a_share_comes_first(cluster):
    policy = {"default": "1", "validValues": ["1", "2"]}
    capacity = {"cores": "2500m", "memory": "1Gi", "vast": "1e400"}
    capacity["shares"] = {"value": "4", "requestPolicy": policy}
    [found] = listed(cluster, resource_slice("n", [device("d", None, capacity, True)])).values()
    assert found.capacity == (
        Consumable("shares", 4, default=1, values=(1, 2)),
        Consumable("memory", GI),
        Consumable("cores", 2),
        Consumable("vast", 2**60),
    )


def test_taints_come_from_the_slice_and_from_rules(cluster):
    own = [{"key": "own", "effect": "NoExecute"}, {"key": "note", "effect": "None"}]
    cluster.put("resourceslices", resource_slice("n", [gpu(0, taints=own), gpu(1), gpu(2, A100)]))
    old = f'device.attributes["{DRIVER}"].productName == "{A100}"'
    rules = [
        taint_rule("a", "named", device="gpu-1", pool="n"),
        taint_rule("b", "selected", selectors=selectors(old)),
        taint_rule("c", "elsewhere", pool="m"),
        taint_rule("d", "classless", deviceClassName="missing"),
    ]
    cluster.put("devicetaintrules", *rules)
    taints = [(Taint("own", "", "NoExecute"),), (Taint("named"),), (Taint("selected"),)]
    assert [each.taints for each in listed(cluster).values()] == taints
    cluster.put("devicetaintrules", *rules, deleted=True)
    assert [each.taints for each in listed(cluster).values()] == [taints[0], (), ()]


@pytest.mark.parametrize("advertised", ["nvidia.com/gpu", "nvidia.com/mig-1g.10gb"])
def test_a_device_plugin_wins_over_the_same_vendors_slices(cluster, advertised, caplog):
    nic = resource_slice("n", [device("nic")], driver="net.example.com")
    assert len(listed(cluster, mig_slice("n"), nic)) == 8
    for count in ("1", "2"):
        cluster.add_node("n", more={advertised: count})
        assert list(listed(cluster)) == ["nic"]
    assert cluster.view.inventory.device(f"{DRIVER}/n/gpu-0") is None
    assert caplog.text.count("device plugin") == 1


def test_a_class_named_after_its_driver_gives_gpus_and_an_error_is_no_match(cluster):
    amd = device_class("gpu.amd.com", 'device.attributes["gpu.amd.com"].whole')
    cluster.put("deviceclasses", amd)
    devices = [device("a", {"whole": True}), device("b")]
    stranger = resource_slice("n", [device("c", {"gpu.amd.com/whole": True})], driver="x.org")
    found = listed(cluster, resource_slice("n", devices, driver="gpu.amd.com"), stranger)
    assert [each.gpu for each in found.values()] == [1000, 0, 0]
    assert cluster.view.nodes["n"].gpu_vendor == "amd.com"


def test_a_plain_ask_is_served_only_from_the_class_that_names_the_resource(cluster):
    only = device_class("new", f'device.attributes["{DRIVER}"].productName == "{H100}"')
    only["spec"]["extendedResourceName"] = "nvidia.com/gpu"
    cluster.put("deviceclasses", gpu_class(resource=None), only)
    found = listed(cluster, resource_slice("n", [gpu(0), gpu(1, A100)])).values()
    assert [(each.gpu, "gpu" in each.selections) for each in found] == [(1000, True), (1000, False)]
    assert cluster.view.inventory.class_for("n", "gpu") == "new"


def test_a_class_serves_its_resource_only_where_no_kubelet_advertises_it(cluster):
    name = "example.com/fpga"
    cluster.put("deviceclasses", device_class("f", 'device.driver == "f.org"', resource=name))
    found = listed(cluster, resource_slice("n", [device("a"), device("b")], driver="f.org"))
    assert (cluster.view.nodes["n"].resources[name], name in found["a"].selections) == (2, True)
    cluster.add_node("n", more={name: "5"})
    assert cluster.view.nodes["n"].resources[name] == 5
    assert name not in listed(cluster)["a"].selections


def test_a_device_that_shares_counters_with_one_that_is_left_out_goes_too(cluster):
    drawn = {"consumesCounters": [consumes("s", x=1)]}
    devices = [gpu(0, bindingConditions=["ready"], **drawn), gpu(1, **drawn), gpu(2)]
    made = resource_slice("n", devices, sharedCounters=[counter_set("s", x=1)])
    assert list(listed(cluster, made)) == ["gpu-2"]


def test_a_node_is_never_told_half_judged_but_loses_a_device_at_once(cluster):
    listed(cluster, resource_slice("n", [gpu(0), gpu(1)]))
    cluster.events.clear()
    cluster.put("resourceslices", resource_slice("n", [gpu(1), gpu(2, A100)]), judge=False)
    cluster.judge()
    told = [(len(e.node.devices), e.node.resources["gpu"]) for e in cluster.told(NodeChanged)]
    assert told == [(1, 1000), (2, 2000)]
