"""Snapshots that people edit, kubectl's files, comparisons and the page."""

import json
from pathlib import Path

import pytest
import yaml

from offerkit import InputError, simulate
from offerkit.files.snapshots import snapshot_files
from tests.labs.kubernetes.lab import node, pod
from tests.support.commands import CONFIG, offerkit
from tests.support.world import World, app, nodes

EXAMPLE = ("--cluster", CONFIG / "cluster.yaml", "--workload", CONFIG / "workload.yaml")


def write(path, *documents):
    path.write_text(
        json.dumps(*documents) if path.suffix == ".json" else yaml.safe_dump_all(documents)
    )
    return path


def starts(result):
    return {
        p["workload"] or p["application"]: (p["node"], p["start"]) for p in result["placements"]
    }


@pytest.fixture
def snapshot(tmp_path):
    world = World(nodes("n", gpu=8))
    world.submit(app("old", gpu=6), app("big", gpu=8))
    world.wait(100)
    for name, text in snapshot_files(world.state(), world.settings).items():
        (tmp_path / name).write_text(text)

    def run(cluster=lambda text: text, workload=lambda documents: documents):
        (tmp_path / "c.yaml").write_text(cluster((tmp_path / "cluster.yaml").read_text()))
        documents = list(yaml.safe_load_all((tmp_path / "workload.yaml").read_text()))
        edited = write(tmp_path / "w.yaml", *workload(documents))
        return starts(simulate(tmp_path / "c.yaml", edited, state=tmp_path / "state.json"))

    return run


def with_group(document, **fields):
    return document | {"executors": [document["executors"][0] | fields]}


def test_edits_to_a_snapshot_are_what_ifs(snapshot):
    assert snapshot() == {"old": ("n", -100)}
    more = snapshot(cluster=lambda text: text + "- {name: new, resources: {gpu: 8}}\n")
    assert more == {"old": ("n", -100), "big": ("new", 0)}
    assert snapshot(workload=lambda docs: docs[1:]) == {"big": ("n", 0)}
    timed = snapshot(workload=lambda docs: [with_group(docs[0], runs_for="5m"), docs[1]])
    assert timed == {"old": ("n", -100), "big": ("n", 200)}
    smaller = snapshot(workload=lambda docs: [docs[0], with_group(docs[1], resources={"gpu": 2})])
    assert smaller == {"old": ("n", -100), "big": ("n", 0)}
    assert snapshot(cluster=lambda text: text.replace("name: n", "name: m"))["old"] == ("m", 0)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version":1', '"version":2', "version 2"),
        ('"now":100.0,', "", "missing required field"),
        ('"ask":"big', '"ask":"gone', "records disagree"),
    ],
)
def test_a_damaged_or_newer_state_is_refused(snapshot, tmp_path, old, new, cause):
    (tmp_path / "state.json").write_text((tmp_path / "state.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        snapshot()


def listed(kind, *items):
    return {
        "apiVersion": "v1",
        "kind": "List",
        "items": [{"apiVersion": "v1", "kind": kind} | i for i in items],
    }


def allocatable(name, **fields):
    made = node(name, **fields)
    return made | {"status": {"allocatable": made["status"]["capacity"]}}


@pytest.mark.parametrize("suffix", [".yaml", ".json"])
def test_kubectls_files_keep_bound_pods_in_place_and_schedule_the_rest(tmp_path, suffix):
    cluster = listed("Node", allocatable("a", gpu=2), allocatable("b", gpu=4, labels={"v": "1.10"}))
    pods = listed(
        "Pod",
        pod("bound", gpu=3, nodeName="b", scheduler="default-scheduler")
        | {"status": {"phase": "Running"}},
        pod("done", gpu=2, nodeName="a") | {"status": {"phase": "Succeeded"}},
        pod("elsewhere", nodeName="not-listed"),
        pod("two", gpu=2, labels={"queue": "root.not-in-the-settings"}),
        pod("picky", gpu=1, nodeSelector={"v": "1.10"}),
        pod("four", gpu=4),
    )
    result = simulate(
        write(tmp_path / f"n{suffix}", cluster),
        write(tmp_path / f"p{suffix}", pods),
        explain=["default/four"],
    )
    assert starts(result) == {
        "default/bound": ("b", 0),
        "default/two": ("a", 0),
        "default/picky": ("b", 0),
    }
    assert "1 with too little free gpu" in result["summary"]["explanations"][0]["text"]


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (
            {"kind": "Service", "metadata": {"name": "s"}},
            "Service 's': only nodes, pods, PodGroups",
        ),
        (pod("p", cpu="lots"), "Pod 'p': 'lots' is not a quantity"),
        (pod("p", priority="high"), "Expected `int`"),
        ({"metadata": {}}, "it lacks 'name'"),
    ],
)
def test_a_mistake_in_kubectls_file_names_its_object(tmp_path, item, cause):
    with pytest.raises(InputError, match=cause):
        simulate(CONFIG / "cluster.yaml", write(tmp_path / "p.yaml", listed("Pod", item)))


def test_several_settings_are_compared_side_by_side(tmp_path):
    off = write(tmp_path / "off.yaml", {"reservations": {"enabled": False}})
    configs = ("--config", write(tmp_path / "on.yaml", {}), "--config", off)
    rows = {
        line.split("  ")[0]: line
        for line in offerkit("simulate", *EXAMPLE, *configs).stdout.splitlines()
    }
    assert rows["figure"].endswith(str(off))
    assert {"evictions", "stranded GPUs: mean / at the end", "gpu in use: mean / at the end"} < set(
        rows
    )
    on, off = json.loads(offerkit("simulate", *EXAMPLE, *configs, "--json").stdout)["runs"]
    waits = [run["summary"]["wait_by_size"]["up to 8 GPUs"]["max"] for run in (on, off)]
    assert waits[0] < waits[1]


def test_stranded_gpus_are_those_that_are_free_while_asks_want_them(tmp_path):
    cluster = write(tmp_path / "c.yaml", {"nodes": [{"name": "n", "resources": {"gpu": 8}}]})
    groups = [{"name": "w", "resources": {"gpu": 5}, "count": 2, "runs_for": 100}]
    result = simulate(cluster, write(tmp_path / "w.yaml", {"name": "a", "executors": groups}))
    assert result["summary"]["stranded_gpus"] == {"mean": 1.5, "peak": 3, "end": 0}
    assert set(result["summary"]["utilisation_over_time"]["gpu"]) == {0.625}


def test_a_snapshot_of_the_first_format_still_opens():
    folder = Path(__file__).parents[1] / "formats/snapshot-1"
    files = (folder / f"{name}.yaml" for name in ("cluster", "workload", "settings"))
    assert starts(simulate(*files, state=folder / "state.json")) == {
        "old": ("n", -100),
        "big": ("n", 200),
    }
