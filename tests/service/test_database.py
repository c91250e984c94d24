import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from offerkit.model.errors import OperationError
from offerkit.service.sqlite import SqliteDatabase
from offerkit.service.store import RecordStore
from offerkit.service.tables import ENTRIES
from tests.support.waiting import eventually

PAGE = 4096
ROWS = [("k", f"{number:04}", "secret " * 30) for number in range(500)]


def write(database, rows):
    with database.transaction() as connection:
        connection.put(ENTRIES, rows)


def read(database):
    return database.query("SELECT kind, key, record FROM entries")


@pytest.fixture
def path(tmp_path):
    with closing(SqliteDatabase(tmp_path / "state.db")) as database:
        write(database, ROWS)
    return tmp_path / "state.db"


def overwrite(path, start, content):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(content)


def cut(path, size):
    with path.open("r+b") as file:
        file.truncate(size)


def run_sql(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(sql)


def middle(path):
    return path.stat().st_size // PAGE * 2 // 3 * PAGE


DAMAGE = {
    "emptied": lambda path: cut(path, 0),
    "cut in half": lambda path: cut(path, middle(path)),
    "cut in the header": lambda path: cut(path, 50),
    "header overwritten": lambda path: overwrite(path, 0, b"x" * 100),
    "page zeroed": lambda path: overwrite(path, middle(path), bytes(PAGE)),
    "page overwritten": lambda path: overwrite(path, middle(path), b"\xab" * PAGE),
    "schema overwritten": lambda path: overwrite(
        path, path.read_bytes().index(b"TABLE entries"), b"\xff\xfe"
    ),
    "schema holds a record": lambda path: overwrite(
        path, path.read_bytes().index(b"TABLE entries"), b"secret\n"
    ),
    "table dropped": lambda path: run_sql(path, "DROP TABLE entries"),
    "column dropped": lambda path: run_sql(path, "ALTER TABLE entries DROP COLUMN record"),
}
AT_START = DAMAGE | {"cut by a byte": lambda path: cut(path, path.stat().st_size - 1)}


def assert_says_restore(message, path):
    assert f"{path} is damaged" in message
    assert "restore a backup" in message
    assert "secret" not in message


@pytest.mark.parametrize("damage", AT_START)
def test_damage_is_found_at_the_start_and_left_alone(path, damage):
    AT_START[damage](path)
    before = path.read_bytes()
    with pytest.raises(OperationError) as raised:
        SqliteDatabase(path)
    assert_says_restore(str(raised.value), path)
    assert path.read_bytes() == before


def test_a_probe_moves_the_log_into_the_file_once_it_has_grown(path):
    with closing(SqliteDatabase(path)) as database:
        moved = []
        for count in (1, 40):
            for number in range(count):
                write(database, [("a", str(number), "a new record")])
            RecordStore(database).probe(0.0)
            moved.append(path.read_bytes().count(b"a new record"))
    assert moved == [0, 40]


@pytest.mark.parametrize("damage", ["emptied", "header overwritten", "page zeroed"])
def test_the_log_of_a_crash_is_not_merged_into_a_damaged_file(path, tmp_path, damage):
    crashed = tmp_path / "crashed.db"
    with closing(SqliteDatabase(path)) as database:
        write(database, ROWS[:1])
        write(database, [("a", "new", "")])
        for suffix in ("", "-wal"):
            shutil.copy(f"{path}{suffix}", f"{crashed}{suffix}")
    DAMAGE[damage](crashed)
    files = (crashed, tmp_path / "crashed.db-wal")
    before = [file.read_bytes() for file in files]
    with pytest.raises(OperationError, match="restore a backup"):
        SqliteDatabase(crashed)
    assert [file.read_bytes() for file in files] == before


@pytest.mark.parametrize("use", [read, lambda database: write(database, ROWS)], ids=["r", "w"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_while_open_is_reported_and_ends_all_writing(path, damage, use):
    with closing(SqliteDatabase(path)) as database:
        # Another connection's write makes SQLite forget the pages that it has read.
        run_sql(path, "VACUUM")
        run_sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
        DAMAGE[damage](path)
        before = path.read_bytes()
        with pytest.raises(OperationError) as raised:
            use(database)
        assert_says_restore(str(raised.value), path)
        with pytest.raises(OperationError, match="restore a backup"), database.transaction():
            pass
    assert path.read_bytes() == before


def test_text_that_cannot_be_read_is_damage_and_is_not_quoted(path):
    overwrite(path, path.read_bytes().index(b"0400secret") + 20, b"\xff")
    with closing(SqliteDatabase(path)) as database, pytest.raises(OperationError) as raised:
        read(database)
    assert_says_restore(str(raised.value), path)


def test_a_first_start_that_fails_leaves_nothing_that_looks_damaged(tmp_path):
    with pytest.raises(OperationError, match="cannot open"):
        SqliteDatabase(tmp_path / "state.db", ["not SQL"])
    assert list(tmp_path.iterdir()) == []


def test_closing_leaves_everything_in_the_one_file_whoever_has_read_it(path, tmp_path):
    with ThreadPoolExecutor(1) as other_thread, closing(sqlite3.connect(path)) as other_program:
        with closing(SqliteDatabase(path)) as database:
            other_thread.submit(read, database).result()
            other_program.execute("SELECT * FROM entries").fetchall()
            write(database, [("z", "new", "")])
        shutil.copy(path, tmp_path / "copy.db")
    with closing(SqliteDatabase(tmp_path / "copy.db")) as copy:
        assert read(copy) == [*ROWS, ("z", "new", "")]


def test_a_copy_of_the_file_after_sigterm_holds_everything(server, fake):
    server.submit("kept", cpu=1)
    before = server.until("kept", "running")
    assert server.stop() == 0
    assert [file.name for file in server.state.glob("state.db*")] == ["state.db"]
    restored = fake()
    restored.state.mkdir()
    shutil.copy(server.state / "state.db", restored.state)
    assert restored.start().until("kept", "running") == before


def test_serve_refuses_a_damaged_state_with_one_message(server):
    server.submit("a", cpu=0.01, count=200)
    server.until("a", *["running"] * 200)
    server.stop()
    path = server.state / "state.db"
    run_sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
    DAMAGE["page overwritten"](path)
    done = server.run(*server.arguments, "--listen", "127.0.0.1:0", status=1)
    [message] = done.stderr.splitlines()
    assert_says_restore(message, path)


def test_a_server_whose_state_is_damaged_says_so_and_takes_no_work(server):
    server.submit("a", cpu=1)
    server.until("a", "running")
    path = server.state / "state.db"
    run_sql(path, "DROP TABLE executors")
    answers = [
        server.http.get("/v1/applications/a"),
        server.post("b", cpu=1),
        server.http.post("/v1/nodes/cpu/cordon"),
    ]
    eventually(lambda: not server.ready())
    for answer in (*answers, server.http.get("/readyz")):
        assert answer.is_server_error
        assert_says_restore(answer.json()["message"], path)
    assert_says_restore(server.log, path)
    server.stop()
