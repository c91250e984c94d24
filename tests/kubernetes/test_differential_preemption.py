"""offerkit and the real kube-scheduler must agree on whether each pod preempts.

kube-scheduler takes all lower priorities off one node, and looks whether the pod then passes
there. So it misses two chances that offerkit may take: victims on another node, and a node where
the pod's affinity needs a lower priority to stay. It confirms these, as it does every other
eviction, by passing the pod once the victims are really gone.
"""

import json
from collections import Counter
from itertools import count

import pytest

from offerkit.core.scheduler import Core
from offerkit.model.commands import Accept, Kill
from offerkit.model.events import ExecutorChanged, WorkloadSeen
from offerkit.model.runs import ExecutorState
from offerkit.model.settings import PreemptionSettings, Settings
from offerkit_kubernetes.attempts import BOUND_AS
from tests.kubernetes.dice import NODES, REQUIRED, Dice
from tests.kubernetes.kube_scheduler import await_verdicts, kube_scheduler
from tests.kubernetes.report import report
from tests.labs.kubernetes.lab import container, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

RANKS = {"rank-1": 10, "rank-2": 20, "rank-3": 30, "rank-4": 40, "meek": 40}
SETTINGS = Settings(preemption=PreemptionSettings(delay=1))


@pytest.fixture
def ranks(kube):
    for name, value in RANKS.items():
        policy = "Never" if name == "meek" else "PreemptLowerPriority"
        body = {"metadata": {"name": name}, "value": value, "preemptionPolicy": policy}
        kube.create("priorityclasses", body)
    yield
    for name in RANKS:
        kube.delete("priorityclasses", name)


def fill(dice, node):
    """Yields pods that take most of the node."""
    name, capacity = node["metadata"]["name"], node["status"]["capacity"]
    cpus, gpus = int(capacity["cpu"]) - dice.choice([0, 0, 0, 1]), int(capacity["nvidia.com/gpu"])
    port_taken = False
    for number in range(int(capacity["pods"])):
        cpu, gpu = min(dice.choice([1, 2, 3, 4]), cpus), min(dice.choice([0, 1]), gpus)
        if not cpu:
            return
        cpus, gpus = cpus - cpu, gpus - gpu
        ports = dice.some(0.15, ports=dice.of([{"containerPort": 80, "hostPort": 80}]))
        # No kubelet runs two on one port, and kube-scheduler would free it with either.
        ports, port_taken = {} if port_taken else ports, port_taken or bool(ports)
        yield pod(
            f"{name}-{number}",
            labels=dice.some(0.6, app=dice.of(*"pqrs"), tier=dice.of("1", "2")),
            containers=[container(cpu, limits={"nvidia.com/gpu": str(gpu)}, **ports)],
            affinity=dice.some(0.06, podAntiAffinity=lambda: {REQUIRED: [dice.pod_term()]}),
            nodeName=name,
            priorityClassName=dice.choice(["rank-1", "rank-2", "rank-3", "rank-4"]),
        )


def place(kube, pods):
    """Creates pods on their nodes as if offerkit had bound them, and returns them by attempt."""
    placed = {}
    for body, made in zip(pods, kube.create("pods", *pods), strict=True):
        name, attempt = made["metadata"]["name"], f"{made['metadata']['uid']}.0.0"
        kube.patch("pods", name, {"metadata": {"annotations": {BOUND_AS: attempt}}})
        placed[attempt] = body
    return placed


def offerkit_decides(events, capabilities, name):
    """The node that a core takes for this pod, if no other waits, and the attempts it evicts."""

    def is_another(event):
        waits = isinstance(event, WorkloadSeen) and not event.attempt
        return waits and event.workload.name != f"default/{name}"

    core = Core(SETTINGS, capabilities)
    seen = [event for event in events if not is_another(event)]
    bound = [event.attempt for event in seen if isinstance(event, WorkloadSeen) and event.attempt]
    running = [ExecutorChanged(attempt, ExecutorState.RUNNING) for attempt in bound]
    commands = core.step([*seen, *running], 0).commands
    if accepted := [command.node for command in commands if isinstance(command, Accept)]:
        return accepted[0], []
    for now in range(1, 20):
        if kills := [c for c in core.step([], now).commands if isinstance(c, Kill)]:
            [promise] = core.view.state(now).promises
            return promise.nodes[0], [kill.attempt for kill in kills]
    return None, []


def feasible_without(kube, answers, waiting, victims, names):
    """Yields the nodes that kube-scheduler finds for new copies of the pod, the victims gone."""
    for victim in victims:
        kube.delete("pods", victim["metadata"]["name"])
    # Its cache may learn of the deletions only after the first copy.
    for name in (next(names) for _ in range(3)):
        kube.create("pods", waiting | {"metadata": waiting["metadata"] | {"name": name}})
        eventually(lambda name=name: name in answers.feasible or kube.condition(name))
        kube.delete("pods", name)
        yield answers.feasible[name]


def kind_of_eviction(waiting, node, victims, candidates):
    if any(victim["spec"]["nodeName"] != node for victim in victims):
        return "both" if candidates else "only on another node"
    if node not in candidates:
        assert "podAffinity" in waiting["spec"]["affinity"], json.dumps(waiting)
    return "both" if candidates else "only by sparing a neighbour"


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_both_schedulers_preempt_for_the_same_pods(kube, ranks, seed):
    dice = Dice(seed)
    nodes = list(map(dice.node, NODES[:8]))
    kube.create("nodes", *nodes)
    placed = place(kube, [each for node in nodes for each in fill(dice, node)])
    pods = {
        f"p{n}": dice.pod(f"p{n}", 0.3, priorityClassName=dice.choice([*RANKS, "rank-3", "rank-4"]))
        for n in range(200)
    }
    kube.create("pods", *pods.values())
    events, capabilities = report(kube)
    ours = {name: offerkit_decides(events, capabilities, name) for name in pods}

    kinds, missed, names = Counter(), [], (f"copy-{n}" for n in count())
    with kube_scheduler(kube.lab) as theirs:
        await_verdicts(kube)
        kube.delete("pods", fieldSelector="spec.nodeName=")
        eventually(lambda: all(kube.placements().values()))
        for name, (node, attempts) in ours.items():
            waiting, victims = pods[name], [placed[attempt] for attempt in attempts]
            if not ({node} | theirs.feasible[name]) <= {None, *NODES}:
                continue  # The real node changes as the test runs.
            if theirs.feasible[name]:
                assert (node in theirs.feasible[name], victims) == (True, []), json.dumps(waiting)
                kinds["fits"] += 1
            elif victims:
                rank = waiting["spec"]["priorityClassName"]
                assert rank != "meek"
                assert all(RANKS[v["spec"]["priorityClassName"]] < RANKS[rank] for v in victims)
                found = feasible_without(kube, theirs, waiting, victims, names)
                assert any(node in each for each in found), (node, attempts, json.dumps(waiting))
                kube.create("pods", *victims)
                kinds[kind_of_eviction(waiting, node, victims, theirs.candidates[name])] += 1
            else:
                assert node is None, json.dumps(waiting)
                missed += [name] * bool(theirs.candidates[name])
                kinds["only kube-scheduler" if theirs.candidates[name] else "neither"] += 1

    print(dict(kinds))
    assert not missed, (missed, theirs.candidates[missed[0]], json.dumps(pods[missed[0]]))
    assert min(kinds["both"], kinds["neither"]) >= 25, kinds
