"""Seeded clusters with far more work than room, where preemptors meet others' reservations."""

import random

import pytest

from offerkit.model.commands import Kill
from tests.oracle.spelling import REQUIRED
from tests.support.seeds import first_and_soak
from tests.support.supervised import Supervised
from tests.support.world import World, app, group, nodes

LEAVES = ["a.x", "a.y", "b.x", "b.y"]


def random_queue(dice, name, inner=()):
    guaranteed = sum(each.get("guaranteed", {}).get("gpu", 0) for each in inner)
    optional = {
        "guaranteed": {"gpu": guaranteed or dice.choice([2, 4, 8])},
        "max": {"gpu": dice.choice([16, 24])},
        "max_per_gpu_model": {"H100": 8},
        "max_applications": dice.randint(3, 5),
        "preempts_borrowers": True,
    }
    chances = {"guaranteed": 0.7}
    chosen = {k: v for k, v in optional.items() if dice.random() < chances.get(k, 0.25)}
    return {"name": name, "queues": list(inner), **chosen}


def random_job(dice, name):
    each = {"runs_for": dice.choice([300, 1000, 3000]), "cpu": dice.choice([2, 8])}
    count, gpu = dice.randint(1, 3), dice.choice([1, 2, 4, 8])
    if dice.random() < 0.5:
        ports = {"ui": 31000} if dice.random() < 0.2 else {}
        groups = [group(count=count, gpu=gpu, ports=ports, **each)]
    else:
        term = {"topologyKey": "rack", "labelSelector": {"matchLabels": {"job": name}}}
        if rule := dice.choice([None, "podAffinity", "podAntiAffinity"]):
            each["affinity"] = {rule: {REQUIRED: [term]}}
        groups = [group(count=count, min=count, gpu=gpu, **each), group("ps", min=1, **each)]
    whose = {"queue": dice.choice(LEAVES), "priority": dice.choice([0, 0, 1, 5])}
    return app(name, *groups, labels={"job": name}, **whose)


def play(seed, folder):
    dice = random.Random(seed)
    racks = (
        nodes(rack, count=2, cpu=32, gpu=8, gpu_model=model, ports="31000", labels={"rack": rack})
        for rack, model in (("r0", "A100"), ("r1", "A100"), ("r2", "H100"))
    )
    tree = [random_queue(dice, top, [random_queue(dice, leaf) for leaf in "xy"]) for top in "ab"]
    world = World(*racks, exclusive=seed % 2, queues=tree, reservations={"max_fraction": 0.5})
    core = Supervised(world, folder)
    for number in range(30):
        world.submit(random_job(dice, f"j{number}"))
        world.wait(dice.choice([1, 10, 40, 100]))
        assert world.cluster.mesos or not any("it fits" in w.summary for w in world.waits())
        if number % 10 == 9:
            core.restart()
    world.wait(600)
    return world


def in_vain(world):
    """The evictions, and those after which the preemptor did not start within ten seconds."""
    evictions = {
        (at, kill.preempted.split()[-1]) for at, kill in world.sent(Kill) if kill.preempted
    }
    ended = {(at, name) for at, name in evictions if at < world.now - 10}
    return ended, {(t, n) for t, n in ended if not any(t <= s <= t + 10 for s in world.starts(n))}


@pytest.mark.parametrize("seed", first_and_soak(6, range(12)))
def test_each_eviction_starts_its_preemptor(seed, tmp_path):
    evictions, wasted = in_vain(play(seed, tmp_path))
    assert evictions
    assert not wasted
