"""The oracle itself, on cases worked out by hand and against trying everything."""

import ast
from dataclasses import replace
from itertools import combinations, combinations_with_replacement
from pathlib import Path

import pytest

from tests.oracle import evicting, placing, solver
from tests.oracle.families import make
from tests.oracle.play import Seen
from tests.oracle.scenario import (
    SYSTEM_CRITICAL,
    App,
    Executor,
    Group,
    Node,
    Queue,
    Scenario,
    Term,
    amounts,
)
from tests.oracle.trials import DEADLINES
from tests.oracle.verdicts import FITS, IMPOSSIBLE, PREEMPTS, WAITS, judge, right_outcome


def node(name, cpu=8, gpu=0, rack="r", **fields):
    return Node(name, amounts(cpu=cpu, gpu=gpu), {"rack": rack}, **fields)


def members(name, count=1, cpu=1, gpu=0, **fields):
    return Group(name, amounts(cpu=cpu, gpu=gpu), count, count, (name,), **fields)


def gang(*groups, **fields):
    return App("gang", list(groups), **fields)


def runs(name, where, count=1, cpu=1, gpu=0, least=0, group=None, **fields):
    made = Group("w", amounts(cpu=cpu, gpu=gpu), count, least, (name,), **(group or {}))
    app = App(name, [made], **fields)
    return [Executor(app, made, index, where) for index in range(count)]


def owed(**units):
    return Queue(guaranteed=amounts(**units))


def outcome(*arguments):
    return right_outcome(Scenario(*arguments)).outcome


def test_only_the_players_import_offerkit():
    def imports(path):
        found = (n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom))
        return any(each.module.startswith(("offerkit", "tests.support")) for each in found)

    paths = filter(imports, Path(__file__).parent.glob("*.py"))
    assert {path.stem for path in paths} == {"play", "spelling"}


def test_shapes_must_interleave():
    wanted = gang(members("big", 2, cpu=6), members("small", 2, cpu=4))
    assert outcome([node("a", 10), node("b", 10)], wanted) == FITS
    assert outcome([node("a", 11), node("b", 9)], wanted) == IMPOSSIBLE


def test_shares_must_fit_on_single_devices():
    assert outcome([node("a", gpu=2)], gang(members("w", 3, gpu=0.6))) == IMPOSSIBLE
    assert (
        outcome([node("a", gpu=2)], gang(members("w", 2, gpu=0.6), members("x", gpu=0.3))) == FITS
    )


def test_any_port_needs_one_that_no_fixed_port_takes():
    wanted = gang(members("fixed", ports=(1,)), members("any", ports=(0,)))
    assert outcome([node("a", ports=(1, 2))], wanted) == FITS
    assert outcome([node("a", ports=(1,))], wanted) == IMPOSSIBLE


def test_affinity_needs_somebody_to_go_first():
    x, y = members("x", near=Term("y", "rack")), members("y", near=Term("x", "rack"))
    assert outcome([node("a")], gang(x, y)) == IMPOSSIBLE
    witness = solver.fit(Scenario([node("a")], gang(x, replace(y, near=Term("y", "rack")))))
    assert [each.group.name for each in witness.members] == ["y", "x"]


def test_spread_is_judged_in_its_turn_and_not_at_the_end():
    """Rack b has no room, so rack a may hold one: the first."""
    nodes = [node("a", rack="a"), node("b", 0.5, rack="b")]
    spreads = members("w", spread=Term("w", "rack"))
    others = replace(members("others", 3), tags=("w",))
    assert outcome(nodes, gang(others, spreads)) == FITS
    assert outcome(nodes, gang(replace(spreads, count=2, min=2))) == IMPOSSIBLE


def test_any_pods_make_a_pod_gangs_minimum():
    groups = [replace(each, min=0) for each in (members("huge", cpu=9), members("w", 2))]
    assert outcome([node("a")], gang(*groups, pods=True, any_of=2)) == FITS
    assert outcome([node("a")], gang(*groups, pods=True, any_of=3)) == IMPOSSIBLE


@pytest.mark.parametrize(
    ("victim", "expected"),
    [
        ({}, PREEMPTS),
        ({"priority": SYSTEM_CRITICAL + 1}, WAITS),
        ({"priority": SYSTEM_CRITICAL, "pods": True}, WAITS),
        ({"pods": True, "foreign": True}, WAITS),
        ({"group": {"preemptible": False}}, WAITS),
    ],
)
def test_a_victim_on_another_node_of_the_rack(victim, expected):
    a, b = node("a"), node("b", 1)
    wanted = gang(members("w", cpu=8, apart=(Term("v", "rack"),)), priority=SYSTEM_CRITICAL + 1)
    assert outcome([a, b], wanted, runs("v", b, **victim)) == expected


