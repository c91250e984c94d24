"""offerkit and the real kube-scheduler must agree on whether each pod may go on each node."""

import json

import pytest

from offerkit.core.scheduler import Core
from offerkit.model.settings import Settings
from tests.kubernetes.dice import NAMESPACES, NODES, Dice
from tests.kubernetes.kube_scheduler import await_verdicts, kube_scheduler
from tests.kubernetes.report import report

pytestmark = pytest.mark.kubernetes


def offerkit_answers(kube):
    events, capabilities = report(kube)
    core = Core(Settings(), capabilities, paused=True)
    core.step(events, 0)
    inside = core._engine.wiring
    table, filters, planner = inside.cluster.table.columns, inside.filters, inside.free
    return {
        ask.workload.name.split("/")[1]: {
            table.rows[row].name
            for row in planner.fitting(ask, filters.passing(ask), planner.view(ask)).nonzero()[0]
        }
        for ask in inside.pending.asks()
    }


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_both_schedulers_allow_the_same_nodes(kube, seed):
    dice = Dice(seed)
    kube.create("nodes", *map(dice.node, NODES))
    # The real node would change as the test runs.
    elsewhere = {item["metadata"]["name"] for item in kube.list("nodes")} - set(NODES)
    for n in range(24):
        namespace = dice.choice(NAMESPACES)
        placed = dice.pod(f"placed-{n}", 0.1, scheduler="x", nodeName=dice.choice(NODES))
        kube.create("pods", placed, namespace=namespace)
        if n % 6 == 0:
            kube.call("DELETE", "pods", f"placed-{n}", namespace=namespace, gracePeriodSeconds=600)
    pods = {f"p{n}": dice.pod(f"p{n}", 0.25) for n in range(300)}
    for namespace, part in zip(NAMESPACES, (slice(200), slice(200, None)), strict=True):
        kube.create("pods", *list(pods.values())[part], namespace=namespace)

    with kube_scheduler(kube.lab) as answers:
        await_verdicts(kube)
    theirs = answers.feasible
    ours = offerkit_answers(kube)

    for name in pods:
        assert ours[name] - elsewhere == theirs[name] - elsewhere, json.dumps(pods[name])
    allowed = sum(map(len, theirs.values())) / (len(pods) * len(NODES))
    assert 0.1 < allowed < 0.9
