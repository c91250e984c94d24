"""Statuses that are followed in batches, kept costs and walks, against the plain way."""

import random
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.place.taking import Taking
from offerkit.core.scheduler import Core
from offerkit.core.score.kept_costs import KeptCosts
from offerkit.files.validation import validate
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Accept
from offerkit.model.events import Connected, ExecutorChanged, NodeChanged
from offerkit.model.nodes import Offer
from offerkit.model.requests import KillRun, Reload, Scale, Submit
from offerkit.model.runs import ExecutorState, Restarts, new_run
from offerkit.model.settings import Settings
from tests.support.pods import near, pod
from tests.support.world import World, app, group, nodes

RUNNING, FINISHED = ExecutorState.RUNNING, ExecutorState.FINISHED
KINDS = [
    {},
    {"min": 3},
    {"parallelism": 2},
    {"max_runtime": 25},
    {"restart": "always"},
    {"leader": True},
]
ODD = [
    {"state": ExecutorState.STARTING, "reason": "no image", "cannot_start": True},
    {"state": ExecutorState.FAILED, "exit_code": 1},
    {"state": ExecutorState.LOST, "may_return": True},
    {"unreachable": True},
    {"restarts": (Restarts(1, 1, 5.0, None),), "reason": "it restarts"},
]


def news_of(dice, attempts):
    """Mostly all the starts or all the finishes of some attempts, with repeats and odd ones."""
    state = dice.choice([RUNNING, RUNNING, FINISHED])
    for attempt in attempts:
        exit_code, backend_id = 0 if state is FINISHED else None, dice.choice([None, attempt])
        usual = ExecutorChanged(attempt, state, exit_code, None, backend_id, receipt=attempt)
        yield from [usual] * dice.choice([0, 1, 1, 1, 1, 1, 2])
        if dice.random() < 0.05:
            yield replace(usual, **dice.choice(ODD))


def steps_under_random_news(seed):
    dice, listed = random.Random(seed), nodes("n", count=4, cpu=1000)
    queues = [{"name": "default", "max": {"cpu": 60}}]
    core = Core(validate(Settings, {"queues": queues}), Capabilities(tells_finishes=True))
    offers = (Offer(node.name, node.name, node.resources) for node in listed)
    inputs, attempts, steps = [*map(NodeChanged, listed), Connected(), *offers], {}, []
    for now in range(80):
        groups = group(cpu=1, count=4, **dice.choice(KINDS)), group(name="other", cpu=1, count=2)
        if now % 4 == 0:
            run = new_run(f"a{now}", app(f"a{now}", *groups), core.next_sequence(), now)
            inputs.append(Submit(run))
        for name in dice.sample(sorted(attempts)[-12:], min(len(attempts), 3)):
            inputs += news_of(dice, attempts[name][-8:])
            inputs += dice.choice([[]] * 20 + [[KillRun(name)], [Scale(name, "w", 3)]])
        step, inputs = core.step(inputs, now), []
        assert core.view.violations() == []
        for launch in (each for c in step.commands if isinstance(c, Accept) for each in c.launches):
            attempts.setdefault(launch.run, []).append(launch.attempt.id)
        stored = sorted(map(msgspec.json.encode, (*step.records, *step.notes)))
        steps.append((stored, msgspec.json.encode(step.commands), step.wake_at))
    return steps


@pytest.mark.parametrize("seed", range(5))
def test_statuses_in_batches_do_what_they_do_one_by_one(seed, monkeypatch):
    sizes, end_all = Counter(), Attempts.end_all

    def counting(self, ask, allocations, state):
        sizes[len(allocations) > 1] += 1
        end_all(self, ask, allocations, state)

    monkeypatch.setattr(Attempts, "end_all", counting)
    in_batches = steps_under_random_news(seed)
    assert sizes.pop(True) > 3
    monkeypatch.setattr("offerkit.core.lifecycle.status._begins_batch", lambda *_: False)
    assert (steps_under_random_news(seed), sizes[True]) == (in_batches, 0)


def placements_of_few_shapes(policy, exclusive):
    dice = random.Random(0)
    listed = [
        *nodes("a", count=14, cpu=16, gpu=4, labels={"zone": "a"}),
        *nodes("b", count=14, cpu=24, gpu=2, labels={"zone": "b"}),
    ]
    world = World(listed, exclusive=exclusive, scoring={"policy": policy})
    shapes = [{"cpu": 2}, {"cpu": 1, "gpu": 0.4}, {"cpu": 3, "gpu": 1}, {"cpu": 8, "gpu": 4}]
    for number in range(90):
        fields = dice.choice(shapes) | {"count": dice.choice([1, 1, 1, 5])}
        fields |= dice.choice([{}, {}, {"max_per_node": 2}, {"node_selector": {"zone": "b"}}])
        world.submit(app(f"a{number}", runs_for=dice.randint(20, 200), **fields))
        if number % 3 == 0 and not exclusive:
            apart = (near("kubernetes.io/hostname", app="x"),)
            world.cluster.create(pod(f"p{number}", labels={"app": "x"}, anti_affinity=apart))
        if number % 25 == 0:
            world.cluster.put_node(replace(dice.choice(listed), schedulable=False))
        if number == 60:
            scoring = {"policy": policy, "weights": {"cpu": 5}}
            world.request(Reload(validate(Settings, {"scoring": scoring})))
        world.wait(dice.choice([0, 0, 5]))
    return {
        key: (each.attempt.node, each.attempt.gpus, each.attempt.start)
        for key, each in world.history.placements.items()
    }


@pytest.mark.parametrize("policy", ["binpack", "spread", "usable-gpu"])
def test_kept_costs_and_walks_give_the_places_of_a_scan(policy, exclusive, monkeypatch):
    used, costs_of = Counter(), KeptCosts.of

    def counting(*arguments):
        used[(costs := costs_of(*arguments)) is not None] += 1
        return costs

    monkeypatch.setattr(KeptCosts, "of", counting)
    quickly = placements_of_few_shapes(policy, exclusive)
    assert min(used[True], used[False]) > 10
    monkeypatch.setattr(KeptCosts, "of", lambda *_: None)
    monkeypatch.setattr(Taking, "by_walks", lambda *given: Taking.one_by_one(*given, ()))
    assert placements_of_few_shapes(policy, exclusive) == quickly
