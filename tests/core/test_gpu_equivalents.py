"""Parts of GPUs, which are placed by their own resource and count as `gpu` in queues and views."""

import pytest
import yaml
from msgspec.structs import replace

from offerkit import InputError, simulate
from offerkit.core.scheduler import Core
from offerkit.files.settings import read_settings
from offerkit.files.validation import validate
from offerkit.files.writing import settings_document
from offerkit.model.commands import ShowDemand
from offerkit.model.requests import Reload
from offerkit.model.settings import Settings
from offerkit.model.shapes import make_shape
from offerkit.service import utilisation
from offerkit.service.dashboard.node_map import tiles
from offerkit.service.metrics import Metrics
from offerkit.service.nodes import describe_nodes
from tests.support.pods import pod
from tests.support.world import World, app, app_document, group, nodes

MIG, SHARED = "nvidia.com/mig-1g.10gb", "nvidia.com/gpu.shared"
PARTS = {MIG: "1/7", SHARED: 0.25}


def sliced(name="sliced", count=16, **fields):
    return nodes(name, resources={SHARED: count}, **fields)


def quarters(name, each=1, **fields):
    return app(name, resources={SHARED: each}, **fields)


def quarter_pod(name, **fields):
    made = pod(name, **fields)
    return replace(made, group=replace(made.group, shape=make_shape({SHARED: 1})))


def limited(*node_lists, exclusive=False, parts=PARTS, **limits):
    queues = [{"name": "default", **limits}]
    return World(*node_lists, exclusive=exclusive, gpu_equivalents=parts, queues=queues)


def two_queues(a, b, *node_lists, **settings):
    queues = [{"name": "a", **a}, {"name": "b", **b}]
    return World(*node_lists, gpu_equivalents=PARTS, queues=queues, **settings)


def used(world):
    return {queue.path: queue.used.get("gpu", 0) for queue in world.core.view.queues()}


def running(world, *names):
    return [len(world.live(name)) for name in names]


def change(world, how, parts):
    """Gives a world another setting, by a reload or a restart."""
    document = settings_document(world.settings) | {"gpu_equivalents": parts}
    world.settings = validate(Settings, document)
    if how == "reload":
        world.request(Reload(world.settings))
    else:
        state = world.state()
        world.driver.core = Core(world.settings, world.cluster.capabilities)
        world.core.restore(state)
        world.cluster.connect()
        world.wait(0)


@pytest.mark.parametrize("seventh", ["1/7", 0.143, 0.142857])
def test_seven_sevenths_fit_in_a_max_of_one(exclusive, seventh):
    node = nodes("n", resources={MIG: 14})
    world = limited(node, exclusive=exclusive, parts={MIG: seventh}, max={"gpu": 1})
    world.submit(app("a", resources={MIG: 1}, count=9))
    assert (running(world, "a"), used(world)) == ([7], {"default": 7 * 142})
    assert f"max of 1 gpu (one {MIG} counts as 0.142 gpu)" in world.why("a")


def test_parts_and_whole_gpus_share_a_max_but_never_a_place():
    world = limited(sliced(), nodes("whole", gpu=1), max={"gpu": 3})
    world.submit(app("devices", gpu=1, count=2), quarters("parts", count=12))
    assert world.where("devices") == ["whole"]
    assert [(each.node, each.gpus) for each in world.live("parts")] == [("sliced", ())] * 8


def test_a_part_takes_no_device_of_a_node_that_has_both():
    world = limited(nodes("n", resources={"gpu": 1, SHARED: 4}))
    world.submit(quarters("parts", count=4), app("device", gpu=1))
    assert (running(world, "parts", "device"), used(world)) == ([4, 1], {"default": 2000})


def test_the_resource_can_still_be_limited_by_its_name():
    world = limited(sliced(), max={"gpu": 1, SHARED: 3})
    world.submit(quarters("a", count=9))
    assert running(world, "a") == [3]
    assert world.why("a").endswith(f"max of 3 {SHARED}")


def test_parts_count_against_their_nodes_model():
    models = sliced("a", 8, gpu_model="A100"), sliced("t", 8, gpu_model="T4")
    world = limited(*models, max_per_gpu_model={"A100": 0.5, "T4": 1})
    world.submit(quarters("w", count=16))
    assert world.where("w") == ["a"] * 2 + ["t"] * 4


def test_a_gang_of_unlike_sizes_fills_the_limits_of_two_models_exactly():
    models = sliced("a", gpu_model="A100"), sliced("t", gpu_model="T4")
    world = limited(*models, max_per_gpu_model={"A100": 0.75, "T4": 1.25})
    threes = group("threes", resources={SHARED: 3}, count=2, min=2)
    world.submit(app("gang", threes, group("two", resources={SHARED: 2}, min=1)))
    assert world.where("gang") == ["a", "t", "t"]


