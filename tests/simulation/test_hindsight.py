"""`--explain` of what no longer waits."""

import pytest
import yaml

from offerkit import InputError, simulate
from offerkit.files.snapshots import snapshot_files
from tests.support.world import World, app, nodes

either_offers = pytest.mark.parametrize("offers", ["kubernetes", "mesos"])


def explained(files, jobs, name, **options):
    [explanation] = files.run(jobs, explain=[name], **options)["summary"]["explanations"]
    return explanation


@either_offers
def test_a_job_that_waited_for_room(files, offers):
    jobs = files.jobs("holder,0,1h,8", "late job,600,60,8")
    found = explained(files, jobs, "late job", offers=offers)
    assert (found["state"], found["submitted"], found["start"]) == ("finished", 600, 3600)
    assert found["waited"] == sum(each["seconds"] for each in found["waited_for"]) == 3000
    assert all("1 with too little free gpu" in each["reason"] for each in found["waited_for"])
    holder = {"application": "holder", "queue": "default", "nodes": ["n-0"], "end": 3600}
    assert found["held_by"] == [holder]
    assert "submitted at 10m, waited 50m and started at 1h, on n-0." in found["text"]


@either_offers
def test_a_job_that_waited_for_its_queue_and_then_for_room(files, offers):
    queues = [{"name": "lab", "max": {"gpu": 8}}, {"name": "other"}]
    rows = ["kin,0,100,4,lab", "stranger,0,300,2,other", "a,10,5,8,lab"]
    jobs = files.jobs(*rows, columns="queue")
    found = explained(files, jobs, "a", offers=offers, settings={"queues": queues})
    by_queue = [each for each in found["waited_for"] if "queue lab" in each["reason"]]
    assert (found["waited"], sum(each["seconds"] for each in by_queue)) == (290, 90)
    assert "too little free gpu" in found["waited_for"][-1]["reason"]
    assert [each["application"] for each in found["held_by"]] == ["stranger", "kin"]


def test_a_job_that_was_evicted_and_the_one_that_evicted_it(files):
    jobs = files.jobs("low,0,1h,8,0", "high,570,10m,8,5", columns="priority")
    low, high = (explained(files, jobs, name) for name in ("low", "high"))
    assert (low["waited"], high["waited"]) == (1200, 30)
    assert "Stopped     at 10m, after running for 10m: preempted for high" in low["text"]
    assert "Preempted   low" in high["text"]


def test_jobs_with_little_to_tell(files):
    jobs = files.jobs("first,0,60,1", "later,172800,60,1", "skipped,0,,1")
    first, later, skipped = (
        explained(files, jobs, name, until="1d") for name in ("first", "later", "skipped")
    )
    assert (first["waited"], first["waited_for"]) == (0, [])
    assert "started at once" in first["text"]
    assert later["text"] == "later is not submitted until 2d, after the end of the simulation."
    assert skipped["state"] == "skipped"
    with pytest.raises(InputError, match="no application or pod is named 'frist'; did you mean"):
        explained(files, jobs, "frist")


@either_offers
def test_asking_changes_nothing_however_long_the_wait(files, offers):
    small = (f"s{n},{n * 10},15,1" for n in range(300))
    jobs = files.jobs("holder,0,1h,4", "big,5,60,8", *small)
    settings = {"reservations": {"enabled": False}}
    plain, asked = (
        files.run(jobs, settings=settings, offers=offers, explain=names) for names in ([], ["big"])
    )
    [found] = asked["summary"]["explanations"]
    assert sum(each["seconds"] for each in found["waited_for"]) == found["waited"] >= 3595
    asked["summary"]["explanations"] = []
    assert plain == asked


@either_offers
def test_a_wait_that_began_before_a_snapshot(files, offers):
    world = World(nodes("n", gpu=8))
    world.submit(app("old", gpu=6), app("big", gpu=8))
    world.wait(100)
    written = snapshot_files(world.state(), world.settings)
    cluster, state = (files.write(name, written[name]) for name in ("cluster.yaml", "state.json"))
    documents = list(yaml.safe_load_all(written["workload.yaml"]))
    documents[0]["executors"][0]["runs_for"] = 700
    workload = files.write("w.yaml", documents)
    options = {"state": state, "offers": offers, "explain": ["big"], "until": 1050}
    summary = simulate(cluster, workload, **options)["summary"]
    [found] = summary["explanations"]
    assert (found["submitted"], found["start"], found["waited"]) == (-100, 600, 700)
    assert "1m40s had passed at the snapshot" in found["text"]
    assert summary["jobs"]["gpu_hours"] == 6 * 600 / 3600 + 8 * 450 / 3600
    with pytest.raises(InputError, match="the snapshot's own file"):
        simulate(cluster, files.jobs("a,0,1,1"), state=state)
