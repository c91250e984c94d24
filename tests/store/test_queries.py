"""What either kind of database must store and give back, however odd."""

import math
import random

import pytest
from msgspec.structs import replace

from offerkit.model.errors import NotFoundError
from offerkit.model.journal import Entry, Kind
from offerkit.model.runs import Attempt, Executor, ExecutorState, RunState, WrittenOff, new_run
from offerkit.model.state import Note
from offerkit.model.usage import Span
from offerkit.service import events, usage
from offerkit.service.run_filter import RunFilter
from offerkit.service.sqlite import SqliteDatabase
from offerkit.service.status import Statuses
from offerkit.service.store import Keys, RecordStore
from offerkit.service.tables import TABLES
from tests.support.world import app

LONG = random.Random(0).randbytes(5000).hex()  # It does not compress.
ODD = [
    *("a\0b", "a\0", "a\1", "a\1\1", "a\1\2", "a\\u0000", "a\\\0", "a", "A", "a b", "a-b", "é"),
    *("😀", "\uffff", "'\"{,}\\", "NULL", "%_", "?1 $1", "\n", LONG + "a", LONG + "b"),
]


def run(name, sequence, owner="", **fields):
    application = replace(app("a", cpu=1), name=name, **fields)
    return new_run(f"id-{sequence}", application, sequence, 0.0, owner)


def executor(run_id, group, index, state=ExecutorState.RUNNING, start=1.0, **fields):
    attempt = Attempt("attempt", 1, "node", "host", (), (), start, state, reason="\0")
    return Executor(run_id, group, index, state, (attempt,), **fields)


def names(database, **wanted):
    page = Statuses(database).page(RunFilter(**wanted), None, 100, 0.0)
    return [each["name"] for each in page["applications"]]


def test_any_text_is_a_key_or_a_value(database):
    keys = Keys(database, "backend")
    keys.write({text: text for text in ODD})
    assert list(keys.read().items()) == [(text, text) for text in sorted(ODD)]
    keys.write(dict.fromkeys(ODD[::2]) | dict.fromkeys(ODD[1::2], ""))
    assert keys.read() == dict.fromkeys(ODD[1::2], "")

    store = RecordStore(database)
    executors = [executor("id-1", text, 0, ExecutorState.FAILED) for text in sorted(ODD)]
    record, notes = run("a", 1), [Note("rested", text, 1.0) for text in ODD]
    store.save([record, *reversed(executors)], notes, 0.0)
    state = store.load(0.0)
    assert (state.executors, list(state.rested)) == (executors, sorted(ODD))
    assert store.history.failed(record, 15) == executors[:15]
    assert store.history.with_executors(record)[1] == executors


def test_any_text_is_in_usage_and_events(database):
    spans = [Span(0.0, 1.0, text, text, text, text, 1.0, 2.0) for text in ODD]
    entries = [Entry(1.0, Kind.KILLED, text, text, nodes=[text]) for text in ODD]
    store = RecordStore(database)
    store.save([*spans, *spans, *entries], (), 0.0)
    store.save(spans, (), 0.0)
    sums = [(text, text, 3.0, 6.0) for text in sorted(ODD)]
    assert sorted(usage.read_sums(database, "owner", -math.inf, 2.0)) == sums
    with database.transaction() as connection:
        usage.fold_oldest(connection, usage.EXACT, 5)
    assert usage.count_rows(database, usage.EXACT) == len(ODD) - 5
    assert sorted(usage.read_sums(database, "owner", 0.0, 2.0)) == sums
    for number, text in enumerate(ODD, 1):
        for application, node in ((text, None), (None, text)):
            [found] = events.read_page(database, application, node, None, None, 9)["events"]
            assert (found["sequence"], found["by"]) == (number, text)


