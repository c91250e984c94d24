"""Each invariant is shown to fail."""

import pytest
from msgspec.structs import replace

from offerkit.core.engine.invariants import Invariant
from offerkit.core.lifecycle.transitions import TransitionError, move
from offerkit.core.state.capacity import Capacity
from offerkit.core.state.holds import Nomination
from offerkit.core.state.roster import Backlog
from offerkit.model.nodes import Offer
from offerkit.model.runs import Executor, ExecutorState
from tests.support.world import World, app, nodes


class Scene:
    """`small` runs on both GPUs of `n` and of `m`, and `big` has reserved `m`."""

    def __init__(self):
        listed = [nodes(name, gpu=2, ports="31000-31001") for name in "mn"]
        self.world = world = World(*listed, nodes("other", cpu=1), exclusive=True)
        world.submit(
            app("small", gpu=1, count=4, ports={"p": 0}, max_per_node=2), app("big", gpu=2)
        )
        world.wait(10)
        self.inside, self.cluster = world.inside, world.inside.cluster
        self.small, self.big = (self.inside.runs.by_name[n].asks["w"] for n in ("small", "big"))
        self.reserved, self.node = (self.cluster.table.nodes[name] for name in "mn")
        self.attempt = list(self.node.allocations.values())[1].attempt

    def lower_max_per_node(self):
        group = self.small.group
        rules = replace(group.shape.rules, max_per_node=1)
        self.small.group = replace(group, shape=replace(group.shape, rules=rules))

    def lower_parallelism(self):
        self.small.group, self.small.backlog = replace(self.small.group, parallelism=3), Backlog()

    def launch(self):
        self.inside.attempts.launches[self.node] = []

    def reserve_one_more(self):
        self.cluster.holds.reserved[self.node] = self.reserved.reservation

    def nominate_a_running_ask(self):
        self.cluster.holds.nominate(Nomination(self.small, [self.node], 99))


DAMAGE = {
    Invariant.GPU_ONCE: lambda s: setattr(s.attempt, "gpus", (0,)),
    Invariant.PORT_ONCE: lambda s: setattr(s.attempt, "ports", (("p", 31000),)),
    Invariant.NODE_ACCOUNTS: lambda s: s.node.port_use.add(80),
    Invariant.UNCOUNTED: lambda s: s.node.uncounted.add("gone"),
    Invariant.BALANCE: lambda s: s.node.balance.update(gpu=1000),
    Invariant.NO_TRANSACTION: lambda s: s.cluster.assume.ended(s.node.allocations[s.attempt.id]),
    Invariant.ROW: lambda s: s.cluster.table.columns.available.fill(7),
    Invariant.ALLOCATIONS: lambda s: s.node.allocations.popitem(),
    Invariant.TAKES_ROOM: lambda s: s.cluster.accounts.allocations.popitem(),
    Invariant.PER_NODE: lambda s: s.small.per_node.update(n=1),
    Invariant.ACTIVE: lambda s: setattr(s.small, "active", 3),
    Invariant.MAX_PER_NODE: Scene.lower_max_per_node,
    Invariant.PENDING: lambda s: s.big.pending.append(5),
    Invariant.TURNS: Scene.lower_parallelism,
    Invariant.CLASS: lambda s: setattr(s.big, "equivalents", None),
    Invariant.ENDED: lambda s: setattr(s.big.run.record, "ended", 1.0),
    Invariant.EXECUTORS: lambda s: setattr(s.inside.runs, "executors", 4),
    Invariant.RESERVED_FOR_WAITING: lambda s: s.big.pending.clear(),
    Invariant.RESERVATION_LINKED: lambda s: setattr(s.reserved, "reservation", None),
    Invariant.NOMINATED_FOR_WAITING: Scene.nominate_a_running_ask,
    Invariant.MAX_FRACTION: Scene.reserve_one_more,
    Invariant.LAUNCHES_SENT: Scene.launch,
    Invariant.NOT_OVERDRAWN: lambda s: setattr(s.cluster.accounts, "overdrawn", 1),
    Invariant.OFFERS_ANSWERED: lambda s: s.inside.offers.add(Offer("o", "other", {"cpu": 1})),
    Invariant.QUEUE_USAGE: lambda s: s.small.run.queue.usage.update(gpu=1),
}


@pytest.mark.parametrize("invariant", Invariant, ids=lambda invariant: invariant.name)
def test_damage_is_found(invariant):
    scene = Scene()
    assert scene.world.core.view.violations() == []
    DAMAGE[invariant](scene)
    assert invariant in [each.invariant for each in scene.world.core.view.violations()]


def test_a_placement_beyond_what_is_free_is_found(monkeypatch):
    world = World(nodes("n", cpu=1))
    monkeypatch.setattr(Capacity, "tightest_in_turn", lambda _, demand, most: [()] * most)
    with pytest.raises(AssertionError, match="exceeded what was free"):
        world.submit(app("a", cpu=1, count=2))


@pytest.mark.parametrize(
    "path", ["pending running", "running starting", "running pending", "failed running"]
)
def test_an_executor_cannot_skip_a_state(path):
    before, after = map(ExecutorState, path.split())
    executor = Executor("run", "w", 0, before)
    with pytest.raises(TransitionError, match=f"run/w/0 cannot go from {before} to {after}"):
        move(executor, after)
    assert executor.state is before
