"""The scene of `benchmarks.large`: a full cluster in racks, many queues, and a line of gangs."""

import random
import time
from collections import Counter
from functools import partial
from itertools import count

from msgspec.structs import replace

from offerkit.core.scheduler import Core
from offerkit.files.validation import validate
from offerkit.model.commands import Accept, Kill
from offerkit.model.nodes import Cordon
from offerkit.model.runs import ExecutorState
from offerkit.model.settings import Settings
from offerkit.simulation.driver import Driver
from offerkit_fake.cluster import FakeCluster
from tests.support.world import app, group, nodes

NODES, RACK, GANGS = 5000, 40, 500
DEPARTMENTS, TEAMS = 20, 10
GUARANTEED, MOST = 100, 400  # GPUs of each team, and of every fifth at most.
STOPS_AFTER = 3.0  # Seconds from a kill.
IN_A_RACK = {"required": "rack"}


class StepTimes(Core):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.times = []

    def step(self, inputs, now):
        start = time.process_time()
        step = super().step(inputs, now)
        self.times.append(time.process_time() - start)
        return step


class Cluster(FakeCluster):
    """Its executors take a while to stop, so that nominations last."""

    def apply(self, commands, now):
        super().apply([c for c in commands if not isinstance(c, Kill)], now)
        for kill in (c for c in commands if isinstance(c, Kill)):
            self._at(now + STOPS_AFTER, partial(self.end, kill.attempt, ExecutorState.KILLED))


