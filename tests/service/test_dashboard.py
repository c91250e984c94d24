"""What the dashboard's pages are told, against values that are worked out by hand."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from offerkit.core.engine.line_view import InLine
from offerkit.core.state.reasons import TOO_FULL
from offerkit.model.runs import RunState, new_run
from offerkit.model.usage import Span
from offerkit.service.api import overview
from offerkit.service.dashboard.application import end_of_log
from offerkit.service.dashboard.node import node_page, reservation_rows
from offerkit.service.dashboard.node_map import node_map
from offerkit.service.dashboard.queue import gpu_hours, queue_row
from offerkit.service.dashboard.runs import Finder
from offerkit.service.inbox import BusyError, Inbox
from offerkit.service.nodes import describe_nodes
from offerkit.service.run_filter import RunFilter
from offerkit.service.status import Statuses
from offerkit.service.store import RecordStore
from tests.support.team import BROKEN
from tests.support.waiting import eventually
from tests.support.world import World, app, nodes

HOUR, MIG = 3600, "nvidia.com/mig-1g.10gb"


def finder_of(database, runs, in_line):
    RecordStore(database).save(runs, [], 0.0)
    line = SimpleNamespace(runs={n: InLine("default", 1, 1, 0, since) for n, since in in_line})
    return Finder(database, Statuses(database), line, 1000.0)


def run(name, sequence, **fields):
    application = replace(app("a", cpu=1), name=name)
    return replace(new_run(f"id-{sequence}", application, sequence, 0.0), **fields)


def test_those_in_line_come_first_and_then_those_that_waited_longest(database):
    ended = {"state": RunState.FINISHED, "ended": 900.0}
    runs = [
        run("quick", 1, started=5.0, **ended),
        run("slow", 2, started=800.0, **ended),
        run("evicted", 3, started=1.0, state=RunState.RUNNING),
        run("after", 4, eligible=700.0, started=760.0, state=RunState.RUNNING),
        run("gave-up", 5, state=RunState.KILLED, ended=300.0),
        run("patient", 6),
    ]
    finder = finder_of(database, runs, [(3, 990.0), (6, 0.0)])
    found = finder.find(RunFilter(), None, "wait", 1)["applications"]
    assert [(each["name"], each["wait"], each["waiting"]) for each in found] == [
        ("patient", "16m40s", True),
        ("evicted", "10s", True),
        ("slow", "13m20s", False),
        ("gave-up", "5m", False),
        ("after", "1m", False),
        ("quick", "5s", False),
    ]
    assert [each["name"] for each in found if each["idle"]] == ["evicted", "after"]


@pytest.mark.parametrize("sort", ["newest", "oldest", "name", "wait"])
def test_the_pages_have_each_run_once(database, sort):
    runs = [run(f"r{n % 7}", n, started=float(n % 11)) for n in range(1, 121)]
    finder = finder_of(database, runs, [(n, 0.0) for n in range(1, 121, 2)])
    for trait, expected in ((None, runs), ("waiting", runs[::2])):
        pages = [
            finder.find(RunFilter(), trait, sort, n) for n in range(1, len(expected) // 50 + 2)
        ]
        ids = [each["id"] for page in pages for each in page["applications"]]
        assert sorted(ids) == sorted(each.id for each in expected)
        assert finder.find(RunFilter(), trait, sort, 99) == pages[-1]


def test_a_search_has_no_wildcards(database):
    names = ["Train_7B", "train-7b", "100%", "Été/\"x'"]
    finder = finder_of(database, [run(name, n + 1) for n, name in enumerate(names)], [])

    def search(text):
        found = finder.find(RunFilter(search=text), None, "oldest", 1)
        return [each["name"] for each in found["applications"]]

    assert search(" 7b  TRAIN ") == names[:2]
    assert [search(text) for text in ("n_7", "id-2", "%", "Été/\"x'")] == [[name] for name in names]
    assert (search('"train-7b"'), search('"train"')) == (["train-7b"], [])
    assert search("id-") == search("\0") == []


def test_gpu_hours_are_shared_out_over_the_bars(database):
    def span(start, end, gpus, queue, owner):
        return Span(start * HOUR, end * HOUR, queue, owner, "a", "", gpus * (end - start) * HOUR, 0)

    spans = [
        span(70, 77, 2, "red.x", "ann"),  # Its last hour is the first bar.
        span(97.5, 99.5, 4, "red", "bob"),
        span(80, 90, 8, "reddish", "ann"),
    ]
    RecordStore(database).save(spans, [], 0.0)
    shown = gpu_hours(database, "red", "1d", 100 * HOUR)
    assert [bar["height"] for bar in shown["bars"]] == [2, *[0] * 20, 2, 4, 2]
    assert shown["total"] == "10.00"
    assert shown["owners"] == [{"name": "bob", "hours": "8.00"}, {"name": "ann", "hours": "2.00"}]


def test_a_log_is_shown_as_a_terminal_would_show_it():
    chunks = [b"\x1b[1;31mred\x1b[0m\r\n 10%\r 99%\r100%\n\xc3", b"\xa9\xff\n"]
    assert end_of_log(chunks) == "red\n100%\né\ufffd\n"
    assert end_of_log([b"a" * 300_000, b"end"]) == "a" * 199_997 + "end"


@pytest.mark.parametrize(
    ("labels", "levels", "expected"),
    [
        (["zone", "example.com/rack", "track"], (), "example.com/rack"),
        (["block", "leaf"], ("block", "leaf", "absent"), "leaf"),
        (["a/rack", "rack", "tray"], ("rack", "tray"), "rack"),
        (["zone", "track"], (), ""),
    ],
)
def test_the_map_finds_the_label_of_racks(labels, levels, expected):
    world = World(nodes("n", resources={"cpu": 1}, labels=dict.fromkeys(labels, "x")))
    world.wait(0)
    assert node_map(world.core.view.cluster(), 0, levels, None)["group"] == expected


def test_a_gang_that_preempts_in_a_rack_is_seen_on_its_nodes_and_in_line(exclusive):
    racks = [nodes(rack, count=2, gpu=8, labels={"rack": rack}) for rack in "ab"]
    queues = [{"name": "default", "max": {"gpu": 32}}]
    world = World(*racks, exclusive=exclusive, queues=queues, preemption={"delay": 10})
    for node, priority in {"a-0": 0, "a-1": 9, "b-0": 0, "b-1": 0}.items():
        world.fill(node, gpu=8, priority=priority, grace_period=600)
    world.submit(app("small", gpu=1))
    world.submit(app("gang", gpu=8, count=2, min=2, priority=5, topology={"required": "rack"}))
    # The cluster never hears of the kills, so the victims are still stopping.
    submitted = world.now
    world.core.step([], world.now + 10)
    view, now = world.core.view, world.now + 10

    gang_on_its_node = (
        world.inside.runs.by_name["gang"].asks["w"],
        [world.inside.cluster.table.nodes["b-0"]],
    )
    in_line = [(each.place, each.executors, each.gpu) for each in view.line(now).runs.values()]
    assert in_line == [(1, 2, 16_000), (2, 1, 1000)]
    assert view.line(now).runs[world.run("gang").sequence].since == submitted
    cluster = view.cluster()
    held = {tile.name: tile.reserved_for for tile in node_map(cluster, now, (), None)["nodes"]}
    assert (held["b-0"], held["b-1"], "gang" in (held["a-0"], held["a-1"])) == ("gang", "gang", 0)
    node = next(each for each in cluster.nodes if each.name == "b-1")
    page = node_page(cluster, view.node("b-1", now), node, now)
    assert [each["name"] for each in page["nominated"]] == ["gang"]
    kept = {row["node"]: row["free"] for row in reservation_rows(cluster, now) if "kept" in row}
    assert kept == {"b-0": "10m", "b-1": "10m"}
    assert list(world.inside.diagnosis.on_nodes(*gang_on_its_node)) == [TOO_FULL]
    [work] = page["work"]
    [queue] = cluster.queues
    assert queue_row(queue, view.line(now))["remark"] == (
        "at its max of gpu; 16 GPUs of this kept for work that has yet to start"
    )
    assert (work["run"]["name"], work["ends"]) == ("on-b-1", "10m")
    assert work["remark"].startswith("stopping: preempted")
    assert "It is preempting on-b-0/w/0 on b-0, on-b-1/w/0 on b-1." in world.explain("gang").text


def test_the_line_of_a_short_first_queue_changes_between_steps():
    world = World(nodes("n", cpu=1), queues=[{"name": "default", "order": "short-first"}])
    world.submit(app("long", cpu=2, max_runtime=200))
    world.wait(140)
    world.submit(app("short", cpu=2, max_runtime=100))
    long, short = (world.run(name).sequence for name in ("long", "short"))
    # (140 + t + 60) / 200 falls behind (t + 60) / 100 at t = 80.
    for later, expected in ((79, [long, short]), (81, [short, long])):
        assert list(world.core.view.line(world.now + later).runs) == expected


@pytest.mark.parametrize("counted", [{}, {MIG: "1/7"}])
def test_a_gpu_that_is_split_is_one_gpu_and_is_not_free(counted):
    whole = {"name": "whole", "serves": ["gpu"], "counters": {"slices": 7}}
    parts = {"name": "part", "count": 7, "serves": [MIG], "counters": {"slices": 1}}
    world = World(
        nodes("n", cpu=1, counters={"slices": 7}, devices=[whole, parts]), gpu_equivalents=counted
    )
    world.wait(0)
    [empty] = describe_nodes(world.core.view.cluster())
    assert empty["counted_gpu"] == {"total": 1000, "allocated": 0, "free": 1000, "others": 0}
    world.submit(app("a", resources={MIG: 1}, count=3))
    view = world.core.view
    cluster = view.cluster()
    [tile] = node_map(cluster, 0, (), None)["nodes"]
    assert (tile.ours, tile.others) == ([3 * 142], [])
    assert cluster.queues[0].share == (0.426 if counted else 3 / 7)
    page = node_page(cluster, view.node("n", 0), cluster.nodes[0], 0)
    assert page["resources"][0] == {"name": "gpu", "others": "0", "total": "1"} | (
        {"allocated": "0.426", "free": "0.568"} if counted else {"allocated": "0", "free": "0"}
    )
    remarks = {each["name"]: each["remark"] for each in page["devices"]}
    assert remarks["whole"] == "not free, as parts of it are taken"
    assert (remarks["part-6"], f"1 {MIG}" in page["work"][0]["takes"]) == ("a part of whole", True)
    assert describe_nodes(cluster)[0]["free"][MIG] == 4
    world.kill("a")
    world.submit(app("b", gpu=1))
    [taken] = describe_nodes(view.cluster())
    assert (taken["free"][MIG], taken["counted_gpu"]["free"]) == (0, 0)


def test_a_queue_that_is_removed_keeps_its_page_while_it_has_work(team):
    job = team.ann.submit("stranded", queue="reddish", cpu=1)
    team.ann.until(job, running=1)
    team.write("settings.yaml", {"queues": [{"name": "default"}]})

    def page():
        return team.get("/v1/overview/queue", name="reddish")

    try:
        assert eventually(lambda: page()["remark"]).startswith("not in the settings")
        assert page()["used"] == "1 CPU"
        team.http.delete(f"/v1/applications/{job}")
        eventually(lambda: "missing" in page())
    finally:
        team.reconfigure()


def test_room_that_rests_on_an_old_offer_is_not_promised():
    world = World(nodes("n", gpu=4), exclusive=True)
    world.wait(10)
    world.driver.step([world.driver.submission(app("a", gpu=4))])  # No offer has come since.
    [waiting] = world.explain("a").waiting
    assert waiting.start.text == "as soon as n is offered, unless others have taken its room"


def test_a_loop_that_does_not_turn_gives_no_page(monkeypatch):
    monkeypatch.setattr(overview, "_LOOP_ANSWERS_WITHIN", 0.01)
    with pytest.raises(BusyError, match="loop does not answer"):
        overview.Visit(SimpleNamespace(loop=SimpleNamespace(inbox=Inbox())), None)


def test_the_pages_need_a_reader_and_a_log_its_owner(team):
    job = team.ann.submit("secretive", env={"KEY": "hunter2"}, command="hunter2", **BROKEN)
    team.ann.until(job, failed=1)
    code = team.http.post("/v1/sign-in-codes").json()
    viewer = team.client(team.http.post("/v1/sign-in", json=code).json()["pass"])
    callers = (team.client(None), viewer, team.bob.http, team.ann.http, team.http)
    asked = {"name": job, "run": job, "queue": "red", "group": "w", "index": 0, "attempt": 0}
    for route in overview.router.routes:
        answers = [each.get(route.path, params=asked) for each in callers]
        expected = [401, 401, 403, 200, 200] if route.name == "log" else [401, 200, 200, 200, 200]
        assert [each.status_code for each in answers] == expected, route.path
        assert not any("hunter2" in each.text for each in answers)
