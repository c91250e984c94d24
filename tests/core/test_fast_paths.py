"""Cached masks, batches, classes of equal nodes and sleeping lines, against a plain scan."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

from offerkit.core.pending.bench import Bench
from offerkit.core.place.free import cheapest
from offerkit.core.score.usable_gpu.classes import CPU_LEFTOVER_WITHOUT_GPUS, LEFTOVER
from offerkit.model.commands import Accept
from tests.support.world import World, app, nodes

MOST_CPU, MOST_GPU = 64_000, 8000


class Books:
    """One node's free room, kept apart from the core's."""

    def __init__(self, row, node):
        self.row, self.node = row, node
        self.cpu, self.devices = node.resources["cpu"], [1000] * (node.resources["gpu"] // 1000)

    def change(self, launch, sign):
        amounts = dict(launch.group.shape.resources)
        self.cpu += sign * amounts["cpu"]
        for device in launch.attempt.gpus:
            self.devices[device] += sign * min(amounts["gpu"], 1000)

    def outcomes(self, shape):
        """The devices as each way of placing the shape here would leave them."""
        cpu, gpu = (dict(shape.resources).get(name, 0) for name in ("cpu", "gpu"))
        models = shape.rules.gpu_models
        if cpu > self.cpu or (models and self.node.gpu_model not in models):
            return []
        if gpu % 1000:
            choices = [[n] for n, free in enumerate(self.devices) if free >= gpu]
        else:
            whole = [n for n, free in enumerate(self.devices) if free == 1000]
            choices = [whole[: gpu // 1000]] if len(whole) >= gpu // 1000 else []
        return [
            [free - min(gpu, 1000) * (n in choice) for n, free in enumerate(self.devices)]
            for choice in choices
        ]


def leftover(world, books, cpu, devices):
    return (books.cpu - cpu) / MOST_CPU + sum(devices) / MOST_GPU


def usable_gpu_lost(world, books, cpu, devices):
    model = world.inside.scorer.policy.model

    def value(cpu, devices):
        state = ([model.kinds[books.row]], [[cpu]], [model.remainder[devices].sum()])
        return model.of(*map(np.array, (*state, [devices.count(1000)])))[0]

    left, takes_gpu = books.cpu - cpu, devices != books.devices
    ties = left * (LEFTOVER if takes_gpu else CPU_LEFTOVER_WITHOUT_GPUS) / MOST_CPU
    ties += sum(books.devices) * LEFTOVER / MOST_GPU
    return value(books.cpu, books.devices) - value(left, devices) + ties


def stranding_first(cost, free_gpu):
    """Ranks nodes for an executor without GPUs by the GPU that it strands, and then by `cost`."""

    def ranked(world, books, cpu, devices):
        own, total = cost(world, books, cpu, devices), books.node.resources
        share = Fraction(total["cpu"], total["gpu"])
        spare = max(books.cpu - share * free_gpu(devices), 0)
        stranded = math.ceil(max(cpu - spare, 0) / share) if devices == books.devices else 0
        return own + 10**5 * stranded

    return ranked


COSTS = {
    "binpack": stranding_first(leftover, sum),
    "spread": lambda *arguments: -leftover(*arguments),
    "usable-gpu": stranding_first(usable_gpu_lost, lambda devices: 1000 * devices.count(1000)),
}


def check_placement(world, cost, cluster, launch):
    shape, chosen = launch.group.shape, cluster[launch.attempt.node]
    cpu = dict(shape.resources)["cpu"]
    best = {
        name: min(cost(world, books, cpu, devices) for devices in outcomes)
        for name, books in cluster.items()
        if (outcomes := books.outcomes(shape))
    }
    assert best[chosen.node.name] == pytest.approx(min(best.values()), abs=1e-7)
    before = Books(chosen.row, chosen.node)
    before.cpu, before.devices = chosen.cpu, list(chosen.devices)
    twins = (name for name in best if state(cluster[name]) == state(chosen))
    assert chosen.node.name == min(twins)
    chosen.change(launch, -1)
    assert cost(world, before, cpu, chosen.devices) == pytest.approx(min(best.values()), abs=1e-7)


def state(books):
    return (books.node.resources, books.node.gpu_model, books.cpu, sorted(books.devices))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("policy", COSTS)
def test_each_executor_gets_the_node_that_a_plain_scan_picks(policy, seed):
    dice = random.Random(seed)
    listed = [
        *nodes("a", count=4, cpu=64, gpu=8, gpu_model="A"),
        *nodes("b", count=5, cpu=24, gpu=4, gpu_model="B"),
        *nodes("c", count=dice.randint(1, 8), cpu=16, gpu=1, gpu_model="A"),
    ]
    world = World(listed, scoring={"policy": policy}, reservations={"enabled": False})
    cluster = {node.name: Books(row, node) for row, node in enumerate(listed)}
    running, names = {}, []
    for number in range(70):
        world.commands.clear()
        if len(names) > 9:
            world.kill(name := names.pop(dice.randrange(len(names))))
            for launch in running.pop(name, ()):
                cluster[launch.attempt.node].change(launch, 1)
        else:
            gpu = dice.choice([0, 0.2, 0.45, 0.8, 1, 1, 2, 4])
            fields = {"cpu": dice.choice([1, 3, 8]), "count": dice.choice([1, 1, 4, 12])}
            models = dice.choice([[], [], ["A"]]) if gpu else []
            names.append(f"a{number}")
            world.submit(app(names[-1], gpu=gpu, gpu_models=models, **fields))
        launches = [each for _, accept in world.sent(Accept) for each in accept.launches]
        for launch in sorted(launches, key=lambda each: (int(each.run.split("-")[1]), each.index)):
            check_placement(world, COSTS[policy], cluster, launch)
            running.setdefault(launch.application.name, []).append(launch)
        for ask in world.inside.pending.asks():
            assert not any(books.outcomes(ask.group.shape) for books in cluster.values())
    assert len(world.history.placements) > 60


def test_the_cheapest_rows_are_the_first_of_a_full_sort():
    dice = np.random.default_rng(0)
    for _ in range(500):
        size, count, distinct = (int(2 ** dice.uniform(0, 10)) for _ in range(3))
        rows, costs = 3 * np.arange(size), dice.integers(distinct, size=size) / 7
        assert cheapest(rows, costs, count) == sorted(zip(costs, rows, strict=True))[:count]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("tops", ["a", "abc"])
def test_classes_that_are_woken_in_bulk_have_their_turns_in_the_plain_order(
    tops, seed, monkeypatch
):
    """No two parents tie, since a tie goes by their next asks, and those need not fit."""

    def launches():
        dice, leaves = random.Random(seed), 36 // len(tops)

        def queue(n):
            guaranteed = {"gpu": dice.randint(1, 2)} if tops == "a" and n % 3 == 0 else {}
            return {"name": f"q{n}", "weight": dice.randint(1, 3), "guaranteed": guaranteed}

        tree = [
            {"name": top, "weight": 1 + dice.random(), "queues": list(map(queue, range(leaves)))}
            for top in tops
        ]
        room = nodes("n", count=5, cpu=64, gpu=8)
        world = World(room, queues=tree, preemption={"enabled": False})
        jobs = (
            app(
                f"j{n}",
                queue=f"{dice.choice(tops)}.q{dice.randrange(leaves)}",
                gpu=dice.choice([1, 1, 2, 4]),
                cpu=dice.randint(1, 4),
                runs_for=10 + dice.random() * 100,
            )
            for n in range(120)
        )
        world.submit(*jobs)
        world.settle()
        return [
            (p.run.application.name, p.attempt.start) for p in world.history.placements.values()
        ]

    seated, seat = [], Bench.seat
    monkeypatch.setattr(Bench, "seat", lambda *given: seated.append(seat(*given)))
    in_bulk = launches()
    assert len(seated) > 20
    monkeypatch.setattr("offerkit.core.pending.queue.FEW_CLASSES", math.inf)
    seated.clear()
    assert (sorted(launches()), seated) == (sorted(in_bulk), [])
