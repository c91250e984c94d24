"""Waits, GPU-hours and lost work, `--until`, and comparisons."""

import json
import re

import pytest

from offerkit import InputError
from tests.support.commands import offerkit
from tests.support.world import app_document, group

HOUR = 3600


def figures(jobs):
    wait = jobs["wait"]
    return jobs["count"], jobs["never_started"], wait["mean"], wait["max"], jobs["gpu_hours"]


def cells(text):
    rows = (re.split(r"  +", line) for line in text.splitlines())
    return {row[0]: row[1:] for row in rows}


def test_jobs_by_queue_and_by_size(files):
    """The gang runs for the first hour, and the next two for the second. `huge` never fits."""
    rows = ["gang,0,1h,16,a", "one,600,1h,1,a", "four,1200,1h,4,b", "huge,1800,1h,24,b"]
    queues = {"queues": [{"name": "a"}, {"name": "b"}]}
    summary = files.run(files.jobs(*rows, columns="queue"), files.cluster(2), queues)["summary"]
    assert {name: figures(each) for name, each in summary["jobs_by_queue"].items()} == {
        "a": (2, 0, 1500, 3000, 17),
        "b": (2, 1, 3900, 5400, 4),
    }
    assert {name: figures(each) for name, each in summary["jobs_by_size"].items()} == {
        "up to 1 GPU": (1, 0, 3000, 3000, 1),
        "up to 4 GPUs": (1, 0, 2400, 2400, 4),
        "over 8 GPUs": (2, 1, 2700, 5400, 16),
    }
    assert figures(summary["jobs"]) == (4, 1, 2700, 5400, 21)
    # By executor: two that did not wait, and three that never started.
    eights = {"count": 5, "mean": 3240, "median": 5400, "p99": 5400, "max": 5400}
    assert summary["wait_by_gpus"]["8"] == eights | {"never_started": 3}
    assert summary["wait_by_size"]["over 8 GPUs"] == summary["wait_by_gpus"]["8"]
    assert (summary["wait"]["count"], summary["wait"]["max"]) == (7, 5400)


def test_settings_that_start_nothing_do_not_look_best(files):
    jobs = files.jobs("a,0,100,8", "b,0,100,8", "c,0,100,8")
    starving = {"queues": [{"name": "default", "max": {"gpu": 4}}]}
    alone = files.run(jobs, settings=starving)["summary"]
    assert (alone["duration"], alone["waits_until"], alone["wait"]["mean"]) == (0, 100, 100)
    configs = [f"--config={files.write(n, [s])}" for n, s in (("on", {}), ("off", starving))]
    done = offerkit("simulate", "--cluster", files.cluster(), "--workload", jobs, *configs)
    rows = cells(done.stdout)
    assert rows["wait, all: mean / max"] == ["1m40s / 3m20s", "5m+ / 5m+"]
    assert rows["jobs, queue default: submitted / never started"] == ["3 / 0", "3 / 3"]


def test_a_wait_in_which_no_time_passed_is_not_shown_as_none(files):
    workload = files.write("w.yaml", [app_document("a", gpu=9)])
    text = offerkit("simulate", "--cluster", files.cluster(), "--workload", workload).stdout
    assert cells(text)["over 8 GPUs"][:4] == ["1", "1", "unknown", "unknown"]


@pytest.mark.parametrize("offers", ["kubernetes", "mesos"])
def test_an_evicted_gang_loses_all_its_work_and_waits_for_its_last_attempt(files, offers):
    """`urgent` evicts at one hour, after the delay of 30 s, and the gang starts again at two."""
    jobs = files.jobs("gang,0,3h,16,0", "urgent,3570,1h,8,5", columns="priority")
    summary = files.run(jobs, files.cluster(2), offers=offers)["summary"]
    gang = summary["jobs_by_size"]["over 8 GPUs"]
    assert (gang["lost_gpu_hours"], gang["gpu_hours"]) == (16, 64)
    assert gang["wait"]["max"] == pytest.approx(2 * HOUR, abs=10)
    assert summary["jobs"]["lost_gpu_hours"] == 16
    stopped = files.run(jobs, files.cluster(2), offers=offers, until="90m")["summary"]["jobs"]
    assert (stopped["never_started"], stopped["waiting_again"]) == (0, 1)
    assert stopped["wait"]["max"] == 90 * 60


