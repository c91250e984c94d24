import time

import pytest

from tests.support.waiting import eventually
from tests.support.world import app_document, group

pytestmark = pytest.mark.mesos

SLEEP = {"command": "sleep 600", "grace_period": 0}
RESERVED = (
    "r",
    "cpus:3;cpus(prod):2;mem:1024;ports:[31000-31000,31005-31005];ports(prod):[80-81]",
    "a:b",
)


def role(entry):
    return entry["reservations"][-1]["role"] if "reservations" in entry else "*"


def pieces(task, name):
    def amount(entry):
        return (
            entry["scalar"]["value"] if "scalar" in entry else entry["ranges"]["range"][0]["begin"]
        )

    return sorted(
        (role(entry), amount(entry)) for entry in task["resources"] if entry["name"] == name
    )


def test_each_executor_gets_exactly_its_gpus_of_the_right_model(mesos, framework):
    lab = mesos(
        ("a", "cpus:8;gpus:5", "gpu_model:A100"),
        ("t", "cpus:8;gpus:8", "gpu_model:T4"),
        ("c", "cpus:8", "a:b"),
    )
    server = framework(lab).start()
    server.submit("a", cpu=1, gpu=2, count=3, gpu_models=["A100"], **SLEEP)
    executors = server.until("a", "running", "running", "pending")
    assert [(e["node"], e["host"], e["gpus"]) for e in executors[:2]] == [
        ("a", "127.0.0.1", [0, 1]),
        ("a", "127.0.0.1", [2, 3]),
    ]
    assert [pieces(task, "gpus") for task in lab.tasks()] == [[("*", 2)]] * 2
    assert "no GPU shares" in server.post("b", gpu=0.5, **SLEEP).json()["message"]
    assert "needs a command" in server.post("b", cpu=1).json()["message"]


def test_a_task_draws_on_reserved_entries_first_and_each_piece_keeps_its_role(mesos, framework):
    lab = mesos(RESERVED)
    server = framework(lab, mesos={"roles": ["prod"]}).start()
    server.submit(
        "a", cpu=4, memory="100M", ports={"web": 81, "x": 0, "y": 0, "fixed": 31005}, **SLEEP
    )
    [executor] = server.until("a", "running")
    assert executor["ports"] == {"web": 81, "x": 80, "y": 31000, "fixed": 31005}
    [task] = lab.tasks()
    assert (pieces(task, "cpus"), pieces(task, "mem")) == ([("*", 2), ("prod", 2)], [("*", 96)])
    ports = [entry for entry in task["resources"] if entry["name"] == "ports"]
    ends = {
        (role(e), port) for e in ports for span in e["ranges"]["range"] for port in span.values()
    }
    assert ends == {("*", 31000), ("*", 31005), ("prod", 80), ("prod", 81)}


def test_a_framework_in_two_roles_uses_both_and_never_in_one_accept(mesos, framework):
    lab = mesos(("r", "cpus:1;cpus(prod):2;cpus(dev):2;cpus(other):8;mem:1024", "a:b"))
    server = framework(lab, mesos={"roles": ["dev", "prod"]}).start()
    assert server.get("/v1/nodes")["nodes"][0]["resources"]["cpu"] == 3000
    server.submit("a", cpu=1, count=6, **SLEEP)
    server.until("a", *["running"] * 5, "pending")
    assert sorted(pieces(task, "cpus")[0][0] for task in lab.tasks()) == [
        "*",
        "dev",
        "dev",
        "prod",
        "prod",
    ]
    assert lab.metric("tasks_dropped") == 0


def test_fractions_add_up_and_a_task_may_take_an_agents_last_cpu(mesos, framework):
    server = framework(
        mesos(("a", "cpus:4.1;mem:64", "a:b"), ("b", "cpus:1;mem:64", "a:b"))
    ).start()
    server.submit("first", cpu=1.1, **SLEEP)
    server.until("first", "running")
    server.submit("rest", group("x", cpu=3, **SLEEP), group("y", cpu=1, memory="64Mi", **SLEEP))
    assert [executor["node"] for executor in server.until("rest", "running", "running")] == [
        "a",
        "b",
    ]


