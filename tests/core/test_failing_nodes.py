"""Who is kept off a node where executors fail."""

import pytest

from offerkit.model.applications import ONE_OFF_LABEL
from offerkit.model.nodes import Cordon
from offerkit.model.runs import ExecutorState
from offerkit_fake import Faults
from tests.support.supervised import Supervised
from tests.support.world import World, app, nodes

FAILS = {"runs_for": 10, "fake": {"exit_code": 1}}


def fail_once(world, name, owner="", **keys):
    submission = world.driver.submission(app(name, cpu=1, retries=0, **FAILS, **keys))
    submission.run.owner = owner
    world.request(submission)
    world.wait(10)


def test_a_typo_closes_no_node_to_others(exclusive):
    world = World(nodes("gpu", gpu=8), nodes("other", cpu=1), exclusive=exclusive)
    world.submit(app("typo", gpu=1, **FAILS))
    world.wait(60)
    assert (world.run("typo").state, len(world.attempts("typo"))) == ("failed", 4)
    assert world.state().set_aside == {}


def test_a_retry_goes_elsewhere_while_there_is_room(exclusive):
    world = World(nodes("n", count=3, cpu=1), exclusive=exclusive)
    world.submit(app("a", cpu=1, **FAILS))
    world.wait(100)
    assert len({attempt.node for attempt in world.attempts("a")[:3]}) == 3
    assert world.run("a").state == "failed"


@pytest.mark.parametrize("lifted", [False, True])
def test_repeated_failures_keep_a_run_alone_off_a_node_for_a_time(tmp_path, exclusive, lifted):
    world = World(nodes("n", count=2, cpu=1), exclusive=exclusive)
    core = Supervised(world, tmp_path)
    world.fill("n-1", cpu=1)
    world.submit(app("bad", cpu=1, **FAILS))
    world.wait(50)
    core.restart()
    assert "1 closed to it after its repeated failures" in world.explain("bad").text
    world.submit(app("good", cpu=1, runs_for=5))  # It waits behind `bad`, with the same shape.
    world.wait(10)
    assert world.run("good").state == "finished"
    due = world.attempts("bad")[2].end + 300
    if lifted:
        due = world.now
        world.request(Cordon("n-0", closed=False))
    world.wait(400)
    assert world.starts("bad")[3] == pytest.approx(due, abs=exclusive)

    world.wait(300)
    assert core.store.load(world.now).blames == {}


def test_a_broken_sweep_is_kept_off_few_nodes_and_so_comes_to_its_end():
    world = World(nodes("n", count=20, cpu=4))
    world.fill("n-19", cpu=4)
    world.submit(app("bad", cpu=1, count=76, on_failure="continue", **FAILS))
    world.wait(100)
    assert world.run("bad").state == "failed"
    assert (len(world.inside.cluster.blames.bans["bad-2"]), world.state().set_aside) == (2, {})


@pytest.mark.parametrize(
    ("failures", "closed"),
    [
        ([("a", "ann"), ("b", "bo"), ("c", "cy")], True),
        ([("a", "ann"), ("b", "bo"), ("c", "ann")], False),
        ([("a", "admin"), ("b", "admin"), ("c", "admin")], True),
        ([("a", "admin"), ("b", "admin"), ("a", "admin")], False),
    ],
)
def test_only_unrelated_applications_close_a_node(failures, closed):
    world = World(nodes("n", cpu=1))
    for name, owner in failures:
        fail_once(world, name, owner)
    assert world.state().set_aside == ({"n": 330} if closed else {})


@pytest.mark.parametrize("one_off", [False, True])
def test_under_the_shared_token_one_command_counts_once_and_so_do_all_one_line_jobs(one_off):
    world = World(nodes("n", cpu=1))
    for name in "abc":
        keys = {"command": name, "labels": {ONE_OFF_LABEL: name}} if one_off else {"command": "x"}
        fail_once(world, name, "admin", **keys)
    assert world.state().set_aside == {}


@pytest.mark.parametrize("between", ["a success", "five minutes"])
def test_failures_do_not_add_up_across(between):
    world = World(nodes("n", cpu=1))
    fail_once(world, "a")
    world.submit(app("good", cpu=1, runs_for=1)) if between == "a success" else world.wait(300)
    world.wait(1)
    fail_once(world, "b")
    fail_once(world, "c")
    assert world.state().set_aside == {}


def test_a_closed_node_stays_so_across_a_restart_until_it_is_uncordoned(tmp_path, exclusive):
    world = World(nodes("n", count=2, cpu=1), exclusive=exclusive)
    core = Supervised(world, tmp_path)
    world.fill("n-1", cpu=1)
    for name in "abc":
        world.submit(app(name, cpu=1, retries=0))
        world.wait(2)
        world.cluster.end(world.live(name)[0].id, ExecutorState.FAILED, 1)
        world.wait(0)
        core.restart()
    world.submit(app("good", cpu=1))
    world.wait(10)
    assert "1 set aside" in world.why("good")
    world.request(Cordon("n-0", closed=False))
    world.wait(1)
    assert (world.where("good"), core.store.load(world.now).set_aside) == (["n-0"], {})


def test_a_run_is_not_kept_off_the_one_node_that_is_not_set_aside():
    world = World(nodes("n", count=2, cpu=1))
    for name in "abc":
        fail_once(world, name)
    world.submit(app("bad", cpu=1, **FAILS))
    world.wait(100)
    assert [attempt.node for attempt in world.attempts("bad")] == ["n-1"] * 4


def test_a_nodes_own_refusals_close_it_whoever_asked_but_not_the_cluster():
    world = World(nodes("n", count=20, cpu=4), faults=Faults(refuse=0.999))
    world.submit(app("a", cpu=1, count=80))
    world.wait(20)
    assert len(world.state().set_aside) == 2


def test_a_typo_evicts_nobody_on_account_of_the_node_that_is_closed_to_it(exclusive):
    world = World(nodes("n", count=2, gpu=4), exclusive=exclusive)
    world.submit(app("healthy", gpu=4))
    world.submit(app("typo", gpu=1, priority=1, **FAILS))
    world.wait(100)
    assert "none while a node is closed to it" in world.explain("typo").text
    world.wait(300)
    assert (world.run("typo").state, len(world.attempts("healthy"))) == ("failed", 1)


RACK = {"topology": {"required": "rack"}}


@pytest.mark.parametrize(
    ("keys", "closed"),
    [
        ({"count": 3, "min": 3}, False),
        ({"count": 2, "min": 2}, True),
        ({"count": 2, "min": 2, **RACK}, False),
        ({"min": 1, **RACK}, True),
        ({"count": 9, "parallelism": 1, **RACK}, False),
    ],
)
def test_a_node_is_not_closed_to_a_run_that_cannot_do_without_it(keys, closed):
    """Rack a has two nodes for the gang of two, and otherwise the run starts in its own rack."""
    in_pair = keys.get("min") == 2 and "topology" in keys
    racks = ("a", "a" if in_pair else "b", "c")
    listed = [nodes(f"n-{n}", cpu=1, labels={"rack": rack}) for n, rack in enumerate(racks)]
    world = World(*listed, failures={"set_aside_after": 1, "set_aside_for": 60})
    world.submit(app("a", cpu=1, **keys))
    world.cluster.end(world.live("a")[0].id, ExecutorState.FAILED, 1)
    world.wait(0)
    assert bool(world.inside.cluster.blames.bans) == closed
