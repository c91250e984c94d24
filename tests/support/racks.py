"""Racks of nodes with 8 GPUs, and gangs that take whole ones."""

from tests.support.world import app, nodes

REQUIRED, PREFERRED = {"required": "rack"}, {"preferred": "rack"}


def racks(block=None, **sizes):
    """Node `a-0` is in rack `a`."""
    outer = {"block": block} if block else {}
    return [
        node
        for rack, count in sizes.items()
        for node in nodes(rack, count=count, cpu=64, gpu=8, labels=outer | {"rack": rack})
    ]


def gang(name, size, **fields):
    return app(name, **({"count": size, "min": size, "gpu": 8} | fields))


def by_index(world, name):
    """The rack of each live executor, as one word."""
    own = (p for p in world.history.placements.values() if p.run.application.name == name)
    live = sorted((p.group.name, p.index, p.attempt.node) for p in own if p.attempt.end is None)
    return "".join(node.partition("-")[0] for *_, node in live)


def held_by(world, name):
    return sorted(node for node, holder in world.reserved().items() if holder == name)


def timed(seconds):
    return {"runs_for": seconds, "max_runtime": seconds, "grace_period": 0}


def evicted(world):
    attempts = world.history.placements.values()
    return sorted(p.run.application.name for p in attempts if p.attempt.state == "preempted")