def _nodes():
    """Two of three racks have one kind of node, and the third a larger one."""
    for rack in range(NODES // RACK):
        size = {"cpu": 128, "memory": "1Ti"} if rack % 3 == 2 else {"cpu": 96, "memory": "768Gi"}
        yield from nodes(f"r{rack:03}", count=RACK, gpu=8, labels={"rack": f"r{rack:03}"}, **size)


def _team(number):
    limit = {"max": {"gpu": MOST}} if number % 5 == 0 else {}
    return {"name": f"t{number}", "guaranteed": {"gpu": GUARANTEED}, **limit}


def _settings(policy):
    guaranteed, teams = {"gpu": TEAMS * GUARANTEED}, [_team(n) for n in range(TEAMS)]
    queues = [
        {"name": f"d{n}", "guaranteed": guaranteed, "queues": teams} for n in range(DEPARTMENTS)
    ]
    return {"scoring": {"policy": policy}, "topology": {"levels": ["rack"]}, "queues": queues}


class Scene:
    def __init__(self, policy, exclusive, seed=0):
        self.dice = dice = random.Random(seed)
        self.settings = validate(Settings, _settings(policy))
        self.cluster = Cluster(list(_nodes()), exclusive)
        self.core = StepTimes(self.settings, self.cluster.capabilities)
        self.driver = Driver(self.core, self.cluster, on_step=self._note)
        # Some departments and teams want many times what others do.
        keen = [dice.lognormvariate(0, 0.7) for _ in range(DEPARTMENTS)]
        self._keenness = {
            f"d{d}.t{t}": keen[d] * dice.lognormvariate(0, 0.7)
            for d in range(DEPARTMENTS)
            for t in range(TEAMS)
        }
        self._numbers = count()
        self._backlog = []
        self.waiting = {}  # The gangs of the line that have yet to start, oldest first.
        self.started = 0  # Of those.
        self.evicted = set()
        self.wait(0)

    def _note(self, step):
        assert not any(isinstance(reply, Exception) for reply in step.replies), step.replies
        for command in step.commands:
            if isinstance(command, Kill) and command.preempted:
                self.evicted.add(command.attempt)
            for launch in command.launches if isinstance(command, Accept) else ():
                self.started += self.waiting.pop(launch.application.name, None) is not None

    def wait(self, seconds):
        self.driver.run(until=self.driver.now + seconds)

    def _submit(self, applications):
        self.driver.step([self.driver.submission(each) for each in applications])

    def _application(self, kind, *groups, queues=(), priorities=(0, 0, 0, 1, 1, 2), **fields):
        """It lasts up to four hours, and every other one says so."""
        dice, queues = self.dice, queues or list(self._keenness)
        [queue] = dice.choices(queues, [self._keenness[each] for each in queues])
        runs_for = dice.randrange(20, 4 * 3600)
        times = {"runs_for": runs_for} | dice.choice([{}, {"max_runtime": 2 * runs_for}])
        return app(
            f"{kind}-{next(self._numbers)}",
            *(each | times for each in groups),
            queue=queue,
            priority=dice.choice(priorities),
            **fields,
        )

    def _workers(self, gpu, **fields):
        cpu, memory = self.dice.choice([4, 6, 8]), self.dice.choice([32, 48, 64])
        return group(gpu=gpu, cpu=gpu * cpu, memory=f"{gpu * memory}Gi", **fields)

    def _gpu_job(self):
        return self._application(
            "job", self._workers(self.dice.choice([1, 1, 1, 2]), count=self.dice.randint(1, 24))
        )

    def _cpu_job(self):
        cpu, count = self.dice.choice([1, 2, 4]), self.dice.randint(1, 60)
        return self._application("cpu", group(cpu=cpu, memory=f"{4 * cpu}Gi", count=count))

    def _gang(self, kind="gang", **fields):
        """Every fourth has a launcher without GPUs."""
        size, gpu = self.dice.choice([2, 4, 4, 8, 8, 16, 32]), self.dice.choice([2, 4, 8, 8])
        groups = [self._workers(gpu, count=size, min=size)]
        if self.dice.random() < 0.25:
            groups.append(group("launcher", cpu=4, memory="16Gi", min=1))
        return self._application(kind, *groups, topology=IN_A_RACK, **fields)

    def fill(self, backlog):
        """Gangs and single GPUs take all GPUs, and CPU jobs make it ten executors a node.

        A line that has stood for a while is mostly of gangs that may evict nobody, as the others
        have started. So `backlog` gangs are drawn at priority 0, in queues beyond their guarantee.
        """
        used, executors = Counter(), 0
        while executors < 10 * NODES or used.total() < 8 * NODES:
            batch = []
            while len(batch) < 20:
                if used.total() >= 8 * NODES:
                    application = self._cpu_job()
                elif used.total() < 7 * NODES and self.dice.random() < 0.2:
                    application = self._gang("early")
                else:
                    application = self._gpu_job()
                gpus = sum(
                    g.count * dict(g.shape.resources).get("gpu", 0) for g in application.groups
                )
                queue = application.queue
                if queue[-1] not in "05" or used[queue] + gpus // 1000 <= MOST:
                    used[queue] += gpus // 1000
                    executors += sum(each.count for each in application.groups)
                    batch.append(application)
            self._submit(batch)
            self.wait(0.01)
        self.wait(2)
        over = [queue for queue, gpus in used.items() if gpus > GUARANTEED]
        self._backlog = [self._gang(queues=over, priorities=[0]) for _ in range(backlog)]

    def _line_up(self, most):
        gangs = [
            self._backlog.pop() if self._backlog else self._gang()
            for _ in range(min(GANGS - len(self.waiting), most))
        ]
        self.waiting.update((each.name, each) for each in gangs)
        self._submit(gangs)

    def _churn(self):
        dice, cluster = self.dice, self.cluster
        node = cluster.machines[dice.choice(list(cluster.machines))].node
        match dice.choice(["leave", "join", "cordon", "relabel"]):
            case "leave":
                cluster.lose_node(node.name, downtime=20)
            case "join":
                cluster.put_node(replace(node, name=f"{node.name}-{next(self._numbers)}"))
            case "cordon":
                self.driver.step([Cordon(node.name, True, False)])
            case "relabel":
                labels = node.labels | {"driver": f"v{next(self._numbers)}"}
                cluster.put_node(replace(node, labels=labels))

    def play(self, seconds):
        """In each second a job arrives and the line is topped up. In every other a node changes."""
        for second in range(seconds):
            self._line_up(most=50)
            self.wait(0.3)
            self._submit([self.dice.choice([self._gpu_job, self._cpu_job])()])
            self.wait(0.3)
            if second % 2:
                self._churn()
            self.wait(0.4)