def test_a_gang_beyond_the_max_never_fits_until_its_parts_count_for_less():
    world = limited(sliced(), max={"gpu": 1})
    world.submit(quarters("gang", count=5, min=5))
    assert "it can never fit in queue default's max of 1 gpu" in world.why("gang")
    change(world, "reload", {SHARED: 0.2})
    assert (running(world, "gang"), used(world)) == ([5], {"default": 1000})


def test_a_parked_gang_of_parts_wakes_though_no_whole_gpu_is_free():
    world = limited(sliced(count=4))
    world.submit(quarters("first", 4, runs_for=10))
    world.submit(*(quarters(f"g{n}", 2, count=2, min=2, runs_for=10) for n in range(20)))
    world.settle()
    assert [world.starts(f"g{n}") for n in range(20)] == [[10 * n + 10] * 2 for n in range(20)]


def test_a_place_under_the_limit_is_kept_for_parts_and_from_them():
    world = limited(sliced(), nodes("whole", gpu=1), max={"gpu": 1})
    world.submit(*(quarters(f"early{n}", runs_for=10 * n) for n in (1, 2, 3, 4)))
    world.submit(app("device", gpu=1, runs_for=10), quarters("four", 4, runs_for=10))
    world.submit(quarters("small", runs_for=100))
    world.settle()
    assert [world.starts(name) for name in ("device", "four", "small")] == [[40], [50], [60]]


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_a_kept_place_is_counted_anew_with_the_setting(how):
    world = limited(sliced(), nodes("whole", gpu=4), max={"gpu": 4})
    world.submit(app("long", gpu=3, runs_for=50), app("short", gpu=1, runs_for=20))
    world.submit(quarters("parts", 4, runs_for=10), app("small", gpu=1, runs_for=100))
    world.wait(5)
    assert world.state().under_limits["default"].amounts == {"gpu": 1000}
    change(world, how, {SHARED: 1})
    world.wait(5)
    assert world.state().under_limits["default"].amounts == {"gpu": 4000}
    world.settle()
    assert (world.starts("parts"), world.starts("small")) == ([50], [60])


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_applications_and_pods_follow_a_change_of_the_setting(how):
    world = limited(sliced(), max={"gpu": 1})
    world.cluster.create(quarter_pod("p"))
    world.wait(0)
    world.submit(quarters("a", count=9))
    for parts, executors, gpu in (
        (PARTS, 3, 1000),
        ({SHARED: 0.5}, 3, 2000),
        ({SHARED: "1/8"}, 7, 1000),
        ({}, 9, 0),
        (PARTS, 9, 2500),
    ):
        change(world, how, parts)
        assert (running(world, "a"), used(world)) == ([executors], {"default": gpu})


def test_room_held_for_later_pods_counts_and_follows_a_reload():
    world = limited(nodes("n", resources={"cpu": 1, SHARED: 16}), max={"gpu": 2})
    later = replace(quarter_pod("later").group, name="later", count=4, min=4)
    world.cluster.create(pod("driver", declares=(later,)))
    world.wait(0)
    assert used(world) == {"default": 1000}
    change(world, "reload", {SHARED: 0.5})
    assert used(world) == {"default": 2000}
    world.cluster.delete("driver")
    world.wait(100)
    assert used(world) == {"default": 0}


@pytest.mark.parametrize(
    ("ours", "theirs", "won"),
    [
        ({"gpu": 1}, {}, 4),
        ({"gpu": 2}, {"gpu": 1.5}, 2),
        ({"gpu": 2}, {SHARED: 5}, 3),
        ({SHARED: 3}, {}, 3),
        ({SHARED: 8}, {"gpu": 1.5}, 2),
        ({"cpu": 8}, {}, 0),
    ],
)
def test_a_guarantee_wins_back_parts(exclusive, ours, theirs, won):
    queues = {"guaranteed": ours}, {"guaranteed": theirs}
    world = two_queues(*queues, sliced(count=8), exclusive=exclusive)
    world.submit(quarters("borrower", queue="b", count=8))
    world.submit(quarters("claim", queue="a", count=8))
    world.wait(1000)
    assert running(world, "claim", "borrower") == [won, 8 - won]
    assert len(world.attempts("borrower")) == 8


def test_parts_use_up_a_guarantee_of_whole_gpus():
    world = two_queues({"guaranteed": {"gpu": 1}}, {}, sliced(), nodes("whole", gpu=1))
    world.submit(quarters("own", queue="a"), app("borrower", queue="b", gpu=1))
    world.submit(app("claim", queue="a", gpu=1))
    world.wait(100)
    [waiting] = world.explain("claim").waiting
    assert waiting.preemption == [
        "none, as it would take queue a past its guarantee of gpu",
        "none, as what is in the way in queue a has a priority of 0 or more",
    ]
    world.kill("own")
    world.wait(100)
    assert running(world, "claim", "borrower") == [1, 0]