def test_a_record_with_a_nul_is_filtered_like_any_other(database):
    # SQLite's JSON ends a text at a NUL, so none is within what is searched for.
    texts = [text for text in ODD if "\0" not in text]
    runs = [
        run(f"n{n}", n, text, queue=f"{text}.x", labels={text: text}, annotations={"k": "\\\0"})
        for n, text in enumerate(texts)
    ]
    store = RecordStore(database)
    store.save([*runs, run("x\0y", 99), WrittenOff("\0", 1.0), WrittenOff("b", 3.0)], (), 0.0)
    for n, text in enumerate(texts):
        for wanted in ({"owner": text}, {"queue": text}, {"labels": [f"{text}={text}", text]}):
            assert names(database, **wanted) == [f"n{n}"]
        assert store.history.newest_of(text, f"n{n}") == f"id-{n}"
    for wanted in ("name", "owner", "queue"):
        assert names(database, **{wanted: "a\0"}) == []
    assert names(database, labels=["a=\0"]) == []
    assert names(database, name="x\0y") == store.history.recent_names()[:1] == ["x\0y"]
    with pytest.raises(NotFoundError):
        store.history.run("x\0")
    store.prune(0.0, 2.0)
    assert store.load(0.0).written_off == [WrittenOff("b", 3.0)]


def test_a_status_counts_and_a_retry_reads_the_attempts(database):
    record = run("a", 1)
    record.sizes, record.eligible = {"main": 5}, 5.0
    finished = ExecutorState.FINISHED
    executors = [executor("id-1", "main", n, finished, start) for n, start in enumerate((4.5, 5.5))]
    executors += [executor("id-1", "main", 2, removed=True), executor("id-1", "main", 3)]
    store = RecordStore(database)
    store.save([record, *executors], (), 0.0)
    assert store.history.count_retried(record) == 3
    counts = Statuses(database).brief("a", None, 9.0)["counts"]
    assert list(counts.items()) == [("finished", 2), ("running", 2), ("pending", 1)]


def test_numbers_come_back_as_they_were(database):
    first, last = run("first", 1), run("last", 2**63 - 2, priority=10**18)
    first.state, first.ended = RunState.KILLED, 0.1 + 0.2
    store = RecordStore(database)
    store.save([first, last, Entry(math.inf, Kind.TORN_DOWN)], (), 0.0)
    assert store.load(0.0).sequence == 2**63 - 2
    assert names(database, ended_since=0.1 + 0.2) == ["last", "first"]
    assert names(database, ended_since=math.nextafter(0.1 + 0.2, 1)) == ["last"]
    assert names(database, ended_since=-math.inf) == ["last", "first"]
    assert database.query("SELECT time FROM events") == [(math.inf,)]


def test_the_last_of_a_steps_records_counts_and_a_failed_step_leaves_no_gap(database):
    store, killed = RecordStore(database), executor("id-1", "main", 0, ExecutorState.KILLED)
    entry = Entry(1.0, Kind.TORN_DOWN)
    store.save([run("a", 1), executor("id-1", "main", 0), killed, entry], (), 0.0)
    with pytest.raises(ZeroDivisionError), database.transaction() as connection:
        events.add_entries(connection, [entry])
        assert list(connection.execute("SELECT count(*) FROM events")) == [(2,)]
        raise ZeroDivisionError
    store.save([entry, entry], (), 0.0)
    assert store.load(0.0).executors == [killed]
    assert database.query("SELECT sequence FROM events ORDER BY 1") == [(1,), (2,), (3,)]


def test_a_load_sees_one_moment(database, monkeypatch):
    store, decode = RecordStore(database), database.decode
    store.save([run("a", 1)], (), 0.0)

    def save_meanwhile(text, kind):
        monkeypatch.undo()
        store.save([run("b", 2), executor("id-2", "main", 0)], [Note("rested", "b", 1.0)], 0.0)
        return decode(text, kind)

    monkeypatch.setattr(database, "decode", save_meanwhile)
    state = store.load(0.0)
    assert (len(state.runs), state.executors, state.rested, state.sequence) == (1, [], {}, 1)
    assert store.load(0.0).sequence == 2


def test_the_schema_has_just_the_tables_and_columns_that_a_copy_takes(database):
    if isinstance(database, SqliteDatabase):
        sql = """SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c
            WHERE t.type = 'table'"""
    else:
        sql = """SELECT table_name::text, column_name::text FROM information_schema.columns
            WHERE table_schema = current_schema AND table_name NOT IN ('lease', 'fence')"""
    assert set(database.query(sql)) == {(t.name, name) for t in TABLES for name in t.columns}
