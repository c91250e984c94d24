"""Attach limits and spare volumes, where several pods are planned before the cluster shows any."""

import random

import pytest
from msgspec.structs import replace

from offerkit.model.events import (
    NodeChanged,
    OccupantChanged,
    OccupantRemoved,
    Spare,
    VolumeChanged,
)
from offerkit.model.neighbours import Identity, Presence
from offerkit.model.selectors import exact_term
from tests.core.test_pods import create, delete, tell, told, where
from tests.support.pods import pod
from tests.support.world import World, nodes


def limited(cpu=8, settings=None, **limits):
    """The volumes "u" to "z" are disks, and each node can attach so many."""
    listed = [
        replace(nodes(name, cpu=cpu)[0], attach_limits=(("disk", most),))
        for name, most in limits.items()
    ]
    world = World(listed, **settings or {})
    tell(world, *(VolumeChanged(name, driver="disk") for name in "uvwxyz"))
    return world


def using(name, volumes, **fields):
    return pod(name, volumes=tuple(volumes), **fields)


def member(name, volumes, size, **fields):
    return using(name, volumes, application="g", gang="g", gang_min=size, **fields)


def foreign(name, node, volumes):
    return OccupantChanged(name, node, Presence(Identity(), volumes=tuple(volumes)))


def test_pods_of_one_cycle_stop_at_the_limit_and_a_shared_volume_counts_once():
    world = limited(n=2)
    create(world, using("a", "u"), using("b", "uv"), using("c", "w"), using("d", "v"))
    assert where(world, *"abcd") == ["n", "n", None, "n"]
    why = "0/1 nodes have room: 1 at the limit of attached disk volumes"
    assert told(world, "c") == [(why, True)]
    delete(world, "b")
    assert where(world, "c") == [None]
    delete(world, "d")
    assert where(world, "c") == ["n"]


@pytest.mark.parametrize(
    "change",
    [OccupantRemoved("theirs"), VolumeChanged("u"), VolumeChanged("u", (), None, "disk", "v")],
    ids=["it leaves", "its volume has no driver", "its volume is the same disk"],
)
def test_a_foreign_pods_volume_counts_until(change):
    world = limited(n=1)
    tell(world, foreign("theirs", "n", "u"))
    create(world, using("p", "v"))
    assert where(world, "p") == [None]
    tell(world, change)
    assert where(world, "p") == ["n"]


def test_counts_follow_nodes_that_come_later_and_a_copy_of_the_core():
    world = limited(n=1)
    tell(world, foreign("theirs", "a", "u"))
    create(world, using("first", "v"), using("second", "w"))
    tell(world, NodeChanged(replace(nodes("a", cpu=8)[0], attach_limits=(("disk", 1),))))
    world.wait(10)
    assert "2 at the limit" in world.why("second")
    assert "2 at the limit" in str(world.explain("second"))


def test_a_gang_starts_only_when_all_its_volumes_can_be_attached():
    world = limited(a=2, b=2)
    tell(world, foreign("theirs", "b", "z"))
    create(world, member("g0", "u", 3), member("g1", "vw", 3), member("g2", "x", 3))
    assert where(world, "g0", "g1", "g2") == [None] * 3
    tell(world, OccupantRemoved("theirs"))
    first, second, third = where(world, "g0", "g1", "g2")
    assert (first, {first, second}) == (third, {"a", "b"})


def test_a_gang_is_searched_for_where_packing_would_use_up_the_attachments():
    world = limited(a=2, b=1)
    create(world, member("g0", "u", 2, cpu=4), member("g1", "vw", 2))
    assert where(world, "g0", "g1") == ["b", "a"]


def test_preemption_evicts_all_who_share_an_attachment_and_nobody_takes_it_meanwhile():
    world = limited(n=2)
    create(world, using("keeps", "u", priority=5), using("a", "v"), using("b", "v"), pod("plain"))
    create(world, using("late", "x"), using("urgent", "w", priority=1))
    world.wait(100)
    assert sorted(world.cluster.bound) == ["keeps", "plain", "urgent"]


def test_nobody_is_evicted_in_vain_for_an_attachment_that_another_keeps():
    world = limited(n=1)
    create(world, using("low", "u"), using("high", "u", priority=5))
    create(world, using("urgent", "v", priority=1))
    world.wait(100)
    assert sorted(world.cluster.bound) == ["high", "low"]


def test_backfill_leaves_a_reservation_its_attachment():
    world = limited(n=1, settings={"reservations": {"delay": 0}})
    create(world, pod("busy", cpu=4, max_runtime=1000, runs_for=900))
    create(world, using("big", "u", cpu=8))
    short = {"max_runtime": 100, "runs_for": 50}
    create(world, using("takes", "v", **short), using("shares", "u", **short))
    assert (where(world, "takes", "shares"), world.reserved()) == ([None, "n"], {"n": "big"})
    world.wait(901)
    assert where(world, "big") == ["n"]


