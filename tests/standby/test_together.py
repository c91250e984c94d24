"""A gang with a rack rule, under a quota, that must preempt, across two takeovers."""

import time

import pytest
import yaml

from tests.support.installation import follows
from tests.support.waiting import eventually

pytestmark = pytest.mark.postgres

NODES = [
    {"name": rack, "count": 2, "resources": {"gpu": 4}, "labels": {"rack": rack}} for rack in "ab"
]
QUEUES = [
    {"name": "team", "guaranteed": {"gpu": 8}, "max": {"gpu": 8}},
    {"name": "other", "guaranteed": {"gpu": 4}},
    {"name": "batch"},
]


def places(server, name):
    attempts = (each for e in server.status(name)["executors"] for each in e["attempts"])
    return sorted((attempt["node"], attempt["state"]) for attempt in attempts)


def reservations(server):
    held = server.get("/v1/reservations")["reservations"]
    return sorted((each["node"], each["application"], each["start"]) for each in held)


def test_waits_reservations_and_usage_outlast_takeovers(installation, tmp_path, exclusive):
    """`other` keeps half of rack b within its guarantee, so only rack a can be cleared."""
    (tmp_path / "nodes.yaml").write_text(yaml.safe_dump({"nodes": NODES}))
    first, second = installation.pair(
        *("--backend", "fake", "--cluster", tmp_path / "nodes.yaml"),
        fake={"offers": "mesos" if exclusive else "kubernetes"},
        queues=QUEUES,
        reservations={"delay": 0},
        preemption={"delay": "1h"},
        server={"check_invariants_every": "100ms"},
    )
    first.submit("kept", gpu=4, queue="other", node_selector={"rack": "b"})
    [kept] = first.until("kept", "running")
    first.submit("low", gpu=4, count=3, queue="batch", retries=0, max_runtime="2h")
    first.until("low", *["running"] * 3)
    gang = first.submit("gang", gpu=4, count=2, min=2, queue="team", topology={"required": "rack"})
    held = eventually(lambda: len(reservations(first)) == 2 and reservations(first))
    assert [each[:2] for each in held] == [("a-0", "gang"), ("a-1", "gang")]

    first.crash()
    eventually(second.ready)
    assert reservations(second) == held
    at_least = time.time() - gang["submitted"]
    assert second.json("explain", "gang")["waiting"][0]["waited"] >= at_least - 0.01

    settings = yaml.safe_load(second.config.read_text()) | {"preemption": {"delay": 0}}
    first.write("settings.yaml", settings)
    follows(first.start(ready=False), second)
    second.submit("extra", gpu=4, queue="team")
    second.write("settings.yaml", settings)
    second.until("gang", "running", "running")
    assert second.stop() == 0
    eventually(first.ready)

    spared = ({"b-0", "b-1"} - {kept["node"]}).pop()
    assert places(first, "gang") == [("a-0", "running"), ("a-1", "running")]
    assert places(first, "low") == [("a-0", "preempted"), ("a-1", "preempted"), (spared, "running")]
    assert places(first, "kept") == [(kept["node"], "running")]
    assert places(first, "extra") == []

    first.http.delete("/v1/applications/low").raise_for_status()
    ended = first.until("low", *["killed"] * 3)
    seconds = sum(each["end"] - each["start"] for e in ended for each in e["attempts"])
    used = {row["queue"]: row["gpu_hours"] for row in first.get("/v1/usage", by="queue")["usage"]}
    assert used["batch"] == pytest.approx(4 * seconds / 3600, abs=2e-6)
