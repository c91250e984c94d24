"""The fake must catch wrong grants, and tell the truth about who has which device."""

import pytest
from msgspec.structs import replace

from offerkit.model.commands import Accept, DeclineOffers, Kill
from offerkit.model.devices import Consumable, Device, DeviceClaim, DeviceRequest, Grant, Holding
from offerkit.model.nodes import Node
from offerkit.model.shapes import Rules, make_shape
from offerkit.model.state import Taken
from offerkit_fake.cluster import FakeCluster
from tests.fake.test_cluster import offers
from tests.support.probe import make_launch
from tests.support.world import app

NODE = Node(
    "n",
    {"cpu": 8000, "gpu": 3000, "fpga": 1},
    devices=(
        Device("shared", ("gpu",), 1000, capacity=(Consumable("memory", 80),), shareable=True),
        Device("plain", ("gpu",), 1000),
        Device("split", ("gpu",), 1000, counters=(("slices", 7),)),
        Device("part-0", ("part",), 571, counters=(("slices", 4),)),
        Device("part-1", ("part",), 428, counters=(("slices", 3),)),
        Device("fpga", ("fpga",)),
    ),
    counters=(("slices", 7),),
)


def gpu(device, memory=None):
    return Grant(device, "gpu", consumed=(("memory", memory),) if memory else ())


def claim(selection, count=1, shared=False, capacity=()):
    request = DeviceRequest("r", selection, count, capacity)
    return Rules(claims=(DeviceClaim("c", ((request,),), shared=shared),), claimed_gpu=1000)


def claimed(device, shared=False, consumed=()):
    return Grant(device, "r", "c", consumed, shared=shared)


def launch(name, *grants, rules=Rules(), node="n", gpus=(), **amounts):  # noqa: B008
    made = make_launch(app(name, cpu=1), node, gpus)
    group = replace(made.group, shape=make_shape(amounts, rules=rules))
    return replace(made, group=group, attempt=replace(made.attempt, id=name, grants=grants))


def send(cluster, *launches):
    for each in launches:
        ids = tuple(offer.id for offer in offers(cluster, 0) if offer.node == each.attempt.node)
        cluster.apply([Accept(each.attempt.node, ids, (each,))], 0)
    return [cause.split(": ")[1] for cause in cluster.unfit]


NO_MATCH = "the grants do not match the "


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (launch("b", gpu("shared", 20), gpu=250), None),
        (launch("b", gpu("shared", 21), gpu=250), "device shared is out of memory"),
        (launch("b", gpu("shared"), gpu=1000), "device shared is out of memory"),
        (launch("b", gpu("shared", 19), gpu=250), NO_MATCH + "gpu asked for"),
        (launch("b", gpu("plain"), gpu=500), NO_MATCH + "gpu asked for"),
        (launch("b", gpu("plain", 40), gpu=500), "device plain cannot be shared"),
        (launch("b", gpu("gone"), gpu=1000), "there is no device gone"),
        (launch("b", gpu("split"), gpu=1000), "out of the counter slices"),
        (launch("b", gpu("plain"), gpu("plain"), gpu=2000), NO_MATCH + "gpu asked for"),
        (launch("b", gpu=1000, gpus=(1,)), NO_MATCH + "gpu asked for"),
        (launch("b", gpu("part-1"), gpu=1000), NO_MATCH + "gpu asked for"),
        (launch("b", fpga=1), NO_MATCH + "fpga asked for"),
        (launch("b", Grant("fpga", "fpga"), fpga=1), None),
        (launch("b", gpu("plain"), cpu=1), "a grant was not asked for"),
        (launch("b", claimed("part-1"), rules=claim("part"), gpu=3000), None),
        (launch("b", claimed("part-0"), rules=claim("part")), "device part-0 is not free"),
        (launch("b", claimed("part-1"), rules=claim("part", None)), NO_MATCH + "claim c"),
        (launch("b", claimed("plain"), rules=claim("part")), NO_MATCH + "claim c"),
        (
            launch("b", claimed("plain"), rules=claim("gpu", capacity=(("memory", 1),))),
            NO_MATCH + "claim c",
        ),
    ],
)
def test_wrong_grants_are_refused(second, cause, exclusive):
    share = launch("a", gpu("shared", 60), gpu=750)
    part = launch("p", claimed("part-0"), rules=claim("part"))
    assert send(FakeCluster([NODE], exclusive), share, part, second) == ([cause] if cause else [])


def test_counted_gpus_that_are_whole_take_no_share():
    cluster = FakeCluster([Node("n", {"gpu": 1000}, whole_gpus=True)])
    assert send(cluster, launch("a", gpus=(0,), gpu=500)) == ["its GPUs cannot be shared"]


def test_a_shared_claim_counts_once_and_lasts_until_its_last_user_ends():
    cluster = FakeCluster([NODE, replace(NODE, name="m")])
    rules, grant = claim("gpu", shared=True), claimed("plain", shared=True)
    assert send(
        cluster,
        launch("a", grant, rules=rules),
        launch("b", grant, rules=rules),
        launch("c", claimed("split", shared=True), rules=rules),
        launch("d", grant, rules=rules, node="m"),
    ) == ["the claim c has other devices", "the claim c is on n"]
    cluster.apply([Kill("a", 0)], 0)
    (offer,) = offers(cluster, 0)
    assert (offer.holdings, offer.resources["gpu"]) == ((Holding("c", (grant,), ("b",)),), 2000)
    cluster.apply([Kill("b", 0)], 0)
    assert offers(cluster, 0)[0].holdings == ()


def test_foreign_work_takes_a_device_and_freeing_it_ends_a_refusal():
    cluster = FakeCluster([NODE], exclusive=True)
    assert cluster.occupy("n", "theirs", {}, [Grant("fpga")])
    assert not cluster.occupy("n", "more", {}, [Grant("fpga")])
    (offer,) = offers(cluster, 0)
    assert offer.holdings == (Holding("theirs/", (Grant("fpga"),), ("theirs",)),)
    assert not cluster.occupy("n", "more", {}, [Grant("plain")])
    cluster.apply([DeclineOffers("n", (offer.id,), 60)], 0)
    assert offers(cluster, 1) == []
    cluster.vacate("n", "theirs")
    assert [offer.holdings for offer in offers(cluster, 2)] == [()]


def test_a_resumed_cluster_has_what_others_and_running_attempts_had():
    theirs = Holding("x/theirs", (gpu("plain"),), ("someone",))
    named = Holding("x/ours", (gpu("shared", 20),), ("a",))
    running = [launch("a", gpu("shared", 20), gpu=250), launch("b", gpu("shared", 40), gpu=500)]
    cluster = FakeCluster([NODE])
    cluster.resume(running, {"n": Taken({"gpu": 1000}, holdings=(theirs, named))}, frozenset(), 0)
    (offer,) = offers(cluster, 0)
    assert [holding.users for holding in offer.holdings] == [("someone",), ("a",), ("b",)]
    assert offer.resources["gpu"] == 1250
    cluster.apply([Kill("a", 0)], 0)
    assert offers(cluster, 0)[0].resources["gpu"] == 1500


def test_devices_may_vanish_and_return_under_running_work():
    cluster = FakeCluster([NODE])
    send(cluster, launch("a", gpu("plain"), gpu=1000))
    cluster.put_node(Node("n", {"cpu": 8000}))
    assert offers(cluster, 0)[0].resources == {"cpu": 8000}
    cluster.put_node(NODE)
    assert offers(cluster, 0)[0].resources == {"cpu": 8000, "gpu": 2000, "fpga": 1}
