"""The first waiting gang holds all that it needs, under the default settings."""

import pytest

from offerkit.core.reserve.selection import NodeSelector
from tests.oracle.spelling import REQUIRED as DURING_SCHEDULING
from tests.support.pods import near, pod
from tests.support.racks import gang, held_by, racks, timed
from tests.support.supervised import Supervised
from tests.support.world import World, app, nodes

HOUR = 3600


def test_the_first_gang_holds_all_it_needs_the_second_nothing_and_single_asks_their_slot():
    world = World(racks(n=10))
    world.submit(app("old", gpu=8, count=10, runs_for=100))
    world.submit(gang("first", 6), gang("second", 2), app("single", gpu=8), app("last", gpu=8))
    world.wait(5)
    assert sorted(world.reserved().values()) == ["first"] * 6 + ["single"]
    assert world.why("second").endswith("; it reserves after the gang first")


def test_a_gang_that_cannot_use_the_first_one_s_nodes_is_first_on_its_own():
    world = World(racks(a=3, b=3))
    world.submit(app("old", gpu=8, count=6))
    world.submit(*(gang(f"in-{r}", 3, node_selector={"rack": r}) for r in "ab"))
    world.wait(5)
    assert sorted(world.reserved().values()) == ["in-a"] * 3 + ["in-b"] * 3


def test_a_higher_priority_takes_the_first_place():
    world = World(racks(n=4), preemption={"enabled": False})
    world.submit(app("old", gpu=8, count=4, runs_for=100), gang("low", 3, runs_for=50))
    world.wait(5)
    world.submit(gang("high", 3, priority=1, runs_for=50))
    world.wait(5)
    assert list(world.reserved().values()) == ["high"] * 3
    world.settle()
    assert (world.starts("high"), world.starts("low")) == ([100] * 3, [150] * 3)


def test_limits_choose_the_nodes_and_short_work_backfills(exclusive):
    world = World(racks(n=4), exclusive=exclusive)
    for node, gpus, limit in (
        ("n-0", 1, 9000),
        ("n-1", 8, 2000),
        ("n-2", 8, 5000),
        ("n-3", 4, 1000),
    ):
        world.fill(node, gpu=gpus, **timed(limit))
    world.submit(gang("g", 2))
    world.wait(5)
    assert held_by(world, "g") == ["n-1", "n-3"]
    world.submit(app("long", gpu=4, count=2, **timed(3000)), app("short", gpu=4, **timed(1500)))
    world.wait(5)
    assert (world.where("long"), world.where("short")) == (["n-0"], ["n-3"])
    world.settle()
    assert world.starts("g") == [pytest.approx(2001, abs=1)] * 2


def test_without_limits_the_nodes_with_the_youngest_tenants_are_held(exclusive):
    world = World(racks(n=3), exclusive=exclusive)
    world.fill("n-1", gpu=1)
    world.wait(100)
    world.fill("n-0", gpu=8)
    world.fill("n-2", gpu=8)
    world.submit(gang("g", 2))
    world.wait(5)
    assert held_by(world, "g") == ["n-0", "n-2"]


def test_the_hold_takes_a_node_that_empties_before_small_work_can(exclusive, tmp_path):
    world = World(racks(n=4), exclusive=exclusive)
    core = Supervised(world, tmp_path)
    world.fill("n-2", gpu=8, runs_for=100)
    world.fill("n-3", gpu=8, runs_for=200)
    world.wait(10)
    world.fill("n-0", gpu=8)
    world.fill("n-1", gpu=8)
    world.submit(gang("g", 2), app("stream", gpu=1, count=100))
    world.wait(5)
    assert held_by(world, "g") == ["n-0", "n-1"]
    core.restart()
    world.wait(300)
    assert (world.where("g"), world.where("stream")) == (["n-2", "n-3"], [])


def test_a_gang_that_must_wait_for_another_leaves_idle_nodes_to_others():
    """Holding the two empty nodes too would not start it a second sooner."""
    world = World(racks(n=6))
    world.submit(gang("running", 4, runs_for=1000), gang("next", 4))
    world.wait(5)
    assert held_by(world, "next") == world.where("running")
    world.submit(app("small", gpu=8, count=2))
    world.settle()
    assert (world.starts("small"), world.starts("next")) == ([5, 5], [1000] * 4)


