"""What the release stored of `scene.py` opens whole, and carries on."""

import re
import sqlite3
import time
from contextlib import closing

import pytest

from offerkit import simulate
from offerkit.model.events import ExecutorChanged, WorkloadSeen
from offerkit.model.runs import ExecutorState
from tests.release.pinning import check
from tests.release.puppet import Puppet
from tests.release.scene import EVERY_KEY, PARTNER, SETTINGS, attempt_of, connect, on
from tests.support.commands import ROOT
from tests.support.waiting import eventually

FORMATS = ROOT / "tests/formats"
TIME = re.compile(r"\b1[0-9]{9}\.[0-9]+\b")


@pytest.fixture
def puppet(servers):
    """The sample's times are moved up to now, or its deadlines would all have passed."""
    sample = (FORMATS / "state-1-full.sql").read_text("utf-8")
    shift = int(time.time() - min(map(float, TIME.findall(sample)))) - 10
    puppet = Puppet(servers, **SETTINGS)
    puppet.shift = shift
    puppet.server.state.mkdir()
    with closing(sqlite3.connect(puppet.server.state / "state.db")) as database, database:
        database.executescript(TIME.sub(lambda found: repr(float(found[0]) + shift), sample))
        database.execute("UPDATE runs SET ended = ended + ?", (shift,))
    connect(puppet, "live", "huge", "lonely")
    puppet.server.start()
    return puppet


def test_a_stored_state_shows_what_it_showed(puppet):
    server = puppet.server

    def when(moment):
        return moment and round(moment - puppet.shift, 2)

    def attempt(a):
        facts = (a["node"], a["state"], when(a["start"]), when(a["end"]), a["exit_code"])
        return " ".join(map(str, (*facts, a["reason"], a["backend_id"])))

    def executor(e):
        facts = (e["state"], e["host"], e["gpus"], e["ports"], e["workload"])
        return [" ".join(map(str, facts)), *map(attempt, e["attempts"])]

    def run(r):
        facts = (r["id"], r["owner"], r["queue"], r["state"], r["priority"], r["reason"])
        heading = " ".join(map(str, (*facts, when(r["submitted"]), when(r["ended"]))))
        return [heading, {f"{e['group']}/{e['index']}": executor(e) for e in r["executors"]}]

    names = [each["name"] for each in server.get("/v1/applications")["applications"]]
    reservations = server.get("/v1/reservations")["reservations"]
    nodes = server.get("/v1/nodes")["nodes"]
    check(
        "opened_state",
        {
            "runs": [run(server.status(name)) for name in names],
            "groups": server.status("every-key")["groups"],
            "reserved": sorted(
                [r["node"], r["application"], when(r["start"])] for r in reservations
            ),
            "cordoned": [node["name"] for node in nodes if not node["schedulable"]],
            "free": {node["name"]: node["free"] for node in nodes},
        },
    )
    assert puppet.sent("launch") == {}
    used = {row["application"]: row for row in server.get("/v1/usage", by="application")["usage"]}
    assert used["done"]["cpu_hours"] == round((0.4711208 - 0.4217396) / 3600, 6)


def test_a_stored_state_carries_on(puppet):
    server = puppet.server
    victim, written_off = attempt_of(server, "victim"), attempt_of(server, "lost")
    assert eventually(lambda: puppet.sent("kill").keys() == {victim, written_off})

    # Its priority would take the freed room, were that not promised.
    server.submit("rival", priority=11, **on("contested", gpu=2, count=4, min=4))
    puppet.emit(ExecutorChanged(victim, ExecutorState.KILLED))
    eventually(lambda: "urgent" in " ".join(puppet.sent("launch")))
    [stopped] = server.status("victim")["executors"][0]["attempts"]
    assert stopped["state"] == "preempted"

    server.submit("small", **on("gang", gpu=1, count=2))
    for index in range(2):
        puppet.emit(ExecutorChanged(attempt_of(server, "holder", index), ExecutorState.FINISHED, 0))
    server.until("gang", "running", "running")
    assert server.states("small") == ["pending", "pending"]

    puppet.emit(WorkloadSeen(PARTNER))
    server.until("pod-gang", "running", "running")
    instance = re.search(r"'instance','(\w+)'", (FORMATS / "state-1-full.sql").read_text("utf-8"))
    launches = puppet.sent("launch").values()
    assert {launch["labels"]["offerkit/instance"] for launch in launches} == {instance[1]}


def test_a_live_application_that_the_release_stored_can_be_submitted_again(puppet):
    http = puppet.server.http
    assert http.post("/v1/applications", json=EVERY_KEY).status_code == 200
    assert puppet.server.post("victim", **on("contested", gpu=6)).status_code == 200
    assert http.post("/v1/applications", json=EVERY_KEY | {"priority": 8}).status_code == 409


def test_a_snapshot_opens_whole():
    folder = FORMATS / "snapshot-1-full"
    files = (folder / f"{name}.yaml" for name in ("cluster", "workload", "settings"))
    result = simulate(*files, state=folder / "state.json")

    def lines(key, *names):
        """Of what was there at the snapshot's moment, or came of it at once."""
        early = [entry for entry in result[key] if entry.get("start", 0) <= 0]
        return sorted(" ".join(str(entry[name]) for name in names) for entry in early)

    placement = ("application", "group", "index", "attempt", "node", "state", "start", "end")
    check(
        "opened_snapshot",
        {
            "placements": lines("placements", *placement, "gpus", "ports", "workload"),
            "pending": lines("pending", "application", "group", "count"),
            "reservations": lines("reservations", "application", "node", "start", "outcome"),
        },
    )