def test_a_gangs_reservation_ends_when_its_volumes_no_longer_fit_together():
    world = limited(n=2, settings={"reservations": {"delay": 0}})
    create(world, pod("busy", cpu=4, max_runtime=1000))
    create(world, member("g0", "u", 2, cpu=4), member("g1", "v", 2, cpu=4))
    assert world.reserved() == {"n": "g"}
    tell(world, foreign("theirs", "n", "z"))
    assert world.reserved() == {}


def spare(name, **labels):
    return Spare(name, ((exact_term(labels),),))


def with_spares(*spares):
    """The nodes a and b are in zone 1, and c is in zone 2. The claims "u" to "z" want these."""
    zones = {"a": "1", "b": "1", "c": "2"}
    world = World(*(nodes(n, cpu=8, labels={"host": n, "zone": z}) for n, z in zones.items()))
    tell(world, *(VolumeChanged(name, spares=spares) for name in "uvwxyz"))
    return world


def test_no_two_claims_count_on_one_spare_though_two_nodes_reach_it():
    world = with_spares(spare("one", zone="1"), spare("two", zone="2"))
    create(world, using("p", "u", cpu=8), using("q", "v", cpu=8), using("r", "w", cpu=8))
    assert sorted(where(world, "p", "q"))[1] == "c"
    assert where(world, "r") == [None]
    assert "without a free volume for claim w" in told(world, "r")[0][0]


def test_a_gang_goes_where_each_of_its_claims_has_a_spare():
    world = with_spares(spare("a1", host="a"), spare("c1", host="c"), spare("c2", host="c"))
    create(world, member("g0", "u", 2), member("g1", "vw", 2))
    assert where(world, "g0", "g1") == ["a", "c"]


def test_a_spare_without_a_name_serves_any_number():
    world = with_spares(spare("", host="b"))
    create(world, using("p", "uv"), using("q", "w"))
    assert where(world, "p", "q") == ["b", "b"]


@pytest.mark.parametrize("seed", range(5))
def test_no_node_ever_passes_its_limit_and_no_pod_waits_that_would_fit(seed):
    dice, limits = random.Random(seed), {"a": 1, "b": 2, "c": 3}
    world = limited(settings={"reservations": {"delay": 0}}, **limits)
    cluster = world.cluster

    def shapes_on(node):
        return [cluster.pods[n].group.shape for n in cluster.bound if cluster.node_of(n) == node]

    def fit(node, shapes):
        volumes = {name for shape in shapes for name in shape.rules.volumes}
        cpu = sum(dict(shape.resources)["cpu"] for shape in shapes)
        return len(volumes) <= limits[node] and cpu <= 8000

    for turn in range(40):
        size, common = dice.choice([1, 1, 2, 3]), {"priority": dice.choice([0, 0, 1, 2])}
        if size > 1:
            common |= {"application": f"g{turn}", "gang": f"g{turn}", "gang_min": size}
        for n in range(size):
            volumes, cpu = dice.sample("uvwxyz", dice.randint(0, 2)), dice.randint(1, 5)
            cluster.create(using(f"p{turn}-{n}", volumes, cpu=cpu, runs_for=60, **common))
        world.wait(dice.choice([0, 10, 40]))
        assert all(fit(node, shapes_on(node)) for node in limits)
        held = {
            *world.reserved(),
            *(n.name for n in world.inside.cluster.table.columns.rows if n.nominated),
        }
        alone = [w for n, w in cluster.pods.items() if not (w.gang or n in cluster.bound)]
        for node in limits.keys() - held:
            assert not any(fit(node, [*shapes_on(node), each.group.shape]) for each in alone)


@pytest.mark.parametrize("sizes", [(1, 1), (1, 2)])
def test_a_gang_that_shares_a_volume_for_one_pod_never_starts_and_evicts_nobody(sizes):
    world = World(nodes("n", count=2, cpu=2), preemption={"delay": 0})
    tell(world, VolumeChanged("v", one_user=True))
    create(world, pod("tenant", cpu=2))
    create(world, *(member(f"m{n}", "v", 2, cpu=cpu, priority=1) for n, cpu in enumerate(sizes)))
    world.wait(60)
    assert sorted(world.cluster.bound) == ["tenant"]
    assert "can never fit" in world.why("g")


def test_a_volume_for_one_pod_goes_to_one_of_a_cycle_and_then_to_the_next():
    world = World(nodes("n", cpu=4), preemption={"delay": 0})
    tell(world, VolumeChanged("v", one_user=True))
    create(world, pod("tenant", cpu=4))
    create(world, using("a", "v", priority=1), using("b", "v", priority=1))
    world.wait(60)
    assert sorted(world.cluster.bound) == ["a"]
    delete(world, "a")
    assert sorted(world.cluster.bound) == ["b"]
