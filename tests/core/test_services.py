import pytest

from offerkit.model.runs import ExecutorState
from tests.support.supervised import Supervised
from tests.support.world import World, app, group, nodes

SERVICE = {"cpu": 1, "restart": "always", "retries": 0}


def end(world, name, state=ExecutorState.FAILED):
    world.cluster.end(world.live(name)[0].id, state, int(state is ExecutorState.FAILED))
    world.wait(0)


@pytest.mark.parametrize("keys", [{}, {"min": 1}, {"on_failure": "fail"}], ids=str)
@pytest.mark.parametrize("exit_code", [0, 1])
def test_any_end_starts_it_again_with_a_growing_backoff(exit_code, keys):
    world = World(nodes("n", cpu=1), failures={"max_backoff": 8})
    world.submit(app("a", runs_for=10, fake={"exit_code": exit_code}, **SERVICE, **keys))
    world.wait(80)
    assert world.starts("a") == [0, 11, 23, 37, 55, 73]
    assert world.run("a").state == "running"


@pytest.mark.parametrize("keys", [{}, {"min": 1}], ids=str)
def test_a_healthy_spell_resets_the_backoff_and_a_restart_does_not(tmp_path, keys):
    world = World(nodes("n", cpu=1))
    core = Supervised(world, tmp_path)
    world.submit(app("a", **SERVICE, **keys))
    for up, pause in ((0, 1), (0, 2), (59, 4), (60, 1), (0, 2)):
        world.wait(up)
        end(world, "a")
        core.restart()
        world.wait(pause)
        assert world.starts("a")[-1] == world.now


def test_a_gang_of_services_restarts_together():
    world = World(nodes("n", cpu=2))
    world.submit(app("a", count=2, min=2, **SERVICE))
    end(world, "a", ExecutorState.FINISHED)
    world.wait(5)
    assert world.starts("a") == [0, 0, 1, 1]


def test_max_runtime_recycles_it():
    world = World(nodes("n", cpu=1))
    world.submit(app("a", max_runtime=100, **SERVICE))
    world.wait(250)
    assert world.starts("a") == [0, 101, 202]


def test_it_ends_with_its_leader_a_kill_or_a_scale_down():
    world = World(nodes("n", cpu=8))
    world.submit(app("a", group(**SERVICE), group("job", cpu=1, leader=True, runs_for=30)))
    world.submit(app("b", count=2, **SERVICE), app("c", **SERVICE))
    world.scale("b", 1)
    world.kill("c")
    world.wait(100)
    assert (world.run("a").state, list(world.cluster.tasks)) == ("finished", ["b-2.w.0.0"])


def test_one_beside_a_gang_restarts_alone():
    world = World(nodes("n", cpu=3))
    train = group("train", cpu=1, count=2, min=2, runs_for=3600, leader=True)
    world.submit(app("a", train, group(runs_for=600, **SERVICE), on_failure="restart-gang"))
    world.wait(4000)
    assert (world.run("a").state, world.run("a").ended) == ("finished", 3600)