def test_attributes_of_every_type_feed_constraints_and_selectors(mesos, framework):
    lab = mesos(
        ("a", "cpus:4", "rack:r1;cores:8;slots:[1-5]"),
        ("b", "cpus:8", "rack:r2;cores:32;slots:[10-20]"),
    )
    server = framework(lab).start()
    rules = [
        {"constraints": "cores:16"},
        {"constraints": "slots:15;rack:r2,r3"},
        {"node_selector": {"cores": 32}},
    ]
    server.submit("a", *(group(f"g{n}", cpu=1, **rule, **SLEEP) for n, rule in enumerate(rules)))
    assert {executor["node"] for executor in server.until("a", *["running"] * 3)} == {"b"}


def test_commands_run_with_their_environment_and_their_logs_come_back(mesos, framework):
    server = framework(mesos(("a", "cpus:4", "a:b"))).start()
    shell = group(
        "shell",
        cpu=1,
        retries=0,
        env={"A": "x y"},
        command='sleep 1; echo "$A $OFFERKIT_GROUP"; echo oops >&2; exit 3',
    )
    job = app_document("a", group("argv", cpu=1, command=["echo", "$A; *"]), shell)
    status = server.json("submit", server.write("w.yaml", job), "--wait", status=1)
    assert [executor["attempts"][0]["exit_code"] for executor in status["executors"]] == [0, 3]
    assert server.run("logs", "a").stdout.startswith("$A; *\n")
    lines = server.run("logs", "a", "shell/0", "-f").stdout.splitlines()
    assert {"x y shell", "oops"} <= set(lines)


def test_a_kill_gives_the_grace_period(mesos, framework):
    server = framework(mesos(("a", "cpus:4", "a:b"))).start()
    script = "trap 'sleep 4; echo saved; exit 0' TERM; echo up; while true; do sleep 0.1; done"
    server.submit("a", cpu=1, command=script, grace_period=20)
    server.until("a", "running")
    eventually(lambda: "up" in server.run("logs", "a").stdout)
    server.run("kill", "a")
    assert "saved" in server.run("logs", "a", "-f").stdout
    server.until("a", "killed")


def test_a_container_block_that_the_master_cannot_read_fails_only_its_application(mesos, framework):
    server = framework(mesos(("a", "cpus:4", "a:b"))).start()
    server.submit(
        "bad",
        cpu=1,
        retries=0,
        env={"KEY": "hunter2"},
        mesos={"container": {"volumes": [{}]}},
        **SLEEP,
    )
    server.submit("good", cpu=1, retries=0, **SLEEP)
    [bad] = server.until("bad", "failed")
    assert "container_path" in bad["attempts"][0]["reason"]
    assert "hunter2" not in bad["attempts"][0]["reason"] + server.log
    server.until("good", "running")


def test_a_large_ask_starts_through_a_reservation_under_a_stream_of_small_ones(mesos, framework):
    """The master also takes each gathered offer back after a second."""
    lab = mesos(("a", "cpus:4", "a:b"), offer_timeout="1secs")
    server = framework(lab, reservations={"delay": "500ms"}).start()
    server.submit(
        "stream",
        cpu=1,
        count=500,
        command="sleep 2.$((OFFERKIT_INDEX * 3 % 10)); sleep $((OFFERKIT_INDEX % 3))",
    )
    eventually(lambda: "finished" in server.states("stream"))
    server.submit("big", cpu=4, retries=0, command="true")
    eventually(lambda: server.get("/v1/nodes")["nodes"][0]["reserved_for"] == "big")
    server.until("big", "finished")
    assert server.states("stream").count("pending") > 450


def test_offers_that_time_out_cost_nothing(mesos, framework):
    lab = mesos(("a", "cpus:4", "a:b"), offer_timeout="300ms")
    server = framework(lab, reservations={"delay": 0}).start()
    server.submit("blocker", cpu=1, **SLEEP)
    server.submit("big", cpu=4, retries=0, **SLEEP)
    counters = lambda: lab.http.get("/metrics/snapshot").json().items()  # noqa: E731
    eventually(
        lambda: any(key.endswith("offers/rescinded") and value >= 3 for key, value in counters())
    )
    server.run("kill", "blocker")
    server.until("big", "running")
    assert server.get("/v1/nodes")["nodes"][0]["set_aside_until"] is None


