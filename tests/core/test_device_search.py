"""The core's choice of devices, against trying every choice, and against GPUs that are counted."""

import random
from collections import Counter
from itertools import combinations, product

import pytest

from offerkit.model.devices import Device, DeviceConstraint
from offerkit.model.events import NodeChanged
from tests.core.test_devices import restart_driver
from tests.core.test_pods import create, delete, tell
from tests.support.claims import GI, claim, claiming, gpu, gpus, listing, request
from tests.support.supervised import Supervised
from tests.support.world import World, app, nodes

COUNTERS = (("x", 4), ("y", 4))


def random_node(dice, name):
    devices = []
    for n in range(dice.randint(2, 5)):
        selections = dice.sample(["a", "b"], dice.randint(1, 2))
        attributes = dice.choice([{}, {"root": 0}, {"root": 0}, {"root": 1}, {"root": f"own{n}"}])
        if dice.random() < 0.3:
            drawn = ((dice.choice("xy"), dice.randint(1, 3)),)
            listed = tuple(attributes.items())
            devices.append(Device(f"d{n}", tuple(selections), attributes=listed, counters=drawn))
        else:
            shareable = dice.random() < 0.5
            devices.append(gpu(f"d{n}", *selections, shareable=shareable, attributes=attributes))
    return listing(name, devices, COUNTERS, cpu=3)


def random_claim(dice, name="c"):
    def one(name):
        count, memory = dice.choice([1, 1, 1, 2, None]), dice.choice([None, None, 30, 50])
        return request(dice.choice(["a", "b", "gpu"]), count, name, memory)

    entries = [
        [one(f"{r}/{a}") for a in range(dice.choice([1, 1, 2]))] for r in range(dice.randint(1, 2))
    ]
    constraint = DeviceConstraint("root", distinct=dice.random() < 0.3)
    return claim(*entries, name=name, constraints=(constraint,) * (dice.random() < 0.4))


def ways_of(wanted, node):
    """Each choice for one claim, as pairs of a device and the memory that it gives."""

    def of_request(each):
        memory = dict(each.capacity).get("memory")
        suit = [d for d in node.devices if each.selection in d.selections]
        suit = [(d, memory or 80 * GI) for d in suit if d.capacity or not memory]
        return combinations(suit, each.count or len(suit) or 1)

    entries = ([w for each in entry for w in of_request(each)] for entry in wanted.requests)
    for way in (sum(parts, ()) for parts in product(*entries)):
        roots = [dict(device.attributes).get("root") for device, _ in way]
        kinds = [len(roots) if each.distinct else 1 for each in wanted.constraints]
        if all(None not in roots and len(set(roots)) == count for count in kinds):
            yield way


def is_possible(taken):
    memory, drawn = Counter(), Counter()
    for device, amount in taken:
        memory[device] += amount if device.shareable else 80 * GI
    for device in memory:
        drawn.update(dict(device.counters))
    return max(memory.values(), default=0) <= 80 * GI and max(drawn.values(), default=0) <= 4


def fit_together(claims, node, taken=()):
    return not claims or any(
        is_possible(taken + way) and fit_together(claims[1:], node, taken + way)
        for way in ways_of(claims[0], node)
    )


def outcome(seed):
    """Whether a gang of pods starts, which it must if any choice of nodes and devices would do."""
    dice = random.Random(seed)
    cluster = [random_node(dice, name)[0] for name in "mn"[: dice.randint(1, 2)]]
    claims = [random_claim(dice) for _ in range(dice.randint(1, 3))]
    claims = claims[:1] * len(claims) if dice.random() < 0.3 else claims
    world = World(cluster)
    members = {"gang": "g", "gang_min": len(claims), "application": "g", "most": 5}
    create(world, *(claiming(f"p{n}", each, **members) for n, each in enumerate(claims)))
    world.wait(600)
    possible = any(
        all(
            fit_together([c for c, at in zip(claims, places, strict=True) if at is node], node)
            for node in cluster
        )
        for places in product(cluster, repeat=len(claims))
    )
    assert len(world.cluster.bound) == len(claims) * possible, seed
    return possible


