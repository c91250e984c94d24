"""An explanation from the running core, against one from a copy."""

from collections import Counter

import pytest
from msgspec.structs import replace

from offerkit.core.explain.explanation import Explainer
from offerkit.core.explain.forecast import Projection
from tests.release.worlds import Story
from tests.support.seeds import first_and_soak
from tests.support.world import World, app, nodes


def from_a_copy(world, name):
    """`None` if the copy, which reviews all reservations at once, has ended some."""
    copy = Projection(world.state(), world.settings, world.cluster.capabilities, paused=True)
    explainer, holds = Explainer(copy.wiring), copy.wiring.cluster.holds
    if len(holds.reserved) < len(world.inside.cluster.holds.reserved):
        return None
    return explainer.explain(*explainer.find(name))[0]


def but_for_words_of_start(waiting):
    return replace(waiting, start=replace(waiting.start, text=""))


@pytest.mark.parametrize("seed", first_and_soak(4, range(30)))
def test_it_says_what_a_copy_says_and_changes_no_decision(seed):
    compared = Counter()

    def compare(world):
        for ask in world.inside.pending.asks()[-1:]:
            name = ask.run.record.id
            at_once = world.core.view.explain_at_once(name, world.now)
            # The fake's offers do not leave out the host ports of pods, and a copy's do.
            asks = ask.run.asks.values()
            has_ports = any(each.demand.fixed_ports or each.demand.host_ports for each in asks)
            if at_once and not has_ports and (copied := from_a_copy(world, name)):
                for mine, theirs in zip(at_once.waiting, copied.waiting, strict=True):
                    assert but_for_words_of_start(mine) == but_for_words_of_start(theirs)
                compared["explanations"] += 1
        assert world.core.view.violations() == []

    assert Story(seed).play(compare).commands == Story(seed).play().commands
    assert compared.total() > 5


def test_it_counts_the_wait_up_to_the_question(exclusive):
    world = World(nodes("n", cpu=4), exclusive=exclusive, reservations={"enabled": False})
    world.submit(app("first", cpu=3), app("second", cpu=2))
    [waiting] = world.core.view.explain_at_once("second", world.now + 7).waiting
    assert (waiting.waited, waiting.summary) == (
        7,
        "0/1 nodes have room: 1 with too little free cpu",
    )
    assert [each.change for each in waiting.suggestions] == ["1 CPU instead of 2"]
    assert waiting.start.text == "unknown: the line is too long for a forecast"
    assert world.inside.cluster.clock.now == world.now


def test_a_copy_has_a_fair_queue_in_the_order_of_shares():
    queues = [{"name": "default", "order": "fair"}]
    world = World(nodes("n", cpu=4), queues=queues, reservations={"enabled": False})
    world.submit(app("older", cpu=2, count=3))
    world.submit(app("newer", cpu=2))
    assert [world.explain(name).waiting[0].place for name in ("newer", "older")] == [1, 2]
