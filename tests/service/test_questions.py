import json
import re
from contextlib import ExitStack, closing
from http.client import HTTPConnection

from tests.support.commands import offerkit
from tests.support.server import TOKEN
from tests.support.waiting import eventually
from tests.support.world import app_document


def test_dry_run_and_explain(server):
    server.submit("first", gpu=6, count=2)
    file = server.write("w.yaml", app_document("fits", gpu=2), app_document("big", gpu=8))
    lines = server.run("submit", file, "--dry-run").stdout.splitlines()
    assert lines[:3] == [
        "fits would start 1 executor now.",
        "EXECUTOR  NODE   GPUS  PORTS",
        "w/0       gpu-0  6-7   -",
    ]
    assert "  Starts now  2 GPUs instead of 8: 1 node" in lines
    assert [run["name"] for run in server.json("status")["applications"]] == ["first"]
    server.run("submit", file)
    assert server.json("explain", "big")["waiting"][0]["nearest"][0]["lacks"] == {"gpu": 6000}
    assert "is running, and none of it waits" in server.run("explain", "fits").stdout
    assert "a live application" in server.run("submit", file, "--dry-run", status=1).stderr
    server.run("kill", "big")
    assert re.match(r"big \(big-\w+\) was killed", server.run("explain", "big").stdout)
    assert "did you mean 'first'" in server.run("explain", "frist", status=1).stderr


def test_too_many_open_questions_are_refused_for_that_user_alone(fake):
    server = fake(server={"open_reads": True}).start()
    server.submit("a", cpu=1)
    path = "/v1/applications/a/explain"
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Length": "100"}
    with ExitStack() as uploads:
        for _ in range(16):  # Dry runs whose bodies are still on their way.
            connection = HTTPConnection(server.url.removeprefix("http://"))
            uploads.enter_context(closing(connection))
            connection.request("POST", "/v1/dry-run", headers=headers)
        # Asked by another first, so that no question of ours takes an upload's place.
        assert server.client(None).get(path).status_code == 200
        eventually(lambda: server.http.get(path).status_code == 503)
        assert server.http.get("/v1/snapshot").status_code == 200
    eventually(lambda: server.http.get(path).status_code == 200)


def test_a_snapshot_has_no_secret_and_goes_on_as_the_server_does(fake, tmp_path):
    server = fake(queues=[{"name": "default", "max": {"gpu": 16, "memory": "1Ti"}}]).start()
    secret = {"env": {"KEY": "hunter2"}, "command": "run hunter2", "mesos": {"x": "hunter2"}}
    server.submit("short", gpu=5, runs_for=5, **secret)
    server.submit("long", gpu=6, ports={"ui": 0})
    server.submit("big", gpu=8, count=2, **secret)
    paths = server.json("snapshot", tmp_path / "s")
    assert not any("hunter2" in path.read_text() for path in (tmp_path / "s").iterdir())
    assert "exists" in server.run("snapshot", tmp_path / "s", status=2).stderr
    flags = [word for flag, path in paths.items() for word in (f"--{flag}", path)]
    result = json.loads(offerkit("simulate", *flags, "--json").stdout)
    [started, _] = server.until("big", "running", "pending")
    assert [p["node"] for p in result["placements"] if p["application"] == "big"] == [
        started["node"]
    ]
    assert [(p["application"], p["count"]) for p in result["pending"]] == [("big", 1)]


def test_the_links_pass_only_reads(server):
    server.submit("a", cpu=1, env={"KEY": "hunter2"})
    code = server.link.partition("#")[2]
    assert code not in server.log
    assert server.client(code).get("/v1/nodes").status_code == 401
    viewer = server.client(
        server.client(None).post("/v1/sign-in", json={"code": code}).json()["pass"]
    )
    assert "hunter2" not in viewer.get("/v1/applications/a").raise_for_status().text
    for method, path in (
        ("DELETE", "applications/a"),
        ("GET", "snapshot"),
        ("POST", "sign-in-codes"),
    ):
        assert viewer.request(method, f"/v1/{path}").status_code == 401
