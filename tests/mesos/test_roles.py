"""Queues that name their role, judged by the master's own records."""

import pytest

from tests.support.waiting import eventually
from tests.support.world import group

pytestmark = pytest.mark.mesos

SLEEP = {"command": "sleep 600", "grace_period": 0}
SETTINGS = {
    "mesos": {"roles": ["*", "dev", "prod"]},
    "offers": {"revive_interval": "100ms", "short_refusal": "500ms"},
    "preemption": {"delay": 0},
}
QUEUES = [
    {"name": "default"},
    {"name": "dev", "mesos_role": "dev"},
    {"name": "prod", "mesos_role": "prod", "queues": [{"name": "web"}]},
]


def charged(lab):
    """The application and role of each running task."""
    return sorted(
        (task["name"].partition("/")[0], task["resources"][0]["allocation_info"]["role"])
        for task in lab.tasks()
    )


def test_gangs_and_preemption_stay_in_their_roles_and_their_reservations(mesos, framework):
    lab = mesos(
        *(
            (name, "cpus:1;cpus(dev):2;cpus(prod):2;gpus(dev):1;gpus(prod):1", "a:b")
            for name in "ab"
        )
    )
    server = framework(lab, queues=QUEUES, **SETTINGS).start()
    gang = {"cpu": 2, "gpu": 1, "count": 2, "min": 2, **SLEEP}
    server.submit("low", queue="prod.web", **gang)
    server.submit("theirs", queue="dev", **gang)
    server.submit("plain", cpu=1, **SLEEP)
    others = [("plain", "*"), *[("theirs", "dev")] * 2]
    eventually(lambda: charged(lab) == [*[("low", "prod")] * 2, *others])

    server.submit("high", queue="prod.web", priority=1, **gang)
    eventually(lambda: charged(lab) == [*[("high", "prod")] * 2, *others])
    assert lab.metric("tasks_killed") == 2


def test_a_member_that_takes_any_port_leaves_anothers_on_a_divided_agent(mesos, framework):
    lab = mesos(("a", "cpus:4;cpus(prod):1;ports:[31000-32000]", "a:b"))
    server = framework(lab, queues=QUEUES, **SETTINGS).start()
    worker = group("worker", min=1, cpu=2, ports={"p": 0}, **SLEEP)
    server.submit("gang", worker, group("head", min=1, cpu=1, ports={"p": 31000}, **SLEEP))
    ports = {e["group"]: e["ports"]["p"] for e in server.until("gang", "running", "running")}
    assert ports == {"worker": 31001, "head": 31000}


def test_a_roles_quota_holds_until_a_reload_and_a_restart_keeps_roles_apart(mesos, framework):
    lab = mesos(("a", "cpus:8", "a:b"))
    lab.call("UPDATE_QUOTA", quota_configs=[{"role": "dev", "limits": {"cpus": {"value": 1}}}])
    stray = {"name": "stray", "mesos_role": "other"}
    server = framework(lab, queues=[*QUEUES, stray], **SETTINGS).start()
    assert (
        "'other' of queue stray is not in mesos.roles"
        in server.post("s", queue="stray", cpu=1, **SLEEP).text
    )
    server.submit("a", queue="dev", cpu=1, count=2, **SLEEP)
    server.until("a", "running", "pending")

    server.crash()
    server.start().submit("plain", cpu=1, **SLEEP)
    server.until("plain", "running")
    assert charged(lab) == [("a", "dev"), ("plain", "*")]
    assert "it needs an offer of the role dev" in server.run("explain", "a").stdout

    moved = {"name": "dev", "mesos_role": "prod", "mesos_user": "nobody"}
    server.write("settings.yaml", SETTINGS | {"queues": [{"name": "default"}, moved]})
    server.until("a", "running", "running")
    assert charged(lab) == [("a", "dev"), ("a", "prod"), ("plain", "*")]
    assert [task["user"] for task in lab.tasks() if task["name"] == "a/w/1"] == ["nobody"]
