"""Real servers on one database, and the fake cluster."""

import signal

import pytest
import yaml

from tests.labs.postgres.lab import PASSWORD
from tests.support.commands import CONFIG
from tests.support.installation import ENDLESS_LEASE, follows
from tests.support.waiting import eventually

pytestmark = pytest.mark.postgres

FAKE = ("--backend", "fake", "--cluster", CONFIG / "cluster.yaml")


def attempts(server, name):
    return [executor["attempts"] for executor in server.status(name)["executors"]]


def test_a_standby_names_the_leader_and_takes_over_at_sigterm(installation):
    leader, standby = installation.pair(*FAKE, lease=ENDLESS_LEASE)
    leader.submit("kept", cpu=1, count=2)
    leader.until("kept", "running", "running")
    before = attempts(leader, "kept")

    assert standby.http.get("/healthz").status_code == 200
    assert standby.http.get("/readyz?standby=true").status_code == 200
    for refusal in (standby.post("refused", cpu=1), standby.http.get("/v1/nodes")):
        assert (refusal.status_code, refusal.json()["leader"]) == (503, leader.url)
    assert [each.metric("offerkit_leader") for each in (leader, standby)] == [1, 0]
    assert "offerkit_nodes" not in standby.http.get("/metrics").text

    assert leader.stop() == 0
    eventually(standby.ready)
    assert attempts(standby, "kept") == before
    assert standby.http.get("/v1/applications/refused").status_code == 404
    assert standby.metric("offerkit_terms_total") == 1
    follows(leader.start(ready=False), standby)
    assert leader.stop() == 0
    assert PASSWORD not in leader.log + standby.log


def test_a_frozen_leader_is_replaced_and_stands_by_when_it_wakes(installation):
    leader, standby = installation.pair(*FAKE)
    leader.submit("short", cpu=1, runs_for=2)
    eventually(lambda: leader.states("short") in (["running"], ["finished"]))
    leader.process.send_signal(signal.SIGSTOP)
    eventually(standby.ready)
    standby.until("short", "finished")
    leader.process.send_signal(signal.SIGCONT)
    assert leader.post("late", cpu=1).status_code == 503
    follows(leader, standby)
    assert "no longer leading: the lease has run out" in leader.log

    standby.crash()
    eventually(leader.ready)
    assert [len(each) for each in attempts(leader, "short")] == [1]
    assert leader.metric("offerkit_terms_total") == 2


def test_a_standby_reloads_its_settings_and_warns_while_the_leaders_differ(installation):
    leader, standby = installation.pair(*FAKE, lease=ENDLESS_LEASE)
    settings = yaml.safe_load(standby.config.read_text())
    standby.write("settings.yaml", settings | {"queues": [{"name": "new"}]})
    eventually(lambda: "reloaded the settings" in standby.log)
    eventually(lambda: "the leader schedules by other settings" in standby.log)
    leader.write("settings.yaml", settings | {"queues": [{"name": "new"}]})
    eventually(lambda: "the leader has the same settings again" in standby.log)
    leader.stop()
    eventually(standby.ready)
    standby.submit("job", cpu=1, queue="new")


def test_a_standby_warns_of_another_token(installation):
    leader = installation.server(*FAKE).start()
    standby = installation.server(*FAKE, env={"OFFERKIT_TOKEN": "another"}).start(ready=False)
    follows(standby, leader)
    eventually(lambda: "the leader has another admin token" in standby.log)
    assert "another admin token" not in leader.log


def test_an_older_standby_exits_once_the_leader_has_migrated(installation):
    _, standby = installation.pair(*FAKE, lease=ENDLESS_LEASE)
    installation.sql("UPDATE fence SET version = 99")
    assert standby.process.wait(30) == 1
    assert "has schema version 99" in standby.log
