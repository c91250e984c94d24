"""Listed devices and claimed GPUs, wherever people look."""

import pytest
import yaml

from offerkit import simulate
from offerkit.files.snapshots import snapshot_files
from offerkit.model.devices import Device, Grant
from offerkit.model.nodes import Node
from offerkit.service.dashboard.node_map import tiles
from offerkit.service.executors import describe_executors
from offerkit.service.metrics import Metrics
from offerkit.service.nodes import describe_node
from offerkit.service.utilisation import histograms
from tests.support.claims import GI, claim, claiming, gpu, listing, request
from tests.support.world import World

SLICES = (("slices", 7),)


def busy():
    """Six GPUs. Ours: half of gpu-1, gpu-2 for two pods, 0.4 of gpu-3, and 0.25 on `parts`."""
    devices = [gpu("gpu-0"), gpu("gpu-1", "one"), gpu("gpu-2", "two")]
    devices += [
        gpu("gpu-3", counters=SLICES),
        Device("mig", ("mig",), 400, counters=(("slices", 3),)),
    ]
    parts = [Device(f"part-{n}", ("part",), 250) for n in range(8)]
    world = World(listing("dra", devices, SLICES), listing("parts", parts))
    quarter = Grant("gpu-1", consumed=(("memory", 20 * GI),))
    assert world.cluster.occupy("dra", "theirs", {}, [Grant("gpu-0"), quarter])
    assert world.cluster.occupy("parts", "theirs", {}, [Grant("part-0"), Grant("part-1")])
    together = claim(request("two"), name="default/both", shared=True)
    world.cluster.create(
        claiming("half", claim(request("one", memory=40)), runs_for=100),
        claiming("first", together),
        claiming("second", together),
        claiming("mig", claim(request("mig"))),
        claiming("part", claim(request("part"))),
    )
    world.wait(0)
    return world


def test_a_node_shows_who_has_how_much_of_each_device():
    view = busy().core.view.cluster()
    node = describe_node(view, "dra")
    assert (node["gpus"], node["gpus_of_others"]) == ([0, 500, 1000, 400], [1000, 250, 0, 0])
    assert node["counted_gpu"] == {"total": 4000, "allocated": 1900, "free": 250, "others": 1250}
    assert {d["id"]: (d["ours"], d["others"]) for d in node["devices"]} == {
        "gpu-0": (0, 1000),
        "gpu-1": (500, 250),
        "gpu-2": (1000, 0),
        "gpu-3": (0, 0),
        "mig": (1000, 0),
    }
    assert sorted((e["gpus"], e["devices"], e["gpu"]) for e in node["running"]) == [
        ((1,), ("gpu-1",), 500),
        ((2,), ("gpu-2",), 0),
        ((2,), ("gpu-2",), 1000),
        ((3,), ("mig",), 400),
    ]
    counted = describe_node(view, "parts")["counted_gpu"]
    assert counted == {"total": 2000, "allocated": 250, "free": 1250, "others": 500}
    assert [(tile[2], tile[5]) for tile in tiles(view, 0)] == [
        ([0, 500, 1000, 400], [1000, 250, 0, 0]),
        ([250, 0], [500, 0]),
    ]


def test_parts_that_overlap_are_one_gpu_though_it_is_not_listed():
    def part(name, worth, *counters):
        return Device(name, ("part",), worth, counters=tuple((each, 1) for each in counters))

    parts = [part(f"{g}{n}", 500, g, f"{g}-slice-{n % 2}") for g in "ab" for n in range(4)]
    world = World([Node("n", {"cpu": 1000}, devices=tuple(parts))])
    world.wait(0)
    assert describe_node(world.core.view.cluster(), "n")["counted_gpu"]["total"] == 2000


def test_queues_metrics_and_status_count_what_the_claims_came_to():
    world = busy()
    view = world.core.view.cluster()
    assert world.core.view.queues()[0].used["gpu"] == 2150
    assert {h["type"]: h["share"] for h in histograms(view)}["nvidia.com/gpu"] == 2150 / 6000
    assert f'{{resource="gpu"}} {2150 / 6000}' in Metrics(int).render(view).decode()
    (shown,) = describe_executors(world.run("half"), [world.history.pods["half"]], 0, 60)
    assert (shown["devices"], shown["gpu"]) == (["gpu-1"], 500)


@pytest.mark.parametrize("offers", ["kubernetes", "mesos"])
def test_a_snapshot_with_claims_goes_on_as_the_live_core_does(tmp_path, offers):
    world = busy()
    world.cluster.create(
        claiming("next", claim(request("one", memory=60))), claiming("never", claim(request("two")))
    )
    world.wait(10)
    for name, text in snapshot_files(world.state(), world.settings).items():
        (tmp_path / name).write_text(text)
    files = [tmp_path / f"{name}.yaml" for name in ("cluster", "workload", "settings")]
    result = simulate(*files, state=tmp_path / "state.json", offers=offers, until=200)
    world.wait(200)
    placed = {p["application"]: p for p in result["placements"]}
    assert world.starts("next") == [100]
    assert [placed["next"][key] for key in ("start", "gpus", "devices", "gpu")] == [
        90,
        [1],
        ["gpu-1"],
        750,
    ]
    assert [(p["application"], p["reason"]) for p in result["pending"]] == [
        ("never", world.why("never"))
    ]
    assert result["summary"]["utilisation"]["gpu"]["end"] == 2400 / 6000
    assert placed["mig"]["gpus"] == [3]


def test_the_commands_name_devices(fake, tmp_path):
    gpus = {"name": "nvidia/n/gpu", "count": 1, "serves": ["gpu"], "model": "NVIDIA A100"}
    gpus |= {"capacity": {"memory": "80Gi"}, "shareable": True}
    (tmp_path / "c.yaml").write_text(
        yaml.safe_dump({"nodes": [{"name": "n", "resources": {}, "devices": [gpus]}]})
    )
    queues = [{"name": "default", "max_per_gpu_model": {"A100": 1}}]
    server = fake(tmp_path / "c.yaml", gpu_models={"A100": ["*A100"]}, queues=queues).start()
    server.submit("a", gpu=0.25, gpu_models=["A100"])
    server.until("a", "running")
    server.crash()
    server.start()
    assert "gpu-0 (0.25 GPUs)" in server.run("status", "a").stdout
    assert " ".join(server.run("nodes").stdout.split()).endswith("0.25/1 0 0.75 NVIDIA A100 1 -")
    asked = {"name": "b", "executors": [{"name": "w", "resources": {"gpu": 0.75}}]}
    answer = server.run("submit", "--dry-run", server.write("b.yaml", asked)).stdout
    assert "gpu-0 (0.75 GPUs)" in answer
