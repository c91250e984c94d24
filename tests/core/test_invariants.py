"""Each check must be able to fail."""

import pytest

from offerkit.core.invariants import violations
from offerkit.model.nodes import Offer
from tests.support.world import World, app, nodes


def second(parts):
    return list(parts.attempts.live.values())[1].attempt


DAMAGE = {
    "a GPU is given twice": lambda parts: setattr(second(parts), "gpus", (0,)),
    "a port is given twice": lambda parts: setattr(second(parts), "ports", (("p", 31000),)),
    "held for a dead ask": lambda parts: parts.runs.by_name["big"].asks["w"].indexes.clear(),
    "takes no room": lambda parts: parts.attempts.live.popitem(),
    "neither answered": lambda parts: parts.offers.add(Offer("o", "other", {"cpu": 1})),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_found(message):
    world = World(nodes("n", gpu=2, ports="31000-31001"), nodes("other", cpu=1), exclusive=True)
    world.submit(app("a", gpu=1, count=2, ports={"p": 0}), app("big", gpu=2))
    world.wait(10)
    DAMAGE[message](world.core.parts)
    assert any(message in violation for violation in violations(world.core.parts))


def test_a_placement_beyond_what_is_free_is_found(monkeypatch):
    world = World(nodes("n", cpu=1))
    monkeypatch.setattr("offerkit.core.room.Room.fits", lambda room, demand: True)
    with pytest.raises(AssertionError, match="exceeded what was free"):
        world.submit(app("a", cpu=1, count=2))
