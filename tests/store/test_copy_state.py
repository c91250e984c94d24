"""`offerkit copy-state`, checked with the databases' own drivers and programs."""

import signal
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing

import psycopg
import pytest

from offerkit.model.errors import OperationError
from offerkit.model.gpu_equivalents import NO_EQUIVALENTS
from offerkit.model.journal import Entry, Kind
from offerkit.service import copying, usage
from offerkit.service.folder import hold_folder
from offerkit.service.postgres.address import Address
from offerkit.service.postgres.lease import Candidate, Lease
from offerkit.service.sqlite import SqliteDatabase
from offerkit.service.store import Keys, RecordStore
from tests.labs.postgres.lab import PASSWORD, PROGRAMS
from tests.support.commands import OFFERKIT, ROOT, offerkit
from tests.support.stores import open_postgres
from tests.support.waiting import eventually

pytestmark = pytest.mark.postgres

TABLES = ("runs", "executors", "entries", "usage", "events")
EMPTY = {table: Counter() for table in TABLES}


def sample(folder, name="state-1-full.sql", change=("", "")):
    folder.mkdir()
    with closing(sqlite3.connect(folder / "state.db")) as database:
        database.executescript((ROOT / "tests/formats" / name).read_text().replace(*change))
    return folder


def contents(place, tables=TABLES):
    """`place` is a folder or a URL."""
    opened = (
        psycopg.connect(place) if isinstance(place, str) else sqlite3.connect(place / "state.db")
    )
    with closing(opened):
        return {table: Counter(opened.execute(f"SELECT * FROM {table}")) for table in tables}


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "lock"}


def copy(source, target, check=lambda: None):
    places = (Address(each) if isinstance(each, str) else each for each in (source, target))
    return copying.copy_state(*places, NO_EQUIVALENTS, check)


@pytest.fixture
def url(new_schema):
    return new_schema()


@pytest.fixture
def folder(tmp_path):
    """A state of the latest schema with rows in every table. Its first events are gone."""
    folder = tmp_path / "state"
    copy(sample(tmp_path / "sample"), folder)
    with closing(SqliteDatabase(folder / "state.db")) as database:
        store = RecordStore(database)
        store.save([Entry(n / 7, Kind.TORN_DOWN) for n in range(2500)], (), 0.0)
        store.trim(2400, 10**6)
    assert all(contents(folder).values())
    return folder


def test_a_state_goes_there_and_back(folder, url, tmp_path):
    (folder / "token").write_text("the-admins-token")
    (tmp_path / "password").write_text(PASSWORD)
    before, bare = files(folder), url.replace(f":{PASSWORD}", "")
    done = offerkit("copy-state", folder, bare, "--database-password-file", tmp_path / "password")
    assert files(folder) == before and contents(url) == contents(folder)
    assert done.stdout.splitlines()[-1].split() == ["events", "2,400"]
    assert f"OFFERKIT_TOKEN to what is in {folder}/token" in done.stderr
    assert f"rename {folder}/state.db" in done.stderr and "the-admins" not in done.stderr

    back = tmp_path / "new" / "folder"
    done = offerkit("copy-state", url, back)
    assert PASSWORD not in done.stdout + done.stderr
    assert contents(back) == contents(url) == contents(folder)
    assert list(files(back)) == ["state.db"] and (back / "state.db").stat().st_mode & 0o777 == 0o600
    for database in (open_postgres(url), SqliteDatabase(back / "state.db")):
        with closing(database):
            RecordStore(database).save([Entry(0.0, Kind.TORN_DOWN)], (), 0.0)
            assert database.query("SELECT min(sequence), max(sequence) FROM events") == [
                (101, 2501)
            ]


def test_an_old_schema_comes_with_its_usage_and_stays_as_it_is(tmp_path, url):
    old = sample(tmp_path / "old", "state-1.sql", ('["gpu",6000]', '["mig",2]'))
    (tmp_path / "settings.yaml").write_text("gpu_equivalents: {mig: 0.25}")
    before = files(old)
    offerkit("copy-state", old, url, "--config", tmp_path / "settings.yaml")
    assert files(old) == before
    assert contents(url, ["runs"]) == contents(old, ["runs"])
    assert contents(url)["executors"].total() == contents(old, ["executors"])["executors"].total()
    with closing(open_postgres(url)) as database:
        sums = usage.read_sums(database, "queue", 0.0, 1798235613)
    by_hand = (0.1165361 - 0.109596) + 2 * 0.25 * (10 - 0.1332772)
    assert sum(gpu for _, _, gpu, _ in sums) == pytest.approx(by_hand, abs=1e-5)


def test_what_a_crash_left_in_the_wal_comes_along(folder, url, tmp_path):
    crashed = tmp_path / "crashed"
    crashed.mkdir()
    with closing(SqliteDatabase(folder / "state.db")) as database:
        Keys(database, "backend").write({"last": "a\0b"})
        for name, data in files(folder).items():
            (crashed / name).write_bytes(data)
    before = files(crashed)
    copy(crashed, url)
    assert files(crashed) == before
    with closing(open_postgres(url)) as database:
        assert Keys(database, "backend").read()["last"] == "a\0b"


def test_a_place_that_is_in_use_or_not_empty_is_refused(folder, url, tmp_path):
    other = tmp_path / "other"
    for held in (folder, other):
        with hold_folder(held), pytest.raises(OperationError, match=f"is using .* {held}"):
            copy(folder, other)
    for source in (url, other):
        with pytest.raises(OperationError, match="holds no state"):
            copy(source, tmp_path / "third")
    with pytest.raises(psycopg.errors.UndefinedTable):
        contents(url, ["lease"])
    with closing(open_postgres(url)) as database:
        Keys(database, "backend").write({"framework": "another"})
    with psycopg.connect(url) as session:
        session.execute("UPDATE lease SET seconds = 1")  # Its holder has crashed.
    before = contents(url), files(folder)
    for source, target in ((folder, url), (url, folder)):
        with pytest.raises(OperationError, match="holds a state already"):
            copy(source, target)
    assert (contents(url), files(folder)) == before


