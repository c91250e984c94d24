"""Two real servers on one database and a real master."""

import signal

import httpx
import pytest

from tests.support.installation import ENDLESS_LEASE, follows
from tests.support.waiting import eventually

pytestmark = [pytest.mark.mesos, pytest.mark.postgres]


def subscribe_as_the_framework(lab):
    """As a leader does that froze just before it subscribed, and wakes after the takeover."""
    info = lab.frameworks()[0]["framework_info"]
    call = {"type": "SUBSCRIBE", "framework_id": info["id"], "subscribe": {"framework_info": info}}
    url = f"http://{lab.address}/api/v1/scheduler"
    with httpx.stream("POST", url, json=call, trust_env=False) as response:
        assert b"SUBSCRIBED" in next(response.iter_bytes())


def follow_log(server):
    request = server.http.build_request("GET", "/v1/applications/a/logs?follow=true")
    return server.http.send(request, stream=True).raise_for_status()


def test_one_framework_outlasts_a_frozen_leader_and_a_late_subscription(mesos, installation, job):
    lab = mesos(("a", "cpus:4", "a:b"))
    old, new = installation.pair("--backend", "mesos", "--master", lab.address)
    old.submit("a", count=2, **job.fields)
    old.until("a", "running", "running")
    followed = follow_log(old)
    old.process.send_signal(signal.SIGSTOP)
    eventually(new.ready, 60)
    new.run("scale", "a", "w", 3)
    new.until("a", *["running"] * 3)
    old.process.send_signal(signal.SIGCONT)
    follows(old, new)
    with pytest.raises(httpx.RemoteProtocolError):  # It neither hangs nor looks whole.
        followed.read()

    subscribe_as_the_framework(lab)
    eventually(lambda: "another scheduler has subscribed" in new.log)
    job.end()
    new.until("a", *["finished"] * 3)
    assert (job.starts(), len(lab.frameworks())) == (list("012"), 1)
    assert new.metric("offerkit_terms_total") == 1


def test_a_teardown_stops_the_standby_too(mesos, installation):
    lab = mesos(("a", "cpus:1", "a:b"))
    pair = installation.pair("--backend", "mesos", "--master", lab.address, lease=ENDLESS_LEASE)
    pair[0].run("teardown", "--yes")
    assert [server.process.wait(30) for server in pair] == [0, 0]
    assert lab.frameworks() == []
