"""`offerkit.Client`, and the commands that need no process of their own, on one shared server."""

import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import offerkit
from offerkit.cli.main import main
from offerkit.client.errors import NoAnswerError
from tests.support.commands import CONFIG
from tests.support.server import TOKEN, Server
from tests.support.waiting import eventually
from tests.support.world import app_document

pytestmark = pytest.mark.both_stores

TEAM = "the-token-of-the-team"
BAD = {"runs_for": 0, "retries": 0, "fake": {"exit_code": 3}}


@pytest.fixture(scope="module")
def server(tmp_path_factory, new_url):
    folder = tmp_path_factory.mktemp("client")
    (folder / "team").write_text(TEAM)
    closed = "  - {name: closed, resources: {cpu: 1}, schedulable: false}\n"
    (folder / "cluster.yaml").write_text((CONFIG / "cluster.yaml").read_text() + closed)
    server = Server(
        folder,
        *("--backend", "fake", "--cluster", folder / "cluster.yaml"),
        server={"users": [{"name": "team", "token_file": str(folder / "team"), "queues": ["a"]}]},
        queues=[{"name": "default"}, {"name": "a"}],
        failures={"backoff": 0.1, "max_backoff": "1h"},
    )
    if url := new_url():
        server.arguments += ["--database", url]
    yield server.start()
    server.crash()
    assert "Traceback" not in server.log


@pytest.fixture
def client(server):
    with offerkit.Client(server.url, TOKEN) as made:
        yield made


