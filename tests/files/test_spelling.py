"""Whatever a live application carries, its snapshot goes on in the simulator."""

import pytest
from msgspec.structs import replace

from offerkit import simulate
from offerkit.files.snapshots import snapshot_files
from offerkit.files.workloads import read_workload
from offerkit.model.applications import Application, Group
from offerkit.model.neighbours import Nearby, Selector, Spread
from offerkit.model.nodes import Node
from offerkit.model.outside import Workload
from offerkit.model.resources import MAX_AMOUNT
from offerkit.model.runs import Executor, new_run
from offerkit.model.selectors import Toleration
from offerkit.model.settings import Settings
from offerkit.model.shapes import Rules, make_shape
from offerkit.model.state import VERSION, State

CPU = make_shape({"cpu": 1000})


def ruled(**rules):
    return replace(CPU, rules=Rules(**rules))


def round_trip(tmp_path, runs, executors=()):
    """The applications that the workload file holds, and the names of those that wait."""
    state = State(VERSION, 0.0, 9, [Node("n", {"cpu": 1})], runs=runs, executors=list(executors))
    for name, text in snapshot_files(state, Settings()).items():
        (tmp_path / name).write_text(text)
    workload = tmp_path / "workload.yaml"
    result = simulate(tmp_path / "cluster.yaml", workload, state=tmp_path / "state.json")
    return read_workload(workload), {ask["application"] for ask in result["pending"]}


@pytest.mark.parametrize(
    ("shape", "written"),
    [
        (ruled(spread=(Spread(Nearby(Selector(()), "zone"), 2**31 - 1, 2**31 - 1),)), None),
        (make_shape({"cpu": MAX_AMOUNT, "memory": MAX_AMOUNT, "a" * 253 + "/b": 1}), None),
        (make_shape({f"r{n}": 1 for n in range(1024)}), None),
        (ruled(tolerations=(Toleration("k", toleration_seconds=10**30),)), CPU),
        (ruled(tolerations=(Toleration("k", "Gt", "5"),)), CPU),
        (make_shape({"cpus": 1}), make_shape({"pods": 1})),
    ],
    ids=range(6),
)
def test_a_shape_is_written_whole_or_without_what_no_file_can_spell(tmp_path, shape, written):
    application = Application("a", (Group("w", shape, grace_period=2.0**63),))
    [read], waiting = round_trip(tmp_path, [new_run("a-1", application, 1, 0.0)])
    assert (read.groups[0].shape, waiting) == (written or shape, {"a"})


def test_pods_of_more_shapes_than_a_file_has_groups(tmp_path):
    run = replace(new_run("a-1", Application("a", ()), 1, 0.0), outside="a", sizes={"pod": 1002})
    groups = (Group("pod", make_shape({"cpu": 2 + n})) for n in range(1002))
    executors = [
        Executor("a-1", "pod", n, workload=Workload(f"u{n}", f"default/p{n}", "a", group), place=n)
        for n, group in enumerate(groups)
    ]
    [read], waiting = round_trip(tmp_path, [run], executors)
    assert ([group.count for group in read.groups], waiting) == ([1] * 999 + [3], {"a"})


def test_a_run_named_as_another_is_shortened(tmp_path):
    def run(name, sequence):
        return new_run(f"r{sequence}", Application(name, (Group("w", CPU),)), sequence, 0.0)

    [long], _ = round_trip(tmp_path, [run("a" * 100, 1)])
    _, waiting = round_trip(tmp_path, [run("a" * 100, 1), run(long.name, 2)])
    assert waiting == {"a" * 100, long.name}
