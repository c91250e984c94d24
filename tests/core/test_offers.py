from offerkit.core.scheduler import Core
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Accept, DeclineOffers, Revive, Suppress
from offerkit.model.events import Connected, Disconnected, NodeChanged
from offerkit.model.nodes import Offer
from offerkit.model.requests import Submit
from offerkit.model.runs import new_run
from offerkit.model.settings import Settings
from tests.support.world import World, app, nodes


def refusals(world):
    return [(command.node, command.refuse_for) for _, command in world.sent(DeclineOffers)]


def times(world, kind):
    return [at for at, _ in world.sent(kind)]


def test_an_idle_scheduler_refuses_for_long_and_suppresses():
    world = World(nodes("n", cpu=4), exclusive=True)
    world.wait(10_000)
    assert (refusals(world), times(world, Suppress)) == ([("n", 3600)], [0])
    [entry] = world.inside.ledger.entries["n"].values()
    assert (entry.reason, entry.count, entry.refused_until) == ("nothing-wanted", 1, 3600)


def test_the_reason_sets_the_refusal_time():
    a, b = nodes("full", cpu=4, labels={"zone": "a"}), nodes("other", cpu=4)
    world = World(a, b, exclusive=True, reservations={"enabled": False})
    world.submit(app("a", cpu=3, count=2, node_selector={"zone": "a"}))
    assert dict(refusals(world)) == {"full": 5, "other": 3600}
    assert set(world.inside.ledger.totals) == {"too-full", "labels"}


def test_revives_are_coalesced_and_rate_limited():
    world = World(nodes("n", cpu=64), exclusive=True)
    world.wait(100)
    for n in range(8):
        world.submit(app(f"a{n}", cpu=1))
        world.wait(0.125)
    world.settle()
    assert times(world, Revive) == [100, 101]
    assert world.starts("a7") == [101]


def test_a_revive_is_repeated_once_while_work_waits():
    world = World(nodes("n", cpu=1), exclusive=True)
    world.wait(100)
    world.submit(app("never", cpu=2))
    world.wait(500)
    assert times(world, Revive) == [100, 105]


def test_a_new_ask_revives_only_if_a_refused_node_could_take_it():
    world = World(nodes("n", cpu=1), exclusive=True)
    world.submit(app("never", cpu=2))
    world.wait(100)
    world.submit(app("never-either", cpu=3))
    world.wait(100)
    world.submit(app("fits", cpu=1))
    assert [at for at in times(world, Revive) if at >= 100] == [200]
    assert world.starts("fits") == [200]


def test_a_reservation_gathers_offers_for_a_bounded_time_and_rules_out_suppress():
    world = World(nodes("n", cpu=4), exclusive=True, offers={"max_hold": "60s"})
    world.submit(app("a", cpu=1, runs_for=20), app("b", cpu=1), app("big", cpu=4))
    world.wait(30)
    assert [offer.resources["cpu"] for offer in world.cluster.mesos.held["n"].values()] == [
        2000,
        1000,
    ]
    world.wait(33)
    assert (world.cluster.mesos.held["n"], world.reserved()) == ({}, {"n": "big"})
    world.wait(5)
    assert [offer.resources["cpu"] for offer in world.cluster.mesos.held["n"].values()] == [3000]
    assert times(world, Suppress) == []


def test_a_rescind_keeps_the_reservation_which_gathers_again():
    world = World(nodes("n", cpu=4), exclusive=True)
    world.submit(app("a", cpu=1, runs_for=10), app("b", cpu=1, runs_for=40), app("big", cpu=4))
    world.wait(20)
    world.cluster.rescind("n")
    world.settle()
    assert (world.starts("big"), len(world.history.reservations)) == ([40], 1)


def test_a_decline_of_a_standing_offer_is_only_bookkeeping():
    world = World(nodes("n", cpu=4))
    world.settle()
    world.submit(app("a", cpu=1))
    assert [type(command) for _, command in world.commands] == [Accept]
    [entry] = world.inside.ledger.entries["n"].values()
    assert (entry.reason, entry.refused_until) == ("nothing-wanted", None)


def connected_core():
    core = Core(Settings(), Capabilities(exclusive_offers=True))
    core.step([NodeChanged(*nodes("n", cpu=8)), Connected()], 0)
    return core


def test_offers_of_one_pool_are_merged_and_an_accept_never_spans_two():
    offers = [
        Offer("dev-1", "n", {"cpu": 1000}, pool="dev"),
        Offer("prod", "n", {"cpu": 3000}, pool="prod"),
        Offer("dev-2", "n", {"cpu": 1000}, pool="dev"),
    ]
    step = connected_core().step([*offers, Submit(new_run("r", app("a", cpu=2, count=3), 1, 0))], 0)
    accepts = [(c.offers, len(c.launches)) for c in step.commands if isinstance(c, Accept)]
    assert accepts == [(("dev-1", "dev-2"), 1), (("prod",), 1)]


def test_offers_in_hand_are_void_after_a_disconnection():
    submit = Submit(new_run("r", app("a", cpu=1), 1, 0))
    inputs = [Offer("o", "n", {"cpu": 8000}), Disconnected(), Connected(), submit]
    assert connected_core().step(inputs, 1).commands == [Revive()]
