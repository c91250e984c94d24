import random
from itertools import count

import pytest

from offerkit.core.scheduler import Question
from tests.support.supervised import Supervised
from tests.support.world import World, app, nodes

AT_ONCE = "unknown: the forecast stopped before it could look ahead"


def not_for(duration):
    return (
        f"not for another {duration}, if work runs to its max_runtime; the forecast stopped there"
    )


def question(world, steps):
    """A question whose deadline passes after so many steps of its forecast."""
    asked = count()
    capabilities = world.cluster.capabilities
    return Question(world.state(), world.settings, capabilities, lambda: next(asked) >= steps)


def starts(world, name):
    """Each answer's seconds by its text, from the earliest deadline to one that is not reached."""
    found = (question(world, steps).explain(name).waiting[0].start for steps in range(12))
    return {start.text: start.seconds for start in found}


def line(exclusive=False):
    """One job runs, and three wait for their turns of 100 seconds."""
    world = World(nodes("n", cpu=1), exclusive=exclusive, reservations={"enabled": False})
    world.submit(*(app(name, cpu=1, max_runtime=100) for name in "abcd"))
    return world


def reserving():
    world = World(nodes("n", cpu=2), preemption={"enabled": False})
    world.submit(app("a", cpu=1, max_runtime=110), app("b", cpu=1, max_runtime=610))
    world.submit(app("big", cpu=2))
    world.wait(10)
    assert world.reserved() == {"n": "big"}
    return world


def test_a_forecast_that_stops_says_how_far_it_got(exclusive):
    *stopped, whole = starts(line(exclusive), "d").items()
    assert stopped[0] == (AT_ONCE, None)
    assert stopped[-3:] == [(not_for(each), None) for each in ("1m40s", "3m20s", "5m")]
    assert whole[1] == 300
    assert "stopped" not in whole[0]


def test_the_limit_on_steps_is_told_as_a_deadline_is(monkeypatch):
    world = line()
    by_deadline = question(world, 2).explain("d").waiting[0].start
    monkeypatch.setattr("offerkit.core.explain.forecast._MOST_STEPS", 2)
    assert world.explain("d").waiting[0].start == by_deadline
    assert by_deadline.text.startswith("not for another")


def test_only_a_forecast_that_runs_out_of_ends_blames_a_missing_max_runtime():
    world = World(nodes("n", cpu=1), reservations={"enabled": False})
    world.submit(app("a", cpu=1, max_runtime=100), app("endless", cpu=1), app("last", cpu=1))
    *stopped, whole = starts(world, "last")
    assert all("the forecast stopped" in text for text in stopped)
    assert not_for("1m40s") in stopped
    assert whole.startswith("unknown: no max_runtime says")


def test_the_max_runtime_of_a_victim_is_not_waited_for():
    world = World(nodes("n", cpu=1), reservations={"enabled": False})
    world.submit(app("low", cpu=1, max_runtime=10_000))
    world.wait(6400)
    world.submit(app("high", cpu=1, priority=5), app("last", cpu=1))
    *stopped, whole = starts(world, "last")
    assert not_for("1h") not in stopped
    assert whole.startswith("unknown: no max_runtime says")


def test_a_reservations_bound_is_kept():
    found = starts(reserving(), "big")
    bound = "within 10m30s, when its reserved room is free; the forecast stopped"
    assert found[f"{bound} at once"] == found[f"{bound} 1m40s ahead"] == 630


def test_a_bound_that_the_forecast_has_seen_pass_is_dropped():
    world = reserving()
    world.submit(app("urgent", cpu=2, priority=5, max_runtime=3000))
    first, *_, stopped, whole = starts(world, "big").items()
    assert (first[1], stopped, whole[1]) == (630, (not_for("1h"), None), 3600)


def test_a_dry_run_keeps_its_placements_and_the_starts_found_before_it_stopped():
    world = World(nodes("n", cpu=1), reservations={"enabled": False})
    world.wait(0)
    jobs = [app(name, cpu=1, max_runtime=100) for name in "abc"] + [app("huge", cpu=2)]
    answers = (question(world, steps).dry_run(jobs) for steps in range(12))
    a, _, c, huge = next(each for each in answers if each[1].waiting[0].start.seconds == 100)
    assert [each.node for each in a.placements] == ["n"]
    assert not_for("3m20s") in c.text
    assert huge.waiting[0].start.never


def test_a_victim_runs_again_before_what_waits_behind_it(exclusive, tmp_path):
    world = World(nodes("n", cpu=2), exclusive=exclusive, preemption={"delay": 30})
    core = Supervised(world, tmp_path)
    world.submit(app("low", cpu=2, max_runtime=1000, grace_period=0))
    world.wait(100)
    world.submit(app("high", cpu=2, priority=10, max_runtime=50))
    world.submit(app("last", cpu=2, priority=-1))
    assert world.explain("last").waiting[0].start.seconds == 30 + 50 + 1000
    for passed in (20, 40):  # Before the eviction, and after it.
        world.wait(20)
        core.restart()
        assert world.explain("last").waiting[0].start.seconds == 30 + 50 + 1000 - passed


def timed_job(rng, name):
    """It runs to its `max_runtime` and stops at once if evicted, as a forecast assumes."""
    runtime, count = rng.uniform(50, 900), rng.randint(1, 3)
    shape = {"cpu": rng.randint(1, 4), "count": count, "grace_period": 0}
    if count > 1 and rng.random() < 0.6:
        shape |= {"min": count, **rng.choice([{}, {"topology": {"required": "rack"}}])}
    standing = {"queue": rng.choice("ab"), "priority": rng.randrange(3)}
    return app(name, max_runtime=runtime, runs_for=runtime, **shape, **standing)


@pytest.mark.parametrize("seed", range(12))
def test_the_forecast_comes_true_among_gangs_quotas_and_victims(seed):
    rng = random.Random(seed)
    world = World(
        *(nodes(rack, count=2, cpu=6, labels={"rack": rack}) for rack in "xy"),
        queues=[{"name": "a", "guaranteed": {"cpu": 12}}, {"name": "b", "max": {"cpu": 18}}],
    )
    names = [f"job{number}" for number in range(12)]
    for name in names:
        world.submit(timed_job(rng, name))
        world.wait(rng.randrange(20))
    waiting = [name for name in names if not world.starts(name)]
    told = {name: world.explain(name).waiting[0].start for name in waiting}
    asked_at = world.now
    world.wait(50_000)
    assert told
    for name, start in told.items():
        waited = min((at - asked_at for at in world.starts(name)), default=None)
        assert (start.seconds, start.never) == (pytest.approx(waited, abs=0.1), waited is None)
