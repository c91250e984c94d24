"""Work without GPUs leaves the CPU and memory that free GPUs need.

A `gpu_node` has 8 GPUs, and each needs 8 CPUs and 64Gi.
"""

import numpy as np
import pytest

from offerkit.core.score.policy import CapacityView
from offerkit.core.state.capacity import Demand
from tests.support.world import World, app, group, nodes

BINPACK, USABLE_GPU = {"policy": "binpack"}, {"policy": "usable-gpu"}
SCORINGS = {
    "binpack": BINPACK,
    "usable-gpu": USABLE_GPU,
    "memory alone": {"weights": {"cpu": 0, "gpu": 0, "memory": 1}},
    "heavy cpu": {"weights": {"cpu": 10**6}},
    "no weights": {"weights": {"cpu": 0, "gpu": 0}},
}


@pytest.fixture(params=SCORINGS.values(), ids=SCORINGS)
def scoring(request):
    return request.param


def gpu_node(name="gpu", **fields):
    return nodes(name, cpu=64, memory="512Gi", gpu=8, **fields)


def plain_node(**fields):
    """It loses on packing and on its name."""
    return nodes("plain", cpu=256, memory="2Ti", **fields)


def in_order(world, name):
    return [attempt.node for attempt in world.live(name)]


@pytest.mark.parametrize("asked", [{"cpu": 8}, {"memory": "1Gi"}, {"cpu": "1m"}], ids=str)
def test_it_keeps_off_idle_gpus_before_any_is_asked_for(scoring, asked, exclusive):
    world = World(gpu_node(), plain_node(), scoring=scoring, exclusive=exclusive)
    world.submit(app("etl", **asked))
    assert world.where("etl") == ["plain"]


def test_it_keeps_off_a_node_whose_memory_is_needed_though_its_cpus_are_spare(scoring):
    world = World(gpu_node(), plain_node(), scoring=scoring)
    world.fill("gpu", cpu=4, memory="256Gi", gpu=4)
    world.submit(app("etl", cpu=1, memory="1Gi"))
    assert world.where("etl") == ["plain"]


@pytest.mark.parametrize("policy", [BINPACK, USABLE_GPU], ids=str)
def test_a_node_whose_gpus_are_all_taken_is_packed_like_any_other(policy):
    world = World(gpu_node(), plain_node(), scoring=policy)
    world.fill("gpu", cpu=40, memory="64Gi", gpu=8)
    world.submit(app("etl", cpu=8, memory="16Gi", count=4))
    assert in_order(world, "etl") == ["gpu", "gpu", "gpu", "plain"]


@pytest.mark.parametrize("together", [True, False], ids=["batch", "one by one"])
@pytest.mark.parametrize("asked", [{"cpu": 8}, {"cpu": 1, "memory": "64Gi"}], ids=str)
@pytest.mark.parametrize("policy", [BINPACK, USABLE_GPU], ids=str)
def test_it_takes_exactly_what_is_spare(policy, asked, together):
    world = World(gpu_node(), plain_node(), scoring=policy)
    # Four free GPUs need 32 CPUs and 256Gi, which leaves 24 and 192Gi.
    world.fill("gpu", cpu=8, memory="64Gi", gpu=4)
    counts = [5] if together else [1] * 5
    for number, count in enumerate(counts):
        world.submit(app(f"a{number}", count=count, **asked))
    found = [node for number in range(len(counts)) for node in in_order(world, f"a{number}")]
    assert found == ["gpu", "gpu", "gpu", "plain", "plain"]


def test_a_share_that_is_no_whole_number_leaves_its_spare_usable():
    world = World(nodes("gpu", cpu=10, gpu=3), plain_node())
    world.fill("gpu", cpu=1, gpu=1)
    world.submit(app("over", cpu="2334m"), app("under", cpu="2333m"))
    assert (world.where("over"), world.where("under")) == (["plain"], ["gpu"])