@pytest.mark.parametrize(
    ("least", "asked", "expected"), [(4, 4, PREEMPTS), (0, 1, PREEMPTS), (0, 2, WAITS)]
)
def test_only_the_last_piece_may_leave_a_queue_under_its_guarantee(least, asked, expected):
    a = node("a", gpu=4)
    running = runs("v", a, 4, gpu=1, least=least, queue="b")
    queues = {"a": owed(gpu=4), "b": owed(gpu=3)}
    assert outcome([a], gang(members("w", gpu=asked), queue="a"), running, queues) == expected


def test_a_small_piece_may_go_before_a_large_one():
    a = node("a", gpu=4)
    running = runs("small", a, gpu=1, queue="b") + runs("large", a, gpu=3, queue="b")
    queues = {"a": owed(gpu=4), "b": owed(gpu=2)}
    assert outcome([a], gang(members("w", gpu=4), queue="a"), running, queues) == PREEMPTS


@pytest.mark.parametrize(
    ("queues", "expected"),
    [
        ({"a": owed(gpu=2, cpu=0.5)}, PREEMPTS),  # It is not short of CPUs.
        ({"a": owed(cpu=8)}, WAITS),
        ({"a": owed(gpu=2), "b": owed(gpu=2, cpu=0.5)}, WAITS),
        ({"a": owed(gpu=2), "b.x": owed(gpu=2)}, WAITS),
        ({"a": owed(gpu=2), "a.x": owed(gpu=1)}, PREEMPTS),  # The highest level decides.
        ({"a.x": owed(gpu=2)}, PREEMPTS),
        ({"a": Queue(preempts_borrowers=True), "b": owed(gpu=1)}, PREEMPTS),
        ({"a": Queue(preempts_borrowers=True), "b": owed(gpu=2)}, WAITS),
    ],
)
def test_a_guarantee_is_judged_in_what_is_short(queues, expected):
    a, tree = node("a", gpu=2), {path: Queue() for path in ("a", "a.x", "b", "b.x")}
    wanted, running = (
        gang(members("w", gpu=2), queue="a.x", priority=1),
        runs("v", a, gpu=2, queue="b.x"),
    )
    assert outcome([a], wanted, running, tree | queues) == expected


def test_a_place_under_max_applications_takes_a_whole_application():
    a, queues = node("a"), {"default": Queue(max_applications=1)}
    running = runs("v", a, 3)
    scenario = Scenario([a], gang(members("w"), priority=1), running, queues)
    assert solver.fit_by_evicting(scenario).victims == running


@pytest.mark.parametrize(
    ("evicted", "starts", "faults"),
    [
        ([0], True, set()),
        ([0], False, {"needless eviction"}),
        ([0, 1], True, {"needless eviction"}),
        ([2], True, {"unlawful eviction"}),
        ([3], True, {"unlawful eviction"}),
        ([], True, {"bad start"}),
    ],
)
def test_the_verdict_on_a_cores_evictions(evicted, starts, faults):
    a, wanted = node("a", 5), gang(members("w"), priority=1)
    running = runs("low", a, 2) + runs("equal", a, priority=1) + runs("pair", a, 2, least=2)
    seen = Seen(victims=[running[at] for at in evicted])
    if starts:
        seen.started, seen.members = 30, [Executor(wanted, wanted.groups[0], 0, a)]
        seen.launches = [([each for each in running if each not in seen.victims], seen.members)]
    verdict = judge(Scenario([a], wanted, running), seen, DEADLINES)
    assert (set(verdict.faults), verdict.missed) == (faults, not starts)


def test_never_is_false_of_a_gang_that_only_waits():
    a, seen = node("a"), Seen(nevers={"w": "never"})
    for cpu, faults in ((8, {"false never"}), (9, set())):
        scenario = Scenario([a], gang(members("w", cpu=cpu)), runs("v", a))
        assert set(judge(scenario, seen, DEADLINES).faults) == faults


def fewest_victims_by_trying_everything(scenario):
    wanted, running = scenario.gang, scenario.running
    places = [Executor(wanted, g, 0, n) for g in wanted.groups for n in scenario.nodes]
    placements = [
        [each._replace(index=index) for index, each in enumerate(chosen)]
        for chosen in combinations_with_replacement(places, wanted.minimum)
        if placing.makes_minimum(wanted, chosen)
        and all(sum(each.group is g for each in chosen) <= g.count for g in wanted.groups)
    ]
    for size in range(len(running) + 1):
        for victims in combinations(running, size):
            left = [each for each in running if each not in victims]
            for placed in () if evicting.broken_piece(scenario, victims) else placements:
                if not placing.fault(scenario, left, placed) and not evicting.fault(
                    scenario, placed, victims
                ):
                    return size
    return None


@pytest.mark.parametrize("family", ["rules", "neighbours", "queues", "borrowers", "everything"])
def test_the_solver_agrees_with_trying_everything(family):
    scenarios = (make(family, seed) for seed in range(250))
    small = [s for s in scenarios if len(s.running) <= 7 and len(s.nodes) ** s.gang.minimum <= 27]
    assert len(small) >= 20
    for scenario in small[:40]:
        witness = solver.fit_by_evicting(scenario)
        assert (witness and len(witness.victims)) == fewest_victims_by_trying_everything(scenario)