@pytest.fixture
def command(server, monkeypatch, capfd):
    """Runs a command in this process, and gives what it printed."""
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("signal.signal", lambda number, handler: None)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["offerkit", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        printed = capfd.readouterr()
        assert end.value.code == status, printed
        return printed

    return run


def test_a_client_loads_nothing_heavy():
    code = "import sys, offerkit; offerkit.Client('127.0.0.1:1', 'x'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "yaml", "fastapi"} & set(loaded)


def test_threads_share_a_client_that_prints_nothing(client, server, capfd):
    def work(number):
        run = client.submit(app_document(f"thread-{number}", cpu=1, memory=64, runs_for=0))
        assert "bytes" in run["warnings"][0]
        return client.wait(run["name"], timeout=60)

    with ThreadPoolExecutor(4) as pool:
        ended = list(pool.map(work, range(4)))
    assert ended == [server.status(f"thread-{number}") for number in range(4)]
    assert "runs no process" in client.logs("thread-0")
    assert capfd.readouterr() == ("", "")


def test_waiting_keeps_to_its_run_when_the_name_is_used_again(client, monkeypatch):
    first = client.submit(app_document("reused", cpu=1))
    with pytest.raises(TimeoutError, match=first["id"]):
        client.wait("reused", timeout=0)

    def reuse(seconds):
        client.kill(first)
        client.submit(app_document("reused", cpu=1, runs_for=0))

    monkeypatch.setattr("time.sleep", reuse)
    ended = client.wait("reused")
    assert (ended["id"], ended["state"]) == (first["id"], "killed")
    assert client.status("reused")["id"] != first["id"]
    newest = client.applications(name="reused", limit=1)
    assert newest["applications"][0]["id"] != first["id"] and newest["next"] is not None


def test_each_refusal_has_its_own_error(client, server):
    client.submit(app_document("taken", cpu=1))
    with pytest.raises(offerkit.ConflictError):
        client.submit(app_document("taken", cpu=2))
    with pytest.raises(offerkit.NotFoundError):
        client.status("nobody")
    with pytest.raises(offerkit.InputError, match="negative") as refusal:
        client.submit(app_document("a", cpu=-1))
    assert refusal.value.field == "executors[0].resources.cpu"
    with pytest.raises(offerkit.InputError, match="cannot be sent"):
        client.submit({"name": object()})
    for token in (TEAM, "wrong"):
        with pytest.raises(offerkit.ForbiddenError), offerkit.Client(server.url, token) as other:
            other.kill("taken")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with offerkit.Client(f"127.0.0.1:{closed.getsockname()[1]}", TOKEN) as nowhere:
            with pytest.raises(offerkit.UnavailableError):
                nowhere.run(["true"])
            with pytest.raises(TimeoutError):
                nowhere.wait("taken", timeout=0.1)


@pytest.mark.parametrize("arrives", [False, True])
def test_a_job_whose_answer_is_lost_runs_once(client, monkeypatch, arrives):
    def lose(document):
        monkeypatch.undo()
        if arrives:
            client.wait(client.submit(document))
        raise NoAnswerError("lost")

    monkeypatch.setattr(client, "submit", lose)
    job = client.run(["sleep", "0"])
    assert [run["id"] for run in client.applications(name=job["name"])["applications"]] == [
        job["id"]
    ]


def test_a_file_with_an_unknown_name_or_a_cycle_submits_nothing(client, server, command):
    for after, message in (("nobody", "no application is named"), ("second", "each other")):
        second = app_document("second", cpu=1, after=["first", after])
        file = server.write("p.yaml", app_document("first", cpu=1), second)
        assert message in command("submit", file, status=2).err
    assert client.applications(name="first")["applications"] == []


def test_refusals_and_warnings_name_the_keys_own_line(command, tmp_path):
    file = tmp_path / "w.yaml"
    file.write_text("name: lines\nexecutors:\n- name: w\n  resources: {memory: 64}\nqueue: nope\n")
    for flags in ((), ("--dry-run",)):
        warning, error = command("submit", file, *flags, status=2).err.splitlines()
        assert warning.startswith(f"offerkit: warning: {file}:4: ")
        assert error.startswith(f"offerkit: {file}:5: queue: no queue")
    file.write_text(file.read_text().replace("nope", "a"))
    assert command("submit", file).err.splitlines() == [warning]


def test_status_filters_and_leaves_out_what_is_old(client, server, command, monkeypatch):
    def names(*flags):
        rows = command("status", "--label", "set", *flags).out.splitlines()[1:]
        return [row.split()[0] for row in rows]

    with offerkit.Client(server.url, TEAM) as team:
        team.submit(app_document("theirs", cpu=1, queue="a", labels={"set": "x"}))
    old = client.wait(client.submit(app_document("old", cpu=1, labels={"set": "y"}, **BAD)))
    assert names() == names("--state", "running,failed") == ["theirs", "old"]
    assert names("--queue", "a") == names("--owner", "team") == ["theirs"]
    assert names("--label", "set=y") == names("--state", "failed") == ["old"]
    assert old["id"] in command("status").out
    assert "did you mean 'default'" in command("status", "--queue", "defualt").err
    assert "did you mean 'pending'" in command("status", "--state", "PEND", status=2).err

    monkeypatch.setattr("offerkit.cli.status._RECENT", "0s")
    assert names() == ["theirs"]
    assert "1 more ended" in command("status", "--label", "set").err
    assert names("--all") == names("--since", "1h") == ["theirs", "old"]
    assert len(json.loads(command("status", "--label", "set", "--json").out)["applications"]) == 2


def test_the_status_of_a_large_sweep_is_short_and_names_the_failed(client, command):
    bad = BAD | {"fake": {"exit_code": 3, "indexes": [5, 6, 7, 70]}}
    sweep = app_document("large", cpu=1, count=100, parallelism=50, on_failure="continue", **bad)
    client.wait(client.submit(sweep))
    shown = command("status", "large").out.splitlines()
    assert len(shown) < 10 and "Failed: w/5-7,70" in shown
    assert len(command("status", "large", "--all").out.splitlines()) == 102
    failed = json.loads(command("status", "large", "--state", "failed", "--json").out)
    assert [executor["index"] for executor in failed["executors"]] == [5, 6, 7, 70]
    assert failed["unlisted"] == 96
    lines = command("logs", "large", "--all").out.splitlines()
    assert [line.split()[0] for line in lines] == [f"w/{index}:" for index in range(100)]


def test_following_a_log_waits_for_a_job_that_comes_after_an_earlier_answer(client, command):
    first = client.run(["sleep", "1"])
    second = client.run(["true"], after=first)
    assert [each["id"] for each in second["after"]] == [first["id"]]
    followed = command("logs", second["id"], "-f")
    assert ("waiting" in followed.err, second["id"] in followed.out) == (True, True)


def test_status_shows_a_crash_loop_and_whom_a_run_waits_for(client, command):
    looping = client.submit(app_document("looping", cpu=1, restart="always", **BAD))
    waiter = command("run", "--detach", "--after", f"{looping['id']}:ended", "true").out.strip()
    assert f"After: looping ({looping['id']})" in command("status", waiter).out

    def looks_bad():
        shown = command("status", "looping").out
        return "unhealthy" in shown and "backs off for another" in shown

    eventually(looks_bad)
    client.kill(looping)
    assert client.wait(waiter)["state"] == "finished"


def test_logs_follows_executors_that_start_later_and_outlives_a_missing_log(
    client, command, monkeypatch
):
    stream_logs = offerkit.Client.stream_logs

    def without_one(self, name, group, index, **query):
        return stream_logs(self, name, group, 99 if index == 1 else index, **query)

    monkeypatch.setattr(offerkit.Client, "stream_logs", without_one)
    client.submit(app_document("later", cpu=1, count=4, parallelism=1, runs_for=0.2))
    printed = command("logs", "later", "--all", "-f", "--json", status=1)
    shown = [json.loads(line)["executor"] for line in printed.out.splitlines()]
    assert sorted(shown) == ["w/0", "w/2", "w/3"]
    assert "w/1: output of attempt 0 is missing" in printed.err


def test_run_names_its_flags_and_leaves_a_live_namesake_alone(client, command):
    job = ("run", "--name", "mine", "--memory", 16384, "--", "sleep", 600)
    printed = command(job[0], "--detach", *job[1:])
    assert printed.err.startswith("offerkit: warning: --memory: 16384 is that many bytes")
    assert "is live" in command(*job, status=1).err
    assert client.status(printed.out.strip())["ended"] is None
    assert command("run", "--time", "1:00", "true", status=2).err.startswith("offerkit: --time: ")


def test_a_gang_takes_a_node_each_and_passing_its_time_is_final(client, command):
    printed = command("run", "--nodes", 3, "--time", "0.3s", "--json", "sleep", 600, status=1)
    *lines, ended = map(json.loads, printed.out.splitlines())
    assert sorted(line["executor"] for line in lines) == ["main/0", "main/1", "main/2"]
    assert len({attempt["node"] for e in ended["executors"] for attempt in e["attempts"]}) == 3
    assert [len(executor["attempts"]) for executor in ended["executors"]] == [1, 1, 1]
    assert "max_runtime" in printed.err


def test_uncordon_says_when_the_node_stays_closed(command):
    assert command("uncordon", "gpu-0").err == ""
    assert "closed still takes no work: the cluster" in command("uncordon", "closed").err


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_kills_a_job_that_waits(client, server, how):
    with server.begin("run", "--gpu", 64, "true") as job:
        _, run_id, *words = job.stderr.readline().split()
        job.send_signal(how)
        assert (job.wait(), words[:2]) == (128 + how, ["is", "pending:"])
    assert client.status(run_id)["state"] == "killed"


def test_a_signal_during_the_submission_kills_the_job(client, command, monkeypatch):
    handlers, submit = {}, offerkit.Client.submit

    def interrupted(self, document):
        handlers[signal.SIGINT](signal.SIGINT, None)
        return submit(self, document)

    monkeypatch.setattr("signal.signal", handlers.__setitem__)
    monkeypatch.setattr(offerkit.Client, "submit", interrupted)
    command("run", "--name", "early", "sleep", 600, status=130)
    assert client.status("early")["state"] == "killed"


def test_a_closed_pipe_kills_a_quiet_job(client, server):
    with server.begin("run", "--name", "piped", "sleep", 600) as job:
        assert "runs no process" in job.stdout.readline()
        job.stdout.close()
        assert job.wait() == 141
    assert client.status("piped")["state"] == "killed"
