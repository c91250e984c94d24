"""Columns that follow changes, and answers by a count, against loops and the planner."""

import random
from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace

from offerkit.core.pending import sieve
from offerkit.core.place.budget import Budget
from offerkit.core.place.emptied import EmptiedView, VacantView
from offerkit.core.place.free import FreeView
from offerkit.core.place.plain import fits_once_emptied, fits_when_vacant
from offerkit.core.place.planner import Planner, plan
from offerkit.core.preempt.evictable import Evictable
from offerkit.core.preempt.pieces import Bar
from offerkit.core.preempt.rights import Rights
from offerkit.core.preempt.shortage import Shortage
from offerkit.core.reserve import free_times
from offerkit.core.state import tenants
from offerkit.core.state.capacity import demand_of
from offerkit.core.state.gangs import forming
from offerkit.core.state.table import Columns
from offerkit.model.shapes import make_shape
from tests.support.world import World, app, group, nodes

SEEDS = [1, 2]  # The first lends reserved room, and the second has exclusive offers.
QUEUES = [
    {"name": "a", "guaranteed": {"gpu": 30}, "max": {"gpu": 48}},
    {"name": "b", "preempts_borrowers": True},
    {
        "name": "c",
        "guaranteed": {"gpu": 40},
        "queues": [{"name": "x", "guaranteed": {"gpu": 24, "cpu": 40}}, {"name": "y"}],
    },
]
NODES = [
    *nodes("a", count=5, cpu=16, gpu=8, labels={"rack": "a"}),
    *nodes("b", count=3, cpu=32, gpu=8, labels={"rack": "b"}),
    *nodes("c", count=4, cpu=8, gpu=4, pods=3, labels={"rack": "c"}),
    *nodes("cpu", count=2, cpu=32, labels={"rack": "b"}),
    *nodes("loose", cpu=16, gpu=8),
]


def random_application(dice, name):
    count, seconds = dice.choice([1, 2, 3, 4, 6, 9]), dice.choice([50, 200, 2000])
    times = {"runs_for": seconds} | dice.choice([{}, {"max_runtime": seconds}])
    is_gang = dice.random() < 0.6
    gpu = dice.choice([1, 2, 4, 8] if is_gang else [0, 0.5, 1, 1, 2])
    least = {"min": count} if is_gang else {}
    groups = [group(cpu=dice.choice([1, 4, 8]), gpu=gpu, count=count, **least, **times)]
    if is_gang and dice.random() < 0.3:
        groups.append(group("launcher", cpu=dice.choice([1, 12, 20]), min=1, **times))
    rack = {"topology": {"required": "rack"}} if is_gang and dice.random() < 0.8 else {}
    queue, priority = dice.choice(["a", "b", "c.x", "c.y"]), dice.choice([0, 0, 1])
    return app(name, *groups, queue=queue, priority=priority, **rack)


def moments(seed):
    """A cluster in racks, after each of many changes."""
    dice = random.Random(seed)
    reservations = {"max_fraction": 0.6, "lend": seed % 2 == 1}
    world = World(NODES, exclusive=seed == 2, queues=QUEUES, reservations=reservations)
    for number in range(30):
        world.submit(random_application(dice, f"a{number}"))
        node = dice.choice(NODES)
        match dice.randrange(8):
            case 0:
                world.cluster.lose_node(node.name, downtime=20)
            case 1:
                world.cluster.put_node(replace(node, name=f"{node.name}-{number}"))
            case 2:
                world.cluster.put_node(replace(node, schedulable=False))
        world.wait(dice.choice([0, 3, 15]))
        yield world.inside


def waiting_gangs(inside):
    gangs = {forming(ask): ask for ask in inside.pending.asks()}
    return [ask for gang, ask in gangs.items() if gang]


def check_layout(inside):
    columns = inside.cluster.table.columns
    fresh = Columns(columns.rows)
    for name in ("total", "available", "unreserved", "offered", "reserved"):
        assert (getattr(columns, name) == getattr(fresh, name)).all()


