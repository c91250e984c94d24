import pytest

from tests.support.world import World, app, nodes


def changes(explanation):
    return [(each.change, each.nodes) for each in explanation.waiting[0].suggestions]


def test_a_large_ask_hears_what_is_nearest_when_it_starts_and_what_would_start_it(exclusive):
    world = World(nodes("n", count=2, cpu=16, gpu=8), exclusive=exclusive)
    world.fill("n-0", gpu=4, cpu=1, max_runtime=1000)
    world.fill("n-1", gpu=7, cpu=12)
    start = world.starts("on-n-0")[0]
    world.submit(app("big", gpu=8, cpu=8))
    world.wait(100 + start - world.now)
    explanation = world.explain("big")
    [ask] = explanation.waiting
    assert list(map(str, ask.obstacles)) == ["2 with too little free gpu"]
    assert list(map(str, ask.nearest)) == ["n-0: lacks 4 GPUs", "n-1: lacks 7 GPUs and 4 CPUs"]
    assert (ask.reserved, ask.start.seconds) == (["n-0"], 900)
    assert changes(explanation) == [("4 GPUs instead of 8", 1)]
    assert "in about 15m on n-0" in explanation.text
    assert ("last known free room" in explanation.text) == exclusive
    if exclusive:
        assert explanation.declined["too-full"] > 0


def test_rules_that_rule_out_every_node_mean_never_and_each_is_tried_without():
    world = World(nodes("n", count=3, cpu=4, labels={"zone": "a", "ssd": "y"}))
    world.submit(app("a", cpu=1, node_selector={"zone": "b", "ssd": "y"}))
    explanation = world.explain("a")
    assert explanation.waiting[0].start.never
    assert "without zone=b: 3 nodes" in explanation.text
    assert changes(explanation) == [("without zone=b", 3)]


def test_without_run_times_the_start_is_unknown_and_the_place_in_line_is_given():
    world = World(nodes("n", cpu=4, memory="8Gi"))
    world.submit(app("a", cpu=3, memory="6Gi"), app("b", cpu=4), app("c", cpu=4, memory="8Gi"))
    [ask] = (explanation := world.explain("c")).waiting
    assert (ask.place, ask.in_line, ask.start.seconds, ask.start.never) == (2, 2, None, False)
    assert changes(explanation) == [("1 CPU instead of 4 and 2Gi memory instead of 8Gi", 1)]


def test_a_queues_limit_and_a_gangs_missing_members():
    world = World(nodes("n", count=4, gpu=2), queues=[{"name": "default", "max": {"gpu": 6}}])
    world.submit(app("a", gpu=2), app("g", gpu=2, count=3, min=3), app("h", gpu=2, count=4, min=4))
    [ask] = (explanation := world.explain("g")).waiting
    assert (ask.queue_limit, ask.gang_missing) == (
        "it would pass queue default's max of 6 gpu",
        {"w": 3},
    )
    assert changes(explanation) == [("a min of 2 instead of 3", 3), ("1 GPU instead of 2", 3)]
    assert world.explain("h").waiting[0].start.text.startswith("never, because it can never fit in")


def test_a_max_runtime_is_suggested_where_backfill_would_start_it():
    world = World(nodes("n", gpu=8))
    world.submit(app("a", gpu=4, max_runtime="1h"), app("big", gpu=8))
    world.wait(10)
    world.submit(app("small", gpu=1))
    explanation = world.explain("small")
    assert str(explanation.waiting[0].nearest[0]) == "n: reserved for big"
    assert changes(explanation) == [("with a max_runtime of 58m, as backfill", 1)]


@pytest.mark.parametrize("delay", [0, 30])
def test_a_dry_run_names_whom_it_would_preempt(delay):
    world = World(nodes("n", gpu=8), preemption={"delay": delay})
    world.submit(app("low", gpu=2, count=4))
    [answer] = world.question().dry_run([app("high", gpu=4, priority=5)])
    assert (answer.placements, answer.waiting[0].start.seconds) == ([], delay + 30)
    world.submit(app("high", gpu=4, priority=5))
    world.settle()
    evicted = [p.index for p in world.history.placements.values() if p.attempt.state == "preempted"]
    assert sorted(spot.index for spot in answer.preempts) == evicted
    assert len(evicted) == 2


def test_with_no_offer_in_hand_a_dry_run_uses_the_last_known_room_and_gives_its_age():
    world = World(nodes("n", cpu=4), exclusive=True)
    world.cluster.occupy("n", "theirs", {"cpu": 1000})
    world.submit(app("a", cpu=1))
    world.wait(300)
    [answer] = world.question().dry_run([app("b", cpu=1, count=3)])
    assert len(answer.placements) == 2
    assert "last known free room, up to 5m old" in answer.text


def test_executors_count_as_backing_off_until_their_pause_ends():
    world = World(nodes("n", cpu=2), failures={"backoff": 10})
    world.submit(app("a", cpu=1, count=2, runs_for=5, retries=3, fake={"exit_code": 1}))
    counts = []
    for _ in range(4):
        world.wait(4)
        counts.append((world.core.explain(["a"])[0].backing_off, world.explain("a").backing_off))
    assert counts == [(0, 0), (2, 2), (2, 2), (0, 0)]