def test_usage_and_events_are_those_that_a_server_would_give(files):
    """`urgent` has the node for the second hour, and `low` the first and the rest."""
    jobs = files.jobs("low,0,3h,8,2,0", "urgent,3570,1h,4,16,5", columns="num_cpu,priority")
    result = files.run(jobs, until="4h")
    [row] = result["summary"]["usage"]
    assert (row["queue"], row["gpu_hours"], row["cpu_hours"]) == ("default", 8 * 3 + 4, 2 * 3 + 16)
    assert result["summary"]["jobs"]["gpu_hours"] == row["gpu_hours_by_model"]["unknown"] == 28
    assert [(e["time"], e["kind"], e["application"], e["cause"]) for e in result["events"]] == [
        (0, "submitted", "low", None),
        (3570, "submitted", "urgent", None),
        (HOUR, "preempted", "low", "priority"),
        (2 * HOUR, "ended", "urgent", None),
    ]


def test_a_member_that_had_finished_is_lost_with_its_gang(files):
    members = [group(name, gpu=4, min=1, runs_for=t) for name, t in (("a", "30m"), ("b", "2h"))]
    urgent = app_document("urgent", gpu=8, priority=5, submit_at=3570, runs_for=1)
    summary = files.run([app_document("gang", *members), urgent])["summary"]
    assert summary["jobs"]["lost_gpu_hours"] == 4 * 0.5 + 4 * 1


def test_a_failure_is_no_eviction(files):
    failing = app_document("a", gpu=1, count=2, min=2, runs_for=HOUR, fake={"exit_code": 1})
    jobs = files.run([failing])["summary"]["jobs"]
    assert (jobs["gpu_hours"], jobs["lost_gpu_hours"]) == (8, 0)


@pytest.mark.parametrize("offers", ["kubernetes", "mesos"])
@pytest.mark.parametrize("until", [1800, "30m"])
def test_until_stops_the_clock(files, offers, until):
    jobs = files.jobs("runs,0,1h,8", "waits,600,1h,8", "later,1801,1h,8")
    result = files.run(jobs, offers=offers, until=until)
    summary = result["summary"]
    assert [(p["application"], p["end"]) for p in result["placements"]] == [("runs", None)]
    assert (summary["duration"], summary["until"], summary["not_submitted"]) == (1800, 1800, 1)
    assert figures(summary["jobs"]) == (2, 1, 600, 1200, 4)
    assert summary["utilisation"]["gpu"] == {"mean": 1, "peak": 1, "end": 1}
    assert summary["explanations"][0]["waiting"][0]["waited"] == 1200


def test_until_is_only_a_bound(files):
    jobs = files.jobs("a,0,60,8")
    assert files.run(jobs, until="3d")["summary"]["duration"] == 60
    assert files.run(jobs, until=0)["summary"]["placed"] == 1


@pytest.mark.parametrize("until", ["soon", -1, float("nan"), "999999d"])
def test_a_bad_until_is_refused(files, until):
    with pytest.raises(InputError, match=r"^until: "):
        files.run(files.jobs("a,0,60,8"), until=until)


def test_clusters_and_settings_are_compared_as_their_product(files, monkeypatch):
    monkeypatch.chdir(files.folder)
    files.jobs("a,0,60,8", "b,0,60,8")
    files.cluster(1, "one")
    files.cluster(2, "two")
    files.write("free", [{}])
    files.write("capped", [{"queues": [{"name": "default", "max": {"gpu": 8}}]}])
    clusters = ("simulate", "--workload", "jobs", "--cluster", "one", "--cluster", "two")
    both = (*clusters, "--config", "free", "--config", "capped")
    rows = cells(offerkit(*both).stdout)
    assert rows["figure"] == [f"{c} with {s}" for c in ("one", "two") for s in ("free", "capped")]
    assert rows["duration"] == ["2m", "2m", "1m", "2m"]
    runs = json.loads(offerkit(*both, "--json").stdout)["runs"]
    assert (runs[2]["cluster"], runs[2]["config"]) == ("two", "free")
    again = cells(offerkit(*clusters, "--cluster", "one").stdout)
    assert again["figure"] == ["one", "two", "one (2)"]
    refused = offerkit(*clusters, "--workload", "jobs", status=2)
    assert "--workload takes one file" in refused.stderr
