"""The oracle judges the core. `python -m tests.oracle FAMILY SEED` shows a seed that fails."""

import pytest

from tests.oracle.trials import DEADLINES, Tally

# For each family, how many seeds, and the fewest cases of each outcome and feature among them.
PLANS = {
    "packing": (150, {"fits": 150}),
    "rules": (300, {"fits": 100, "waits": 25, "impossible": 50}),
    "priorities": (220, {"preempts": 100, "waits": 15, "a whole piece": 25, "under a limit": 25}),
    "neighbours": (
        250,
        {"fits": 50, "preempts": 50, "short of nothing": 25, "on another node": 15},
    ),
    "queues": (240, {"preempts": 100, "waits": 50, "by guarantee": 70, "under a limit": 10}),
    "borrowers": (220, {"preempts": 100, "waits": 40, "by borrower": 50}),
    "everything": (220, {"preempts": 100, "waits": 40, "by guarantee": 50, "by borrower": 10}),
    "racks": (300, {"fits": 30, "preempts": 60, "waits": 40, "under a limit": 20}),
}


# A fifth of their seeds has too few of some kinds of case.
QUICK_PARTS = {"everything": 0.5, "racks": 0.5}


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.soak)])
@pytest.mark.parametrize("family", PLANS)
def test_the_core_gives_the_right_answers(family, whole):
    seeds, fewest = PLANS[family]
    part = 1 if whole else QUICK_PARTS.get(family, 0.2)
    tally = Tally(family, range(int(seeds * part)))
    cases = tally.outcomes + tally.notes
    assert all(cases[kind] >= int(least * part) for kind, least in fewest.items()), str(tally)
    assert not tally.faults, str(tally)
    for outcome in DEADLINES:
        assert 100 * len(tally.misses[outcome]) <= cases[outcome], str(tally)


@pytest.mark.parametrize("family", ["priorities", "queues", "racks"])
def test_the_search_that_is_bounded_in_a_crowd_gives_them_too(family, monkeypatch):
    monkeypatch.setattr("offerkit.core.preempt.search.CROWD", 0)
    tally = Tally(family, range(20))
    assert tally.outcomes["preempts"] >= 3, str(tally)
    assert (tally.faults, tally.misses["preempts"]) == ({}, []), str(tally)


def test_a_victim_is_spared_once_a_neighbour_that_a_member_needs_has_been():
    tally = Tally("priorities", [2333])
    assert (tally.outcomes, tally.faults, tally.misses) == ({"preempts": 1}, {}, {})
