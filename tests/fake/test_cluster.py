"""The fake must catch a wrong launch, or it would prove nothing about the core."""

import pytest

from offerkit.model.commands import Accept, DeclineOffers, Revive, Suppress
from offerkit.model.events import ExecutorChanged
from offerkit.model.nodes import Offer
from offerkit_fake import Faults
from offerkit_fake.cluster import FakeCluster
from tests.support.probe import make_launch
from tests.support.world import app, nodes


def offers(cluster, now):
    return [event for event in cluster.poll(now) if isinstance(event, Offer)]


@pytest.mark.parametrize(
    ("fields", "gpus", "ports", "cause"),
    [
        ({"cpu": 3}, (), (), "out of cpu"),
        ({"gpu": 0.6}, (0,), (), "GPU 0 is not free"),
        ({"gpu": 1}, (2,), (), "GPU 2 is not free"),
        ({"gpu": 1}, (), (), "do not match"),
        ({"cpu": 1}, (), (("p", 31000),), "port 31000 is not free"),
        ({"cpu": 1}, (), (("p", 80),), "port 80 is not free"),
    ],
)
def test_a_launch_that_does_not_fit_is_refused(fields, gpus, ports, cause):
    cluster = FakeCluster(nodes("n", cpu=4, gpu=2, ports="31000-31001"))
    first = make_launch(app("a", cpu=2, gpu=0.5), "n", (0,), (("p", 31000),))
    cluster.apply([Accept("n", (), (first, make_launch(app("b", **fields), "n", gpus, ports)))], 0)
    news = [event for event in cluster.poll(0) if isinstance(event, ExecutorChanged)]
    assert [event.state for event in news] == ["running", "lost"]
    assert cause in cluster.unfit[0]


def test_a_refusal_lasts_its_time_unless_there_is_more_to_offer():
    cluster = FakeCluster(nodes("n", cpu=4), exclusive=True)
    cluster.occupy("n", "theirs", {"cpu": 1000})
    cluster.apply([DeclineOffers("n", (offers(cluster, 0)[0].id,), 60)], 0)
    assert offers(cluster, 59) == []
    cluster.apply([DeclineOffers("n", (offers(cluster, 60)[0].id,), 60)], 60)
    cluster.vacate("n", "theirs")
    assert [offer.resources for offer in offers(cluster, 61)] == [{"cpu": 4000}]


def test_suppress_outlasts_a_refusal_and_revive_ends_both():
    cluster = FakeCluster(nodes("n", cpu=4), exclusive=True)
    cluster.apply([DeclineOffers("n", (offers(cluster, 0)[0].id,), 5), Suppress()], 0)
    assert offers(cluster, 100) == []
    cluster.apply([Revive()], 100)
    cluster.apply([DeclineOffers("n", (offers(cluster, 100)[0].id,), 3600), Revive()], 100)
    assert len(offers(cluster, 100)) == 1


def test_a_held_offer_starves_others_only_where_offers_are_exclusive(exclusive):
    cluster = FakeCluster(nodes("n", cpu=4), exclusive)
    cluster.poll(0)
    assert cluster.occupy("n", "theirs", {"cpu": 1000}) is not exclusive


def test_an_offer_answered_twice_is_noticed():
    cluster = FakeCluster(nodes("n", cpu=4), exclusive=True)
    decline = DeclineOffers("n", (offers(cluster, 0)[0].id,), 5)
    cluster.apply([decline, decline], 0)
    assert cluster.mesos.answered_twice == list(decline.offers)


def test_a_certain_fault_is_refused_since_nothing_would_ever_run():
    with pytest.raises(ValueError, match="below 1"):
        Faults(rescind=1)
