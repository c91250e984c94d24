"""Short scripts of events for other people's pods: their gangs, their neighbours and their ends."""

import pytest

from offerkit.model.commands import Kill, Report
from offerkit.model.events import (
    BudgetChanged,
    BudgetRemoved,
    MemberFinished,
    OccupantChanged,
    OccupantRemoved,
    VolumeChanged,
)
from offerkit.model.runs import ExecutorState
from offerkit.model.selectors import exact_term
from tests.release.worlds import Story
from tests.support.pods import declared, host_port, near, pod, presence, spread
from tests.support.supervised import Supervised
from tests.support.world import World, app, nodes

WEB = {"app": "web"}


def zones(cpu=4, **settings):
    """One node in each of the zones a and b."""
    return World(*(nodes(zone, cpu=cpu, labels={"zone": zone}) for zone in "ab"), **settings)


def create(world, *pods):
    world.cluster.create(*pods)
    world.wait(0)


def tell(world, *events):
    world.cluster.report(*events)
    world.wait(0)


def delete(world, name):
    world.cluster.delete(name)
    world.wait(0)


def where(world, *names):
    return [world.cluster.node_of(name) for name in names]


def told(world, name):
    return [(c.summary, c.needs_node) for _, c in world.sent(Report) if c.workload == name]


def test_a_pod_waits_with_a_reason_and_takes_the_room_that_another_leaves():
    world = World(nodes("n", cpu=4))
    create(world, pod("first", cpu=3), pod("second", cpu=3))
    assert told(world, "second") == [("0/1 nodes have room: 1 with too little free cpu", True)]
    delete(world, "first")
    assert (where(world, "second"), world.run("first").state) == (["n"], "killed")


def test_a_pod_that_someone_else_bound_counts_in_its_queue_and_is_never_evicted():
    world = World(nodes("n", cpu=4), queues=[{"name": "default", "max": {"cpu": 3}}])
    world.cluster.create_bound(pod("theirs", cpu=2, placed_by_us=False), "n")
    create(world, pod("urgent", cpu=2, priority=9))
    world.wait(100)
    assert told(world, "urgent") == [("it would pass queue default's max of 3 cpu", False)]
    assert world.sent(Kill) == []


def test_an_application_of_pods_ends_as_its_leader_did():
    world = World(nodes("n", cpu=4))
    create(world, pod("driver", "job", "driver", leader=True, runs_for=10), pod("worker", "job"))
    world.cluster.end(world.cluster.bound["worker"], ExecutorState.FAILED, 1)
    world.wait(5)
    assert world.run("job").state == "running"
    world.wait(5)
    assert world.run("job").state == "finished"


def test_a_gang_of_pods_starts_once_all_its_members_exist_and_fit():
    world = zones()
    members = [pod(f"g{n}", "g", cpu=3, gang="g", gang_min=2) for n in range(2)]
    create(world, pod("in-the-way", cpu=2), members[0])
    assert told(world, "g0") == [("its gang 'g' has fewer than its 2 members", False)]
    create(world, members[1])
    assert where(world, "g0", "g1") == [None, None]
    delete(world, "in-the-way")
    assert where(world, "g0", "g1") == ["a", "b"]


def test_a_gang_of_pods_is_evicted_whole():
    world = zones()
    create(world, *(pod(f"g{n}", "g", cpu=4, gang="g", gang_min=2) for n in range(2)))
    create(world, pod("urgent", priority=1))
    world.wait(31)
    assert (list(world.cluster.pods), where(world, "urgent")) == (["urgent"], ["a"])


def test_room_is_kept_for_the_pods_that_a_driver_declares_until_the_timeout():
    world = World(nodes("n", cpu=5), gangs={"timeout": 100})
    groups = (declared("driver", 1, cpu=1), declared("worker", 2, cpu=2))
    create(world, pod("driver", "job", "driver", declares=groups), pod("other", cpu=2))
    create(world, pod("worker", "job", "worker", cpu=2))
    world.wait(99)
    assert where(world, "driver", "worker", "other") == ["n", "n", None]
    world.wait(1)
    assert where(world, "other") == ["n"]


def test_affinity_waits_for_its_neighbour_and_follows_it():
    world = zones()
    create(world, pod("cache", affinity=(near("zone", **WEB),)))
    assert where(world, "cache") == [None]
    tell(world, OccupantChanged("web", "b", presence(pod("web", labels=WEB))))
    assert where(world, "cache") == ["b"]


def test_anti_affinity_keeps_replicas_apart_until_one_leaves():
    world = zones()
    create(world, *(pod(n, "web", labels=WEB, anti_affinity=(near("zone", **WEB),)) for n in "xyz"))
    assert where(world, "x", "y", "z") == ["a", "b", None]
    delete(world, "y")
    assert where(world, "z") == ["b"]


