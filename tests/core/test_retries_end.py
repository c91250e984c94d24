"""A search that gave up is repeated until it has an answer, and then left alone."""

import pytest

from offerkit.core.place.effort import Efforts
from tests.oracle.families import make
from tests.oracle.play import play


@pytest.mark.parametrize("seed", [107, 110])
def test_a_proof_that_took_a_larger_budget_is_not_sought_again_without_news(seed, monkeypatch):
    """These gangs wait in a cluster where nothing happens, and a forecast is made for them."""
    given_up, record = [], Efforts.record

    def count(efforts, ask, purpose, gave_up):
        given_up.extend([purpose] * gave_up)
        assert len(given_up) < 30
        record(efforts, ask, purpose, gave_up)

    monkeypatch.setattr(Efforts, "record", count)
    assert play(make("rules", seed)).started is None
    assert given_up
