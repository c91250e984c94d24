"""A filter that only gives what `base` asks for is followed by every part of the core."""

import re

import pytest

from offerkit.core.filter import pipeline
from offerkit.core.filter.base import Check, StaticFilter
from offerkit.core.state.reasons import Reason
from offerkit.model.commands import DeclineOffers
from tests.support.commands import ROOT
from tests.support.world import World, app, nodes


class NoCpuWorkOnGpuNodes(StaticFilter):
    reason = Reason("gpu-only", "kept for GPU work", lasting=True)

    def checks(self, demand):
        if "gpu" not in demand.amounts:
            yield Check(~self.columns.has_enough(self.columns.total, "gpu", 1))


def example_in_the_manual():
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)
    exec(code, names := {})
    return names["OneLicencePerRack"]


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setattr(
        pipeline, "KINDS", [*pipeline.KINDS, NoCpuWorkOnGpuNodes, example_in_the_manual()]
    )


def racks(exclusive):
    listed = (nodes(rack, count=2, cpu=4, labels={"rack": rack}) for rack in "ab")
    return World(*listed, exclusive=exclusive)


def test_a_static_filter_explains_declines_and_counts():
    world = World(nodes("n", cpu=4, gpu=1), exclusive=True)
    world.submit(app("cpu", cpu=1), app("gpu", gpu=1))
    assert (world.where("cpu"), world.where("gpu")) == ([], ["n"])
    assert world.why("cpu") == "no node can ever take it: 1 kept for GPU work"
    assert world.sent(DeclineOffers)[-1][1].refuse_for == 3600
    assert "gpu-only" in world.core.view.cluster().reason_codes


def test_a_dynamic_filter_holds_within_one_ask_and_lets_the_rest_follow(exclusive):
    world = racks(exclusive)
    world.submit(app("a", cpu=1, count=3, runs_for=50, annotations={"licence": "x"}))
    world.submit(app("plain", cpu=1))
    world.wait(1)  # A revive may have to wait for the rate limit.
    assert (world.where("a"), len(world.where("plain"))) == (["a-0", "b-0"], 1)
    assert world.why("a") == "0/4 nodes have room: 4 in a rack whose licence is in use"
    world.wait(52)
    assert len(world.attempts("a")) == 3


def test_a_dynamic_filter_holds_within_a_gang(exclusive):
    world = racks(exclusive)
    world.submit(app("three", cpu=1, count=3, min=3, annotations={"licence": "x"}))
    world.submit(app("two", cpu=1, count=2, min=2, annotations={"licence": "x"}))
    world.wait(1)
    assert (world.where("three"), world.where("two")) == ([], ["a-0", "b-0"])
