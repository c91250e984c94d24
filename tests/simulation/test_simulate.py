import json
import subprocess
import sys

import pytest

from offerkit import simulate
from offerkit_fake import Faults
from tests.support.commands import CONFIG, offerkit

CLUSTER, WORKLOAD = CONFIG / "cluster.yaml", CONFIG / "workload.yaml"
DEMO = ("simulate", "--cluster", CLUSTER, "--workload", WORKLOAD)


def test_the_demo_shows_a_large_ask_that_reserves_and_starts():
    lines = [line.split() for line in offerkit(*DEMO).stdout.splitlines()]
    assert ["pretrain/worker", "gpu-1", "0.50", "10m2s", "1h5m", "started"] in lines
    assert any(line[:1] == ["needs-h100/worker"] and "model," in line for line in lines)


@pytest.mark.parametrize("offers", ["kubernetes", "mesos"])
def test_json_has_the_contracts_shape_and_is_the_same_every_time(offers):
    first, second = (
        offerkit(*DEMO, "--json", "--offers", offers, env={"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert (first.stdout, first.stderr) == (second.stdout, "")
    result = json.loads(first.stdout)
    assert list(result) == [
        "placements",
        "pending",
        "reservations",
        "applications",
        "declines",
        "events",
        "summary",
        "warnings",
    ]
    [placement] = [p for p in result["placements"] if p["application"] == "pretrain"]
    assert placement == {
        "workload": None,
        "eligible": 600,
        "application": "pretrain",
        "group": "worker",
        "index": 0,
        "node": "gpu-1",
        "submitted": 600,
        "start": 3900,
        "end": 11100,
        "state": "finished",
        "gpus": list(range(8)),
        "devices": [],
        "gpu": 8000,
        "ports": {"ui": 31000},
        "attempt": 0,
        "reason": None,
    }
    assert [(p["application"], p["count"]) for p in result["pending"]] == [("needs-h100", 1)]


def test_one_seed_gives_one_run_of_faults():
    def run(seed):
        return simulate(CLUSTER, WORKLOAD, faults=Faults(seed=seed, crash=0.3, lose_node=0.1))

    assert run(1) == run(1) != run(2)


def test_bad_input_gets_status_2_and_one_message(tmp_path):
    path = tmp_path / "w.yaml"
    path.write_text("name: a\nqueue: reserch\nexecutors: [{name: w, resources: {cpu: 1}}]\n")
    done = offerkit("simulate", "--cluster", CLUSTER, "--workload", path, status=2)
    message = f"offerkit: {path}:2: queue: no queue is named 'reserch'; known: default\n"
    assert (done.stdout, done.stderr) == ("", message)


@pytest.fixture
def trace(tmp_path):
    def run(pods, **options):
        (tmp_path / "n.csv").write_text("sn,cpu_milli,memory_mib,gpu\nn,4000,1024,0\n")
        header = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,deletion_time\n"
        rows = (f"{name},{cpu},1,0,0,{start},{end}\n" for name, cpu, start, end in pods)
        (tmp_path / "p.csv").write_text(header + "".join(rows))
        return simulate(tmp_path / "n.csv", tmp_path / "p.csv", **options)

    return run


def test_with_known_runtimes_ending_on_the_limit_is_a_finish(trace):
    result = trace([("b", 4000, 5, 15), ("a", 4000, 0, 10), ("c", 1, 30, 30)], known_runtimes=True)
    spans = [(p["application"], p["start"], p["end"], p["state"]) for p in result["placements"]]
    assert spans == [("a", 0, 10, "finished"), ("b", 10, 20, "finished"), ("c", 30, 30, "finished")]
    assert result["summary"]["utilisation"]["cpu"] == {"mean": 0.666667, "peak": 1, "end": 0}
    assert result["summary"]["wait"]["max"] == 5


@pytest.mark.parametrize("offers", ["kubernetes", "mesos"])
def test_it_ends_when_only_renewals_remain(trace, offers):
    result = trace([("for-ever", 1000, 0, ""), ("big", 4000, 1, 2)], offers=offers)
    assert [(p["end"], p["state"]) for p in result["placements"]] == [(None, "running")]
    assert [(r["start"], r["end"]) for r in result["reservations"]] == [(3, None)]


def test_months_of_waiting_for_exclusive_offers_take_few_rounds(trace):
    result = trace([("long", 1000, 0, 10**7), ("big", 4000, 1, 2)], offers="mesos")
    assert result["placements"][1]["start"] == 10**7
    assert sum(result["declines"].values()) < 1000


def test_help_loads_no_heavy_package():
    code = "import sys, offerkit.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "yaml", "fastapi", "httpx", "kubernetes"} & set(loaded)


@pytest.mark.parametrize(("example", "executors"), [("dask", 3), ("torchrun", 2)])
def test_the_examples_start_whole(example, executors):
    files = ("--cluster", CONFIG / "cluster.yaml", "--workload", CONFIG / f"{example}.yaml")
    done = offerkit("simulate", *files, "--config", CONFIG / "settings.yaml", "--json")
    assert [p["start"] for p in json.loads(done.stdout)["placements"]] == [0] * executors
