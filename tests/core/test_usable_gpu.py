"""What a node is worth to `usable-gpu`, in thousandths of a GPU.

Unless a test says otherwise, the model is fitted to one node of 40 CPUs and 4 GPUs, and to four
asks for 4 CPUs and a GPU. With the imagined ask for 36 CPUs and 4 GPUs, the two sizes have equal
demand and supply, and the mean is 52 / 8 = 6.5 CPUs for a GPU.
"""

import msgspec
import numpy as np
import pytest

from offerkit.core.score.usable_gpu.model import UsableGpuModel
from offerkit.model.shapes import make_shape
from offerkit.model.state import Fit
from tests.support.world import World, app, nodes

SCORING = {"policy": "usable-gpu"}


def fitted(period=1024, node=None, **more):
    """The model, and a blank one for the same node."""
    world = World(nodes("n", cpu=40, gpu=4, **node or {}), scoring=SCORING)
    world.wait(0)
    columns, filters = world.inside.cluster.table.columns, world.inside.filters
    seen = {make_shape({"cpu": 4000, "gpu": 1000, **more}): 4}
    return UsableGpuModel(columns).fit(columns, filters, seen, period), UsableGpuModel(columns)


def value(model, cpu, gpus, **more):
    amounts = [({"cpu": 1000 * cpu} | more).get(name, 0) for name in model.resources]
    return model.of(*map(np.array, ([0], [amounts], [1000.0 * gpus], [gpus])))[0]


@pytest.mark.parametrize(
    ("cpu", "gpus", "single", "whole", "served"),
    [
        (40, 4, 4000, 4000, 4000),
        (40, 3, 3000, 0, 3000),
        (13, 4, 3200 + 600, 0, 2000),
        (6.5, 2, 1600 + 200, 0, 1000),
        (4, 1, 1000, 0, 4000 / 6.5),
        (3.999, 1, 0, 0, 3999 / 6.5),
        (0, 2, 0, 0, 0),
        (40, 0, 0, 0, 0),
    ],
)
def test_each_size_and_the_mean_ask_give_a_third(cpu, gpus, single, whole, served):
    assert value(fitted()[0], cpu, gpus) == pytest.approx((single + whole + served) / 3)


def test_memory_limits_what_is_served():
    # The imagined ask takes 900, so the mean is (4 · 25 + 900) / 8 = 125 for a GPU.
    model, _ = fitted(node={"memory": 1000}, memory=25)
    assert value(model, 40, 2, memory=125) == pytest.approx((2000 + 1000) / 3)


def test_another_resource_counts_only_for_the_sizes_that_ask_for_it():
    model, _ = fitted(node={"fpga": 4}, fpga=1)
    assert value(model, 40, 4, fpga=0) == pytest.approx((0 + 4000 + 4000) / 3)


def test_plentiful_sets_weigh_less():
    # Half of 8 asks take 4 · 1.6 GPUs. The supply is 4 GPUs and one imagined node: (6.4 / 8)².
    single = 1 / (1 + 0.64)
    assert value(fitted(period=8)[0], 40, 3) == pytest.approx(3000 * (2 / 3 * single + 1 / 3))


@pytest.mark.parametrize(("count", "strands"), [(4, True), (2000, False)])
def test_a_gpu_is_stranded_to_keep_a_node_whole_only_where_those_are_few(count, strands):
    world = World(nodes("n", count=count, cpu=64, gpu=8), scoring=SCORING)
    world.submit(app("large", cpu=8, gpu=8, count=2), app("small", cpu=8, gpu=1, count=6))
    [begun] = set(world.where("small"))  # It has 16 CPUs and 2 GPUs left.
    world.submit(app("heavy", cpu=16, gpu=1))
    assert (world.where("heavy") == [begun]) == strands


def test_work_that_is_short_of_cpu_everywhere_still_leaves_nodes_whole():
    world = World(nodes("n", count=10, cpu=96, gpu=8), scoring=SCORING)
    world.submit(app("heavy", cpu=16, gpu=1, count=20))
    # Five to a node, since a sixth would strand the last two GPUs.
    assert len(set(world.where("heavy"))) == 4


def test_a_stored_fit_gives_the_same_value():
    model, blank = fitted()
    stored = msgspec.json.decode(msgspec.json.encode(model.export(0)), type=Fit)
    assert value(blank.restore(stored), 6.5, 2) == pytest.approx((1800 + 1000) / 3)


def test_a_fit_without_a_mean_ask_goes_by_its_sizes_alone():
    model, blank = fitted()
    stored = msgspec.to_builtins(model.export(0)) | {"weights": [[0.5, 0.5]]}
    del stored["per_gpu"]
    assert value(blank.restore(msgspec.convert(stored, Fit)), 6.5, 2) == pytest.approx(1800 / 2)
