"""Short names for GPU models, over nodes that count their GPUs and nodes that list them."""

import pytest
from msgspec.structs import replace

from offerkit import InputError
from offerkit.files.validation import validate
from offerkit.model.commands import ShowDemand
from offerkit.model.nodes import Cordon
from offerkit.model.requests import Reload
from offerkit.model.settings import Settings
from tests.support.world import World, app, nodes

PRODUCT, LABEL = "NVIDIA A100-SXM4-80GB", "NVIDIA-A100-SXM4-80GB"
NAMES = {"A100": ["NVIDIA A100*"], "large": ["*80GB*", "NVIDIA H200"]}


def listed(name, *models):
    devices = [{"name": f"g{n}", "serves": ["gpu"], "model": m} for n, m in enumerate(models)]
    return nodes(name, cpu=8, devices=devices)


def cluster(**settings):
    return World(
        listed("dra", PRODUCT, PRODUCT),
        nodes("plugin", cpu=8, gpu=2, gpu_model=LABEL),
        nodes("small", cpu=8, gpu=2, gpu_model="NVIDIA-A100-PCIE-40GB"),
        listed("h100", "NVIDIA H100 80GB HBM3", "NVIDIA H100 80GB HBM3"),
        nodes("unknown", cpu=8, gpu=2),
        **settings,
    )


def limit(model, most):
    return [{"name": "default", "max_per_gpu_model": {model: most}}]


@pytest.mark.parametrize(
    ("names", "asked", "expected"),
    [
        ({}, PRODUCT, {"dra", "plugin"}),
        ({}, LABEL, {"dra", "plugin"}),
        ({}, "NVIDIA-A100 SXM4-80GB", {"dra", "plugin"}),
        ({}, "A100", set()),
        (NAMES, "A100", {"dra", "plugin", "small"}),
        (NAMES, "large", {"dra", "plugin", "h100"}),
        (NAMES, PRODUCT, {"dra", "plugin"}),
    ],
)
def test_an_application_gets_the_gpus_that_a_name_covers(names, asked, expected):
    world = cluster(gpu_models=names)
    world.submit(app("a", gpu=1, count=10, gpu_models=[asked]))
    assert world.where("a") == sorted([*expected, *expected])


def test_on_a_node_with_several_products_it_gets_the_right_device():
    (node,) = listed("n", "Tesla T4", PRODUCT, "Tesla T4")
    world = World([replace(node, gpu_model="Tesla-T4")], gpu_models=NAMES)
    world.submit(app("t4", gpu=1, count=3, gpu_models=["Tesla T4"]))
    world.submit(app("a", gpu=1, count=2, gpu_models=["A100"]))
    got = {name: sorted(a.grants[0].device for a in world.live(name)) for name in ("t4", "a")}
    assert got == {"t4": ["g0", "g2"], "a": ["g1"]}


@pytest.mark.parametrize("model", ["A100", "large", PRODUCT, LABEL])
def test_a_limit_counts_both_kinds_of_node_together(model, exclusive):
    world = cluster(gpu_models=NAMES, queues=limit(model, 3), exclusive=exclusive)
    world.submit(app("a", gpu=1, count=4, gpu_models=[PRODUCT]))
    world.wait(10)
    assert len(world.live("a")) == 3
    assert set(world.where("a")) == {"dra", "plugin"}


def test_a_reload_names_the_nodes_anew_and_keeps_them_closed():
    world = cluster()
    world.request(Cordon("small"))
    world.submit(
        app("old", gpu=2, gpu_models=[LABEL]), app("a", gpu=1, count=9, gpu_models=["A100"])
    )
    world.request(Reload(validate(Settings, {"gpu_models": NAMES, "queues": limit("A100", 3)})))
    assert len(world.live("a")) == 1
    world.request(Reload(validate(Settings, {"gpu_models": NAMES})))
    assert len(world.live("a")) == 2


def test_work_counts_under_its_model_while_the_devices_are_gone():
    (node,), (other,) = listed("dra", PRODUCT, PRODUCT), listed("other", PRODUCT, PRODUCT)
    world = World([node], gpu_models=NAMES, queues=limit("A100", 3))
    world.submit(app("first", gpu=2))
    for labels in ({}, {"again": "yes"}):
        world.cluster.put_node(replace(node, devices=(), resources={"cpu": 8000}, labels=labels))
    world.cluster.put_node(other)
    world.submit(app("a", gpu=1, count=3))
    assert world.where("a") == ["other"]
    world.cluster.put_node(node)
    world.kill("first")
    assert len(world.live("a")) == 3


@pytest.mark.parametrize(
    ("first", "second"), [("A100", PRODUCT), (LABEL, PRODUCT), ("A100", "SXM"), ("SXM", "A100")]
)
def test_limits_on_two_names_of_the_same_gpus_are_refused(first, second):
    queues = [{"name": "other", "queues": limit(first, 1)}, *limit(second, 1)]
    with pytest.raises(InputError, match="name the same GPUs"):
        validate(Settings, {"gpu_models": NAMES | {"SXM": ["NVIDIA A100-SXM*"]}, "queues": queues})


@pytest.mark.parametrize(
    ("asked", "labels"),
    [
        ("A100", [("NVIDIA-A100-PCIE-40GB", LABEL)]),
        ("large", [(LABEL, "NVIDIA-H100-80GB-HBM3", "NVIDIA-H200")]),
        ("Tesla T4", [("Tesla-T4",)]),
        ("none", []),
    ],
)
def test_demand_is_shown_with_label_values(asked, labels):
    world = cluster(gpu_models=NAMES | {"none": ["B2*"]})
    world.inside.cluster.capabilities = replace(world.cluster.capabilities, shows_demand=True)
    world.submit(app("a", gpu=2, count=9, gpu_models=[asked]))
    world.wait(5)
    unmet = world.sent(ShowDemand)[-1][1].unmet
    assert [each.group.shape.rules.gpu_models for each in unmet] == labels


def test_usable_gpu_and_explain_go_by_short_names_too():
    world = cluster(gpu_models=NAMES, queues=limit("A100", 9), scoring={"policy": "usable-gpu"})
    world.submit(app("a", gpu=2, count=3, gpu_models=["A100"]))
    world.submit(app("b", gpu=2, gpu_models=["A100"]))
    assert world.where("a") == ["dra", "plugin", "small"]
    assert "with any GPU model: 2 nodes" in world.explain("b").text
