import json
import os
import socket
import subprocess

import pytest

from tests.support.commands import CONFIG, OFFERKIT, offerkit
from tests.support.waiting import eventually
from tests.support.world import app_document


def test_a_call_imports_neither_the_server_nor_the_command_line_of_httpx(server):
    done = offerkit("status", env=server.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "httpx" in loaded
    assert not {"fastapi", "numpy", "pygments", "rich.progress"} & loaded


def test_submit_status_scale_and_kill(server):
    file = server.write("w.yaml", app_document("a.b", cpu=1, gpu=2, count=2, ports={"ui": 0}))
    assert "a.b submitted as a.b-" in server.run("submit", file).stdout
    assert "already live" in server.run("submit", file).stdout
    server.until("a.b", "running", "running")

    status = server.json("status", "a.b")
    assert (status["owner"], status["queue"], status["state"]) == ("admin", "default", "running")
    executor = status["executors"][1]
    [attempt] = executor.pop("attempts")
    assert executor == {
        "unreachable": False,
        "unhealthy": False,
        "group": "w",
        "index": 1,
        "state": "running",
        "node": "gpu-0",
        "host": "gpu-0",
        "address": "gpu-0:31001",
        "not_before": None,
        "gpus": [2, 3],
        "devices": [],
        "gpu": 2000,
        "ports": {"ui": 31001},
        "workload": None,
    }
    assert attempt.keys() >= {"node", "start", "end", "state", "exit_code", "reason", "backend_id"}
    row = server.run("status", "a.b").stdout.splitlines()[3].split()
    assert row[:6] == ["w/1", "0", "running", "gpu-0", "2-3", "ui=31001"]
    assert "2 running" in server.run("status").stdout
    assert "gpu-0 ready 2/64 0/512Gi 4/8 A100 2 -" in " ".join(server.run("nodes").stdout.split())

    server.run("scale", "a.b", "w", 4)
    server.until("a.b", *["running"] * 4)
    server.run("scale", "a.b", "w", 2, "--remove", 0, 2)
    server.until("a.b", "killed", "running", "killed", "running")
    assert server.json("kill", "a.b")["state"] == "killed"
    server.until("a.b", *["killed"] * 4)
    assert "nothing-wanted" in server.run("declines").stdout


@pytest.mark.parametrize(("exit_code", "status", "state"), [(0, 0, "finished"), (9, 1, "failed")])
def test_submit_waits_for_the_result(server, exit_code, status, state):
    job = app_document("a", cpu=1, runs_for=0.3, retries=0, fake={"exit_code": exit_code})
    assert (
        server.json("submit", server.write("w.yaml", job), "--wait", status=status)["state"]
        == state
    )


def test_waiting_and_watching_outlast_a_restart(server):
    file = server.write("w.yaml", app_document("a", cpu=1))

    def begin(*arguments):
        env = os.environ | server.env
        return subprocess.Popen([OFFERKIT, *arguments], stdout=subprocess.PIPE, text=True, env=env)

    with begin("submit", file, "--wait") as waiter:
        assert "submitted" in waiter.stdout.readline()
        with begin("status", "a", "--watch", "--json") as watcher:
            assert json.loads(watcher.stdout.readline())["ended"] is None
            server.crash()
            server.start().run("kill", "a")
            assert json.loads(watcher.stdout.readlines()[-1])["state"] == "killed"
        assert (waiter.wait(), watcher.returncode) == (1, 0)


def test_a_file_with_one_mistake_submits_nothing(server):
    file = server.write("w.yaml", app_document("good", cpu=1), app_document("bad", cpu=-1))
    assert "negative" in server.run("submit", file, status=2).stderr
    assert server.json("status") == {"applications": []}


def test_refusals_are_one_line_with_the_right_status(server):
    file = server.write("w.yaml", app_document("a", cpu=1, queue="nope"))
    assert "queue: no queue is named 'nope'" in server.run("submit", file, status=2).stderr
    for name in ("nope", "..", "a?b#c"):
        assert (
            server.run("kill", name, status=1).stderr
            == f"offerkit: no application is named {name!r}\n"
        )
    server.env["OFFERKIT_TOKEN"] = "wrong"
    assert "OFFERKIT_TOKEN" in server.run("nodes", status=1).stderr


def test_no_server_gives_one_line_that_says_how_to_start_one():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"OFFERKIT_SERVER": f"127.0.0.1:{closed.getsockname()[1]}"}
        [line] = offerkit("status", status=1, env=env).stderr.splitlines()
    assert "offerkit serve" in line


def test_the_token_is_made_private_and_found_with_no_setting(fake, tmp_path):
    server = fake(env={"OFFERKIT_TOKEN": "", "XDG_STATE_HOME": str(tmp_path)})
    server.arguments.remove("--state")
    server.arguments.remove(server.state)
    assert len(server.start().json("nodes")["nodes"]) == 3
    token = tmp_path / "offerkit" / "token"
    assert {path.stat().st_mode & 0o777 for path in (token, *token.parent.glob("state.db*"))} == {
        0o600
    }
    assert token.read_text().strip() not in server.log


def test_names_complete_in_the_shell(server):
    server.submit("train", cpu=1)
    words = {
        "_OFFERKIT_COMPLETE": "complete_bash",
        "COMP_WORDS": "offerkit kill tr",
        "COMP_CWORD": "2",
    }
    assert offerkit(env=server.env | words).stdout.split() == ["train"]
    assert offerkit("--version").stdout.startswith("offerkit 0.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--backend", "fake"], "needs --cluster"),
        (["--backend", "fak"], "did you mean 'fake'"),
        (["--backend", "fake", "--master", "x"], "--master does not apply"),
        (
            ["--backend", "fake", "--cluster", CONFIG / "cluster.yaml", "--listen", "9080"],
            "HOST:PORT",
        ),
    ],
)
def test_serve_refuses_bad_flags(tmp_path, arguments, message):
    assert message in offerkit("serve", *arguments, "--state", tmp_path, status=2).stderr


def test_json_logs_hold_no_token_or_env_value(fake):
    server = fake(server={"log_format": "json", "log_level": "debug"}).start()
    server.submit("a", cpu=1, env={"KEY": "hunter2"}, runs_for=0)
    server.post("b", cpu=1, env={"KEY": ["hunter2"]})
    eventually(lambda: "is finished" in server.log)
    assert server.stop() == 0
    assert all(json.loads(line)["message"] for line in server.log.splitlines())
    assert "hunter2" not in server.log
    assert server.env["OFFERKIT_TOKEN"] not in server.log
