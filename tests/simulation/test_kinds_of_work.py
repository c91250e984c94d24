"""Pipelines, sweeps and services: their figures, their end, and their snapshots."""

import pytest
import yaml

from offerkit import InputError, simulate
from offerkit.cli.simulation_report import text_report
from offerkit.files.snapshots import snapshot_files
from tests.support.reports import page_of
from tests.support.world import World, app, group, nodes
from tests.support.world import app_document as job

both_offers = pytest.mark.parametrize("offers", ["kubernetes", "mesos"])


def by_name(result, *keys):
    return {a["application"]: tuple(a[key] for key in keys) for a in result["applications"]}


def test_a_step_waits_for_room_only_from_when_it_may_start(files):
    workload = [
        job("train", gpu=8, runs_for=50, after="prepare"),
        job("prepare", cpu=1, runs_for=100, submit_at=20),
        job("other", gpu=4, runs_for=150),
    ]
    result = files.run(workload, explain=["train"])
    summary = result["summary"]
    assert by_name(result, "submitted", "eligible", "start")["train"] == (20, 120, 150)
    assert (summary["jobs"]["wait"]["max"], summary["wait"]["max"]) == (30, 30)
    assert summary["stranded_gpus"]["mean"] == 4 * 30 / 200
    [explanation] = summary["explanations"]
    assert explanation["waited"] == sum(c["seconds"] for c in explanation["waited_for"]) == 30
    assert "After       prepare finished" in explanation["text"]


def test_a_services_earlier_attempts_are_no_wait(files):
    service = job("a", gpu=1, restart="always", max_runtime="8h")
    assert files.run([service], until="7d")["summary"]["jobs"]["wait"]["max"] == 0


def test_a_pipeline_that_stopped_says_so(files):
    workload = [
        job("a", cpu=1, runs_for=10, retries=0, fake={"exit_code": 3}),
        job("b", gpu=1, count=5, after="a"),
        job("c", cpu=1, runs_for=1, after={"application": "b", "when": "failed"}),
    ]
    result = files.run(workload)
    assert by_name(result, "state", "start", "counts") == {
        "a": ("failed", 0, {"failed": 1}),
        "b": ("failed", None, {"killed": 5}),
        "c": ("finished", 10, {"finished": 1}),
    }
    summary = result["summary"]
    assert (summary["never_eligible"], summary["jobs"]["never_started"]) == (1, 0)
    for report in (text_report(result), page_of(files.write("w.yaml", workload), files.cluster())):
        assert "it needs a to finish, but that failed" in report


def test_a_trial_waits_for_room_only_from_its_turn(files):
    """Three have a turn and two fit, so from the third on each waits for one round."""
    fake = {"exit_code": 1, "indexes": [1]}
    fields = {"count": 6, "parallelism": 3, "retries": 0, "on_failure": "continue", "fake": fake}
    workload = [job("s", gpu=3, runs_for=100, **fields)]
    result = files.run(workload)
    waits = [p["start"] - p["eligible"] for p in result["placements"]]
    assert (waits, result["summary"]["wait"]["mean"]) == ([0, 0, 100, 0, 100, 0], 33.333333)
    assert by_name(result, "state", "counts") == {"s": ("failed", {"finished": 5, "failed": 1})}
    wait = files.run(workload, until=130)["summary"]["wait"]
    assert (wait["count"], wait["never_started"], wait["mean"]) == (5, 1, (100 + 30) / 5)


@both_offers
def test_services_let_a_simulation_end_once_the_other_work_is_done(files, offers):
    workload = [
        job("web", gpu=2, count=2, restart="always", runs_for=700),
        job("loop", cpu=1, restart="always", runs_for=1, fake={"exit_code": 1}),
        job("whole", gpu=8, runs_for=50, submit_at=5000),
        job("last", cpu=1, runs_for=3000, after="whole"),
    ]
    result = files.run(workload, offers=offers)
    states = by_name(result, "state", "end")
    assert states["last"] == ("finished", result["summary"]["duration"])
    assert (states["web"][0], result["summary"]["services_go_on"]) == ("running", True)


@both_offers
@pytest.mark.parametrize(
    "other",
    [
        job("never-fits", gpu=9),
        job("for-ever", cpu=1),
        job("evicted", gpu=8, runs_for="1d", priority=-1),
        job(
            "gang", group(cpu=1, runs_for=5), group("s", cpu=1, min=1, runs_for=9, restart="always")
        ),
    ],
    ids=lambda document: document["name"],
)
def test_work_that_cannot_finish_does_not_keep_it_going(files, other, offers):
    service = job("web", gpu=8, restart="always", runs_for=100)
    result = files.run([service, other], offers=offers)
    assert result["summary"]["services_go_on"]
    assert sum(p["application"] == "web" for p in result["placements"]) > 1


@pytest.fixture
def go_on(files):
    """From a snapshot of a world at 150 s. Returns that world too, as it is at 1000 s."""
    world = World(nodes("n", gpu=8, cpu=8))
    world.submit(
        app("done", cpu=1, runs_for=10),
        app("sweep", gpu=1, count=7, parallelism=2, runs_for=100, working_dir="/secret"),
        app("next", gpu=1, runs_for=10, after=["done", "sweep"]),
        app("web", cpu=1, restart="always", runs_for=40),
    )
    world.wait(150)
    written = snapshot_files(world.state(), world.settings)
    paths = {name: files.write(name, text) for name, text in written.items()}
    assert "secret" not in "".join(written.values())
    world.wait(850)

    def run(edit=lambda documents: None):
        documents = {d["name"]: d for d in yaml.safe_load_all(written["workload.yaml"])}
        edit(documents)
        workload = files.write("w.yaml", list(documents.values()))
        return simulate(paths["cluster.yaml"], workload, state=paths["state.json"], until=850)

    return world, run


def test_a_snapshot_goes_on_as_the_world_does(go_on):
    world, run = go_on
    afters = []
    result = run(lambda documents: afters.append(documents["next"]["after"]))
    assert (afters, result["warnings"]) == ([["sweep"]], [])
    for name in ("sweep", "next", "web"):
        starts = [p["start"] for p in result["placements"] if p["application"] == name]
        assert (
            [s for s in starts if s > 0] == [s - 150 for s in world.starts(name) if s > 150] != []
        )


def test_a_step_follows_an_edit_of_what_it_awaits(go_on):
    _, run = go_on
    edited = run(lambda documents: documents["sweep"]["executors"][0].update(parallelism=5))
    assert by_name(edited, "state", "start")["next"] == ("finished", 100)
    added = run(lambda documents: documents.update(new=job("new", cpu=1, after="next")))
    assert by_name(added, "start")["new"] == (260,)
    deleted = run(lambda documents: documents.pop("sweep"))
    assert by_name(deleted, "state")["next"] == ("failed",)
    assert "sweep is not in the file" in deleted["warnings"][0]
    with pytest.raises(InputError, match="no application is named 'nxt'; did you mean 'next'"):
        run(lambda documents: documents.update(new=job("new", cpu=1, after="nxt")))
