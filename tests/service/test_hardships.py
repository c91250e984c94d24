"""A real server that meets a failing core, a clock that jumps, a full disk and its own limits."""

import resource
import sqlite3
from contextlib import closing

import pytest

from tests.support.commands import CONFIG, ROOT
from tests.support.server import Server
from tests.support.waiting import eventually
from tests.support.world import app_document

PROMISE = '{"ask": "nobody", "nodes": ["n"], "until": 0}'


@pytest.fixture
def sabotaged(tmp_path):
    (tmp_path / "behind").touch()
    env = {
        "PYTHONPATH": str(ROOT / "tests/support/sabotage"),
        "CLOCK_BEHIND_BY": str(tmp_path / "behind"),
    }
    server = Server(tmp_path, "--backend", "fake", "--cluster", CONFIG / "cluster.yaml", env=env)
    yield server.start()
    server.crash()


def test_an_application_that_makes_the_core_raise_is_named_at_every_start(sabotaged):
    server = sabotaged
    server.submit("bad", cpu=1, labels={"poison": "yes"}, env={"KEY": "a-secret"})
    for name in ("before", "after"):
        server.submit(name, cpu=1)
        server.until(name, "running")
        assert "pending: bad is set aside, as the" in server.run("status", "bad").stdout
        assert "bad is set aside" in server.run("explain", "bad").stdout
        assert "ERROR bad is set aside" in server.log
        assert "a-secret" not in server.log
        assert server.metric("offerkit_core_failures_total") == 2
        assert server.http.get("/healthz").status_code == 200
        server.stop()
        server.start()


def test_a_dry_run_that_makes_its_copy_raise_says_so_and_harms_nobody(sabotaged):
    documents = [app_document("bad", cpu=1, labels={"poison": "yes"}), app_document("good", cpu=1)]
    answer = sabotaged.http.post("/v1/dry-run", json={"applications": documents}).json()
    bad, good = answer["applications"]
    assert (bad["set_aside"].split(",")[0], len(good["placements"])) == ("bad is set aside", 1)
    assert sabotaged.metric("offerkit_core_failures_total") == 0


def test_timers_run_on_when_the_clock_is_set_back_an_hour_and_after_a_restart(sabotaged, tmp_path):
    server = sabotaged
    server.submit("a", cpu=1, max_runtime="1s", retries=1)
    server.submit("b", cpu=1, runs_for="1s")
    (tmp_path / "behind").write_bytes(bytes(3600))
    [executor] = server.until("a", "failed")
    assert [attempt["reason"] for attempt in executor["attempts"]] == ["passed max_runtime"] * 2
    server.until("b", "finished")

    server.submit("c", cpu=1, max_runtime="3s", retries=0)
    server.until("c", "running")
    server.stop()
    server.start().until("c", "failed")


def test_an_idle_server_is_not_ready_while_its_disk_is_full(server):
    unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, unlimited[1]))
    eventually(lambda: not server.ready())
    assert "free some disk space" in server.http.get("/readyz").json()["message"]
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
    eventually(server.ready)


def scale(server, name, count):
    return server.http.post(f"/v1/applications/{name}/scale", json={"group": "w", "count": count})


def test_scaling_stays_within_max_executors_and_scaling_down_makes_room(fake):
    server = fake(server={"max_executors": 10}).start()
    server.submit("a", cpu=0.1, count=2)
    refused = scale(server, "a", 11)
    assert (refused.status_code, len(server.states("a"))) == (503, 2)
    assert "limit of 10 live executors" in refused.json()["message"]
    assert (scale(server, "a", 10).status_code, server.post("b", cpu=0.1).status_code) == (200, 503)
    assert scale(server, "a", 1).status_code == 200
    server.submit("b", cpu=0.1, count=8)
    server.stop()
    server.start().submit("c", cpu=0.1)
    assert server.post("d", cpu=0.1).status_code == 503


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        ("UPDATE runs SET record = '[]'", "a record cannot be read"),
        (f"INSERT INTO entries VALUES ('promise', 'a', '{PROMISE}')", "its records disagree"),
    ],
)
def test_records_that_do_not_read_back_are_reported_as_damage(server, harm, cause):
    server.submit("a", cpu=1)
    server.stop()
    with closing(sqlite3.connect(server.state / "state.db")) as database, database:
        database.execute(harm)
    done = server.run(*server.arguments, "--listen", "127.0.0.1:0", status=1)
    assert f"state.db is damaged ({cause}); restore a backup" in done.stderr


def test_a_wal_without_its_database_is_left_alone(server):
    server.submit("a", cpu=1)
    server.crash()
    moved = (server.state / "state.db").rename(server.folder / "moved")
    done = server.run(*server.arguments, "--listen", "127.0.0.1:0", status=1)
    assert "state.db is damaged (it is empty or gone)" in done.stderr
    moved.rename(server.state / "state.db")
    assert server.start().status("a")["name"] == "a"
