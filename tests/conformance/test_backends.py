"""What the core relies on from every backend."""

import time

import pytest

from offerkit.model.commands import Accept, DeclineOffers, Kill, Reconcile, Revive, Suppress
from offerkit.model.events import Connected, ExecutorChanged, NodeChanged
from offerkit.model.nodes import Offer
from offerkit.model.ports import has_port
from tests.support.waiting import eventually
from tests.support.world import app


def job(rig, seconds=None, exit_code=0, cpu=1, **fields):
    return app("job", cpu=cpu, memory="64Mi", **rig.process(seconds, exit_code), **fields)


def test_a_node_is_reported_before_the_connection_and_offered_whole(rig, probe):
    node = probe.node(rig.node)
    assert (node.resources["cpu"], node.resources["memory"]) == (rig.cpu, rig.memory)
    assert (node.resources["gpu"], node.ports) == (2000, ((31000, 31009),))
    assert node.labels["rack"] == "r1"
    assert probe.events.index(NodeChanged(node)) < probe.events.index(Connected())
    [offer] = eventually(lambda: probe.offers(rig.node))
    assert (offer.resources, offer.ports) == (node.resources, node.ports)


def test_a_launch_takes_its_room_and_a_kill_gives_it_back(rig, probe):
    application = job(rig, gpu=1, ports={"p": 31003})
    attempt = probe.launch(application, rig.node, (0,), (("p", 31003),))
    assert probe.news(attempt, "running").backend_id
    eventually(lambda: probe.free(rig.node) == rig.cpu - 1000)
    assert probe.free(rig.node, "gpu") == 1000
    assert probe.offers(rig.node)[0].ports == ((31000, 31002), (31004, 31009))

    probe.send(Kill(attempt, 1))
    probe.news(attempt, "killed")
    eventually(lambda: probe.free(rig.node) == rig.cpu)
    assert any(has_port(offer.ports, 31003) for offer in probe.offers(rig.node))


@pytest.mark.parametrize(("exit_code", "state"), [(0, "finished"), (3, "failed")])
def test_an_end_is_reported_with_its_exit_code(rig, probe, exit_code, state):
    attempt = probe.launch(job(rig, 0.2, exit_code), rig.node)
    assert probe.news(attempt, state).exit_code == exit_code
    eventually(lambda: probe.free(rig.node) == rig.cpu)


def test_an_offer_between_a_launch_and_its_confirmation_says_what_it_counts(rig, probe):
    """Launches go out back to back, so each one's offer comes while the next are unconfirmed."""
    launches = [probe.make_launch(job(rig, cpu=0.1), rig.node) for _ in range(6)]
    attempts = {launch.attempt.id for launch in launches}
    if probe.exclusive:
        for launch in launches:
            probe.send(Accept(rig.node, probe.answer(rig.node), (launch,)))
    else:
        offers = probe.answer(rig.node)
        probe.send(*(Accept(rig.node, offers, (launch,)) for launch in launches))
    for attempt in attempts:
        probe.news(attempt, "running")
    eventually(lambda: probe.free(rig.node) == rig.cpu - 600)

    offers = [offer for offer in probe.of(Offer) if offer.node == rig.node]
    if probe.exclusive:
        assert [offer.resources["cpu"] for offer in offers] == [rig.cpu - 100 * n for n in range(7)]
    else:
        assert any(set() < offer.counted < attempts for offer in offers)
        assert {o.resources["cpu"] + 100 * len(o.counted & attempts) for o in offers} == {rig.cpu}


def test_reconciling_or_killing_an_unknown_attempt_says_that_it_is_lost(probe):
    probe.send(Reconcile(("unknown-1.w.0.0",)), Kill("unknown-2.w.0.0", 1))
    assert not probe.news("unknown-1.w.0.0", "lost").node_at_fault
    assert not probe.news("unknown-2.w.0.0", "lost").node_at_fault


def test_an_executor_outlives_its_scheduler(rig, connect):
    first = connect()
    attempt = first.launch(job(rig), rig.node)
    first.news(attempt, "running")
    second = connect()
    second.send(Reconcile((attempt,)))
    second.news(attempt, "running")
    eventually(lambda: second.free(rig.node) == rig.cpu - 1000)


def test_an_end_that_was_never_acknowledged_is_reported_again(rig, connect):
    first = connect()
    attempt = first.launch(job(rig, 2), rig.node)
    first.news(attempt, "running")
    first.acknowledging = False
    first.news(attempt, "finished")
    second = connect()
    second.send(Reconcile((attempt,)))
    news = eventually(lambda: [e for e in second.of(ExecutorChanged) if e.attempt == attempt])
    assert news[0].state == "finished"


def test_a_declined_offer_stays_away_only_where_offers_are_exclusive(rig, probe):
    probe.send(DeclineOffers(rig.node, probe.answer(rig.node), 3600))
    time.sleep(0.5)
    assert bool(probe.offers(rig.node)) is not probe.exclusive
    probe.send(Revive())
    probe.send(Suppress(), DeclineOffers(rig.node, probe.answer(rig.node), 0))
    time.sleep(0.5)
    assert bool(probe.offers(rig.node)) is not probe.exclusive
    probe.send(Revive())
    eventually(lambda: probe.free(rig.node) == rig.cpu)


def test_a_spent_offer_launches_nothing(rig, probe):
    offers = probe.answer(rig.node)
    first, second = (
        probe.make_launch(job(rig, cpu=0.75 * rig.cpu / 1000), rig.node) for _ in range(2)
    )
    probe.send(Accept(rig.node, offers, (first,)))
    probe.news(first.attempt.id, "running")
    probe.send(Accept(rig.node, offers, (second,)))
    assert probe.news(second.attempt.id, "lost").reason
