"""The client and the commands, while real servers hand over."""

import math
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

import offerkit
from tests.support.commands import CONFIG
from tests.support.installation import ENDLESS_LEASE
from tests.support.server import TOKEN
from tests.support.waiting import eventually
from tests.support.world import app_document

pytestmark = pytest.mark.postgres

FAKE = ("--backend", "fake", "--cluster", CONFIG / "cluster.yaml")


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """A busy machine may be slow to take over."""
    monkeypatch.setattr("offerkit.client.transport._OUTLAST_TAKEOVER", 60)


@pytest.fixture
def begin():
    """Starts commands that know both servers, and ends them after the test."""
    with ExitStack() as stack:

        def start(leader, standby, *arguments):
            leader.env["OFFERKIT_SERVER"] = f"{leader.url},{standby.url}"
            command = stack.enter_context(leader.begin(*arguments))
            stack.callback(command.kill)
            return command

        yield start


def test_a_client_follows_a_standby_and_waits_for_a_leader_that_was_killed(installation):
    leader, standby = installation.pair(*FAKE)
    with offerkit.Client(standby.url, TOKEN) as client:
        assert client.dashboard().startswith(f"{leader.url}/#")
        leader.crash()
        with ThreadPoolExecutor(4) as pool:
            jobs = list(pool.map(lambda name: client.submit(app_document(name, cpu=1)), "abcd"))
        assert [job["created"] for job in jobs] == [True] * 4
        assert len(standby.get("/v1/applications")["applications"]) == 4
        standby.crash()
        with pytest.raises(offerkit.UnavailableError, match=f"{standby.url}.*{leader.url}"):
            client.nodes()


def test_nothing_hangs_on_a_frozen_leader(installation, begin, monkeypatch):
    leader, standby = installation.pair(*FAKE)
    both = [leader.url, standby.url]
    job = begin(leader, standby, "run", "--name", "job", "sleep", 600)
    assert "runs no process" in job.stdout.readline()
    follower = begin(leader, standby, "logs", "job", "-f")
    assert "runs no process" in follower.stdout.readline()
    with offerkit.Client(both, TOKEN) as early, offerkit.Client(both, TOKEN) as fresh:
        knowledge = early._transport._leader
        first = knowledge.find(math.inf)
        leader.process.send_signal(signal.SIGSTOP)
        # As if it had frozen just after an answer, so that the request goes to it.
        with monkeypatch.context() as patch, ThreadPoolExecutor() as pool:
            patch.setattr(knowledge, "presumed", lambda: first)
            read, change = pool.submit(early.status, "job"), pool.submit(early.cordon, "cpu")
            assert fresh.submit(app_document("new", cpu=1))["created"]
            assert read.result()["ended"] is None
            with pytest.raises(offerkit.NoAnswerError, match="another server leads now"):
                change.result()
        address, code = fresh.dashboard().split("/#")
        signed_in = httpx.post(f"{address}/v1/sign-in", json={"code": code}, trust_env=False)
        assert (address, signed_in.status_code) == (standby.url, 200)
        fresh.kill("job")
    out, err = job.communicate()
    assert (job.returncode, out) == (1, "") and "killed" in err
    assert (follower.communicate(), follower.returncode) == (("", ""), 0)


@pytest.mark.mesos
@pytest.mark.soak
@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGTERM, signal.SIGKILL])
def test_output_goes_on_whole_and_once(installation, mesos, begin, tmp_path, how):
    backend = ("--backend", "mesos", "--master", mesos(("a", "cpus:4;mem:4096", "a:b")).address)
    pair = installation.pair(*backend, lease=ENDLESS_LEASE if how is signal.SIGTERM else 3)
    gate = f"until [ -e {tmp_path}/$1 ]; do sleep 0.1; done"
    script = f"gate() {{ {gate}; }}; echo one; gate a; echo two; gate b; echo three; exit 7"
    job = begin(*pair, "run", "--name", "job", "sh", "-c", script)
    assert job.stdout.readline() == "one\n"
    follower = begin(*pair, "logs", "job", "-f")
    assert follower.stdout.readline() == "one\n"
    urls = [server.url for server in pair]
    with offerkit.Client(urls, TOKEN) as client, ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.wait, "job", 120)
        pair[0].process.send_signal(how)
        eventually(pair[1].ready, 60)
        (tmp_path / "a").touch()
        assert [job.stdout.readline(), follower.stdout.readline()] == ["two\n"] * 2
        (tmp_path / "b").touch()
        assert [len(each["attempts"]) for each in waiting.result()["executors"]] == [1]
    for command, status in ((job, 7), (follower, 0)):
        out = command.stdout.read()
        assert (out.splitlines()[0], out.count("one"), command.wait()) == ("three", 0, status)
