"""Usage and events of a real server on the fake, through the commands and the client."""

import json
import time

import pytest

from offerkit import Client, InputError
from offerkit.model.server_settings import ServerSettings
from offerkit.service.admission import Admission
from offerkit.service.inbox import Inbox, Submission
from tests.support.server import TOKEN
from tests.support.usage import hours_on_nodes
from tests.support.waiting import eventually
from tests.support.world import app, app_document, nodes

CLUSTER = {"nodes": [{"name": "n", "resources": {"cpu": 9000, "gpu": 900}, "gpu_model": "H100"}]}
FAILS = {"fake": {"exit_code": 3}}


def approximately(gpu_hours, cpu_hours):
    gpu, cpu = (pytest.approx(hours, abs=2e-6) for hours in (gpu_hours, cpu_hours))
    return {"gpu_hours": gpu, "cpu_hours": cpu, "gpu_hours_by_model": {"H100": gpu}}


@pytest.mark.both_stores
def test_usage_and_events_outlast_sigkill_and_pruning(servers, tmp_path):
    (tmp_path / "cluster.yaml").write_text(json.dumps(CLUSTER))
    (tmp_path / "ada").write_text("the-token-of-ada")
    users = [{"name": "ada", "token_file": str(tmp_path / "ada"), "queues": ["lab"]}]
    queues = [{"name": "default"}, {"name": "lab"}]
    backend = ("--backend", "fake", "--cluster", tmp_path / "cluster.yaml")
    server = servers(*backend, queues=queues, server={"users": users}).start()
    admin, ada = Client(server.url, TOKEN), Client(server.url, "the-token-of-ada")

    # Two at a time, so some have ended at the kill, some end while it is down, and some wait.
    sweep = {"count": 12, "runs_for": 0.3}
    admin.submit(app_document("long", gpu=100, cpu=1000))
    ada.submit(app_document("sweep", queue="lab", gpu=400, cpu=100, **sweep))
    eventually(lambda: "finished" in server.states("sweep"))
    server.crash()
    assert "event: ada submitted sweep to queue lab" in server.log
    server.start()
    runs = {"sweep": ada.wait("sweep")}
    ada.submit(app_document("flaky", queue="lab", gpu=200, runs_for=0.1, retries=0, **FAILS))
    ada.wait("flaky")
    ada.retry("flaky")
    runs["flaky"] = ada.wait("flaky")
    assert len(runs["flaky"]["executors"][0]["attempts"]) == 2

    start, before = admin.status("long")["executors"][0]["attempts"][0]["start"], time.time()
    [so_far] = [row for row in admin.usage()["usage"] if row["queue"] == "default"]
    assert before - 0.001 <= start + so_far["gpu_hours"] * 3600 / 100 <= time.time() + 0.001
    assert admin.usage(since=0.01) == {
        "usage": [so_far | approximately(0.01 * 100 / 3600, 0.01 * 1000 / 3600)]
    }
    for node_action in (admin.cordon, admin.cordon, admin.uncordon):
        node_action("n")
    admin.scale("long", "w", 2)
    eventually(lambda: server.states("long") == ["running"] * 2)
    admin.kill("long")
    server.until("long", "killed", "killed")
    runs["long"] = admin.status("long")

    server.crash()
    settings = {"users": users, "keep_finished": "1ms", "log_format": "json"}
    server.write("settings.yaml", {"queues": queues, "server": settings})
    server.start()
    eventually(lambda: not admin.applications()["applications"])
    hours = {name: hours_on_nodes(run) for name, run in runs.items()}
    lab = approximately(400 * hours["sweep"] + 200 * hours["flaky"], 100 * hours["sweep"])
    default = approximately(100 * hours["long"], 1000 * hours["long"])
    rows = sorted(server.json("usage")["usage"], key=lambda row: row["queue"])
    assert rows == [{"queue": "default"} | default, {"queue": "lab"} | lab]
    assert {"owner": "ada"} | lab in admin.usage(by="owner", since="1h")["usage"]
    lines = server.run("usage", "--by", "application", "--since", "7d").stdout.splitlines()
    shown = [f"{each * hours['sweep']:.2f}" for each in (400, 100)]
    assert ["sweep", *shown, f"H100={shown[0]}"] in [line.split() for line in lines]

    admin.drain("n")
    lines = server.run("events").stdout.splitlines()[1:]
    assert [line.split(None, 4)[4] for line in lines] == [
        "admin submitted long to queue default",
        "ada submitted sweep to queue lab",
        "sweep finished",
        "ada submitted flaky to queue lab",
        "flaky failed: w/0 failed: exit code 3",
        "ada retried flaky",
        "flaky failed: w/0 failed: exit code 3",
        "admin cordoned n",
        "admin uncordoned n",
        "admin scaled long/w to 2",
        "admin killed long",
        "long was killed",
        "admin drained n",
    ]
    latest = server.run("events", "--node", "n", "--since", "1h", "--limit", "2", "--json")
    assert [event["kind"] for event in json.loads(latest.stdout)["events"]] == [
        "drained",
        "uncordoned",
    ]
    assert "there are more" in latest.stderr
    assert [event["by"] for event in ada.events(runs["sweep"])["events"]] == [None, "ada"]
    logged = eventually(lambda: [line for line in server.log.splitlines() if "event: " in line])
    assert [json.loads(line)["event"]["by"] for line in logged] == ["admin"]
    for bad in ({"since": "soon"}, {"since": -1}, {"by": "model"}):
        with pytest.raises(InputError, match=next(iter(bad))):
            admin.usage(**bad)


def test_a_submission_has_its_event_though_the_server_dies_before_its_step(stored):
    world, inbox = stored(nodes("n", cpu=1)), Inbox()
    inbox.change(Submission(app("job", cpu=1), "ada", "print"))
    most = ServerSettings().max_executors
    Admission(world.core.supervisor.core, world.store, most, world.now).admit(inbox.take(0)[1])
    world.core.restart()
    assert (len(world.cluster.tasks), world.messages()) == (
        1,
        ["ada submitted job to queue default"],
    )