def test_a_gang_starts_just_when_some_choice_of_devices_would_do():
    outcomes = Counter(map(outcome, range(300)))
    assert min(outcomes[True], outcomes[False]) > 50


def busy_day(seed, listed):
    dice = random.Random(seed)
    cluster = [
        listing(name, gpus(count), cpu=16, labels={"rack": name[0]})
        if listed
        else nodes(name, cpu=16, gpu=count, labels={"rack": name[0]})
        for name, count in (("a0", 4), ("a1", 2), ("b0", 4), ("b1", 1))
    ]
    queues = [{"name": "default", "max": {"gpu": 9}}, {"name": "owed", "guaranteed": {"gpu": 4}}]
    policy = {"policy": dice.choice(["binpack", "usable-gpu"])}
    world = World(
        *cluster, queues=queues, scoring=policy, exclusive=seed % 2, preemption={"delay": 5}
    )
    for n in range(25):
        count = dice.randint(1, 3)
        fields = {
            "gpu": dice.choice([0.25, 0.5, 1, 1, 2]),
            "cpu": 1,
            "count": count,
            "queue": dice.choice(queues)["name"],
            "priority": dice.randint(0, 1),
            "runs_for": dice.randint(20, 200),
        }
        if dice.random() < 0.3:
            fields |= {"min": count, "topology": {"required": "rack"}}
        world.submit(app(f"j{n}", **fields))
        world.wait(dice.choice([0, 3, 20]))
    world.settle()
    return [(a.node, a.start, a.state) for n in range(25) for a in world.attempts(f"j{n}")]


@pytest.mark.parametrize("seed", range(6))
def test_listed_gpus_are_scheduled_as_counted_ones_are(seed):
    assert busy_day(seed, listed=True) == busy_day(seed, listed=False)


def tell_story(seed, folder):
    """The world checks the invariants and the cluster's own books after every step."""
    dice = random.Random(seed)
    queues = [{"name": "default"}, {"name": "owed", "guaranteed": {"gpu": 2}, "max": {"gpu": 6}}]
    settings = {"preemption": {"delay": 3}, "reservations": {"max_fraction": 0.5, "lend": seed % 2}}
    world = World(*(random_node(dice, name) for name in "klmn"), queues=queues, **settings)
    server = Supervised(world, folder)
    common = [claim(request(each), name=f"ns/{each}", shared=True) for each in "ab"]
    for n in range(40):
        fields = {"queue": dice.choice(queues)["name"], "priority": dice.randint(0, 2)}
        match dice.randrange(9):
            case 0 | 1 | 2:
                size = dice.randint(1, 2)
                fields |= {"gang": f"g{n}", "gang_min": size, "application": f"g{n}", "most": 3}
                for k in range(size):
                    wanted = dice.choice([random_claim(dice), random_claim(dice), *common])
                    create(world, claiming(f"p{n}-{k}", wanted, grace_period=1, **fields))
            case 3:
                world.submit(app(f"j{n}", gpu=dice.choice([0.3, 1, 2]), runs_for=50, **fields))
            case 4 | 5 if world.cluster.pods:
                delete(world, dice.choice(sorted(world.cluster.pods)))
            case 6:
                server.restart()
            case 7 if waits := world.waits():
                assert world.explain(dice.choice(waits).application).waiting
            case 8:
                node = restart_driver(world, dice.choice("klmn"))
                world.wait(dice.choice([1, 10, 400]))
                tell(world, NodeChanged(node))
        world.wait(dice.choice([0, 1, 10]))
    while world.cluster.pods:
        delete(world, min(world.cluster.pods))
    world.wait(2000)
    assert [m.devices.holdings for m in world.cluster.machines.values()] == [{}] * 4
    assert all(wait.summary.startswith("no node can ever") for wait in world.waits())


@pytest.mark.parametrize("seed", range(6))
def test_a_story_gives_no_device_twice_and_leaves_none_behind(seed, tmp_path, caplog):
    tell_story(seed, tmp_path)
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
