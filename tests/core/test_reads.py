"""Reading the core changes no decision, and leaves nothing behind."""

import gc

import pytest

from offerkit import simulate
from offerkit.core.state.nodes import NodeState
from offerkit.model.events import ExecutorChanged
from offerkit.model.runs import ExecutorState
from offerkit_fake import Faults
from tests.release.worlds import Story, transcript
from tests.support.pods import pod
from tests.support.seeds import first_and_soak
from tests.support.world import World, app, nodes


def read_everything(world):
    view = world.core.view
    for read in (view.cluster, view.queues, view.declines, view.gpus_wanted, world.state):
        read()
    world.core.explain(sorted({wait.application for wait in view.waits()})[:2])


@pytest.mark.parametrize("seed", first_and_soak(6, range(200, 212)))
def test_a_world_that_is_read_gets_the_commands_of_one_that_is_not(seed):
    unread = Story(seed)
    unread.world.driver.on_step = lambda step: unread.world.commands.extend(
        (unread.world.now, command) for command in step.commands
    )
    assert transcript(Story(seed).play(read_everything)) == transcript(unread.play())


@pytest.mark.parametrize("read", [False, True])
def test_backfill_counts_a_run_time_that_has_not_begun_from_now(read):
    """At 50 the slow one may run until 150, and the short one would end at 130."""
    world = World(nodes("n", gpu=8), faults=Faults(drop=0.999999), failures={"confirm_timeout": 99})
    world.submit(app("slow", gpu=4, max_runtime=100, grace_period=0), app("big", gpu=8))
    world.wait(3)
    if read:
        assert world.core.view.cluster().reservations[0].met_by == 102
    world.wait(47)
    world.submit(app("short", gpu=1, max_runtime=80, grace_period=0))
    assert world.starts("short") == [50]


def test_a_stop_brings_forward_the_time_by_which_a_reservation_is_met():
    world = World(nodes("n", gpu=8))
    world.submit(app("long", gpu=4, max_runtime=1000, grace_period=10), app("big", gpu=8))
    world.wait(5)
    assert world.core.view.cluster().reservations[0].met_by == 1010
    world.cluster.apply = lambda commands, now: None  # The kill takes its time.
    world.kill("long")
    assert world.core.view.cluster().reservations[0].met_by == 15
    world.request(ExecutorChanged(world.live("long")[0].id, ExecutorState.KILLED))
    assert world.live("long") == []


def test_a_simulation_leaves_no_node_behind(tmp_path):
    (tmp_path / "c.yaml").write_text("nodes: [{name: leak, count: 3, resources: {cpu: 1}}]")
    (tmp_path / "w.yaml").write_text(
        "{name: a, executors: [{name: w, count: 4, resources: {cpu: 1}}]}"
    )
    for offers in ("kubernetes", "mesos"):
        assert (
            len(simulate(tmp_path / "c.yaml", tmp_path / "w.yaml", offers=offers)["pending"]) == 1
        )
    gc.collect()
    assert [o for o in gc.get_objects() if type(o) is NodeState and "leak" in o.name] == []


def test_a_question_about_a_waiting_gang_leaves_no_copy_behind():
    world = World(nodes("copied", count=2, cpu=1))
    world.submit(app("blocker", cpu=1), app("gang", cpu=1, count=2, min=2))
    world.wait(5)
    world.explain("gang")
    gc.collect()
    assert sum(type(o) is NodeState and "copied" in o.name for o in gc.get_objects()) == 2


def test_an_unknown_queue_is_forgotten_with_the_last_pod_that_names_it():
    world = World(nodes("n", cpu=1))
    world.cluster.create(*(pod(f"p{n}", queue=f"q{n % 25}") for n in range(50)))
    world.wait(0)
    for number in range(49):
        world.cluster.delete(f"p{number}")
    world.wait(0)
    assert list(world.inside.cluster.queues.unknown) == ["q24"]
