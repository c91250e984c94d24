"""The fence on each write, and databases that are not set up as the lab's is."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from offerkit.model.errors import OperationError
from offerkit.model.usage import Span
from offerkit.service import usage
from offerkit.service.database import AwayError, InDoubtError
from offerkit.service.postgres import statements
from offerkit.service.postgres.schema import MIGRATIONS
from offerkit.service.store import Keys, RecordStore
from offerkit.service.tables import ENTRIES
from tests.labs.postgres.lab import Cable
from tests.support.stores import take_over
from tests.support.waiting import eventually

pytestmark = pytest.mark.postgres


class Site:
    """One database, and the terms that follow each other on it."""

    def __init__(self, lab, stack):
        self.lab, self.name, self._stack = lab, lab.new_database(), stack

    def lead(self, port=None):
        term, database = take_over(self.lab.url(self.name, port))
        self._stack.enter_context(closing(database)).migrate()
        return term, database

    def sql(self, text):
        return self.lab.sql(text, self.name)

    def stored(self):
        return [key for (key,) in self.sql("SELECT key FROM entries ORDER BY key")]

    def create_anew(self, options):
        self.lab.sql(f"DROP DATABASE {self.name}")
        self.lab.sql(f"CREATE DATABASE {self.name} OWNER {self.name} TEMPLATE template0 {options}")


@pytest.fixture
def site(postgres):
    with ExitStack() as stack:
        yield Site(postgres, stack)


def write(database, key):
    Keys(database, "backend").write({key: "value"})


def test_a_deposed_terms_write_fails_and_changes_nothing(site):
    old_term, old = site.lead()
    _, new = site.lead()  # Each has written once, so only the holder's name tells them apart.
    assert old_term.left()
    with pytest.raises(AwayError) as raised:
        write(old, "old")
    assert not isinstance(raised.value, InDoubtError) and not old_term.left()
    write(new, "new")
    assert site.stored() == ["new"]


def test_a_term_that_is_over_writes_nothing_though_nobody_else_leads(site):
    term, database = site.lead()
    term.end("it has run out")
    with pytest.raises(AwayError, match="does not lead"):
        write(database, "late")
    assert site.stored() == []


def test_a_write_that_is_open_at_a_takeover_is_undone_and_holds_nobody_up(site):
    _, old = site.lead()
    with pytest.raises(AwayError), old.transaction() as connection:
        connection.put(ENTRIES, [("backend", "both", "old"), ("backend", "old", "old")])
        assert list(connection.execute("SELECT count(*) FROM entries")) == [(2,)]
        connection.take_long()  # Or the timeout would end it in the end.
        write(site.lead()[1], "both")
    assert site.sql("SELECT key, record FROM entries") == [("both", "value")]


@pytest.mark.parametrize("lands", [True, False])
def test_after_a_commit_in_doubt_the_term_goes_on_only_if_it_did_not_land(site, lands):
    with closing(Cable(site.lab.port)) as cable, ThreadPoolExecutor(1) as thread:
        term, database = site.lead(cable.port)
        writer = f"FROM pg_stat_activity WHERE application_name LIKE '%{term.holder}'"
        site.sql(  # It holds the commit up until the test lets it go.
            """CREATE TABLE go (); GRANT ALL ON go TO PUBLIC;
            CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                WHILE NOT EXISTS (SELECT FROM go) LOOP PERFORM pg_sleep(0.01); END LOOP;
                RETURN NULL;
            END $$;
            CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON entries INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION hold()"""
        )
        writing = thread.submit(write, database, "doubtful")
        eventually(lambda: site.sql(f"SELECT 1 {writer} AND wait_event = 'PgSleep'"))
        cable.cut = True
        if not lands:
            site.sql(f"SELECT pg_terminate_backend(pid, 60000) {writer}")
        site.sql("INSERT INTO go DEFAULT VALUES")
        eventually(lambda: site.stored() == ["doubtful"] * lands)
        database._writer.cut()  # The answer is lost.
        cable.cut = False
        with pytest.raises(InDoubtError):
            writing.result()
        if lands:
            with pytest.raises(AwayError):
                write(database, "next")
        else:
            write(database, "next")
    assert (site.stored(), bool(term.left())) == (["doubtful" if lands else "next"], not lands)


@pytest.mark.soak
def test_a_session_that_is_ended_at_any_moment_never_looks_like_a_refusal(site):
    """In about one in fifty, libpq fails within a pipeline before it has seen the socket close."""
    with closing(Cable(site.lab.port)) as cable, ThreadPoolExecutor(1) as thread:
        for _ in range(300):
            term, database = site.lead(cable.port)
            write(database, "first")
            writer = f"FROM pg_stat_activity WHERE application_name LIKE '%{term.holder}'"
            ending = thread.submit(site.sql, f"SELECT pg_terminate_backend(pid) {writer}")
            with closing(database), suppress(AwayError):
                while not ending.done():
                    write(database, "again")
            assert ending.result() == [(True,)]


def test_a_database_that_has_gone_back_behind_the_term_ends_it(site):
    term, database = site.lead()
    write(database, "kept")
    database._writer._drop()  # A template may have no sessions.
    site.lab.sql(f"CREATE DATABASE {site.name}_behind OWNER {site.name} TEMPLATE {site.name}")
    write(database, "lost")
    site.lab.sql(f"DROP DATABASE {site.name} WITH (FORCE)")
    site.lab.sql(f"ALTER DATABASE {site.name}_behind RENAME TO {site.name}")
    with pytest.raises(AwayError):
        write(database, "next")
    assert "not as this server left it" in term.why_over
    assert site.stored() == ["kept"]


def test_a_refused_write_is_not_in_doubt_and_does_not_quote_its_row(site):
    _, database = site.lead()
    site.sql("ALTER TABLE entries ADD CHECK (key <> 'secret')")
    with pytest.raises(OSError, match="violates") as raised, database.transaction() as connection:
        for key in ("before", "secret", "after"):
            connection.put(ENTRIES, [("backend", key, "")])
    assert not isinstance(raised.value, AwayError) and "secret" not in str(raised.value)
    write(database, "next")
    assert site.stored() == ["next"]


def test_rows_that_are_too_many_for_one_statement_go_in_parts(site, monkeypatch):
    monkeypatch.setattr(statements, "_MOST_BYTES", 200)
    monkeypatch.setattr(statements, "_MOST_WAITING", 500)
    keys, entries = Keys(site.lead()[1], "k"), {f"{n:03}": "." * n * 9 for n in range(37)}
    keys.write(entries)
    assert keys.read() == entries


@pytest.mark.parametrize(
    ("default", "used"), [("off", "on"), ("local", "local"), ("remote_apply", "remote_apply")]
)
def test_a_commit_waits_for_the_disk_and_for_whatever_else_is_asked(site, default, used):
    site.sql(f"ALTER DATABASE {site.name} SET synchronous_commit = {default}")
    with site.lead()[1].transaction() as connection:
        assert list(connection.execute("SHOW synchronous_commit")) == [(used,)]


def test_a_databases_locale_and_settings_change_nothing(site):
    site.create_anew("LOCALE_PROVIDER icu ICU_LOCALE 'en-US'")
    assert site.sql("SELECT 'a' < 'B'") == [(True,)]
    for setting in (
        "client_encoding = LATIN1",
        "extra_float_digits = -10",
        "standard_conforming_strings = off",
    ):
        site.sql(f"ALTER DATABASE {site.name} SET {setting}")
    _, database = site.lead()
    spans = [Span(0.0, 1.0, queue, "", "", "", 0.1 + 0.2, 0.0) for queue in ("a", "B", "😀")]
    RecordStore(database).save(spans, (), 0.0)
    with database.transaction() as connection:
        usage.fold_oldest(connection, usage.EXACT, 1)
    rows = database.query("SELECT period, queue, gpu_seconds FROM usage ORDER BY queue")
    assert rows == [(3600, "B", 0.1 + 0.2), (0, "a", 0.1 + 0.2), (0, "😀", 0.1 + 0.2)]


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_another_encoding_is_refused(site, encoding):
    site.create_anew(f"ENCODING {encoding}")
    with pytest.raises(OperationError, match=f"has the encoding {encoding}; create one with"):
        site.lead()


def test_a_migration_is_all_or_nothing(site):
    _, database = site.lead()
    with pytest.raises(OSError, match="missing"):
        database.migrate([*MIGRATIONS, "CREATE TABLE more ()", "DROP TABLE missing"])
    assert site.sql("SELECT version, to_regclass('more') FROM fence") == [(len(MIGRATIONS), None)]
