"""Seeded clusters in the middle of their work, with queues, gangs, reservations and failures."""

import random

from tests.support.world import World, app, group, nodes

NODES = [
    *nodes("big", count=3, cpu=16, memory="64Gi", gpu=8, ports="31000-31002", labels={"zone": "a"}),
    *nodes("small", count=2, cpu=8, memory="32Gi", gpu=2, gpu_model="T4", labels={"zone": "b"}),
    *nodes("odd", cpu=8, memory="32Gi", gpu=4, taints=[{"key": "odd"}]),
]
QUEUES = [
    {"name": "a", "guaranteed": {"gpu": 10}, "order": "fair"},
    {
        "name": "b",
        "max": {"gpu": 20},
        "queues": [{"name": "x", "max_applications": 4}, {"name": "y"}],
    },
]


def random_group(dice, name, timed):
    count, runs_for = dice.choice([1, 1, 2, 4]), dice.choice([40, 170, 600, 1900])
    fields = {
        "cpu": dice.choice([1, 2, 4, 12]),
        "memory": dice.choice(["1Gi", "8Gi", "40Gi"]),
        "gpu": dice.choice([0.3, 0.6, 1, 1, 2, 4, 8]),
        "count": count,
        "runs_for": runs_for,
    }
    if timed:
        fields |= {"max_runtime": runs_for, "grace_period": 0}
    for key, value in (
        ("min", count),
        ("ports", {"ui": dice.choice([0, 31000])}),
        ("node_selector", {"zone": dice.choice("ab")}),
        ("gpu_models", ["T4"]),
        ("max_per_node", 1),
        ("max_runtime", runs_for),
        ("fake", {"exit_code": 0 if timed else 1}),
    ):
        if dice.random() < 0.15:
            fields[key] = value
    return group(name, **fields)


def random_application(dice, name, timed=False, **fields):
    groups = [random_group(dice, f"g{n}", timed) for n in range(dice.choice([1, 1, 2]))]
    queue, priority = dice.choice(["a", "b.x", "b.y"]), dice.choice([0, 0, 0, 1])
    return app(name, *groups, queue=queue, priority=priority, **fields)


def busy_world(seed, timed=False):
    """With `timed`, every executor runs exactly to its `max_runtime`."""
    dice = random.Random(seed)
    world = World(
        NODES,
        queues=QUEUES,
        scoring={"policy": dice.choice(["binpack", "spread", "usable-gpu"])},
        reservations={"max_fraction": 0.4, "timeout": 500},
    )
    world.cluster.occupy("big-2", "theirs", {"cpu": 3000, "gpu": 1000})
    for number in range(dice.randint(3, 18)):
        world.submit(random_application(dice, f"a{number}", timed))
        world.wait(dice.choice([0, 1, 7, 45]))
    return world, dice
