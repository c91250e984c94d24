"""Listed devices, with each answer worked out by hand."""

import pytest
from msgspec.structs import replace

from offerkit.core.scheduler import Core
from offerkit.model.capabilities import Capabilities
from offerkit.model.devices import Consumable, Device, DeviceConstraint, Grant
from offerkit.model.errors import InputError
from offerkit.model.events import Connected, NodeChanged, WorkloadSeen
from offerkit.model.runs import ExecutorState
from offerkit.model.selectors import Taint, Toleration
from offerkit.model.settings import Settings
from offerkit.model.shapes import Topology
from offerkit_fake import Faults
from tests.core.test_pods import create, delete, tell
from tests.support.claims import GI, claim, claiming, devices_of, gpu, gpus, listing, request
from tests.support.pods import pod
from tests.support.supervised import Supervised
from tests.support.world import World, app, nodes

both_offers = pytest.mark.parametrize("exclusive", [False, True])


def granted(world, name):
    return sorted(grant.device for attempt in world.live(name) for grant in attempt.grants)


def used(world, queue="default"):
    return world.inside.cluster.queues.by_path[queue].usage.get("gpu", 0) / 1000


def mig(name, parent, slices):
    return Device(name, (f"{slices}g",), 1000 * slices // 7, counters=((parent, slices),))


def divisible():
    """Two GPUs of seven slices, each with a part of four slices and two of three."""
    devices = [
        device
        for g in "ab"
        for device in (
            gpu(g, shareable=False, counters=((g, 7),)),
            *(mig(f"{g}-{n}", g, slices) for n, slices in enumerate((4, 3, 3))),
        )
    ]
    return listing("n", devices, (("a", 7), ("b", 7)))


@both_offers
def test_whole_gpus_and_shares_get_devices_from_the_end(exclusive):
    world = World(listing("n", gpus(4)), exclusive=exclusive)
    world.submit(app("whole", gpu=2), app("halves", gpu=0.5, count=2), app("third", gpu=0.333))
    assert granted(world, "whole") == ["gpu-2", "gpu-3"]
    assert granted(world, "halves") == ["gpu-1", "gpu-1"]
    assert world.live("halves")[0].grants[0].consumed == (("memory", 40 * GI),)
    # 0.333 of 81,920 MiB is 27,279.36.
    assert world.live("third")[0].grants[0].consumed == (("memory", 27279 << 20),)
    world.submit(app("rest", gpu=0.667))
    world.wait(1)
    assert granted(world, "rest") == ["gpu-0"]


def test_a_share_is_rounded_up_to_a_coarse_amount_and_never_to_the_whole():
    coarse = (Consumable("memory", 80, values=(20, 40, 80)),)
    world = World(listing("n", [replace(gpu("g"), capacity=coarse)]))
    world.submit(app("large", gpu=0.6), app("small", gpu=0.3, count=3))
    assert [a.grants[0].consumed for a in world.live("small")] == [(("memory", 40),)] * 2
    assert world.why("large") == "no node can ever take it: 1 without devices that suit it"


def test_a_share_keeps_off_gpus_that_cannot_be_shared():
    [plugin] = nodes("plugin", cpu=8, gpu=1)
    world = World([replace(plugin, whole_gpus=True)], listing("n", gpus(1, shareable=False)))
    world.submit(app("share", gpu=0.5), app("whole", gpu=1, count=2))
    assert world.where("whole") == ["n", "plugin"]
    assert world.why("share") == "no node can ever take it: 2 with GPUs that cannot be shared"


@pytest.mark.parametrize("shareable", [False, True])
def test_a_share_is_refused_where_no_gpu_can_be_shared(shareable):
    core = Core(Settings(), Capabilities(lists_devices=True))
    core.check(app("early", gpu=0.5))  # The nodes are not known yet.
    core.step([NodeChanged(*listing("n", gpus(1, shareable=shareable))), Connected()], 0)
    if shareable:
        core.check(app("share", gpu=0.5))
    else:
        with pytest.raises(InputError, match="no node lists a GPU that can be shared"):
            core.check(app("share", gpu=0.5))


def test_a_pod_whose_limit_nothing_serves_keeps_off_listed_gpus():
    world = World(listing("n", gpus(1)))
    create(world, pod("p", gpu=1, unservable=("gpu",)))
    assert world.why("p") == "no node can ever take it: 1 where only a claim can have GPUs"


def test_a_model_is_matched_device_by_device():
    world = World(listing("n", [gpu("x", models=("X",)), gpu("y", models=("Y",))], gpu_model="X"))
    world.submit(app("a", gpu=1, gpu_models=["X"], count=2))
    assert granted(world, "a") == ["x"]


def test_a_tainted_gpu_goes_only_to_a_claim_that_tolerates_it():
    world = World(listing("n", [gpu("good"), gpu("bad", taints=(Taint("ecc"),))]))
    world.submit(app("plain", gpu=1, count=2))
    assert granted(world, "plain") == ["good"]
    assert world.why("plain").endswith("1 without free devices that suit it and have no taint")
    world.kill("plain")
    tolerant = request(count=2, tolerations=(Toleration("ecc", "Exists"),))
    create(world, claiming("p", claim(tolerant), least=2, most=2))
    assert devices_of(world, "p") == ("n", "bad", "good")


def test_an_earlier_alternative_on_another_node_wins_and_is_what_is_charged():
    world = World(listing("old", gpus(4)), listing("young", [gpu("b", "new"), *gpus(7)]))
    either = claim([request("new"), request(count=2)])
    create(world, *(claiming(name, either, least=1, most=2) for name in "pq"))
    assert devices_of(world, "p") == ("young", "b")
    assert devices_of(world, "q") == ("old", "gpu-2", "gpu-3")
    assert used(world) == 3


def test_a_claim_needs_room_under_a_limit_for_the_most_that_it_can_come_to():
    world = World(listing("n", gpus(8)), queues=[{"name": "default", "max": {"gpu": 3}}])
    either = claim([request(count=2, name="two"), request(name="one")])
    create(world, *(claiming(name, either, least=1, most=2) for name in "pq"))
    assert (used(world), devices_of(world, "q")) == (2, None)
    assert world.why("q").endswith("(its claims can come to 2 gpu)")


def test_parts_and_their_whole_gpu_draw_on_the_same_counters():
    world = World(divisible())
    create(world, claiming("p", claim(request("3g")), most=0.428))
    create(world, claiming("q", claim(request("4g")), most=0.571))
    assert (devices_of(world, "p"), devices_of(world, "q")) == (("n", "b-2"), ("n", "b-0"))
    assert used(world) == 0.999
    world.submit(app("whole", gpu=1, count=2))
    assert granted(world, "whole") == ["a"]
    delete(world, "p")
    delete(world, "q")
    assert granted(world, "whole") == ["a", "b"]


def test_parts_without_their_whole_gpu_are_what_queues_have_shares_of():
    world = World(listing("n", [Device(f"part-{n}", ("part",), 250) for n in range(4)]))
    create(world, claiming("p", claim(request("part", 3)), most=0.75, cpu=0))
    [queue] = world.core.view.queues()
    assert queue.share == 0.75


def test_a_whole_gpu_evicts_just_the_parts_of_one():
    world = World(divisible(), preemption={"delay": 1})
    create(world, *(claiming(name, claim(request("3g")), most=0.428) for name in "pqr"))
    world.submit(app("whole", gpu=1, priority=1))
    world.wait(5)
    assert granted(world, "whole") == ["a"]
    assert sorted(world.cluster.bound) == ["p", "q"]


@pytest.mark.parametrize("listed", [False, True])
def test_a_whole_gpu_evicts_the_fewest_shares(listed):
    world = World(listing("n", gpus(2)) if listed else nodes("n", cpu=8, gpu=2))
    world.submit(*(app(name, gpu=0.3) for name in "abc"), app("d", gpu=0.2))
    world.submit(app("whole", gpu=1, priority=1))
    world.wait(40)
    assert [name for name in ("a", "b", "c", "d", "whole") if not world.live(name)] == ["d"]


def test_a_shared_claim_has_one_node_one_charge_and_lasts_for_its_last_user():
    world = World(listing("a", gpus(1), cpu=2), listing("b", gpus(1), cpu=2))
    shared = claim(request(), name="ns/one", shared=True)
    create(world, *(claiming(name, shared) for name in "pqr"))
    assert [devices_of(world, name) for name in "pqr"] == [("a", "gpu-0")] * 2 + [None]
    assert used(world) == 1
    assert "1 away from the devices of claim ns/one" in world.why("r")
    delete(world, "r")
    delete(world, "p")
    world.submit(app("others", gpu=1, count=2))
    assert world.where("others") == ["b"]
    # The backend says who pays now.
    [grant] = world.live("q")[0].grants
    seen = WorkloadSeen(world.cluster.pods["q"], world.cluster.bound["q"], "a")
    tell(world, replace(seen, grants=(replace(grant, gpu=1000),)))
    assert used(world) == 2


def test_a_shared_device_is_freed_only_by_evicting_all_its_users():
    world = World(listing("n", gpus(1)), preemption={"delay": 1})
    shared = claim(request(), name="ns/one", shared=True)
    create(world, claiming("low", shared), claiming("high", shared, priority=5))
    world.submit(app("middle", gpu=1, priority=3))
    world.wait(60)
    assert sorted(world.cluster.bound) == ["high", "low"]
    world.submit(app("top", gpu=1, priority=9))
    world.wait(60)
    assert (world.where("top"), world.cluster.bound) == (["n"], {})


def test_a_gang_that_shares_a_claim_goes_to_the_node_that_holds_it_all():
    world = World(listing("small", gpus(1), cpu=2), listing("wide", gpus(1), cpu=9))
    shared = claim(request(), name="ns/one", shared=True)
    create(world, *(claiming(name, shared, gang="g", gang_min=3) for name in "pqr"))
    assert {devices_of(world, name) for name in "pqr"} == {("wide", "gpu-0")}


def test_a_gang_leaves_its_choosy_member_the_device_that_it_needs():
    world = World(listing("n", [gpu("plain"), gpu("rare", "rare")]))
    members = {"gang": "g", "gang_min": 2, "least": 1, "application": "g"}
    create(
        world,
        claiming("any", claim(request()), cpu=2, **members),
        claiming("choosy", claim(request("rare")), **members),
    )
    assert devices_of(world, "choosy") == ("n", "rare")


@both_offers
def test_a_reservation_keeps_the_devices_of_a_pair_from_small_work(exclusive):
    roots = [gpu(f"{root}{n}", attributes={"root": root}) for root in "ab" for n in range(2)]
    world = World(listing("n", roots), exclusive=exclusive)
    world.submit(app("first", gpu=1, count=4))
    world.scale("first", 2, remove=[0, 2])
    assert granted(world, "first") == ["a0", "b0"]
    pair = claim(request(count=2), constraints=(DeviceConstraint("root"),))
    create(world, claiming("pair", pair, least=2, most=2))
    world.wait(5)
    assert world.why("pair").endswith("devices that suit claim c in root; room is reserved on n")
    [near] = world.explain("pair").waiting[0].nearest
    assert near.hindrance == "without free devices that suit claim c in root"
    world.submit(app("small", gpu=0.1))
    world.scale("first", 1)
    world.wait(5)
    assert devices_of(world, "pair") == ("n", "a0", "a1")
    assert granted(world, "small") == ["b1"]


def test_a_guarantee_reclaims_the_one_device_that_a_selector_wants():
    queues = [{"name": "default"}, {"name": "owed", "guaranteed": {"gpu": 1}}]
    world = World(listing("n", [*gpus(2), gpu("rare", "rare")]), queues=queues)
    world.submit(app("borrower", gpu=1))
    create(world, claiming("p", claim(request("rare")), least=1, queue="owed"))
    world.wait(40)
    assert devices_of(world, "p") == ("n", "rare")
    assert granted(world, "borrower") == ["gpu-1"]


def test_foreign_shares_are_left_alone_and_known_to_a_question():
    world = World(listing("n", gpus(2)))
    world.cluster.occupy("n", "them", {}, [Grant("gpu-0", "r", "c", (("memory", 60 * GI),))])
    world.submit(app("fits", gpu=0.25), app("large", gpu=0.8, count=2))
    assert (granted(world, "fits"), granted(world, "large")) == (["gpu-0"], ["gpu-1"])
    [waiting] = world.explain("large").waiting
    assert waiting.suggestions[0].change == "0.2 GPUs instead of 0.8"


def test_a_gang_in_a_rack_under_a_limit_preempts_shares_across_a_restart(tmp_path):
    # Rack x has a quarter of each of its 4 GPUs taken, and rack y three quarters of one. The gang
    # needs all of a rack, so y costs one victim to x's four.
    racks = [listing(f"{r}{n}", gpus(2), labels={"rack": r}) for r in "xy" for n in range(2)]
    queues = [{"name": "default"}, {"name": "owed", "guaranteed": {"gpu": 4}, "max": {"gpu": 4}}]
    world = World(*racks, queues=queues, preemption={"delay": 10})
    server = Supervised(world, tmp_path)
    for node in ("x0", "x1"):
        world.fill(node, f"pad-{node}", gpu=0.6, count=2)
        world.fill(node, gpu=0.25, count=2)
        world.kill(f"pad-{node}")
    world.fill("y0", gpu=0.75)
    rack = Topology("rack")
    members = {"gang": "g", "gang_min": 2, "queue": "owed", "topology": rack, "application": "g"}
    pair = claim(request(count=2))
    create(world, *(claiming(name, pair, least=2, most=2, **members) for name in "pq"))
    world.wait(5)
    server.restart()
    world.wait(20)
    server.restart()
    assert {devices_of(world, name)[0] for name in "pq"} == {"y0", "y1"}
    assert [a.state for a in world.attempts("on-y0")] == [ExecutorState.PREEMPTED]
    assert [len(world.attempts(f"on-x{n}")) for n in range(2)] == [2, 2]
    create(world, claiming("more", claim(request(memory=8)), least=0.1, most=0.1, queue="owed"))
    assert "it would pass" in world.why("more")


def test_a_change_that_came_during_a_failed_launch_counts_for_the_next():
    world = World(listing("a", gpus(1)), listing("b", [gpu("rare", "rare")]))
    world.cluster.faults = Faults(drop=0.999)
    create(world, claiming("p", claim(request()), least=1))
    world.cluster.faults = Faults()
    create(world, claiming("p", claim(request("rare")), least=1))
    world.wait(120)
    assert devices_of(world, "p") == ("b", "rare")


@pytest.mark.parametrize(
    ("wanted", "subject"),
    [
        (claim(request("none")), "claim c"),
        (claim(request(count=3)), "claim c"),
        (claim(request(memory=100)), "the amounts in claim c"),
        (claim(request(count=2)), "claim c and have no taint"),
        (claim(request(), constraints=(DeviceConstraint("rot"),)), "claim c in rot"),
    ],
)
def test_the_part_of_a_claim_that_no_device_suits_is_named(wanted, subject):
    world = World(listing("n", [gpu("good"), gpu("bad", taints=(Taint("ecc"),))]))
    create(world, claiming("p", wanted))
    assert world.why("p") == f"no node can ever take it: 1 without devices that suit {subject}"


def test_a_memory_request_goes_where_it_takes_the_least_of_a_gpu():
    world = World(listing("a", gpus(1, shareable=False)), listing("b", gpus(8)))
    create(world, claiming("p", claim(request(memory=20)), least=0.25))
    assert (devices_of(world, "p"), used(world)) == (("b", "gpu-7"), 0.25)


def test_a_node_that_a_claim_may_not_use_does_not_count_towards_its_size():
    small = listing("small", gpus(1, memory=24), taints=[{"key": "others"}])
    world = World(small, listing("n", gpus(1)), queues=[{"name": "default", "max": {"gpu": 1}}])
    members = {"gang": "g", "gang_min": 4, "application": "g", "least": 0.25, "most": 0.833}
    create(world, *(claiming(name, claim(request(memory=20)), **members) for name in "pqrs"))
    assert (world.where("g"), used(world)) == (["n"] * 4, 1)


def test_an_alternative_that_could_never_be_within_the_limit_is_passed_over():
    world = World(listing("n", gpus(8)), queues=[{"name": "default", "max": {"gpu": 4}}])
    either = claim([request(count=8, name="all"), request(name="one")])
    create(world, *(claiming(f"p{n}", either, least=1, most=8) for n in range(5)))
    assert (len(world.cluster.bound), used(world)) == (4, 4)


def test_a_node_of_mixed_gpus_counts_under_each_limited_model():
    queues = [
        {"name": "default", "max_per_gpu_model": {"Y": 0}},
        {"name": "other", "max_per_gpu_model": {"X": 4}},
    ]
    world = World(listing("n", [gpu("x", models=("X",)), gpu("y", models=("Y",))]), queues=queues)
    world.submit(app("barred", gpu=1, gpu_models=["Y"]))
    assert world.where("barred") == []


def test_a_gang_too_large_for_the_one_node_of_its_shared_claim_never_fits():
    world = World(listing("a", gpus(1), cpu=2), listing("b", gpus(1), cpu=2))
    shared = claim(request(), name="ns/one", shared=True)
    create(world, *(claiming(name, shared, gang="g", gang_min=3) for name in "pqr"))
    assert world.why("p").startswith("the gang can never fit")


def test_a_victims_replacement_does_not_join_the_claim_that_is_being_freed():
    world = World(listing("n", gpus(1)), preemption={"delay": 1})
    shared = claim(request(), name="ns/one", shared=True)
    create(world, claiming("p", shared), claiming("q", shared))
    kills = []
    world.cluster.end, end = lambda *outcome: kills.append(outcome), world.cluster.end
    world.submit(app("urgent", gpu=1, priority=9))
    world.wait(2)
    create(world, pod("replacement", joins=("ns/one",)))
    assert world.why("replacement").endswith("where claim ns/one is being freed for another ask")
    for outcome in kills:
        end(*outcome)
    world.wait(0)
    assert world.where("urgent") == ["n"]


@pytest.mark.parametrize("limit", [None, 30 * 86400])
@pytest.mark.parametrize("listed", [False, True])
def test_a_whole_gpu_does_not_reserve_where_only_remainders_are_free(listed, limit):
    world = World(*(listing(n, gpus(4)) if listed else nodes(n, cpu=8, gpu=4) for n in "ab"))
    world.fill("a", gpu=0.6, count=4, max_runtime=limit)
    world.wait(86400)
    for n in range(40):
        world.submit(app(f"half{n}", gpu=0.5, runs_for=1000, max_runtime=limit and 1000))
        if n == 7:
            world.submit(app("whole", gpu=1))
        world.wait(100)
    # The two halves on one GPU of b came 0 and 100 seconds into the second day.
    assert world.starts("whole") == [86400 + 1100]


def restart_driver(world, name):
    node = world.cluster.machines[name].node
    tell(world, NodeChanged(replace(node, resources={"cpu": node.resources["cpu"]}, devices=())))
    return node


def test_a_reservation_and_a_charge_outlast_a_drivers_restart():
    world = World(listing("n", gpus(2)), queues=[{"name": "default", "max": {"gpu": 3}}])
    create(world, claiming("p", claim(request()), least=1))
    world.submit(app("large", gpu=2))
    world.wait(5)
    world.submit(app("small", gpu=0.5))
    [first], node = world.history.reservations.values(), restart_driver(world, "n")
    worthless = (replace(world.live("p")[0].grants[0], gpu=0),)
    tell(world, WorkloadSeen(world.cluster.pods["p"], world.cluster.bound["p"], "n", worthless))
    world.wait(60)
    assert (used(world), world.where("small")) == (1, [])
    assert not world.explain("large").waiting[0].start.never
    tell(world, NodeChanged(node))
    delete(world, "p")
    assert (world.where("large"), first.outcome) == (["n"], "started")


def test_gpus_that_stay_away_are_given_up():
    world = World(listing("n", gpus(2)))
    world.wait(0)
    restart_driver(world, "n")
    world.submit(app("a", gpu=1))
    world.wait(299)
    assert world.why("a").startswith("0/1 nodes have room")
    world.wait(1)
    assert world.why("a").startswith("no node can ever take it")