def check_free_times(inside, kept):
    rows = inside.cluster.table.columns.rows
    for amounts, most in (({"gpu": 8000}, 1), ({"cpu": 4000, "gpu": 2000}, 3), ({"cpu": 20000}, 2)):
        demand = demand_of(make_shape(amounts))
        times = kept.setdefault(most, free_times.FreeTimes(inside.cluster, demand, most, None))
        times.refresh()
        found = zip(map(tuple, times._cells.T.tolist()), times.sole_queue, strict=True)
        assert list(found) == [times._cells_of(node) for node in rows]


def check_evictable(inside, ask, waived):
    """Returns how many it might take."""
    cluster, goal, columns = inside.cluster, inside.goals.of(ask), inside.cluster.table.columns
    pieces = inside.new_round().pieces
    rights = Rights(goal, pieces, Shortage(cluster, goal), waived)
    rights.least_use = {level: level.usage for level in ask.run.queue.chain}
    live = [a for node in columns.rows for a in node.allocations.values() if not a.attempt.stop]
    taken = [each for each in live if rights.might_take(pieces.status_of(each))]
    freeable = Evictable(cluster, pieces).by(rights, ask.run.queue, direct=True)
    assert Counter(freeable.allocations()) == Counter(taken)
    for node in columns.rows:
        here = [each.ask for each in taken if each.node is node]
        cpu = sum(each.demand.amounts["cpu"] for each in here)
        assert freeable.room[columns.index["cpu"], node.row] == cpu
        assert freeable.lowest[node.row] == min((each.priority for each in here), default=np.inf)
    for level, least in rights.least_use.items():
        lost = sum(a.ask.charge["cpu"] for a in taken if level in a.ask.run.queue.chain)
        assert least.get("cpu", 0) == level.usage.get("cpu", 0) - lost
    return len(taken)


@pytest.mark.parametrize("seed", SEEDS)
def test_columns_that_follow_changes_say_what_a_loop_over_the_nodes_does(seed, monkeypatch):
    monkeypatch.setattr(free_times, "FEW_ROWS", 0)
    monkeypatch.setattr(tenants, "_SPARE_ENTRIES", 0)
    kept, taken = {}, 0
    for inside in moments(seed):
        check_layout(inside)
        check_free_times(inside, kept)
        for ask, waived in zip(inside.pending.asks()[::-2], [(), (), [Bar.NO_CLAIM]], strict=False):
            taken += check_evictable(inside, ask, waived)
    assert taken


def some_places(dice, inside, goal):
    rows = inside.cluster.table.columns.rows
    near = rows[(first := dice.randrange(len(rows))) : first + 4]
    return [(ask, dice.choice(near)) for ask, n in goal.needs(goal.counts) for _ in range(n)]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_planner_agrees_with_each_answer_by_a_count(seed):
    dice, answers = random.Random(seed), Counter()
    for inside in moments(seed):
        cluster, filters = inside.cluster, inside.filters
        everywhere = ~cluster.table.columns.only([])
        for ask in waiting_gangs(inside):
            goal = inside.goals.of(ask)
            if fits_when_vacant(cluster, filters, goal):
                answers["vacant"] += 1
                assert plan(goal, VacantView(cluster, filters, {})).plan
            held = cluster.holds.reservation_of(ask)
            places = list(held.places()) if held else some_places(dice, inside, goal)
            if fits_once_emptied(cluster, filters, goal, places):
                answers["emptied"] += 1
                with inside.free.transaction() as transaction:
                    view = EmptiedView(cluster, filters, everywhere)
                    assert Planner(transaction, goal, view, Budget()).holds(places)
    assert answers["vacant"] and answers["emptied"]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_sieve_parks_no_gang_that_fits(seed, monkeypatch):
    park, parked = sieve.Sieve.park, Counter()

    def checked(self, ask):
        parked[done := park(self, ask)] += 1
        if done:
            everywhere = ~inside.cluster.table.columns.only([])
            assert not plan(inside.goals.of(ask), FreeView(inside.free, everywhere)).plan
        return done

    for inside in moments(seed):
        monkeypatch.setattr(sieve, "FEW_GANGS", 0)
        monkeypatch.setattr(sieve.Sieve, "park", checked)
        assert not any(starts_now(inside, ask) for ask in waiting_gangs(inside))
    assert parked[True] and parked[False]


def starts_now(inside, ask):
    """Whether a gang has been left asleep although it fits."""
    blocked = inside.gates.blocked(ask)
    return not blocked and plan(inside.goals.of(ask), FreeView(inside.free)).plan