def test_another_pods_anti_affinity_repels_a_submitted_application():
    world = World(nodes("a", cpu=4, labels={"zone": "a"}))
    loner = pod("loner", anti_affinity=(near("zone", **WEB),))
    tell(world, OccupantChanged("loner", "a", presence(loner)))
    world.submit(app("web", cpu=1, labels=WEB), app("db", cpu=1))
    assert (world.where("web"), world.where("db")) == ([], ["a"])
    tell(world, OccupantRemoved("loner"))
    assert world.where("web") == ["a"]


def test_spread_alternates_between_zones():
    world = zones()
    create(world, *(pod(n, "web", labels=WEB, spread=(spread("zone", **WEB),)) for n in "wxyz"))
    assert where(world, *"wxyz") == ["a", "b", "a", "b"]


def test_a_host_port_is_taken_once_on_each_node():
    world = zones()
    create(world, *(pod(name, **host_port(80)) for name in "xyz"))
    assert where(world, *"xyz") == ["a", "b", None]
    delete(world, "x")
    assert where(world, "z") == ["a"]


def test_a_pod_waits_for_its_volume_and_goes_where_it_can_be_used():
    world = zones()
    create(world, pod("db", volumes=("data",)))
    assert told(world, "db") == [("volume claim data does not exist", False)]
    tell(world, VolumeChanged("data", ((exact_term({"zone": "b"}),),)))
    assert where(world, "db") == ["b"]


def test_a_disruption_budget_holds_off_preemption_until_it_is_removed():
    world = World(nodes("n", cpu=1))
    tell(world, BudgetChanged("keep", near("", **WEB).selector.seen_from("default"), 0))
    create(world, pod("web", labels=WEB))
    create(world, pod("urgent", priority=1))
    world.wait(100)
    assert where(world, "web", "urgent") == ["n", None]
    tell(world, BudgetRemoved("keep"))
    world.wait(5)
    assert where(world, "web", "urgent") == [None, "n"]


@pytest.mark.parametrize("seed", [187, 838, 1309])
def test_a_preemptor_that_starts_in_declared_room_gives_up_the_room_that_it_freed(seed):
    """In these worlds a driver's worker preempts, and then starts where its stand-in had room."""
    world = Story(seed).play()
    assert [
        promise for promise in world.state().promises if promise.ask in world.cluster.bound
    ] == []


def member(name, owner="job", **fields):
    return pod(name, "train", gang="train", gang_min=3, owner=owner, **fields)


def test_a_member_that_finished_counts_across_a_restart(tmp_path):
    world = World(nodes("n", cpu=4))
    core = Supervised(world, tmp_path)
    create(world, member("done", runs_for=10), member("fails"), member("runs"))
    world.wait(20)
    delete(world, "fails")
    world.wait(60)
    core.restart()
    create(world, member("again"))
    assert where(world, "done", "fails", "runs", "again") == [None, None, "n", "n"]


@pytest.mark.parametrize(("owner", "node"), [("job", "n"), ("an-earlier-job", None)])
def test_after_an_empty_moment_only_the_same_owners_members_count(owner, node):
    world = World(nodes("n", cpu=4))
    tell(world, *(MemberFinished(f"done-{n}", "default", "train", owner) for n in range(2)))
    create(world, member("last"))
    assert where(world, "last") == [node]


def test_a_preemptor_evicts_anew_when_a_rule_closes_its_nominated_node():
    world = zones(cpu=2)
    create(world, pod("on-a", cpu=2))
    create(world, pod("on-b", cpu=2, priority=1))
    apply, lingers = world.cluster.apply, world.cluster.bound["on-a"]
    world.cluster.apply = lambda commands, now: apply(
        [each for each in commands if not (isinstance(each, Kill) and each.attempt == lingers)], now
    )
    create(world, pod("urgent", cpu=2, priority=5, anti_affinity=(near("zone", **WEB),)))
    world.wait(40)
    assert [promise.ask for promise in world.state().promises] == ["urgent"]
    tell(world, OccupantChanged("intruder", "a", presence(pod("intruder", labels=WEB))))
    world.wait(60)
    assert where(world, "urgent") == ["b"]


def test_an_ask_keeps_its_turn_when_the_one_before_it_is_repelled_out_of_its_class():
    world = zones()
    repels = pod("repels", cpu=2, priority=1, anti_affinity=(near("zone", **WEB),))
    create(world, repels, pod("web", labels=WEB), pod("plain"))
    assert where(world, "repels", "web", "plain") == ["a", "b", "a"]
