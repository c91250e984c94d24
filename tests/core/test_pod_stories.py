"""Seeded stories in which pods' gangs, totals, racks, gates and queues meet restarts and faults."""

import random
from collections import Counter

import pytest

from offerkit.model.commands import Accept
from offerkit.model.events import ControllerChanged, ControllerRemoved
from offerkit.model.nodes import Cordon
from offerkit.model.requests import Reload
from offerkit.model.runs import ExecutorState, RunState
from offerkit.model.shapes import Topology
from tests.core.test_pod_lives import change
from tests.core.test_pods import create, delete, tell
from tests.support.pods import pod
from tests.support.supervised import Supervised
from tests.support.world import World, nodes

MOST = 8  # CPUs, of the queue "capped".
QUEUES = [
    {"name": "default", "max_applications": 3},
    {"name": "capped", "max": {"cpu": MOST}},
    {"name": "owed", "guaranteed": {"cpu": 6}},
]


class Story:
    def __init__(self, seed, folder):
        self.dice = random.Random(seed)
        racks = (nodes(rack, count=2, cpu=4, labels={"rack": rack}) for rack in "ab")
        settings = {"preemption": {"delay": 3}, "gangs": {"timeout": 60}}
        self.world = world = World(*racks, queues=QUEUES, topology={"levels": ["rack"]}, **settings)
        self.server, self.cluster = Supervised(world, folder), world.cluster
        self.made, self.finished, self.joined_capped = 0, Counter(), False
        check = world.driver.on_step
        world.driver.on_step = lambda step: (check(step), self.check(step))

    def check(self, step):
        """By the cluster's own books: a gang starts whole, in one rack and within its queue."""
        pods, bound = self.cluster.pods, self.cluster.bound
        accepts = [each for each in step.commands if isinstance(each, Accept)]
        new = {each.workload: accept.node for accept in accepts for each in accept.launches}
        where = {name: self.cluster.node_of(name) for name in bound} | new
        for name in new.keys() & pods.keys():
            own = pods[name]
            mates = [pods[each] for each in where if each in pods and pods[each].gang == own.gang]
            assert not own.held
            assert len(mates) + self.finished[own.gang] >= own.gang_min
            if topology := own.group.shape.rules.topology:
                inside = (each for each in mates if each.group.shape.rules.topology == topology)
                assert len({where[each.id][0] for each in inside}) == 1
            if own.queue == "capped" and not self.joined_capped:
                charged = (pods[each] for each in where if each in pods)
                sizes = (dict(p.group.shape.resources) for p in charged if p.queue == "capped")
                assert sum(size["cpu"] for size in sizes) <= MOST * 1000

    def gang(self):
        dice, self.made = self.dice, self.made + 1
        name, count = f"g{self.made}", dice.randint(1, 4)
        shared = {
            "gang": name,
            "gang_min": dice.randint(1, count),
            "queue": dice.choice(QUEUES)["name"],
            "priority": dice.randint(0, 1),
            "min_resources": dice.choice([(), (("cpu", 1000 * dice.randint(1, 9)),)]),
            "controller": dice.choice(["", "job"]),
            "grace_period": 0,
        }
        application, rack = dice.choice([name, "shared"]), Topology("tier 1", scope=name)
        racks = dice.choice([[None], [rack], [rack, None]])
        for n in range(count):
            own = {"cpu": dice.randint(1, 3), "topology": dice.choice(racks)}
            own["held"] = dice.choice([None] * 5 + ["it is gated"])
            create(self.world, pod(f"{name}-{n}", application, **shared, **own))

    def turn(self):
        dice, world, cluster = self.dice, self.world, self.cluster
        name = dice.choice(sorted(cluster.pods)) if cluster.pods else None
        match dice.randrange(12) if name else 0:
            case 0 | 1 | 2:
                self.gang()
            case 3:
                delete(world, name)
            case 4 if name in cluster.bound:
                self.finished[cluster.pods[name].gang] += 1
                cluster.end(cluster.bound[name], ExecutorState.FINISHED)
            case 5:
                queue = dice.choice(QUEUES)["name"]
                self.joined_capped |= name in cluster.bound and queue == "capped"
                change(world, name, queue=queue)
            case 6:
                change(world, name, held=None, priority=dice.randint(0, 1))
            case 7:
                self.server.restart()
            case 8:
                closed = dice.random() < 0.4
                world.request(Cordon(dice.choice(sorted(cluster.machines)), closed, closed))
            case 9:
                running = ControllerChanged("job", RunState.RUNNING)
                tell(world, dice.choice([running, ControllerRemoved("job")]))
            case 10:
                world.request(Reload(world.settings))
        world.wait(dice.choice([0, 0, 1, 5, 40]))

    def play(self):
        self.world.wait(0)
        for _ in range(40):
            self.turn()
        while self.cluster.pods:
            delete(self.world, min(self.cluster.pods))
        self.world.wait(700)
        state = self.world.state()
        assert (state.runs, state.promises, state.reservations) == ([], [], [])


@pytest.mark.parametrize("seed", range(8))
def test_a_story_keeps_the_rules_and_leaves_nothing_behind(seed, tmp_path, caplog):
    Story(seed, tmp_path).play()
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
