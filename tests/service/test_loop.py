"""Faults that a real server cannot be made to show."""

import threading

import pytest

from offerkit.clock import SteadyClock
from offerkit.model.errors import ConflictError, NotFoundError
from offerkit.model.events import WorkloadSeen
from offerkit.model.requests import KillRun
from offerkit.model.server_settings import ServerSettings
from offerkit.model.settings import Settings
from offerkit.service import inbox
from offerkit.service.loop import Loop
from offerkit.service.sqlite import SqliteDatabase
from offerkit.service.store import RecordStore
from offerkit.service.supervisor import Supervisor
from offerkit_fake.backend import FakeBackend
from offerkit_fake.cluster import FakeCluster
from tests.support.pods import pod
from tests.support.waiting import eventually
from tests.support.world import app


@pytest.fixture
def loop(tmp_path):
    backend, store = FakeBackend(FakeCluster([])), RecordStore(SqliteDatabase(tmp_path / "db"))
    supervisor = Supervisor(store, Settings(), backend.capabilities, False, 0.0)
    settings = ServerSettings(check_invariants_every=0.01)
    return Loop(supervisor, backend, store, settings, SteadyClock())


def test_a_broken_invariant_makes_the_service_unhealthy(loop):
    thread = threading.Thread(target=loop.run)
    thread.start()
    try:
        assert loop.unhealthy() is None
        assert "not connected" in loop.unready()
        loop.inbox.look(lambda view: setattr(view._cluster.accounts, "overdrawn", 1)).result()
        loop.inbox.change(KillRun("a"))
        assert "invariant" in eventually(loop.unhealthy)
    finally:
        loop.stop()
        thread.join()


def test_a_loop_that_does_not_turn_is_unhealthy_and_its_queue_is_bounded(loop, monkeypatch):
    monkeypatch.setattr("offerkit.service.loop._STUCK_AFTER", 0)
    assert loop.unhealthy() == "the loop is not turning"
    for _ in range(inbox.MAX_CALLS):
        loop.inbox.change(KillRun("a"))
    with pytest.raises(inbox.BusyError):
        loop.inbox.change(KillRun("a"))


def test_a_submission_keeps_its_name_when_a_pod_wants_it_in_the_same_batch(loop):
    loop.inbox.emit([WorkloadSeen(pod("p", "train"))])
    receipt = loop.inbox.change(inbox.Submission(app("train", cpu=1), "admin", "print"))
    runs = loop.inbox.look(lambda view: {r.application.name: r.owner for r in view.state(0).runs})
    loop.inbox.look(lambda view: loop.stop())
    loop.run()
    assert receipt.result().created
    assert runs.result() == {"train": "admin", "train.default": "namespace:default"}


def one_batch(loop, *changes):
    """Has the loop take these together, and returns their futures."""
    futures = [loop.inbox.change(change) for change in changes]
    loop._step([], loop.inbox.take(0)[1], loop.clock.now())
    return futures


def submission(name, **fields):
    return inbox.Submission(app(name, cpu=1, **fields), "admin", name)


def test_after_binds_to_a_run_of_the_same_batch(loop):
    one_batch(loop, submission("a"), KillRun("a"))
    first, second = one_batch(loop, submission("a"), submission("b", after=["a"]))
    [awaited] = second.result().run.awaits
    assert (awaited.run, awaited.result) == (first.result().run.id, None)


def test_a_run_is_reopened_once_by_retries_that_saw_the_same_end(loop):
    one_batch(loop, submission("a"), KillRun("a"))
    rerun = inbox.Rerun(loop._store.history.run("a"), "admin")
    first, _, second = one_batch(loop, rerun, KillRun("a"), rerun)
    [late] = one_batch(loop, rerun)
    assert first.result().id == rerun.run.id
    assert [type(each.exception()) for each in (second, late)] == [ConflictError] * 2


def test_a_run_that_is_pruned_while_its_retry_waits_stays_gone(loop):
    one_batch(loop, submission("a"), KillRun("a"))
    rerun = inbox.Rerun(loop._store.history.run("a"), "admin")
    loop._store.prune(ended_before=1e12, now=0)
    assert isinstance(one_batch(loop, rerun)[0].exception(), NotFoundError)
    assert loop._store.history.find("a") is None
