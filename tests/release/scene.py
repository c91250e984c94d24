"""A cluster that holds one of everything that is stored or shown.

`python -m tests.release.scene NAME` writes it to `tests/formats/`, as a release's samples.
"""

import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from offerkit.model.applications import Group
from offerkit.model.events import (
    BudgetChanged,
    Connected,
    ExecutorChanged,
    NodeChanged,
    OccupantChanged,
    VolumeChanged,
    WorkloadSeen,
    WorkloadWithdrawn,
)
from offerkit.model.neighbours import HostPort, Identity, Presence, Selector
from offerkit.model.nodes import Node, Offer
from offerkit.model.outside import Workload
from offerkit.model.runs import ExecutorState
from offerkit.model.selectors import Requirement, Taint
from offerkit.model.shapes import Rules, Shape
from tests.release.puppet import Puppet
from tests.support.commands import ROOT
from tests.support.server import Server
from tests.support.waiting import eventually

EVERY_KEY = yaml.safe_load((Path(__file__).parent / "every_key.yaml").read_text("utf-8"))
SETTINGS = {
    "queues": [
        {"name": "default"},
        {
            "name": "research",
            "guaranteed": {"gpu": 2},
            "max": {"gpu": 4},
            "max_per_gpu_model": {"MI300": 2},
            "max_applications": 5,
        },
    ],
    "reservations": {"delay": 0, "max_fraction": 1},
    "preemption": {"delay": 0},
    "server": {"allowed_mounts": ["/data"], "check_invariants_every": "100ms"},
}


def _node(name, use, **labels):
    resources = {"cpu": 16_000, "memory": 64 << 30, "gpu": 8000}
    labels |= {"use": use}
    return Node(name, resources, ((31000, 32000),), gpu_model="A100", labels=labels)


def _amd_node(rack):
    resources = {"cpu": 16_000, "memory": 64 << 30, "gpu": 2000, "fpga": 1}
    labels = {"zone": "a", "rack": rack, "ssd": "yes", "offerkit/partition": "amd"}
    taints = (Taint("gpu", "amd", "NoExecute"),)
    ports = ((31000, 32000),)
    return Node(f"amd-{rack}", resources, ports, "amd.com", "MI300", labels, taints, host=rack)


# Each story has its own nodes, so that none depends on how nodes are scored.
NODES = [
    *map(_amd_node, ("r1", "r2")),
    *(_node(f"gang-{number}", "gang") for number in range(2)),
    *(_node(use, use) for use in ("contested", "misc", "pods", "cordoned")),
]


def on(use, **fields):
    return {"node_selector": {"use": use}, **fields}


def _pod(name, application, gpus=1, **fields):
    rules = Rules(node_terms=(((Requirement("use", "In", ("pods",)),),),))
    group = Group("pod", Shape((("gpu", 1000 * gpus),), rules=rules), retries=0)
    identity = Identity("team", (("app", application),), (("tier", "gold"),))
    return Workload(f"uid-{name}", f"team/{name}", application, group, identity, **fields)


PODS = {
    "live": _pod("live", "pods"),
    "ended": _pod("ended", "pods"),
    "huge": _pod("huge", "pods", gpus=9),
    "lonely": _pod("lonely", "pod-gang", gang="pair", gang_min=2),
    "gone": _pod("gone", "old-pods"),
}
PARTNER = _pod("partner", "pod-gang", gang="pair", gang_min=2)


def connect(puppet, *pods):
    selector = Selector((Requirement("app", "In", ("pods",)),), ("team",))
    puppet.emit(
        *map(NodeChanged, NODES),
        *(Offer(node.name, node.name, node.resources, node.ports) for node in NODES),
        OccupantChanged("agent", "misc", Presence(Identity("system"), (), (HostPort(9100),))),
        VolumeChanged("team/data", (((Requirement("use", "In", ("pods",)),),),)),
        BudgetChanged("team/budget", selector, 1),
        Connected(frozenset(PODS[name].id for name in pods)),
    )


def attempt_of(server, name, index=0, number=0):
    return f"{server.status(name)['id']}.w.{index}.{number}"


def _past(puppet):
    server = puppet.server
    server.submit("done", **on("misc", cpu=1))
    server.until("done", "running")
    puppet.emit(ExecutorChanged(attempt_of(server, "done"), ExecutorState.FINISHED, 0))
    server.submit("failed", **on("misc", cpu=1, retries=0))
    server.until("failed", "running")
    puppet.emit(ExecutorChanged(attempt_of(server, "failed"), ExecutorState.FAILED, 3, "crashed"))
    server.submit("lost", **on("misc", cpu=1))
    server.until("lost", "running")
    lost = attempt_of(server, "lost")
    puppet.emit(ExecutorChanged(lost, ExecutorState.LOST, reason="unreachable", may_return=True))
    eventually(lambda: attempt_of(server, "lost", number=1) in puppet.sent("launch"))
    server.until("lost", "running")


def _pods(puppet):
    puppet.emit(*map(WorkloadSeen, PODS.values()))
    for name in ("live", "ended", "gone"):
        pod = PODS[name]
        [attempt] = eventually(lambda pod=pod: [a for a in puppet.sent("launch") if pod.id in a])
        puppet.emit(WorkloadSeen(pod, attempt, "pods"))
        if name != "live":
            end = ExecutorChanged(attempt, ExecutorState.FINISHED, 0)
            puppet.emit(WorkloadWithdrawn(pod.id), end)
    puppet.server.until("pods", "running", "finished", "pending")
    puppet.server.until("old-pods", "finished")


def _contests(puppet):
    server = puppet.server
    server.submit("holder", **on("gang", gpu=5, count=2, max_runtime="1h", ports={"ui": 0}))
    server.until("holder", "running", "running")
    server.submit("gang", **on("gang", gpu=8, count=2, min=2))
    eventually(lambda: len(server.get("/v1/reservations")["reservations"]) == 2)
    server.submit("victim", **on("contested", gpu=6))
    server.until("victim", "running")
    server.submit("urgent", priority=10, **on("contested", gpu=8))
    eventually(lambda: attempt_of(server, "victim") in puppet.sent("kill"))


def play(servers):
    """Returns the puppet of a server that has come to rest in the scene."""
    puppet = Puppet(servers, **SETTINGS)
    connect(puppet)
    server = puppet.server.start()
    server.http.post("/v1/nodes/cordoned/drain").raise_for_status()
    server.http.post("/v1/applications", json=EVERY_KEY).raise_for_status()
    server.until("every-key", "running", "running", "running")
    _past(puppet)
    _pods(puppet)
    _contests(puppet)
    return puppet


def write_samples(name):
    formats = ROOT / "tests/formats"
    with TemporaryDirectory() as folder:
        server = play(partial(Server, folder)).server
        try:
            (formats / f"snapshot-{name}").mkdir()
            for file, text in server.get("/v1/snapshot")["files"].items():
                (formats / f"snapshot-{name}" / file).write_text(text, "utf-8")
        finally:
            server.stop()
        with closing(sqlite3.connect(server.state / "state.db")) as database:
            [version] = database.execute("PRAGMA user_version").fetchone()
            lines = [*database.iterdump(), f"PRAGMA user_version = {version};\n"]
        (formats / f"state-{name}.sql").write_text("\n".join(lines), "utf-8")


if __name__ == "__main__":
    write_samples(sys.argv[1])