def test_a_higher_priority_evicts_just_enough_parts_to_get_under_the_max():
    world = limited(sliced(), nodes("whole", gpu=1), max={"gpu": 2})
    world.submit(quarters("low", count=7))
    world.submit(app("high", gpu=1, priority=5))
    world.wait(100)
    assert running(world, "high", "low") == [1, 4]


def test_fair_share_weighs_parts_against_whole_gpus():
    world = two_queues({}, {}, sliced(count=16), nodes("whole", gpu=4), fairness={"half_life": 0})
    world.submit(app("devices", queue="a", gpu=2))
    world.submit(quarters("a", queue="a", count=16), quarters("b", queue="b", count=16))
    assert running(world, "a", "b") == [4, 12]
    assert [queue.share for queue in world.core.view.queues()] == [3 / 8, 3 / 8]


def test_a_fair_queue_weighs_them_between_its_applications():
    world = limited(sliced(), nodes("whole", gpu=4), order="fair")
    both = group("devices", gpu=2), group("parts", resources={SHARED: 1}, count=16)
    world.submit(app("both", *both), quarters("parts", count=16))
    assert running(world, "both", "parts") == [1 + 4, 12]


def test_new_nodes_are_asked_for_only_up_to_the_max():
    world = limited(sliced(count=1), max={"gpu": 1})
    world.inside.cluster.capabilities = replace(world.cluster.capabilities, shows_demand=True)
    apply = world.cluster.apply
    world.cluster.apply = lambda sent, now: apply(
        [c for c in sent if type(c) is not ShowDemand], now
    )
    world.submit(quarters("a", count=9))
    world.wait(5)
    assert [each.count for each in world.sent(ShowDemand)[-1][1].unmet] == [3]


def test_views_show_parts_as_gpus():
    world = limited(nodes("n", resources={"gpu": 2, SHARED: 8}))
    world.submit(app("device", gpu=1), quarters("parts", count=6))
    view = world.core.view.cluster()
    [node] = describe_nodes(view)
    assert node["counted_gpu"] == {"total": 4000, "allocated": 2500, "free": 1500, "others": 0}
    assert node["allocated"] == {"gpu": 1000, SHARED: 6}
    assert tiles(view, 0)[0][2] == [1000, 0, 1000, 500]
    shares = {each["type"]: each["share"] for each in utilisation.histograms(view)}
    assert shares == {"nvidia.com/gpu": 0.625, SHARED: 0.75}
    assert b'offerkit_utilisation_ratio{resource="gpu"} 0.625' in Metrics(int).render(view)
    assert world.core.view.queues()[0].used == {"gpu": 2500, SHARED: 6}


def test_a_simulation_counts_them(tmp_path):
    documents = {
        "cluster": {"nodes": [{"name": "n", "resources": {SHARED: 8}}]},
        "workload": app_document("a", resources={SHARED: 2}, count=4, runs_for="1h"),
        "settings": {"gpu_equivalents": PARTS, "queues": [{"name": "default", "max": {"gpu": 1}}]},
    }
    for name, document in documents.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(document))
    summary = simulate(*(tmp_path / f"{name}.yaml" for name in documents))["summary"]
    assert (summary["duration"], summary["jobs"]["gpu_hours"]) == (7200, 2)
    assert summary["utilisation"]["gpu"]["mean"] == summary["stranded_gpus"]["mean"] == 0.5
    assert list(summary["jobs_by_size"]) == ["up to 4 GPUs"]


@pytest.mark.parametrize(
    ("typed", "worth"),
    [("3/7", 428), ("0.429", 428), ("0.3", 300), ("0.1436", 143), ("0.001", 1), ("1", 1000)],
)
def test_a_value_is_rounded_down_and_survives_a_snapshot(typed, worth):
    settings = validate(Settings, {"gpu_equivalents": {MIG: typed}})
    assert settings.gpu_equivalents.worth == {MIG: worth}
    assert validate(Settings, settings_document(settings)) == settings


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        *((f"{MIG}: {v}", "is not a part of a GPU such as") for v in ("1/0", "-1", "half", "")),
        *((f"{MIG}: {v}", "is not from 0.001 to 1") for v in ("0", "7", "8/7", "0.0004")),
        ("nvidia.com/gpu: 0.5", "is counted as whole GPUs already"),
        ("memory: 0.5", "is not a part of a GPU, as"),
        ("a b: 0.5", "not a resource name"),
    ],
)
def test_a_bad_value_is_refused_with_its_line(tmp_path, entry, message):
    (tmp_path / "s.yaml").write_text(f"gpu_equivalents:\n  {entry}\n")
    with pytest.raises(InputError, match=f"s.yaml:2: gpu_equivalents.*{message}"):
        read_settings(tmp_path / "s.yaml")
