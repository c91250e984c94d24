"""Usage in virtual time and through the real store, with each figure worked out by hand."""

import sqlite3
from contextlib import closing, contextmanager

import pytest
from msgspec.structs import replace

from offerkit.core.state.accounts import Accounts
from offerkit.files.validation import validate
from offerkit.model.events import NodeChanged, WorkloadSeen
from offerkit.model.gpu_equivalents import NO_EQUIVALENTS, GpuEquivalents
from offerkit.model.requests import Reload
from offerkit.model.runs import ExecutorState
from offerkit.model.settings import Settings
from offerkit.service import usage
from offerkit.service.backfill import fill_in_usage
from offerkit.service.sqlite import MIGRATIONS, SqliteDatabase
from tests.support.claims import claim, claiming, gpu, listing, request
from tests.support.commands import ROOT
from tests.support.pods import pod
from tests.support.world import app, nodes

HOUR, DAY = 3600, 86400
MIG = "nvidia.com/mig-2g.20gb"


def test_what_runs_counts_up_to_now_and_what_straddles_since_counts_its_part(stored):
    world = stored(nodes("n", cpu=64, gpu=8))
    world.submit(app("short", gpu=1, cpu=2, count=3, runs_for=2 * HOUR), app("long", gpu=0.5))
    world.wait(4 * HOUR)
    assert world.usage("application") == {"short": (6, 12), "long": (2, 0)}
    assert world.usage("application", since=1.5 * HOUR) == {"short": (1.5, 3), "long": (1.25, 0)}
    assert world.usage(since=3 * HOUR) == {"default": (0.5, 0)}
    assert world.usage(since=world.now) == {}


def test_the_model_outlasts_a_restart_the_node_and_the_run(stored):
    world = stored(nodes("a", gpu=2, gpu_model="Tesla T4"), nodes("b", gpu=1))
    world.submit(app("job", gpu=1, count=3))
    world.wait(HOUR)
    world.cluster.lose_node("a")  # While no server runs.
    world.core.restart()
    world.wait(HOUR)
    world.kill("job")
    world.store.prune(ended_before=1e9, now=world.now)
    assert world.database.query("SELECT * FROM executors") == []
    assert world.rows()[0]["gpu_hours_by_model"] == {"Tesla-T4": 2, "unknown": 2}


def test_a_model_that_is_learnt_late_counts_from_the_start(stored):
    [node] = nodes("n", gpu=1)
    world = stored([node])
    world.submit(app("job", gpu=1, runs_for=2 * HOUR))
    world.wait(HOUR)
    world.cluster.report(NodeChanged(replace(node, gpu_model="H100")))
    world.driver.step()
    world.settle()
    assert world.rows()[0]["gpu_hours_by_model"] == {"H100": 2}


def test_claims_count_as_what_they_got_and_each_device_by_its_own_model(stored):
    world = stored(listing("n", [gpu("a", models=("A100",)), gpu("b", models=("T4",))]))
    world.cluster.create(claiming("both", claim(request(count=None)), most=8, runs_for=HOUR))
    world.settle()
    world.cluster.create(claiming("part", claim(request(memory=20)), runs_for=HOUR))
    world.settle()
    both, part = world.rows("application")
    assert (both["gpu_hours_by_model"], both["cpu_hours"]) == ({"A100": 1, "T4": 1}, 1)
    assert part["gpu_hours"] == 0.25


def test_parts_of_gpus_count_as_the_settings_said_at_the_time(stored):
    world = stored(nodes("n", resources={MIG: 4}), gpu_equivalents={MIG: 0.25})
    world.submit(app("job", resources={MIG: 2}))
    world.wait(HOUR)
    world.request(Reload(validate(Settings, {"gpu_equivalents": {MIG: 0.5}})))
    world.wait(HOUR)
    world.core.restart()  # With the first settings.
    world.wait(HOUR)
    assert world.usage() == {"default": (0.5 + 1 + 0.5, 0)}


def test_a_pod_that_moves_leaves_what_it_used_with_its_first_queue(stored):
    world = stored(nodes("n", cpu=4, gpu=2), queues=[{"name": "a"}, {"name": "b"}])
    world.cluster.create(first := pod("p", gpu=2, queue="a"))
    world.wait(HOUR)
    world.cluster.pods["p"] = moved = replace(first, queue="b")
    world.cluster.report(WorkloadSeen(moved, world.cluster.bound["p"], "n"))
    world.driver.step()
    world.core.restart()
    world.wait(2 * HOUR)
    assert world.usage() == {"a": (2, 1), "b": (4, 2)}
    world.cluster.delete("p")
    world.wait(HOUR)
    assert world.usage("owner") == {"namespace:default": (6, 3)}


def test_attempts_beyond_those_that_are_kept_count(stored):
    world = stored(nodes("n", gpu=1))
    world.submit(app("job", gpu=1))
    for _ in range(120):
        world.wait(30)
        world.cluster.end(next(iter(world.cluster.tasks)), ExecutorState.LOST)
        world.wait(0)
    assert len(world.store.load(world.now).executors[0].attempts) == 100
    assert world.usage() == {"default": (1, 0)}