def test_a_service_in_the_way_does_not_idle_the_cluster_and_its_end_lets_the_gang_start(tmp_path):
    world = World(racks(n=3))
    core = Supervised(world, tmp_path)
    world.submit(app("service", gpu=1), gang("g", 3))
    world.wait(5)
    world.submit(app("stream", gpu=1, count=9000, runs_for=HOUR))
    world.wait(13 * HOUR)
    core.restart()
    world.wait(11 * HOUR - 10)
    assert world.live("stream") == []
    for _ in range(5):
        world.wait(HOUR)
        assert (len(world.live("stream")), held_by(world, "g")) == (23, [])
    assert world.why("g").endswith("when work without a time limit has left its way")
    world.wait(HOUR / 2)
    world.kill("service")
    world.wait(HOUR)
    assert world.starts("g") == [30 * HOUR + 2] * 3  # The stream began with the stall, at 24h2s.


def test_foreign_work_that_stays_does_not_idle_the_cluster():
    world = World(nodes("n", count=2, cpu=8))
    for node in ("n-0", "n-1"):
        world.cluster.occupy(node, f"agent-{node}", {"cpu": 100})
    world.submit(app("g", cpu=8, count=2, min=2))
    world.wait(5)
    world.submit(app("stream", cpu=1, count=1000, runs_for=HOUR))
    world.wait(24 * HOUR)
    assert (world.starts("stream")[0], len(world.live("stream"))) == (2 * HOUR + 2, 14)


@pytest.mark.parametrize("hours", [3, 10, 50])
def test_a_gang_starts_under_a_stream_of_jobs_that_outlast_the_timeout(hours):
    world = World(racks(n=4))
    for n in range(4):
        world.submit(app(f"first-{n}", gpu=8, runs_for=hours * HOUR))
        world.wait(hours * HOUR / 4 - 10)
    world.submit(gang("g", 3), app("stream", gpu=8, count=1000, runs_for=hours * HOUR))
    world.wait(hours * HOUR)
    assert world.starts("g") == [1.5 * hours * HOUR - 20] * 3


def test_a_row_of_gangs_that_take_every_node_does_not_starve_older_work(tmp_path):
    world = World(racks(n=2))
    core = Supervised(world, tmp_path)
    world.submit(app("old", gpu=8, count=2, runs_for=100), app("small", gpu=1, runs_for=10))
    world.submit(*(gang(f"g{n}", 2, runs_for=100) for n in range(5)))
    world.wait(150)
    core.restart()
    world.settle()
    assert world.starts("small") == [200]
    assert [world.starts(f"g{n}")[0] for n in range(5)] == [100, 210, 310, 410, 510]


def test_the_first_gang_does_not_keep_an_equal_from_preempting():
    world = World(racks(n=3))
    world.submit(app("fixed", gpu=8, priority=9), app("low", gpu=8, count=2))
    world.submit(gang("stuck", 3, priority=5))
    world.wait(10)
    world.submit(app("equal", gpu=8, priority=5))
    world.wait(100)
    assert world.starts("equal") == [40]


def apart(key):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"kind": "small"}}}
    return {"affinity": {"podAntiAffinity": {DURING_SCHEDULING: [term]}}}


PORT = {"ports": {"rpc": 31000}}


@pytest.mark.parametrize("limits", [{}, timed(HOUR)], ids=["no limits", "limits"])
@pytest.mark.parametrize(
    ("own", "theirs"),
    [(PORT, PORT), (apart("host"), {}), (apart("rack"), {})],
    ids=["a port", "apart by node", "apart by rack"],
)
def test_a_gang_starts_though_a_stream_breaks_its_rules(exclusive, tmp_path, own, theirs, limits):
    """The stream takes no GPU, so holding the gang's amounts alone would not keep it away."""
    listed = [
        nodes(name, cpu=64, gpu=gpu, ports="31000", labels={"rack": "r", "host": name})
        for name, gpu in (("a", 8), ("b", 8), ("c", 0))
    ]
    world = World(*listed, exclusive=exclusive)
    core = Supervised(world, tmp_path)
    small = {"cpu": 1, "labels": {"kind": "small"}, "runs_for": HOUR} | theirs | limits
    world.fill("a", **small)
    world.submit(gang("g", 2, **own))
    world.wait(5)
    assert held_by(world, "g") == ["a", "b"]
    assert world.explain("g").waiting[0].start.text.startswith("in about" if limits else "unknown")
    core.restart()
    for n in range(4):
        world.wait(1000)
        world.submit(app(f"small-{n}", **small))
    assert world.starts("g") == [pytest.approx(HOUR, abs=7)] * 2


