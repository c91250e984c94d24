"""Events in virtual time and through the real store."""

import logging

import pytest
from msgspec.structs import replace

from offerkit import InputError
from offerkit.model.events import ExecutorChanged
from offerkit.model.nodes import Cordon
from offerkit.model.requests import KillRun, Scale, Signed
from offerkit.model.runs import ExecutorState
from offerkit.service.events import read_page
from tests.support.pods import pod
from tests.support.world import app, nodes

HOUR = 3600


def preemptions(world, *filters):
    keys = ("application", "executors", "nodes", "cause", "preemptor")
    return [tuple(map(event.get, keys)) for event in world.events(*filters, kind="preempted")]


def test_a_gang_preempts_under_a_queue_max_across_a_restart(stored):
    world = stored(
        nodes("n", count=3, cpu=16, gpu=4, gpu_model="A100"),
        queues=[{"name": "team", "max": {"gpu": 8}}],
        preemption={"delay": 0.5 * HOUR},
    )
    pair = {"queue": "team", "gpu": 4, "count": 2, "min": 2}
    world.submit(app("low", cpu=1, runs_for=3 * HOUR, **pair))
    world.wait(HOUR)
    world.submit(app("high", cpu=8, priority=5, runs_for=2 * HOUR, **pair))
    world.wait(0.25 * HOUR)
    world.core.restart()
    world.wait(HOUR)
    world.core.restart()
    world.settle()

    # low runs from 0 to 1.5 and from 3.5 to 6.5, and high in between.
    assert [(event["time"] / HOUR, event["message"]) for event in world.events()] == [
        (0, "someone submitted low to queue team"),
        (1, "someone submitted high to queue team"),
        (1.5, "low had 2 executors on n-0, n-1 preempted for high, which has a higher priority"),
        (3.5, "high finished"),
        (6.5, "low finished"),
    ]
    assert world.usage("application") == {"low": (8 * 4.5, 2 * 4.5), "high": (8 * 2, 16 * 2)}
    assert world.usage(since=HOUR) == {"team": (8 * 5.5, 2 * 3.5 + 16 * 2)}

    world.store.prune(ended_before=1e9, now=world.now)
    low, high = (world.run(name).id for name in ("low", "high"))
    for key in ("low", "high", low, high):
        assert [event["kind"] for event in world.events(key)] == ["submitted", "preempted", "ended"]
    assert [len(world.events(node=name)) for name in ("n-1", "n-2", "n-", "N-1")] == [1, 0, 0, 0]
    assert world.messages("low", since=2 * HOUR) == ["low finished"]


@pytest.mark.parametrize(
    ("mine", "priority", "cause"),
    [
        ({"guaranteed": {"gpu": 1}}, 5, "guarantee"),
        ({"preempts_borrowers": True}, 5, "priority"),
        ({"preempts_borrowers": True, "guaranteed": {"gpu": 1}}, 0, "guarantee"),
    ],
)
def test_the_cause_of_a_preemption_in_another_queue(stored, mine, priority, cause):
    world = stored(nodes("n", gpu=1), queues=[{"name": "a", **mine}, {"name": "b"}])
    world.submit(app("theirs", queue="b", gpu=1))
    world.submit(app("mine", queue="a", gpu=1, priority=priority))
    world.settle()
    assert preemptions(world) == [("theirs", 1, ["n"], cause, "mine")]


def test_a_recall_of_lent_room(stored):
    world = stored(nodes("n", count=2, gpu=8), reservations={"lend": True})
    world.submit(app("old", gpu=8, runs_for=1000), app("gang", gpu=8, count=2, min=2))
    world.wait(5)
    world.submit(app("borrower", gpu=4))
    world.settle()
    assert preemptions(world) == [("borrower", 1, ["n-1"], "recall", "gang")]


def test_a_drain_a_window_and_the_cluster_itself_preempt(stored):
    a, b, c = nodes("n", count=3, cpu=1)
    world = stored([a, replace(b, maintenance=(10_000, None)), c])
    world.submit(app("job", cpu=1, count=3))
    world.request(Cordon("n-0", drain=True))
    world.settle()
    news = ExecutorChanged("job-1.w.2.0", ExecutorState.PREEMPTED, reason="evicted")
    world.core.step([news], world.now)
    assert world.messages(kind="preempted") == [
        "job had 1 executor on n-0 preempted for a drain",
        "job had 1 executor on n-1 preempted for maintenance",
        "job had 1 executor on n-2 preempted by the cluster: evicted",
    ]


