"""The data of the dashboard, against what is done to a real Mesos cluster."""

import os
import signal
import time

import pytest

from offerkit.model.durations import parse_duration
from tests.support.dashboard import gpus, notices, page, printed, tiles
from tests.support.waiting import eventually

pytestmark = pytest.mark.mesos

# With so little memory, an agent is not offered once its CPUs are taken.
AGENTS = [(name, "cpus:4;mem:16;gpus:4", f"name:{name}") for name in "abc"]
SLEEP = {"command": "sleep 600", "grace_period": 0, "retries": 0, "cpu": 1}
QUICK = {
    "offers": {"revive_interval": "100ms", "short_refusal": "300ms"},
    "mesos": {"agents_every": "200ms"},
}
ALL = [1000] * 4


def on(name, **fields):
    return SLEEP | {"node_selector": {"name": name}} | fields


def totals(server):
    overview = server.get("/v1/overview")
    return len(overview["nodes"]), overview["running"], overview["waiting"]


def schedule(lab, **starts):
    """Windows of two hours, which start in so many seconds."""
    windows = [
        {
            "machine_ids": [{"hostname": name, "ip": "127.0.0.1"}],
            "unavailability": {
                "start": {"nanoseconds": time.time_ns() + start * 10**9},
                "duration": {"nanoseconds": 7200 * 10**9},
            },
        }
        for name, start in starts.items()
    ]
    lab.call("UPDATE_MAINTENANCE_SCHEDULE", schedule={"windows": windows})


def test_a_log_maintenance_a_lost_agent_and_a_lost_master(mesos, framework):
    lab = mesos(*AGENTS, agent_ping_timeout="1secs", max_agent_ping_timeouts=2)
    server = framework(lab, failures={"lost_after": "2s", "backoff": "10ms"}, **QUICK).start()
    command = r"printf '\033[31mred\033[0m\n1%%\r100%%\n'; echo oops >&2; sleep 600"
    run = server.submit("gang", **SLEEP | {"command": command}, gpu=4, count=2, min=2)
    first, second = (each["node"] for each in server.until("gang", "running", "running"))
    [spare] = {"a", "b", "c"} - {first, second}
    assert (notices(server), totals(server)) == ({}, (3, 2, 0))
    which = {"run": run["id"], "group": "w", "index": 1, "attempt": 0}
    eventually(lambda: "oops\n" in server.get("/v1/overview/log", **which)["text"])
    assert server.get("/v1/overview/log", **which)["text"].startswith("red\n100%\n")

    schedule(lab, **{first: 3 * 3600, spare: -60})
    eventually(lambda: sum("maintenance" in tile.states for tile in tiles(server).values()) == 2)
    states = {name: tile.states for name, tile in tiles(server).items()}
    assert states == {first: ["maintenance"], second: [], spare: ["closed", "maintenance"]}
    coming, begun = page(server, "node", first), page(server, "node", spare)
    assert (coming["open"], coming["state"][:15]) == (True, "maintenance in ")
    assert parse_duration(coming["state"][15:]) == pytest.approx(3 * 3600, abs=120)
    assert coming["reasons"][0]["text"].endswith("The node is still open.")
    assert [each["state"] for each in coming["work"]] == ["running"]
    assert (begun["open"], begun["state"]) == (False, "in maintenance")
    assert begun["reasons"][0]["text"].startswith("Its window has begun, and ends in 1h5")
    nodes = printed(server, "nodes")
    assert nodes[first].startswith("maintenance in ") and nodes[spare].startswith("in maintenance")

    lab.run("stop", first)
    eventually(lambda: "unreachable" in tiles(server)[first].states)
    lost, gang = page(server, "node", first), page(server, "application", "gang")
    assert (lost["open"], tiles(server)[first].ours) == (False, ALL)
    assert [each["kind"] for each in lost["reasons"]] == ["unreachable", "maintenance"]
    assert lost["reasons"][1]["text"].endswith("The node is closed.")
    assert [(each["executor"], each["state"]) for each in lost["work"]] == [("w/0", "unreachable")]
    assert [e["attempts"][0]["state"] for e in gang["executors"]] == ["unreachable", "running"]
    [row] = server.get("/v1/overview/applications")["applications"]
    assert (row["counts"], row["unreachable"]) == ("2 running (1 unreachable)", True)
    assert printed(server, "nodes")[first].startswith("unreachable")
    unread = server.http.get("/v1/overview/log", params=which | {"index": 0})
    assert unread.is_error and unread.json()["message"]

    schedule(lab)
    eventually(lambda: all(len(e["attempts"]) == 2 for e in server.status("gang")["executors"]))
    server.until("gang", "running", "running")
    gang = page(server, "application", "gang")
    assert (gang["counts"], gang["unhealthy"]) == ("2 running", False)
    assert {each["attempts"][0]["node"] for each in gang["executors"]} == {second, spare}
    assert gang["executors"][0]["attempts"][1]["state"] == "lost"
    assert not page(server, "node", first).get("work")
    assert [tiles(server)[name][1:3] for name in (second, spare)] == [([], ALL)] * 2

    lab.run("stop", "master")
    assert "closed the connection" in eventually(lambda: notices(server))["disconnected"]
    assert (server.get("/v1/overview")["ready"], totals(server)[1:]) == (False, (2, 0))
    # Agents that are too late for the new master come back with tasks that were given up.
    lab.run("stop", second, spare)
    lab.run("start", "master")
    eventually(lambda: not notices(server), 60)
    server.until("gang", "pending", "pending")
    lab.run("start", second, spare)
    server.until("gang", "running", "running")
    assert [(tiles(server)[n].ours, gpus(server, n)) for n in (second, spare)] == [
        (ALL, ("4", "0", "0"))
    ] * 2