def test_a_second_framework_gets_its_offers_while_offerkit_is_idle_or_stuck(mesos, framework):
    lab = mesos(("a", "cpus:4", "a:b"))
    ours = framework(lab, offers={"max_hold": "2s"}, reservations={"delay": 0}).start()
    theirs = framework(lab, mesos={"name": "other"}).start()
    theirs.submit("while-idle", cpu=1, **SLEEP)
    theirs.until("while-idle", "running")
    declines = lab.metric("messages_decline_offers")
    time.sleep(1)
    assert lab.metric("messages_decline_offers") <= declines + 1

    ours.submit("never", cpu=64, **SLEEP)
    ours.submit("stuck", cpu=4, **SLEEP)
    eventually(
        lambda: any(
            entry.get("offers")
            for entry in lab.frameworks()
            if entry["framework_info"]["name"] == "offerkit"
        )
    )
    theirs.submit("while-stuck", cpu=1, **SLEEP)
    theirs.until("while-stuck", "running")
    assert "held-too-long" in ours.run("declines").stdout


def test_work_that_follows_a_long_refusal_at_once_still_starts(mesos, framework):
    server = framework(mesos(("a", "cpus:4", "a:b")), offers={"revive_interval": "10ms"}).start()
    for n in range(8):
        server.submit(f"a{n}", cpu=1, command="true")
        server.until(f"a{n}", "finished")


def test_a_failing_agent_is_set_aside_for_a_time_that_shows(mesos, framework):
    lab = mesos(("a", "cpus:1", "a:b"), ("b", "cpus:2", "a:b"))
    server = framework(
        lab, failures={"set_aside_after": 1, "set_aside_for": "4s", "backoff": "10ms"}
    ).start()
    server.submit("a", cpu=1, retries=1, command="exit 1")
    [executor] = server.until("a", "failed")
    assert len({attempt["node"] for attempt in executor["attempts"]}) == 2
    assert any(node["set_aside_until"] for node in server.get("/v1/nodes")["nodes"])
    server.submit("b", cpu=1, count=3, **SLEEP)
    server.until("b", *["running"] * 3)


def test_a_maintenance_window_drains_its_agent(mesos, framework):
    lab = mesos(("a", "cpus:1", "a:b"), ("b", "cpus:2", "a:b"))
    server = framework(lab, mesos={"agents_every": "1s"}).start()
    server.submit("a", cpu=1, retries=0, constraints="a:", **SLEEP)
    first = server.until("a", "running")[0]["node"]
    window = {
        "machine_ids": [{"hostname": first, "ip": "127.0.0.1"}],
        "unavailability": {"start": {"nanoseconds": time.time_ns()}},
    }
    lab.call("UPDATE_MAINTENANCE_SCHEDULE", schedule={"windows": [window]})
    eventually(lambda: len(server.status("a")["executors"][0]["attempts"]) == 2)
    [executor] = server.until("a", "running")
    assert (executor["attempts"][0]["state"], executor["attempts"][0]["reason"]) == (
        "preempted",
        "drained",
    )
    assert executor["node"] != first
    assert "ACCEPT_INVERSE_OFFERS" in lab.log()
    shown = server.run("nodes").stdout
    assert "in maintenance" in shown and "cordoned" not in shown
    server.submit("wide", cpu=1, count=2, **SLEEP)
    assert "1 closed for maintenance" in server.run("explain", "wide").stdout
    server.run("kill", "wide")
    window["unavailability"]["start"]["nanoseconds"] += 3 * 3600 * 10**9
    lab.call("UPDATE_MAINTENANCE_SCHEDULE", schedule={"windows": [window]})
    eventually(lambda: "maintenance in 3h" in server.run("nodes").stdout)

    lab.call("UPDATE_MAINTENANCE_SCHEDULE", schedule={"windows": []})
    server.submit("b", cpu=1, count=2, **SLEEP)
    server.until("b", "running", "running")
