"""Seeded worlds in which every feature meets the others, and the commands that the core gives.

python -m tests.release.worlds        prints decisions.txt anew
python -m tests.release.worlds 17     prints the commands of one world, to compare two commits
"""

import hashlib
import random
import sys
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from offerkit import InputError
from offerkit.files.validation import validate
from offerkit.model.commands import Accept
from offerkit.model.events import (
    BudgetChanged,
    BudgetRemoved,
    OccupantChanged,
    OccupantRemoved,
    VolumeChanged,
    VolumeRemoved,
)
from offerkit.model.nodes import HOSTNAME_LABEL, Cordon
from offerkit.model.requests import Reload
from offerkit.model.runs import ExecutorState
from offerkit.model.selectors import exact_term
from offerkit.model.settings import Settings
from offerkit_fake import Faults
from tests.support import busy
from tests.support.pods import declared, host_port, near, pod, presence, spread
from tests.support.world import World

SEEDS = range(90)
NODES = [replace(n, labels={HOSTNAME_LABEL: n.name} | n.labels) for n in busy.NODES]
BY_MODEL = {"name": "a", "guaranteed": {"gpu": 6}, "max_per_gpu_model": {"T4": 2}}


class Story:
    """One world. A third have exclusive offers; the rest have pods beside their applications."""

    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        chances = {name: dice.choice([0, 0.15]) for name in ("rescind", "refuse", "drop", "repeat")}
        delays = {name: dice.choice([0, 3, 45]) for name in ("launch_delay", "update_delay")}
        faults = Faults(seed=seed, **chances, **delays) if dice.random() < 0.3 else None
        self.exclusive, self.names = seed % 3 == 0, []
        self.world = World(NODES, exclusive=self.exclusive, faults=faults, **self.settings())
        self.cluster = self.world.cluster

    def settings(self):
        dice = self.dice
        return {
            "queues": dice.choice([busy.QUEUES, busy.QUEUES, [BY_MODEL, busy.QUEUES[1]]]),
            "scoring": {"policy": dice.choice(["binpack", "spread", "usable-gpu"])},
            "reservations": {"max_fraction": dice.choice([0.1, 0.5]), "timeout": 200},
            "preemption": {"delay": dice.choice([0, 5, 30])},
            "gangs": {"timeout": 100},
            "offers": {"short_refusal": 20},
            "failures": {"set_aside_after": 2},
        }

    def play(self, after_each=lambda world: None):
        acts = [self.submit] * 4 + [self.kill_or_scale, self.change_node, self.trouble, self.reload]
        if not self.exclusive:
            acts += [self.pods, self.pods, self.pod_gang, self.driver, self.others, self.delete]
        for _ in range(40):
            self.dice.choice(acts)()
            self.world.wait(self.dice.choice([0, 0, 1, 7, 45]))
            after_each(self.world)
        self.world.wait(700)
        return self.world

    def name(self, kind):
        self.names.append(f"{kind}{len(self.names)}")
        return self.names[-1]

    def label(self):
        return {"app": self.dice.choice("xyz")}

    def neighbour_rules(self):
        dice, key = self.dice, self.dice.choice([HOSTNAME_LABEL, "zone"])
        rules = [
            {"affinity": (near(key, **self.label()),)},
            {"anti_affinity": (near(key, **self.label()),)},
            {"spread": (spread(key, **self.label()),)},
            host_port(31000),
        ]
        return dice.choice(rules) if dice.random() < 0.4 else {}

    def submit(self):
        dice = self.dice
        timed, labels = dice.random() < 0.5, self.label()
        application = busy.random_application(dice, self.name("a"), timed, labels=labels)
        first, *rest = application.groups
        rules = replace(first.shape.rules, **self.neighbour_rules())
        first = replace(first, shape=replace(first.shape, rules=rules))
        self.world.submit(replace(application, groups=(first, *rest)))

    def pod_fields(self):
        dice = self.dice
        return {
            "cpu": dice.choice([1, 2, 6]),
            "gpu": dice.choice([0, 1, 2, 4]),
            "labels": self.label(),
            "namespace": dice.choice(["default", "default", "team"]),
            "queue": dice.choice(["a", "a", "b.x", "b.y", "b.y", "missing"]),
            "priority": dice.choice([0, 0, 1, 2]),
            "runs_for": dice.choice([30, 200, 900]),
            "max_runtime": dice.choice([None, 900]),
            "volumes": dice.choice([(), (), (), (), ("data",)]),
            **self.neighbour_rules(),
        }

    def create(self, name, count, **fields):
        self.cluster.create(*(pod(f"{name}-{n}", name, **fields) for n in range(count)))

    def pods(self):
        self.create(self.name("p"), self.dice.choice([1, 2, 5]), **self.pod_fields())

    def pod_gang(self):
        name, least = self.name("g"), self.dice.choice([2, 3, None])
        self.create(
            name, self.dice.choice([2, 3, 4]), gang=name, gang_min=least, **self.pod_fields()
        )

    def driver(self):
        """It declares its workers, which follow later."""
        name, fields = self.name("d"), self.pod_fields()
        groups = (declared("driver", 1, cpu=1), declared("worker", 2, cpu=fields["cpu"], gpu=1))
        shared = {key: fields[key] for key in ("namespace", "queue", "runs_for")}
        self.cluster.create(pod(name, name, "driver", leader=True, declares=groups, **shared))
        self.world.wait(self.dice.choice([0, 10, 150]))
        self.create(name, self.dice.choice([1, 3]), group="worker", **fields | shared | {"gpu": 1})

    def others(self):
        """What the scheduler does not control: other schedulers' pods, budgets and volumes."""
        dice, node = self.dice, self.dice.choice(NODES).name
        theirs = pod(self.name("o"), labels=self.label(), placed_by_us=False, runs_for=200)
        repelling = pod("r", labels=self.label(), anti_affinity=(near("zone", **self.label()),))
        selector = near("", **self.label()).selector.seen_from("default")
        events = [
            OccupantChanged("theirs", node, presence(repelling)),
            OccupantRemoved("theirs"),
            BudgetChanged("budget", selector, dice.choice([0, 1])),
            BudgetRemoved("budget"),
            VolumeChanged("data", ((exact_term({"zone": dice.choice("ab")}),),)),
            VolumeChanged("data"),
            VolumeRemoved("data"),
        ]
        self.cluster.report(dice.choice(events))
        if node in self.cluster.machines and not self.cluster.in_flight and dice.random() < 0.4:
            self.cluster.create_bound(theirs, node)

    def delete(self):
        if self.cluster.pods and not self.cluster.in_flight:
            self.cluster.delete(self.dice.choice(sorted(self.cluster.pods)))

    def kill_or_scale(self):
        name, count = self.dice.choice(self.names or ["none"]), self.dice.choice([None, 0, 2, 6])
        with suppress(InputError):
            self.world.kill(name) if count is None else self.world.scale(name, count, group="g0")

    def change_node(self):
        dice, now = self.dice, self.world.now
        if machine := self.cluster.machines.get(dice.choice(NODES).name):
            node = machine.node
            changes = [
                {"schedulable": not node.schedulable},
                {"labels": node.labels | {"zone": dice.choice("ab")}},
                {"gpu_model": dice.choice(["", "T4"])},
                {"maintenance": (now + 100, now + 200)},
            ]
            self.cluster.put_node(replace(node, **dice.choice(changes)))

    def trouble(self):
        dice, cluster, node = self.dice, self.cluster, self.dice.choice(NODES).name
        kind = dice.randrange(4)
        if kind == 0:
            cluster.lose_node(node, dice.choice([1, 100]))
        elif kind == 1 and cluster.tasks:
            cluster.end(dice.choice(sorted(cluster.tasks)), ExecutorState.FAILED, 1)
        elif kind == 2 and node in cluster.machines and not cluster.in_flight:
            if "theirs" in cluster.machines[node].tasks:
                cluster.vacate(node, "theirs")
            else:
                cluster.occupy(node, "theirs", {"cpu": 2000})
        else:
            with suppress(InputError):
                self.world.request(Cordon(node, dice.random() < 0.5, dice.random() < 0.5))

    def reload(self):
        self.world.settings = validate(Settings, self.settings())
        self.world.request(Reload(self.world.settings))


def _launch(launch):
    attempt = launch.attempt
    return [attempt.id, attempt.gpus, attempt.ports, launch.count, launch.peers, launch.workload]


def transcript(world):
    """A line for each command."""
    lines = []
    for at, command in world.commands:
        if isinstance(command, Accept):
            fields = [command.node, command.offers, *map(_launch, command.launches)]
        else:
            fields = msgspec.structs.astuple(command)
        lines.append(f"{at:.3f} {type(command).__name__} {msgspec.json.encode(fields).decode()}")
    return lines


def summary(seed):
    """The seed, the number of commands, and their digest."""
    lines = transcript(Story(seed).play())
    return f"{seed} {len(lines)} {hashlib.sha256(str(lines).encode()).hexdigest()[:16]}"


if __name__ == "__main__":
    one = sys.argv[1:] and transcript(Story(int(sys.argv[1])).play())
    print("\n".join(one or map(summary, SEEDS)))
