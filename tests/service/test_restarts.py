"""What a restart keeps, and what the store forgets, in virtual time."""

import sqlite3
from contextlib import closing

import msgspec
import pytest

from offerkit.model.runs import new_run
from offerkit.model.shapes import Topology
from offerkit.service.sqlite import SqliteDatabase
from offerkit.service.status import Statuses
from offerkit.service.store import RecordStore
from tests.core.test_pod_lives import racks
from tests.core.test_pods import create, delete
from tests.release.worlds import Story
from tests.support.commands import ROOT
from tests.support.pods import pod
from tests.support.supervised import Supervised
from tests.support.world import World, app, nodes


def test_a_restart_keeps_how_long_each_ask_has_waited(database, exclusive):
    world = World(nodes("n", cpu=2), exclusive=exclusive, preemption={"delay": 100})
    core = Supervised(world, database)
    world.submit(app("low", cpu=1), app("grows", cpu=1, priority=1))
    world.wait(500)
    world.scale("grows", 2)
    world.wait(60)
    core.restart()
    assert world.explain("grows").waiting[0].waited == 60
    world.wait(45)
    assert world.starts("grows") == [0, 600]


def test_a_restart_keeps_a_pods_wait(database):
    world = World(nodes("n", cpu=1))
    core = Supervised(world, database)
    world.cluster.create(pod("first", "job"))
    world.wait(10)
    world.cluster.create(pod("second", "job"))
    world.wait(25)
    core.restart()
    assert world.explain("second").waiting[0].waited == 25


def lose_a_member(database):
    """A gang of two pods fills a rack, and loses a node. No replacement can join it there."""
    world = racks(gangs={"timeout": 60})
    core = Supervised(world, database)
    create(world, member("p"), member("q"))
    world.cluster.lose_node(world.cluster.node_of("p"))
    create(world, member("again"))
    world.wait(40)
    return world, core


def member(name):
    return pod(name, "job", gang="g", gang_min=2, cpu=2, topology=Topology("rack"), grace_period=0)


def test_a_gang_that_cannot_be_completed_is_rolled_back_a_whole_timeout_after_a_restart(database):
    world, core = lose_a_member(database)
    core.restart()
    world.wait(59)
    assert sorted(world.cluster.bound) == ["q"]
    world.wait(1)
    assert sorted(world.cluster.bound) == []
    assert core.store.load(world.now).roll_backs == {}


def test_a_gang_that_has_ended_leaves_no_roll_back_for_the_next_of_its_name(database):
    world, core = lose_a_member(database)
    assert list(core.store.load(world.now).roll_backs) == ["p"]
    delete(world, "q")
    delete(world, "again")
    assert core.store.load(world.now).roll_backs == {}


@pytest.mark.both_stores
def test_the_store_and_the_core_agree_on_the_state(databases):
    def compare(world):
        kept, stored = world.state(), core.store.load(world.now)
        for field in ("waiting_since", "rested", "failures", "set_aside", "blames", "roll_backs"):
            assert getattr(kept, field) == getattr(stored, field)
        for field in ("runs", "reservations", "promises", "cordons", "written_off"):
            texts = [sorted(map(msgspec.json.encode, getattr(s, field))) for s in (kept, stored)]
            assert texts[0] == texts[1]

    for seed in range(400, 406):
        story = Story(seed)
        core = Supervised(story.world, databases())
        story.play(compare)


def test_two_stored_live_runs_of_one_name_can_both_be_ended(database):
    """The first release could store that, when a pod took a name as it was being submitted."""
    world = World(nodes("n", cpu=2))
    core = Supervised(world, database)
    core.store.save([new_run(f"a-{n}", app("a", cpu=1), n, 0.0) for n in (1, 2)], (), 0.0)
    core.restart()
    assert len(world.cluster.tasks) == 2
    world.kill("a")
    world.kill("a")
    assert world.cluster.tasks == {}


def pods_shown(database, name):
    status = Statuses(database).full(name, None, 0, None)
    return [e["workload"].removeprefix("default/") for e in status["executors"]], status["counts"]


def test_the_ended_pods_of_a_live_application_are_pruned(database):
    world = World(nodes("n", cpu=9))
    store = Supervised(world, database).store
    lives = {"early": 10, "late": 100, "for-ever": None}
    world.cluster.create(*(pod(name, "job", runs_for=time) for name, time in lives.items()))
    world.cluster.create(pod("withdrawn", "job", cpu=99))
    world.wait(5)
    world.cluster.delete("withdrawn")
    world.wait(200)
    store.prune(ended_before=50, now=205)
    shown = pods_shown(database, "job")
    assert shown == (["late", "for-ever"], {"finished": 1, "running": 1})
    world.core.restart()
    assert pods_shown(database, "job") == shown


def test_a_run_that_was_stored_without_its_start_has_that_of_its_first_attempt(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.executescript((ROOT / "tests/formats/state-1-full.sql").read_text())
    statuses = Statuses(SqliteDatabase(tmp_path / "state.db"))
    status = statuses.full("lost", None, 2e9, None)
    first, second = (attempt["start"] for attempt in status["executors"][0]["attempts"])
    assert (status["started"], status["elapsed"]) == (first, 2e9 - first) and first < second
    assert statuses.brief("gang", None, 2e9)["started"] is None


def test_the_ended_pods_of_the_first_schema_are_pruned_too(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.executescript((ROOT / "tests/formats/state-1-full.sql").read_text())
    store = RecordStore(SqliteDatabase(tmp_path / "state.db"))

    def pods():
        return {e.workload.id: e.state for e in store.load(0).executors if e.workload}

    before = pods()
    store.prune(ended_before=0, now=0)
    assert pods() == before
    store.prune(ended_before=1e12, now=0)
    live = {
        key: state for key, state in before.items() if state in ("pending", "starting", "running")
    }
    assert pods() == live != before
