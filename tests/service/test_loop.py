"""Faults that a real server cannot be made to show."""

import threading

import pytest

from offerkit.clock import SteadyClock
from offerkit.model.events import WorkloadSeen
from offerkit.model.requests import KillRun
from offerkit.model.server_settings import ServerSettings
from offerkit.model.settings import Settings
from offerkit.service import inbox
from offerkit.service.database import Database
from offerkit.service.loop import Loop
from offerkit.service.store import RecordStore
from offerkit.service.supervisor import Supervisor
from offerkit_fake.backend import FakeBackend
from offerkit_fake.cluster import FakeCluster
from tests.support.pods import pod
from tests.support.waiting import eventually
from tests.support.world import app


@pytest.fixture
def loop(tmp_path):
    backend, store = FakeBackend(FakeCluster([])), RecordStore(Database(tmp_path / "db"))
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