def test_an_application_that_is_given_up_is_charged_until_then_and_once(stored, monkeypatch):
    world = stored(nodes("n", gpu=2, gpu_model="T4"))
    world.submit(app("bad", gpu=1, count=2))
    world.wait(HOUR)
    monkeypatch.setattr(Accounts, "adopt", lambda self, allocation, counted: 1 / 0)
    world.core.restart()
    world.wait(HOUR)
    world.core.restart()
    assert world.rows()[0]["gpu_hours_by_model"] == {"T4": 2}
    [ended] = world.messages(kind="ended")
    assert ended.startswith("bad failed: bad is given up")


def test_old_rows_are_folded_into_hours_and_days_and_then_deleted(stored):
    world = stored(nodes("n", gpu=2))

    def trim(most):
        while world.store.trim(100, most):
            pass
        counts = world.database.query("SELECT period, count(*) FROM usage GROUP BY period")
        assert all(count <= most for _, count in counts)

    def hours(since=0.0):
        return {name: gpu for name, (gpu, _) in world.usage("application", since).items()}

    world.wait(1800)
    world.submit(app("old", gpu=2, runs_for=2 * DAY))  # From 00:30 to 00:30.
    world.settle()
    for _ in range(3):
        world.submit(app("new", gpu=1, runs_for=60 * 6))
        world.settle()
    trim(3)
    assert hours() == {"old": 96, "new": 0.3}
    assert hours(since=5 * HOUR)["old"] == 2 * 43.5
    assert hours(since=1800)["old"] == 95.5  # Its first GPU-hour is spread over that hour.
    trim(2)
    assert hours() == {"old": 1, "(older)": 95, "new": 0.3}
    assert hours(since=DAY)["(older)"] == 48
    trim(1)
    assert sum(hours().values()) == pytest.approx(1.3)


def test_an_attempt_that_ends_during_a_read_counts_once(stored, monkeypatch):
    world = stored(nodes("n", gpu=1))
    world.submit(app("job", gpu=1))
    world.wait(HOUR)
    snapshot = world.database.snapshot

    @contextmanager
    def ending_between_the_queries():
        def ask(sql, *parameters):
            if "FROM executors" in sql:
                monkeypatch.undo()
                world.kill("job")
            return query(sql, *parameters)

        with snapshot() as query:
            yield ask

    monkeypatch.setattr(world.database, "snapshot", ending_between_the_queries)
    assert world.usage() == {"default": (1, 0)}
    assert world.run("job").state == "killed"
    assert world.usage() == {"default": (1, 0)}


def opened(path, sample, version, equivalents=NO_EQUIVALENTS, change=("", "")):
    with closing(sqlite3.connect(path)) as database:
        database.executescript((ROOT / "tests/formats" / sample).read_text().replace(*change))
    SqliteDatabase(path, MIGRATIONS[:version]).close()
    SqliteDatabase(path).close()  # As if it was killed before it filled anything in.
    database = SqliteDatabase(path)
    for _ in range(2):
        fill_in_usage(database, equivalents)
    return database


def seconds(database, by, now):
    totals = {}
    for whose, model, *used in usage.read_sums(database, by, 0.0, now):
        assert model == ""
        totals[whose] = [sum(pair) for pair in zip(used, totals.get(whose, (0, 0)), strict=True)]
    return totals


@pytest.mark.parametrize("version", [1, 2])
def test_the_attempts_of_an_older_schema_are_filled_in(tmp_path, version):
    database = opened(tmp_path / "state.db", "state-1-full.sql", version)
    # All began in the second 1798281652, and it is now ten seconds after that.
    by_hand = {
        "done": [0, 0.4711208 - 0.4217396],
        "failed": [0, 0.511147 - 0.4602187],
        "lost": [0, 10 - 0.5027072],  # Its second attempt began as the first ended.
        "every-key": [2 * (10 - 0.372961), (1 + 2 * 1.5) * (10 - 0.372961)],
        "holder": [2 * 5 * (10 - 0.6168785), 0],
        "victim": [6 * (10 - 0.6570187), 0],
        "old-pods": [0.5943675 - 0.57364, 0],
        "pods": [(10 - 0.57364) + (0.5943675 - 0.57364), 0],
    }
    found = seconds(database, "application", 1798281662)
    assert found == {name: pytest.approx(used, abs=1e-5) for name, used in by_hand.items()}


def test_older_parts_of_gpus_are_filled_in_by_todays_settings(tmp_path):
    parts, change = GpuEquivalents({"mig": 250}), ('["gpu",6000]', '["mig",2]')
    database = opened(tmp_path / "state.db", "state-1.sql", 1, parts, change)
    by_hand = (0.1165361 - 0.109596) + 2 * 0.25 * (10 - 0.1332772)
    assert seconds(database, "owner", 1798235613) == {"admin": pytest.approx([by_hand, 0])}
