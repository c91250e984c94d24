"""Queues that always have work, each with jobs of one size."""

import random
from collections import Counter

from tests.support.racks import gang, racks
from tests.support.world import World, app

HOUR = 3600
SECONDS = 8 * 24 * HOUR


def shares_of_gpu_hours(nodes, weights, jobs, spread, seed=1):
    """Each queue's percentage. `jobs` has its GPUs and hours, which vary by `spread` either way."""
    names, dice = [f"q{n}" for n in range(len(weights))], random.Random(seed)
    queues = [{"name": name, "weight": each} for name, each in zip(names, weights, strict=True)]
    world, applications = World(racks(n=nodes), queues=queues), []
    world.driver.on_step = lambda step: world.history.add(step, world.now)
    for queue, weight, (gpus, hours) in zip(names, weights, jobs, strict=True):
        at_once, part = 8 * nodes // gpus, weight / sum(weights) + 0.25
        for n in range(int(at_once * (part * SECONDS / HOUR / hours + 2))):
            seconds = int(hours * HOUR * dice.uniform(1 - spread, 1 + spread))
            name, fields = f"{queue}-{n}", {"queue": queue, "runs_for": seconds}
            applications.append(
                gang(name, gpus // 8, **fields) if gpus > 8 else app(name, gpu=gpus, **fields)
            )
    world.submit(*applications)
    world.wait(SECONDS)
    assert all(queue.pending_executors for queue in world.core.view.queues())
    used = Counter()
    for each in world.history.placements.values():
        seconds = (each.attempt.end or world.now) - each.attempt.start
        used[each.run.application.queue] += len(each.attempt.gpus) * seconds
    return [100 * used[queue] / used.total() for queue in names]
