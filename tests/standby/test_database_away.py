"""A real PostgreSQL that stops, crashes, or is cut off from the leader."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.standby.test_takeover import FAKE, attempts
from tests.support.installation import ENDLESS_LEASE, Installation, follows
from tests.support.waiting import eventually

pytestmark = pytest.mark.postgres

# A commit then waits for whoever holds the advisory lock 1.
SLOW_COMMITS = """
    CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON runs INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION wait()"""
WAITING = """SELECT 1 FROM pg_stat_activity
    WHERE wait_event = 'advisory' AND datname = current_database()"""


@pytest.mark.parametrize(("lease", "terms"), [(ENDLESS_LEASE, 1), (3, 2)], ids=["short", "long"])
def test_the_leader_refuses_work_while_the_database_is_down(own_postgres, servers, lease, terms):
    with closing(Installation(servers, own_postgres)) as installation:
        server = installation.server(*FAKE, lease=lease).start()
        server.submit("kept", cpu=1)
        server.until("kept", "running")
        before = attempts(server, "kept")
        own_postgres.stop(crash=True)

        refusal = server.post("refused", cpu=1)
        assert refusal.status_code == 503
        assert "is away" in refusal.json()["message"]
        assert "disk" not in refusal.json()["message"] + server.log
        eventually(lambda: not server.ready() and not server.metric("offerkit_database_up"))
        assert server.http.get("/healthz").status_code == 200
        eventually(lambda: server.log.count("standing by") == terms)

        own_postgres.start()
        eventually(server.ready)
        server.submit("next", cpu=1)
        server.until("next", "running")
        assert attempts(server, "kept") == before
        assert server.http.get("/v1/applications/refused").status_code == 404
        assert server.metric("offerkit_terms_total") == terms


def test_a_server_waits_for_a_database_that_is_not_up_yet(own_postgres, servers):
    with closing(Installation(servers, own_postgres)) as installation:
        own_postgres.stop()
        server = installation.server(*FAKE).start(ready=False)
        assert "is away" in server.http.get("/readyz?standby=true").json()["message"]
        own_postgres.start()
        eventually(server.ready)


def test_a_submission_whose_commit_gets_no_answer_is_a_504_and_runs_once(installation):
    leader, standby = installation.pair(*FAKE)
    installation.sql(SLOW_COMMITS)
    with ThreadPoolExecutor() as pool, installation.postgres.connect(installation.name) as session:
        session.execute("SELECT pg_advisory_lock(1)")
        answer = pool.submit(leader.post, "doubtful", cpu=1)
        eventually(lambda: installation.sql(WAITING))
        leader.cable.cut = True
        session.execute("SELECT pg_advisory_unlock(1)")
        assert answer.result().status_code == 504
    eventually(standby.ready)
    assert standby.post("doubtful", cpu=1).status_code == 200  # A repeat.
    standby.until("doubtful", "running")
    leader.cable.cut = False
    follows(leader, standby)
    assert [len(each) for each in attempts(standby, "doubtful")] == [1]


def test_a_stored_submission_never_gets_a_503_and_a_refused_one_gets_the_cause(installation):
    server = installation.server(*FAKE, lease=ENDLESS_LEASE).start()
    sql, name = installation.postgres.sql, installation.name
    sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    sql(f"""SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity
        WHERE datname = '{name}' AND application_name = 'offerkit reader'""")
    assert server.post("stored", cpu=1).status_code == 504
    assert server.http.get("/v1/applications/stored").status_code == 503
    sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    server.until("stored", "running")

    installation.sql(f"REVOKE INSERT ON runs FROM {name}")
    refusal = server.post("refused", cpu=1)
    assert refusal.status_code == 507
    assert refusal.json()["message"].endswith("refuses the write: permission denied for table runs")


def test_a_server_that_wins_the_lease_and_cannot_lead_gives_the_cause(installation):
    sql, name = installation.postgres.sql, installation.name
    sql(f"ALTER USER {name} CONNECTION LIMIT 1")
    server = installation.server(*FAKE).start(ready=False)
    eventually(lambda: server.log.count("standing by") >= 3)
    assert "too many connections" in server.http.get("/readyz?standby=true").json()["message"]
    assert server.metric("offerkit_database_up") == 0
    sql(f"ALTER USER {name} CONNECTION LIMIT -1")
    eventually(server.ready)


def test_a_locked_table_is_named_and_waited_out(installation):
    server = installation.server(*FAKE, lease=ENDLESS_LEASE).start("--paused")
    assert server.metric("offerkit_paused") == 1
    with installation.postgres.connect(installation.name) as session:
        session.execute("BEGIN; LOCK TABLE runs IN SHARE MODE")
        refusal = server.post("job", cpu=1)
    assert (refusal.status_code, "lock timeout" in refusal.text) == (503, True)
    server.submit("job", cpu=1)


def test_servers_exit_rather_than_go_on_with_a_database_that_was_emptied(installation):
    pair = installation.pair(*FAKE)
    sql, name = installation.postgres.sql, installation.name
    sql(f"DROP DATABASE {name} WITH (FORCE)")
    sql(f"CREATE DATABASE {name} OWNER {name}")
    for server in pair:
        assert server.process.wait(60) == 1
        assert "is gone; restore a backup" in server.log
    assert installation.sql("SELECT to_regclass('lease')") == [(None,)]
