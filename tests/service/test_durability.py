import random
import resource
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

import httpx
import pytest

from offerkit.model.errors import OperationError
from offerkit.service.sqlite import MIGRATIONS, SqliteDatabase
from tests.labs.common import free_ports
from tests.support.commands import ROOT
from tests.support.waiting import eventually


@pytest.mark.parametrize("offers", ["kubernetes", "mesos"])
@pytest.mark.both_stores
def test_sigkill_in_a_burst_loses_no_acknowledged_application_and_runs_nothing_twice(fake, offers):
    server, moments, numbers, acknowledged = (
        fake(fake={"offers": offers}),
        random.Random(1),
        count(),
        {},
    )

    def burst():
        with suppress(httpx.TransportError):
            while True:
                run = server.submit(f"a{next(numbers)}", cpu=0.01, count=2, runs_for=0.2)
                acknowledged[run["name"]] = run["id"]

    for _ in range(5):
        server.start()
        with ThreadPoolExecutor(4) as pool:
            bursts = [pool.submit(burst) for _ in range(4)]
            time.sleep(moments.uniform(0.05, 0.6))
            server.crash()
        assert [future.result() for future in bursts] == [None] * 4
    server.start()
    assert len(acknowledged) > 20
    for name, run_id in acknowledged.items():
        for executor in server.until(name, "finished", "finished"):
            # An attempt that ever ran has a backend id.
            assert sum(bool(attempt["backend_id"]) for attempt in executor["attempts"][:-1]) == 0
        assert server.status(name)["id"] == run_id
    assert server.metric("offerkit_unknown_executors") == 0


@pytest.mark.both_stores
def test_a_restart_adopts_what_runs_and_requeues_what_was_lost(fake, tmp_path):
    cluster = tmp_path / "cluster.yaml"
    cluster.write_text("nodes: [{name: n, count: 2, resources: {gpu: 1}}]")
    server = fake(cluster).start()
    server.submit("a", gpu=1, count=2, retries=0)
    before = server.until("a", "running", "running")
    assert server.stop() == 0

    cluster.write_text("nodes: [{name: n-0, resources: {gpu: 1}}, {name: m, resources: {gpu: 1}}]")
    server.start("--paused").submit("b", gpu=1)
    server.until("a", "running", "pending")
    assert server.states("b") == ["pending"]
    server.stop()

    kept, moved = server.start().until("a", "running", "running")
    assert kept == before[0]
    assert [(a["node"], a["state"]) for a in moved["attempts"]] == [
        ("n-1", "lost"),
        ("m", "running"),
    ]
    assert server.states("b") == ["pending"]


@pytest.mark.both_stores
def test_a_reservation_keeps_its_room_over_a_restart(fake):
    server = fake(reservations={"delay": "200ms"}).start()
    server.submit("a", gpu=6, count=2)
    server.submit("big", gpu=8)
    before = eventually(lambda: server.get("/v1/reservations")["reservations"])
    server.submit("small", gpu=2, count=2)
    server.until("small", "running", "pending")
    server.crash()
    assert server.start().get("/v1/reservations")["reservations"] == before
    assert server.states("small") == ["running", "pending"]


def test_a_full_disk_refuses_new_work_and_loses_nothing(server):
    """A file size limit makes the real writes of the real process fail."""
    server.submit("before", cpu=1, count=2)
    server.until("before", "running", "running")
    unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, unlimited[1]))

    assert server.post("refused", cpu=1).status_code == 507
    scale = server.http.post("/v1/applications/before/scale", json={"group": "w", "count": 3})
    assert (scale.status_code, server.post("refused", cpu=1).status_code) == (507, 507)
    assert (server.ready(), server.http.get("/healthz").status_code) == (False, 200)
    assert server.states("before") == ["running", "running"]
    assert len(server.get("/v1/nodes")["nodes"]) == 3

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
    server.until("before", "running", "running", "running")
    server.submit("after", cpu=1)
    server.crash()
    assert [run["name"] for run in server.start().get("/v1/applications")["applications"]] == [
        "after",
        "before",
    ]


def test_two_servers_cannot_share_a_state_folder(server):
    done = server.run(*server.arguments, "--listen", "127.0.0.1:0", status=1)
    assert "another server is using" in done.stderr


def test_a_state_folder_stays_with_its_backend(server):
    server.submit("kept", cpu=1)
    server.stop()
    mesos = ("--backend", "mesos", "--master", f"127.0.0.1:{free_ports(1)}")
    done = server.run("serve", *mesos, "--state", server.state, "--listen", "127.0.0.1:0", status=1)
    assert f"the state in {server.state}/state.db is for the fake backend" in done.stderr
    assert server.start().status("kept")["name"] == "kept"


@pytest.mark.both_stores
def test_finished_applications_are_pruned(fake):
    server = fake(server={"keep_finished": "500ms"}).start()
    server.submit("live", cpu=1)
    server.submit("done", cpu=1, runs_for=0)
    eventually(lambda: server.http.get("/v1/applications/done").status_code == 404)
    assert server.states("live") == ["running"]


def version(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def test_a_migration_is_backed_up_first_and_a_newer_schema_is_refused(tmp_path):
    path, latest = tmp_path / "state.db", len(MIGRATIONS)
    with closing(SqliteDatabase(path)) as database, database.transaction() as connection:
        connection.execute("INSERT INTO entries VALUES ('k', 'old', '')")
    rename = "UPDATE entries SET key = 'new'"
    with pytest.raises(OperationError, match="no such table"):
        SqliteDatabase(path, [*MIGRATIONS, rename, "DROP TABLE missing"])
    assert version(path) == latest

    assert SqliteDatabase(path, [*MIGRATIONS, rename]).query("SELECT key FROM entries") == [
        ("new",)
    ]
    assert SqliteDatabase(tmp_path / f"state.db.v{latest}.backup").query(
        "SELECT key FROM entries"
    ) == [("old",)]
    with pytest.raises(OperationError, match="upgrade offerkit"):
        SqliteDatabase(path)


def test_a_damaged_state_is_reported_and_left_alone(tmp_path):
    path = tmp_path / "state.db"
    path.write_text("not a database " * 100)
    with pytest.raises(OperationError, match="not a database"):
        SqliteDatabase(path)
    assert path.read_text() == "not a database " * 100


def test_a_state_of_the_first_format_still_opens_whole(fake, tmp_path):
    (tmp_path / "c.yaml").write_text("nodes: [{name: n, count: 2, resources: {gpu: 8}, ports: 80}]")
    server = fake(tmp_path / "c.yaml", server={"keep_finished": "30000d"})
    server.state.mkdir()
    with closing(sqlite3.connect(server.state / "state.db")) as database:
        database.executescript((ROOT / "tests/formats/state-1.sql").read_text())
    [old] = server.start().until("old", "running")
    assert (old["node"], old["ports"], len(old["attempts"])) == ("n-0", {"ui": 80}, 1)
    assert server.status("old")["groups"][0]["env"] == {"KEY": "value"}
    assert (server.states("done"), server.states("big")) == (["finished"], ["pending"])
    assert [node["schedulable"] for node in server.get("/v1/nodes")["nodes"]] == [True, False]
    server.run("kill", "old")
    server.until("big", "running")