def test_a_rivals_gpus_are_shown_as_of_the_last_offer(mesos, framework):
    lab = mesos(*AGENTS[:2])
    rival = framework(lab, **QUICK | {"mesos": {"name": "rival"}}).start()
    rival.submit("theirs", **on("a", gpu=3))
    rival.submit("cpus", **on("a", cpu=3))
    rival.until("theirs", "running")
    rival.until("cpus", "running")
    server = framework(lab, **QUICK).start()
    assert (gpus(server, "a"), tiles(server)["a"].offered_at) == (("0", None, None), 0)

    rival.http.delete("/v1/applications/cpus").raise_for_status()
    server.submit("ours", **on("a", gpu=1))
    server.submit("brief", **on("b", gpu=1, count=6, command="true"))

    def has_ended():
        assert gpus(server, "b")[1] in (None, "0") and not tiles(server)["b"].others
        return server.status("brief")["state"] == "finished"

    eventually(has_ended)
    server.until("ours", "running")
    assert (gpus(server, "a"), gpus(server, "b")) == (("1", "3", "0"), ("0", "0", "4"))
    tile = tiles(server)["a"]
    assert (tile.ours, tile.others) == ([1000, 0, 0, 0], [0, 1000, 1000, 1000])
    assert " 1/4 3 0 " in printed(server, "nodes")["a"]

    # An agent that is taken whole is offered no more, so only the age can warn of that.
    rival.submit("late", **on("b", cpu=4, gpu=4))
    rival.until("late", "running")
    [taken] = [attempt["start"] for attempt in rival.status("late")["executors"][0]["attempts"]]
    node = page(server, "node", "b")
    assert 0 < tiles(server)["b"].offered_at <= taken
    assert parse_duration(node["offered"]) >= node["server"]["now"] - taken - 0.1

    rival.http.delete("/v1/applications/theirs").raise_for_status()
    rival.until("theirs", "killed")
    server.submit("more", **on("a", gpu=1))
    server.until("more", "running")
    assert (gpus(server, "a"), tiles(server)["a"].others) == (("2", "0", "2"), [])

    # The end of a task is no offer, and says nothing about the rest of its agent.
    server.submit("cpus", **on("a", cpu=2))
    server.until("cpus", "running")
    server.crash()
    server.start().http.delete("/v1/applications/more").raise_for_status()
    server.until("more", "killed")
    assert (gpus(server, "a"), tiles(server)["a"].others) == (("1", None, None), [])


@pytest.mark.soak
def test_a_frozen_master_is_silent_and_then_disconnected(mesos, framework):
    lab = mesos(AGENTS[0])
    server = framework(lab, mesos={"silence_timeout": "20s", "agents_every": "1s"}).start()
    server.submit("a", **on("a", gpu=4))
    server.until("a", "running")
    os.kill(master := lab.pid("master"), signal.SIGSTOP)
    try:
        assert list(eventually(lambda: notices(server))) == ["cluster silent"]
        assert "was silent for 20 s" in eventually(lambda: notices(server).get("disconnected"), 40)
        assert (tiles(server)["a"].ours, totals(server)) == (ALL, (1, 1, 0))
    finally:
        os.kill(master, signal.SIGCONT)
    eventually(lambda: not notices(server))
    eventually(lambda: page(server, "application", "a")["counts"] == "1 running")