def test_with_only_gpu_nodes_it_starts_where_it_strands_least(scoring):
    # 8 CPUs are the share of 2 GPUs on `a`, of 1 on `b`, and of half a GPU on `c`.
    listed = nodes("a", cpu=16, gpu=4), nodes("b", cpu=16, gpu=2), nodes("c", cpu=32, gpu=2)
    world = World(*listed, scoring=scoring)
    world.submit(app("etl", cpu=8, count=8))
    assert "".join(in_order(world, "etl")) == "ccccbbaa"


def test_a_gang_leaves_its_own_gpu_members_their_cpus(scoring):
    world = World(gpu_node(), plain_node(), scoring=scoring)
    loaders = group("loader", cpu=20, count=3, min=3)
    world.submit(app("g", loaders, group("trainer", cpu=8, gpu=1, count=4, min=4)))
    world.submit(app("later", cpu=8, gpu=1, count=4))
    assert (world.where("g"), world.where("later")) == (["gpu"] * 4 + ["plain"] * 3, ["gpu"] * 4)


def test_a_preference_outweighs_stranding_every_gpu(scoring):
    world = World(gpu_node(labels={"disk": "ssd"}), nodes("plain", cpu=64), scoring=scoring)
    term = {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}
    preferred = [{"weight": 1, "preference": term}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    world.submit(app("etl", cpu=64, affinity=affinity))
    assert world.where("etl") == ["gpu"]


def test_a_soft_taint_outweighs_stranding(scoring):
    soft = [{"key": "spot", "effect": "PreferNoSchedule"}]
    world = World(gpu_node(), nodes("plain", cpu=64, taints=soft), scoring=scoring)
    world.submit(app("etl", cpu=64))
    assert world.where("etl") == ["gpu"]


@pytest.mark.parametrize(("policy", "node"), [(BINPACK, "plain"), (USABLE_GPU, "gpu")], ids=str)
def test_only_binpack_keeps_cpus_for_the_remainder_of_a_device(policy, node):
    world = World(nodes("gpu", cpu=8, gpu=1), plain_node(), scoring=policy)
    world.fill("gpu", cpu=4, gpu=0.9)
    world.submit(app("etl", cpu=4))
    assert world.where("etl") == [node]


def test_spread_does_not_mind_gpus():
    world = World(gpu_node(), nodes("plain", cpu=8), scoring={"policy": "spread"})
    world.submit(app("etl", cpu=1))
    assert world.where("etl") == ["gpu"]


def test_a_gpu_node_that_joins_is_kept_clear(scoring):
    world = World(plain_node(), scoring=scoring)
    world.submit(app("first", cpu=1))
    world.cluster.put_node(*gpu_node())
    world.submit(app("etl", cpu=8, count=2))
    assert world.where("etl") == ["plain", "plain"]


def test_one_node_costs_what_its_row_does(scoring):
    dice = np.random.default_rng(0)
    listed = gpu_node(count=6), nodes("odd", count=6, cpu=82, memory="336Gi", gpu=3), plain_node()
    world = World(*listed, scoring=scoring)
    for name in (node.name for each in listed for node in each):
        gpu = float(dice.choice([0.3, 1, 2, 3])) if name != "plain" else 0
        world.fill(name, cpu=int(dice.integers(1, 50)), memory=f"{dice.integers(300)}Gi", gpu=gpu)
    policy, columns = world.inside.scorer.policy, world.inside.cluster.table.columns
    view, rows = CapacityView(columns.unreserved, frozenset()), np.arange(len(columns.rows))
    for asked in ({"cpu": 7}, {"memory": "33Gi"}, {"cpu": 13, "memory": "5Gi"}):
        demand = Demand(app("a", **asked).groups[0].shape)
        each = [policy.cost(demand, node, node.unreserved) for node in columns.rows]
        assert policy.costs(demand, rows, view).tolist() == each
        assert min(each) < 1 < max(each) <= 1.25
