"""Gangs, preemption, a Dask cluster and teams."""

import os
import sys
from pathlib import Path

import psutil
import pytest
import yaml
from distributed import Client

from tests.support.commands import CONFIG
from tests.support.gangs import heard, histories, members
from tests.support.waiting import eventually
from tests.support.world import app_document

pytestmark = pytest.mark.mesos

AGENTS = [(name, "cpus:4;mem:4096;gpus:2", "a:b") for name in "ab"]
SERVE = """
import os, socket
listener = socket.create_server(("127.0.0.1", int(os.environ["PORT_RPC"])))
print("pid", os.getpid(), flush=True)
while True:
    with listener.accept()[0] as caller:
        caller.sendall(f"attempt {os.environ['OFFERKIT_ATTEMPT']}\\n".encode())
"""


def runs(command):
    return {"command": command, "grace_period": 1}


def test_a_gang_preempts_on_two_agents_and_the_victims_come_back(mesos, framework):
    lab = mesos(*AGENTS)
    server = framework(lab, preemption={"delay": 0}).start()
    server.submit("low", gpu=2, cpu=1, count=2, retries=0, **runs("sleep 600"))
    server.until("low", "running", "running")
    server.submit("g", gpu=2, cpu=1, count=2, min=2, priority=1, **runs("sleep 1"))
    gang = server.until("g", "finished", "finished", timeout=60)
    assert len({executor["attempts"][0]["start"] for executor in gang}) == 1
    for executor in server.until("low", "running", "running"):
        assert [attempt["state"] for attempt in executor["attempts"]] == ["preempted", "running"]


def test_a_gang_that_loses_a_member_comes_back_whole_and_finds_itself(mesos, framework):
    server = framework(mesos(*AGENTS)).start()
    call = "bash -c 'cat </dev/tcp/$OFFERKIT_HEAD_HOST/$OFFERKIT_HEAD_PORT_RPC'"
    server.submit("g", *members(runs, [sys.executable, "-c", SERVE], call))
    assert heard(server, 0) == ["attempt 0"]
    words = server.run("logs", "g", "head/0").stdout.split()
    psutil.Process(int(words[words.index("pid") + 1])).kill()
    assert heard(server, 1) == ["attempt 1"]
    assert histories(server) == [["failed", "running"], ["killed", "running"]]


def test_the_dask_example_computes_and_its_leaders_end_stops_the_workers(mesos, framework):
    example = yaml.safe_load((CONFIG / "dask.yaml").read_text())
    for entry in example["executors"]:  # It expects `dask` on the agents' path.
        entry["env"] = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    lab = mesos(*AGENTS)
    server = framework(lab).start()
    server.run("submit", server.write("dask.yaml", example))
    leader, *_ = server.until("dask", "running", "running", "running")
    with Client(f"tcp://{leader['host']}:{leader['ports']['rpc']}", timeout=60) as client:
        client.wait_for_workers(2, timeout=60)
        assert client.submit(sum, client.map(abs, range(-100, 0))).result() == 5050
        client.shutdown()
    eventually(lambda: server.status("dask")["state"] == "finished")
    eventually(lambda: lab.tasks() == [])


def test_a_teams_tasks_stay_within_its_queues_bounds(mesos, framework, tmp_path):
    (tmp_path / "token").write_text("the-token-of-the-team")
    user = {"name": "team", "token_file": str(tmp_path / "token"), "queues": ["default"]}
    lab = mesos(AGENTS[0])
    queues = [{"name": "default", "mesos_user": "nobody"}]
    team = (
        framework(lab, server={"users": [user]}, queues=queues)
        .start()
        .client("the-token-of-the-team")
    )

    def post(block):
        document = app_document("a", cpu=1, mesos=block, **runs("sleep 600"))
        return team.post("/v1/applications", json=document).status_code

    volume = {"host_path": "/", "container_path": "host", "mode": "RW"}
    for block in (
        {"user": "root"},
        {"container": {"volumes": [volume]}},
        {"container": {"docker": {"privileged": True}}},
        {"uris": ["/data/file"]},
    ):
        assert post(block) == 403, block
    assert post({}) == 201

    def users():
        tasks = lab.call("GET_TASKS")
        return {t["user"] for t in tasks.get("tasks", []) + tasks.get("completed_tasks", [])}

    assert eventually(users) == {"nobody"}
