"""Seeded schedules of faults on the fake, with crashes of the scheduler through its real store."""

import gc
import random
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from offerkit.core.scheduler import Core
from offerkit.model.requests import KillRun
from offerkit.service.sqlite import SqliteDatabase
from offerkit.service.store import RecordStore
from offerkit_fake import Faults
from tests.support.busy import NODES, QUEUES, random_application
from tests.support.world import World

SCHEDULES, PARTS = 10_000, 20
IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None  # Each step is synced to disk.


class Schedule:
    def __init__(self, seed, store):
        self.dice = dice = random.Random(seed)
        chances = ("rescind", "refuse", "drop", "crash", "repeat", "lose_node")
        faults = {name: dice.choice([0, 0, 0.2]) for name in chances}
        faults |= {name: dice.choice([0, 0, 3, 45]) for name in ("launch_delay", "update_delay")}
        self.world = World(
            NODES,
            exclusive=dice.random() < 0.5,
            faults=Faults(seed=seed, node_downtime=30, **faults),
            queues=QUEUES,
            scoring={"policy": dice.choice(["binpack", "binpack", "spread", "usable-gpu"])},
            reservations={"max_fraction": 0.4},
            offers={"short_refusal": 60, "max_hold": 300},
        )
        self.store, self.names, self.sent = store, [], True
        self._check, self.world.driver.on_step = self.world.driver.on_step, self.on_step

    def on_step(self, step):
        self._check(step)
        if step.records or step.notes:
            self.store.save(step.records, step.notes, self.world.now)
        if not self.sent:
            step.commands.clear()
        executors = [task.rsplit(".", 1)[0] for task in self.world.cluster.tasks]
        assert len(executors) == len(set(executors))

    def crash(self):
        """Between storing a step and sending its commands."""
        world, self.sent = self.world, False
        world.driver.step([self.submission()])
        self.sent = True
        world.driver.core = Core(world.settings, world.cluster.capabilities)
        world.core.restore(self.store.load(world.now))
        world.cluster.connect()

    def submission(self):
        self.names.append(f"a{len(self.names)}")
        return self.world.driver.submission(random_application(self.dice, self.names[-1]))

    def strike(self):
        dice, world = self.dice, self.world
        fault, node = dice.randrange(5), dice.choice(NODES).name
        if fault == 0:
            world.cluster.lose_node(node, dice.choice([1, 100]))
        elif fault == 1:
            world.cluster.rescind(node)
        elif fault == 2 and world.inside.runs.by_name:
            world.driver.step([KillRun(dice.choice(sorted(world.inside.runs.by_name)))])
        else:
            self.crash()
        world.wait(dice.choice([0, 1, 20, 100]))

    def run(self):
        world = self.world
        world.request(self.submission())
        for _ in range(4):
            self.strike()
        world.cluster.faults = Faults()
        for _ in range(3):
            world.settle()
            world.wait(70)
        world.settle()
        assert len(world.history.runs) == len(self.names)
        for name in list(world.inside.runs.by_name):
            [explanation] = world.core.explain([name])
            assert any(ask.start.never or ask.queue_limit for ask in explanation.waiting), name
            world.kill(name)
        assert not (world.cluster.tasks or world.cluster.in_flight)
        for state in (world.state(), self.store.load(world.now)):
            assert not (state.runs or state.executors or state.reservations or state.promises)
            assert not (state.waiting_since or state.rested)


def run_schedules(seeds):
    for seed in seeds:
        with (
            tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder,
            closing(SqliteDatabase(Path(folder) / "state.db")) as database,
        ):
            try:
                Schedule(seed, RecordStore(database)).run()
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise


def test_a_few_schedules():
    run_schedules([*range(40), 8730])


@pytest.mark.soak
@pytest.mark.parametrize("part", range(PARTS))
def test_many_schedules(part):
    run_schedules(range(part, SCHEDULES, PARTS))


@pytest.mark.soak
def test_the_core_keeps_nothing_of_work_that_has_ended():
    world, blocks = World(NODES, queues=QUEUES), []
    world.driver.on_step = lambda step: None
    for number in range(4000):
        world.submit(random_application(random.Random(number % 100), f"a{number}"))
        world.wait(200)
        if f"a{number - 5}" in world.inside.runs.by_name:
            world.kill(f"a{number - 5}")
        if number % 1000 == 999:
            world.driver._newest.clear()  # What a server has on disk, for `after` to bind to.
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    print(f"allocated blocks after each 1,000 applications: {blocks}")
    assert blocks[-1] - blocks[-2] < 300