def test_a_gang_of_a_thousand_is_one_event_and_one_row_of_usage(stored):
    world = stored(nodes("n", count=10, cpu=100))
    world.submit(app("low", cpu=1, count=1000, min=1000))
    world.submit(app("high", cpu=1, priority=1))
    world.settle()
    assert preemptions(world, None, "n-9") == [
        ("low", 1000, [f"n-{n}" for n in range(10)], "priority", "high")
    ]
    assert "on n-0, n-1, n-2 and 7 more" in world.messages()[-1]
    assert world.database.query("SELECT count(*) FROM usage") == [(1,)]


def test_refusals_and_repeats_make_no_event(stored):
    world = stored(nodes("n", cpu=4))
    world.submit(app("job", cpu=1, count=2, min=2))
    for request in (Scale("job", "w", 1), Scale("job", "x", 3), KillRun("x"), Cordon("x")):
        with pytest.raises(InputError):
            world.request(request)
    for cordon in (Cordon("n", False), Cordon("n"), Cordon("n", drain=True), Cordon("n", False)):
        world.request(Signed(cordon, "ada"), Signed(cordon, "bob"))
    world.request(*(Scale("job", "w", count, by="ada") for count in (2, 3, 3)))
    with pytest.raises(InputError):
        world.request(KillRun("job", by="ada"), KillRun("job", by="bob"))
    assert world.messages()[1:] == [
        "ada cordoned n",
        "ada drained n",
        "job had 2 executors on n preempted for a drain",
        "ada uncordoned n",
        "ada scaled job/w to 3",
        "ada killed job",
        "job was killed",
    ]


def test_a_node_is_set_aside_and_an_uncordon_lifts_that(stored):
    world = stored(nodes("n", count=2, cpu=1), failures={"set_aside_after": 1})
    world.submit(app("job", cpu=1))
    world.core.step([ExecutorChanged("job-1.w.0.0", ExecutorState.LOST, node_at_fault=True)], 0)
    world.core.step([Signed(Cordon("n-0", closed=False), who) for who in ("ada", "bob")], 0)
    assert world.messages(node="n-0") == [
        "n-0 is set aside: executors keep failing there, so it is avoided for 5m",
        "ada uncordoned n-0",
    ]


def test_the_clusters_own_text_about_a_failure_is_left_out(stored):
    world = stored(nodes("n", cpu=1))
    world.submit(app("job", cpu=1, retries=0))
    news = ExecutorChanged("job-1.w.0.0", ExecutorState.FAILED, 128, "StartError: exec: hunter2")
    world.history.add(world.core.step([news], 0), 0)
    assert "hunter2" in world.run("job").reason
    assert world.messages(kind="ended") == ["job failed: w/0 failed: StartError"]


def test_a_name_with_control_characters_is_one_line_of_the_log(stored, caplog):
    world = stored(nodes("n", cpu=1))
    with caplog.at_level(logging.INFO, "offerkit"):
        world.cluster.create(pod("p", "a\n\x1b[2J{b}", runs_for=1))
        world.settle()
    assert caplog.messages == [r"event: a\n\x1b[2J{b} finished"]
    assert len(world.events("a\n\x1b[2J{b}")) == 1


def test_a_name_wins_over_an_id(stored):
    world = stored(nodes("n", cpu=2))
    world.submit(app("job", cpu=1), app("job-1", cpu=1))
    assert [event["run"] for event in world.events("job-1")] == ["job-1-2"]


def test_only_the_newest_are_kept_and_they_come_in_pages(stored):
    world = stored(nodes("n", cpu=1))
    world.request(*(Cordon("n", closed=n % 2 == 0) for n in range(1500)))
    while world.store.trim(5, 5):
        pass
    pages, before = [], None
    while not pages or before:
        page = read_page(world.database, None, None, None, before, 2)
        pages.append([event["sequence"] for event in page["events"]])
        before = page["next"]
    assert pages == [[1500, 1499], [1498, 1497], [1496]]
