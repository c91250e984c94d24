"""How a history's jobs become applications."""

import json
import subprocess

import pytest

from offerkit import InputError
from tests.support.commands import OFFERKIT, offerkit


def taken(result):
    return sorted((p["node"], len(p["gpus"]), p["start"]) for p in result["placements"])


@pytest.mark.parametrize(
    ("gpus", "nodes", "each", "expected"),
    [
        (8, "", 8, [8]),
        (16, "", 8, [8, 8]),
        (12, "", 8, [8, 8]),
        (12, "", 4, [4, 4, 4]),
        (12, "", 16, [12]),
        (4, 2, 8, [2, 2]),
        (7, 3, 8, [3, 2, 2]),
        (1, 2, 8, [1, 0]),
        (0, "", 8, [0]),
    ],
)
def test_a_job_has_one_executor_on_each_of_its_nodes(files, gpus, nodes, each, expected):
    jobs = files.jobs(f"a,0,60,{gpus},{nodes}", columns="num_nodes")
    placed = taken(files.run(jobs, files.cluster(3, gpu=each, cpu=8)))
    assert sorted((count for _, count, _ in placed), reverse=True) == expected
    assert len({node for node, _, _ in placed}) == len(expected)


def test_whole_nodes_are_of_a_kind_that_the_cluster_has_enough_of(files):
    kinds = [("big", 1, 8), ("small", 4, 4)]
    nodes = [{"name": name, "count": n, "resources": {"gpu": gpu}} for name, n, gpu in kinds]
    result = files.run(files.jobs("a,0,60,16"), files.write("mixed.yaml", [{"nodes": nodes}]))
    assert [count for _, count, _ in taken(result)] == [4] * 4


def test_a_job_of_several_nodes_starts_whole(files):
    result = files.run(files.jobs("a,0,100,1", "gang,10,60,16"), files.cluster(2))
    assert [p["start"] for p in result["placements"]] == [0, 100, 100]


def test_what_no_node_lists_is_not_counted(files):
    jobs = files.jobs("a,0,60,1,4,1Gi", "b,0,60,0,4,", columns="num_cpu,memory")
    summary = files.run(jobs, files.cluster(gpu=8))["summary"]
    assert summary["applications"]["finished"] == 2
    assert summary["notes"] == [
        "CPUs are not counted, since no node lists any: 2 jobs.",
        "Memory is not counted, since no node lists any: 1 job.",
    ]


def test_a_job_runs_past_its_limit_as_it_did(files):
    result = files.run(files.jobs("a,0,90,1,60", "b,0,0,1,60", columns="time_limit"))
    assert [(p["end"], p["state"]) for p in result["placements"]] == [
        (90, "finished"),
        (0, "finished"),
    ]
    assert result["summary"]["notes"][0].startswith("Ran past the time limit")


def test_ids_stay_as_the_file_has_them_and_all_namesakes_are_explained(files):
    jobs = files.jobs("模型 1,0,9,1", "a,1,9,1", "a,2,9,1", "a#2,3,9,1")
    result = files.run(jobs, explain=["a", "模型 1"])
    assert [p["application"] for p in result["placements"]] == ["模型 1", "a", "a#2#", "a#2"]
    assert [each["submitted"] for each in result["summary"]["explanations"]] == [1, 2, 0]


def test_accounts_find_their_queues(files):
    leaves = [{"name": "Deep-Vision", "max_priority": 1}, {"name": "twice"}]
    queues = [{"name": "lab", "queues": leaves}, {"name": "ops", "queues": [{"name": "twice"}]}]
    accounts = ["deep vision", "lab.twice", "root.ops.twice", "twice", "lab", "nobody", ""]
    rows = (f"{n},0,9,1,{account},5" for n, account in enumerate(accounts))
    jobs = files.jobs(*rows, columns="queue,priority")
    summary = files.run(jobs, settings={"queues": queues})["summary"]
    assert {queue: each["count"] for queue, each in summary["jobs_by_queue"].items()} == {
        "default": 4,
        "lab.Deep-Vision": 1,
        "lab.twice": 1,
        "ops.twice": 1,
    }
    assert summary["notes"] == [
        "Added a queue default without limits, since the settings have none.",
        "Put 3 jobs in queue default, since the settings have no queue for "
        "'twice' (1), 'lab' (1), 'nobody' (1).",
        "Lowered to the queue's max_priority: 1 job.",
    ]


def test_a_job_that_would_take_too_many_nodes_is_refused(files):
    with pytest.raises(InputError, match=":2: the job would take over 100,000 nodes"):
        files.run(files.jobs("a,0,1,100000000"))


def test_a_history_from_a_pipe_serves_every_cluster(files):
    clusters = [f"--cluster={files.cluster(n, f'{n}.yaml')}" for n in (1, 2)]
    command = [OFFERKIT, "simulate", *clusters, "--workload", "/dev/stdin", "--json"]
    text = files.jobs("a,0,60,8", "b,0,60,8", "c,0,,8").read_bytes()
    runs = json.loads(subprocess.check_output(command, input=text))["runs"]
    assert [run["summary"]["duration"] for run in runs] == [120, 60]
    assert runs[0]["summary"]["history"] == {"format": "job table", "jobs": 2, "skipped": 1}


def test_a_historys_text_stays_text(files):
    name = "<img src=x>\x1b[2Jé"
    jobs = files.jobs(f"{name},0,60,8,{name}", "b,0,60,8,", columns="queue")
    page = files.folder / "out.html"
    flags = ("--cluster", files.cluster(), "--workload", jobs, "--explain", "b", "--report", page)
    text = offerkit("simulate", *flags, env={"PYTHONIOENCODING": "ascii"}).stdout
    assert "\x1b" not in text and r"Held by     <img src=x>\x1b[2J\xe9" in text
    assert "<img" not in page.read_text() and "Jobs by size" in page.read_text()