def test_a_lease_that_is_renewed_is_left_alone(folder, url, tmp_path):
    copy(folder, url)
    with closing(Lease(Address(url), 60)) as lease:
        assert lease.take(lease.read(), "a server", Candidate(5))
        for source, target in ((url, tmp_path / "other"), (folder, url)):
            with pytest.raises(OperationError, match="a server is using"):
                copy(source, target, check=lambda: lease.renew("a server"))
        assert lease.read().holder == "a server"


def test_no_server_can_start_during_a_copy_and_one_can_right_after(folder, url):
    holders = []

    def look():
        holders.append(lease.read().holder)
        with pytest.raises(OperationError, match="is using"), hold_folder(folder):
            pass

    with closing(Lease(Address(url), 60)) as lease:
        copy(folder, url, look)
        assert holders and all(holders) and lease.read().holder is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE runs SET record = '{\"secret' WHERE ended IS NULL", "a record cannot be read"),
        ("UPDATE events SET time = 'secret' WHERE sequence = 2500", "of the wrong type"),
        ("DROP TABLE usage", "the table usage is missing"),
    ],
)
def test_a_damaged_source_leaves_the_target_empty(folder, tmp_path, change, message):
    with closing(sqlite3.connect(folder / "state.db")) as database:
        database.executescript(change)
    with pytest.raises(
        OperationError, match=f"^{folder}/state.db is damaged .*{message}"
    ) as raised:
        copy(folder, tmp_path / "other")
    assert "secret" not in str(raised.value) and not list(tmp_path.glob("other/[!l]*"))


def with_trigger(url, body):
    """Gives the empty target its tables, and something to do at the last event."""
    open_postgres(url).close()
    with psycopg.connect(url) as session:
        session.execute(
            f"""UPDATE lease SET holder = NULL;
            CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {body}; RETURN NEW; END $$;
            CREATE TRIGGER meddle BEFORE INSERT ON events FOR EACH ROW
            WHEN (NEW.sequence = 2500) EXECUTE FUNCTION meddle()"""
        )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("NEW.time = NEW.time + 1e-9", "row 2,400 of the table events differs"),
        ("RETURN NULL", "row 2,400 of the table events differs"),
        ("PERFORM pg_terminate_backend(pg_backend_pid())", "is away"),
    ],
)
def test_a_copy_that_goes_wrong_is_not_kept(folder, url, body, message):
    with_trigger(url, body)
    with pytest.raises(OperationError, match=f"{message}.*; nothing was copied"):
        copy(folder, url)
    assert contents(url) == EMPTY


def test_ctrl_c_leaves_the_target_empty_and_ready_for_another_try(folder, url):
    with_trigger(url, "PERFORM pg_advisory_xact_lock(1)")
    before = files(folder)
    with psycopg.connect(url, autocommit=True) as session:
        session.execute("SELECT pg_advisory_lock(1)")
        process = subprocess.Popen([OFFERKIT, "copy-state", folder, url], stderr=subprocess.PIPE)
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND usename = user"
        eventually(lambda: session.execute(waiting).fetchall(), 60)
        process.send_signal(signal.SIGINT)
    assert b"interrupted" in process.communicate()[1] and process.returncode == 130
    assert contents(url) == EMPTY and files(folder) == before
    copy(folder, url)
    assert contents(url) == contents(folder)


def test_no_mistake_shows_a_password(folder, url):
    for status, *places in (
        (1, folder, url.replace(PASSWORD, f"{PASSWORD}-not")),
        (2, folder, url.removeprefix("postgresql://")),
        (2, folder, folder, url),
        (2, url, url),
    ):
        done = offerkit("copy-state", *places, status=status)
        assert PASSWORD not in done.stdout + done.stderr


def test_a_dump_that_is_restored_as_the_docs_say_opens(folder, postgres, tmp_path):
    url, restored = (postgres.url(postgres.new_database()) for _ in range(2))
    copy(folder, url)
    dump = tmp_path / "offerkit.dump"
    with closing(open_postgres(url)) as leader:
        subprocess.run([PROGRAMS / "pg_dump", "--format=custom", "--file", dump, url], check=True)
        flags = ["--no-owner", "--no-privileges", "--single-transaction", "--dbname", restored]
        subprocess.run([PROGRAMS / "pg_restore", *flags, dump], check=True)
        assert contents(restored) == contents(folder)
        with closing(open_postgres(restored)) as database:
            store = RecordStore(database)
            state = store.load(0.0)
            assert state == RecordStore(leader).load(0.0) and state.executors
            store.save(state.executors, (), 0.0)
            assert store.load(0.0) == state


@pytest.mark.soak
def test_a_server_on_the_copy_goes_on_with_what_runs(servers, url):
    fake = ("--backend", "fake", "--cluster", ROOT / "config/cluster.yaml")
    old, new, back = servers(*fake).start(), servers(*fake, "--database", url), servers(*fake)
    old.submit("job", cpu=1, count=2)
    running = old.until("job", "running", "running")
    for server, source, target, successor in (
        (old, old.state, url, new),
        (new, url, back.state, back),
    ):
        assert "server is using" in offerkit("copy-state", source, target, status=1).stderr
        server.stop()
        offerkit("copy-state", source, target)
        assert successor.start().status("job")["executors"] == running