def test_a_gang_outlasts_jobs_of_two_weeks_at_its_second_try():
    world = World(racks(n=2))
    world.submit(app("old", gpu=8, runs_for=14 * 24 * HOUR), gang("g", 2))
    world.driver.expect(
        app(f"later-{n}", gpu=8, runs_for=14 * 24 * HOUR, submit_at=n * 8 * 24 * HOUR)
        for n in range(1, 9)
    )
    world.settle()
    assert world.starts("g") == [(8 + 14) * 24 * HOUR + 2] * 2


def test_a_gang_that_a_guarantee_covers_goes_before_one_that_it_would_evict(exclusive):
    queues = [{"name": "a"}, {"name": "b", "guaranteed": {"gpu": 16}}]
    world = World(racks(n=3), exclusive=exclusive, queues=queues)
    world.submit(gang("old", 3, queue="b", runs_for=1000), gang("of-a", 3, queue="a"))
    world.wait(10)
    world.submit(gang("of-b", 2, queue="b", runs_for=100))
    world.wait(2000)
    assert (world.starts("of-b"), world.starts("of-a")) == ([1000] * 2, [1100] * 3)


def test_a_gang_reserves_a_rack_that_its_affinity_allows_once_its_only_neighbour_has_ended():
    """The tenant both draws it into rack a and keeps it out. After that it is first of its kind."""
    blue = {"labels": {"app": "blue"}}
    world = World(racks(a=1, b=1))
    tenant = pod("tenant", gpu=8, runs_for=100, anti_affinity=(near("rack", app="blue"),), **blue)
    world.cluster.create(tenant)
    world.wait(1)
    rules = {"affinity": (near("rack", app="blue"),), "gang": "g", "gang_min": 1}
    world.cluster.create(pod("member", "g", gpu=8, **rules, **blue))
    world.wait(98)
    assert world.reserved() == {"b-0": "g"} and len(world.history.reservations) == 1
    world.wait(2)
    assert world.live("g")


def test_nodes_that_fail_as_soon_as_they_are_chosen_do_not_hang_a_cycle(monkeypatch):
    monkeypatch.setattr(NodeSelector, "each_passes", lambda *_: False)
    world = World(racks(n=2), reservations={"delay": 0})
    world.submit(app("old", gpu=8, count=2, runs_for=10), gang("g", 2))
    world.wait(11)
    assert len(world.live("g")) == 2 and len(world.history.reservations) <= 2 * 11


def test_priorities_and_a_guarantee_do_not_pass_the_first_place_round_for_ever():
    """`large` outranks `owed` by priority, that `other` by guarantee, and that `large`."""
    queues = [{"name": "a", "guaranteed": {"gpu": 16}}, {"name": "b"}, {"name": "c"}]
    world = World(nodes("n", count=6, gpu=8), queues=queues, preemption={"enabled": False})
    world.submit(app("blocker", queue="c", gpu=8, count=6))
    world.submit(
        app("owed", queue="a", gpu=8, count=2, min=2, runs_for=10),
        app("large", queue="a", gpu=8, count=3, min=3, priority=1, runs_for=10),
        app("other", queue="b", gpu=8, count=3, min=3, priority=2, runs_for=10),
    )
    world.wait(10)
    begun = len(world.history.reservations)
    for number in range(3):  # Each calls for a new search.
        world.submit(app(f"late-{number}", queue="b", gpu=8, count=2, min=2))
        world.wait(5)
    assert len(world.history.reservations) == begun
    assert set(world.reserved().values()) == {"large"}
