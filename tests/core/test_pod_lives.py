"""Pods' queues, controllers and troubles, as short scripts of events."""

import pytest
from msgspec.structs import replace

from offerkit.model.commands import Kill, Report
from offerkit.model.events import (
    ControllerChanged,
    ControllerRemoved,
    ExecutorChanged,
    NodeChanged,
    WorkloadSeen,
)
from offerkit.model.requests import Reload
from offerkit.model.runs import ExecutorState, RunState
from offerkit.model.shapes import Topology
from offerkit_fake import Faults
from tests.core.test_pods import create, delete, tell
from tests.support.pods import declared, pod
from tests.support.world import World, app, nodes

TEAMS = [
    {"name": "default"},
    {"name": "vision", "namespaces": ["v*"]},
    {"name": "Video", "namespaces": ["video"]},
]


def change(world, name, **fields):
    world.cluster.pods[name] = workload = replace(world.cluster.pods[name], **fields)
    attempt = world.cluster.bound.get(name)
    tell(world, WorkloadSeen(workload, attempt, world.cluster.node_of(name) or ""))


def cpus(world):
    return {q.path: q.used["cpu"] // 1000 for q in world.core.view.queues() if q.used["cpu"]}


@pytest.mark.parametrize(
    ("fields", "queue"),
    [
        ({"namespace": "vault", "names_queue": False}, "vision"),
        ({"namespace": "video", "names_queue": False}, "Video"),
        ({"namespace": "other", "names_queue": False}, "default"),
        ({"namespace": "video", "queue": "default"}, "default"),
        ({"queue": "VIDEO"}, "Video"),
    ],
)
def test_a_pod_joins_the_queue_that_it_names_or_that_names_its_namespace(fields, queue):
    world = World(nodes("n", cpu=4), queues=TEAMS)
    create(world, pod("p", **fields))
    assert cpus(world) == {queue: 1}


def test_only_a_leaders_queue_passes_to_the_pods_that_name_none():
    world = World(nodes("n", cpu=8), queues=TEAMS)
    create(
        world, pod("driver", "spark", leader=True, queue="vision"), pod("w0", "web", queue="Video")
    )
    create(world, pod("executor", "spark", names_queue=False), pod("w1", "web", names_queue=False))
    assert cpus(world) == {"vision": 2, "Video": 1, "default": 1}


def test_a_reload_moves_waiting_pods_to_the_queue_that_now_claims_their_namespace():
    world = World(nodes("n", cpu=4), queues=[{"name": "default", "max": {"cpu": 1}}])
    create(world, *(pod(name, "job", namespace="video", names_queue=False) for name in "ab"))
    world.request(Reload(World(queues=TEAMS).settings))
    assert cpus(world) == {"default": 1, "Video": 1}


def test_a_running_gang_keeps_its_devices_and_its_minimum_when_it_changes_queue():
    queues = [{"name": "default"}, {"name": "b"}, {"name": "fenced", "pod_namespaces": ["x"]}]
    world = World(nodes("n", cpu=8, gpu=3), queues=queues)
    create(world, *(pod(name, "job", gang="g", gang_min=2, gpu=1) for name in "pq"))
    change(world, "p", queue="fenced")
    assert cpus(world) == {"default": 2}
    change(world, "p", queue="b")
    create(world, pod("r", "job", gang="g", gang_min=2, gpu=1))
    assert cpus(world) == {"default": 2, "b": 1}
    assert sorted(task.gpus for task in world.cluster.tasks.values()) == [(0,), (1,), (2,)]
    assert world.sent(Kill) == []


def test_members_that_are_leaving_do_not_let_their_replacements_start_alone():
    world = World(nodes("n", cpu=3))
    create(world, *(pod(name, "job", gang="g", gang_min=2) for name in ("old0", "old1")))
    for name in ("old0", "old1"):
        change(world, name, leaving=True)
    create(world, *(pod(name, "job", gang="g", gang_min=2) for name in ("new0", "new1")))
    assert sorted(world.cluster.bound) == ["old0", "old1"]
    delete(world, "old0")
    assert sorted(world.cluster.bound) == ["new0", "new1", "old1"]


@pytest.mark.parametrize(
    ("event", "state"),
    [
        (ControllerChanged("job", RunState.FINISHED), "finished"),
        (ControllerRemoved("job"), "failed"),
        (None, "failed"),
    ],
)
def test_a_run_outlasts_its_pods_while_its_controller_wants_more(event, state):
    world = World(nodes("n", cpu=4))
    tell(world, ControllerChanged("job", RunState.RUNNING))
    for name in ("first", "second"):
        create(world, pod(name, "job", controller="job"))
        world.cluster.end(world.cluster.bound[name], ExecutorState.FAILED)
        world.wait(599)
    assert [run.state for run in world.history.runs.values()] == ["running"]
    tell(world, event) if event else world.wait(1)
    assert world.run("job").state == state


@pytest.mark.parametrize("soft", [False, True])
def test_only_a_soft_gang_starts_in_part_after_its_timeout(soft):
    world = World(nodes("n", cpu=2))
    fields = {"declares": (declared("w", 3),), "declared_timeout": 60, "soft": soft}
    create(world, *(pod(f"w{n}", "job", "w", **fields) for n in range(3)))
    world.wait(59)
    assert not world.cluster.bound
    world.wait(1)
    assert len(world.cluster.bound) == 2 * soft


def racks(**settings):
    return World(*(nodes(r, count=2, cpu=2, labels={"rack": r}) for r in "ab"), **settings)


def test_each_gang_of_one_application_takes_a_rack_of_its_own():
    world = racks(topology={"levels": ["rack"]})
    for gang in "gh":
        fields = {"gang": gang, "gang_min": 3, "topology": Topology("tier 1", scope=gang)}
        create(world, *(pod(f"{gang}{n}", "set", **fields) for n in range(3)))
    chosen = [{world.cluster.node_of(f"{gang}{n}")[0] for n in range(3)} for gang in "gh"]
    assert chosen == [{"a"}, {"b"}]


def test_a_gang_reserves_a_rack_for_its_workers_and_a_node_outside_for_its_launcher():
    world = World(nodes("a", count=2, cpu=2, labels={"rack": "a"}), nodes("big", cpu=5))
    world.submit(app("stream", cpu=1, count=5, runs_for=30))
    world.wait(5)
    world.submit(app("more", cpu=1, count=500, runs_for=20))
    gang = {"gang": "g", "gang_min": 3}
    workers = (pod(f"w{n}", "job", cpu=2, topology=Topology("rack"), **gang) for n in range(2))
    create(world, pod("launcher", "job", cpu=5, **gang), *workers)
    world.wait(26)
    assert [world.cluster.node_of(n) for n in ("launcher", "w0", "w1")] == ["big", "a-0", "a-1"]


def test_a_tier_needs_levels_and_one_beyond_them_binds_nothing():
    world = racks()
    gang = {"gang": "g", "gang_min": 5, "topology": Topology("tier 2")}
    create(world, *(pod(f"p{n}", "job", **gang) for n in range(5)))
    assert "topology.levels names none" in world.why("job")
    world.request(Reload(World(topology={"levels": ["rack"]}).settings))
    assert len(world.cluster.bound) == 5


@pytest.mark.parametrize(("recovers", "state"), [(False, "failed"), (True, "starting")])
def test_an_executor_fails_if_it_still_cannot_start_at_its_deadline(recovers, state):
    world = World(nodes("n", cpu=1), faults=Faults(launch_delay=10_000))
    world.submit(app("a", cpu=1, retries=0, grace_period=0))
    world.wait(100)
    [attempt] = world.attempts("a")
    stuck = ExecutorChanged(attempt.id, ExecutorState.STARTING, None, "no image", cannot_start=True)
    tell(world, stuck)
    world.wait(599)
    tell(world, replace(stuck, reason=None, cannot_start=False) if recovers else stuck)
    assert attempt.state == "starting"
    world.wait(1)
    assert attempt.state == state


def test_a_node_in_trouble_takes_nothing_and_is_not_called_cordoned():
    [node] = nodes("n", cpu=2)
    world = World([node])
    world.submit(app("a", cpu=1))
    tell(world, NodeChanged(replace(node, trouble="unreachable")))
    world.submit(app("b", cpu=1))
    assert world.why("b").endswith("1 unreachable")
    assert (world.run("a").unreachable, world.core.view.cluster().cordoned) == (1, set())
    tell(world, NodeChanged(node))
    assert (world.run("a").unreachable, world.where("b")) == (0, ["n"])


@pytest.mark.parametrize("heads", [0, 1])
def test_a_group_with_a_minimum_of_0_follows_its_gang_as_room_allows(heads):
    world = World(nodes("n", cpu=3))
    groups = {"declares": (declared("head", heads), declared("w", 0))}
    create(world, *(pod(f"w{n}", "ray", "w", **groups) for n in range(3)))
    world.wait(60)
    assert len(world.cluster.bound) == (0 if heads else 3)
    if heads:
        assert world.explain("ray").waiting[0].summary.endswith("its gang's minimum")
        create(world, pod("head", "ray", "head", **groups))
        assert sorted(world.cluster.bound) == ["head", "w0", "w1"]


@pytest.mark.parametrize(
    "gang", [{"gang": "g", "gang_min": 1}, {"declares": (declared("pod", 1),)}]
)
def test_a_gang_of_held_pods_holds_nothing_and_starts_when_they_are_let_go(gang):
    world = World(nodes("n", cpu=1), queues=[{"name": "default", "max": {"cpu": 1}}])
    create(world, pod("p", held="it is gated", **gang), pod("other", runs_for=10))
    world.wait(60)
    assert (world.explain("p").waiting[0].summary, world.starts("other")) == ("it is gated", [0])
    change(world, "p", held=None)
    assert world.cluster.node_of("p") == "n"


@pytest.mark.parametrize(
    ("least", "edit", "victims"),
    [(4, {"priority": 9}, 0), (4, {"gang_min": 2}, 1), (2, {"gang_min": 4}, 4)],
)
def test_preemption_follows_edits_to_a_running_gang(least, edit, victims):
    world = World(nodes("n", cpu=4), preemption={"delay": 0})
    create(world, *(pod(name, "job", gang="g", gang_min=least) for name in "pqrs"))
    for name in "pqrs":
        change(world, name, **edit)
    create(world, pod("urgent", priority=5))
    world.wait(60)
    assert len({kill.attempt for _, kill in world.sent(Kill)}) == victims


def test_one_members_guarantee_evicts_nothing_for_a_member_in_another_queue():
    queues = [{"name": "default", "max": {"cpu": 2}}, {"name": "owed", "guaranteed": {"cpu": 8}}]
    world = World(nodes("n", cpu=8), queues=queues, preemption={"delay": 0})
    create(world, pod("tenant", cpu=2))
    create(world, *(pod(q, "job", gang="g", gang_min=2, queue=q) for q in ("owed", "default")))
    world.wait(60)
    assert world.sent(Kill) == []
    assert "different queues" in world.explain("job").text


@pytest.mark.parametrize("replaced", [False, True])
def test_a_gang_whose_replacement_cannot_join_its_rack_is_rolled_back(replaced):
    world = racks(gangs={"timeout": 60})
    gang = {"gang": "g", "gang_min": 2, "cpu": 2, "topology": Topology("rack")}
    create(world, pod("p", "job", **gang), pod("q", "job", **gang))
    world.cluster.lose_node(world.cluster.node_of("p"))
    create(world, *[pod("again", "job", **gang)] * replaced)
    world.wait(59)
    assert sorted(world.cluster.bound) == ["q"]
    world.wait(60)
    assert sorted(world.cluster.bound) == ([] if replaced else ["q"])


def test_a_forecast_counts_the_time_that_a_gang_has_had_to_complete_itself():
    world = racks(gangs={"timeout": 60})
    gang = {"gang": "g", "gang_min": 2, "cpu": 2, "topology": Topology("rack")}
    gang |= {"grace_period": 0, "max_runtime": 1000}
    create(world, pod("p", "job", **gang), pod("q", "job", **gang))
    rack = world.cluster.node_of("p")[0]
    world.cluster.lose_node(world.cluster.node_of("p"))
    create(world, pod("again", "job", **gang))
    world.wait(40)
    world.submit(app("next", cpu=2, node_selector={"rack": rack}))
    assert world.explain("next").waiting[0].start.seconds == 20
    world.wait(100)
    assert world.starts("next") == [60]


def test_a_job_that_is_deleted_halfway_has_not_finished():
    world = World(nodes("n", cpu=4))
    tell(world, ControllerChanged("job", RunState.RUNNING))
    create(world, pod("first", "job", controller="job"))
    world.cluster.end(world.cluster.bound["first"], ExecutorState.FINISHED)
    tell(world, ControllerRemoved("job"))
    assert world.run("job").state == "killed"


def test_only_the_pods_that_their_queue_would_admit_together_ask_for_a_node():
    world = World(nodes("n", cpu=2), queues=[{"name": "default", "max": {"cpu": 9}}])
    create(world, pod("tenant", cpu=2), *(pod(name, cpu=3) for name in "abc"), pod("d", cpu=2))
    world.wait(10)
    asking = {report.workload: report.needs_node for _, report in world.sent(Report)}
    assert asking == {"a": True, "b": True, "c": False, "d": False}


def test_a_gang_whose_member_could_not_start_lets_the_others_go():
    failures = {"start_timeout": 10, "lost_after": 10_000}
    world = World(
        nodes("n", cpu=2),
        gangs={"timeout": 60},
        failures=failures,
        faults=Faults(launch_delay=5000),
    )
    create(world, *(pod(name, "job", gang="g", gang_min=2, grace_period=0) for name in "pq"))
    stuck, other = world.attempts("job")
    news = ExecutorChanged(stuck.id, ExecutorState.STARTING, None, "no image", cannot_start=True)
    tell(world, WorkloadSeen(world.cluster.pods["p"], stuck.id, "n"), news)
    world.wait(69)
    assert (stuck.state, other.stop) == ("failed", None)
    world.wait(1)
    assert other.stop.reason == "its gang could not be completed"


def test_an_unreachable_executor_is_given_up_after_lost_after_however_short():
    world = World(nodes("n", cpu=2), failures={"lost_after": 5})
    world.submit(app("a", cpu=1))
    world.wait(100)
    [attempt] = world.attempts("a")
    tell(world, ExecutorChanged(attempt.id, ExecutorState.RUNNING, unreachable=True))
    world.wait(6)
    assert (attempt.state, attempt.end) == ("lost", 105)
