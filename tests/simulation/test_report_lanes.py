"""What the report draws for a node."""

import random
from collections import Counter

import pytest
from pytest import approx

from offerkit.cli.html_report import html_report
from offerkit.cli.report import timelines
from offerkit.cli.report.stacking import Share, merged, stack
from offerkit.files.snapshots import snapshot_files
from offerkit.model.devices import Device, Grant
from tests.support.claims import GI, claim, claiming, gpu, listing, request
from tests.support.reports import cases_of, drawn, page_of, section, text_of
from tests.support.world import World, app, nodes
from tests.support.world import app_document as job


def node_of(files, *workload, **resources):
    return drawn(page_of(files.write("w.yaml", workload), files.cluster(**resources)))["n-0"]


def page_of_snapshot(files, world):
    for name, text in snapshot_files(world.state(), world.settings).items():
        files.write(name, text)
    names = ("workload.yaml", "cluster.yaml", "settings.yaml", "state.json")
    workload, cluster, settings, state = (files.folder / name for name in names)
    return page_of(workload, (cluster, settings), state=state)


def test_one_gpu_of_eight_fills_one_lane_of_eight(files):
    page = page_of(files.write("w.yaml", [job("a", gpu=1, runs_for=60)]), files.cluster(2))
    busy, idle = (bands["gpu"] for bands in drawn(page).values())
    assert (len(busy.lanes), busy.areas()) == (8, {("a/w/0", 0): 1})
    assert (len(idle.lanes), idle.bars) == (8, [])
    assert "n-0 8 GPUs, mean use 12.5%" in text_of(page)


def test_a_share_that_no_gap_holds_is_drawn_in_pieces(files):
    """`a` and `c` leave a quarter below `b` and a quarter above it."""
    workload = [
        job("a", gpu=0.25, runs_for=10),
        job("b", gpu=0.5, runs_for=100),
        job("c", gpu=0.25, runs_for=10),
        job("d", gpu=0.5, runs_for=30, submit_at=20),
    ]
    assert [own for _, _, own in node_of(files, *workload, gpu=1)["gpu"].bars] == [
        [(0, 10_000, 1500, 2000)],
        [(0, 100_000, 500, 1500)],
        [(0, 10_000, 0, 500)],
        [(20_000, 50_000, 1500, 2000), (20_000, 50_000, 0, 500)],
    ]


def test_a_share_stays_whole_where_a_gap_holds_it():
    shares = [Share(0, 1, 2), Share(0, 9, 3), Share(1, 9, 4), Share(1, 9, 2)]
    assert stack(shares, 10) == [[(0, 2)], [(2, 5)], [(5, 9)], [(0, 2)]]


def test_an_executor_on_gpus_that_are_not_neighbours_leaves_the_one_between(files):
    workload = [job(name, gpu=1, runs_for=t) for name, t in (("a", 10), ("b", 100), ("c", 10))]
    band = node_of(files, *workload, job("d", gpu=2, runs_for=50, submit_at=50), gpu=3)["gpu"]
    assert band.bars[-1][1] == "d/w/0: 2 GPUs on GPU 0,2, finished, from 50s to 1m40s"
    assert {k: area for k, area in band.areas().items() if k[0] == "d/w/0"} == {
        ("d/w/0", 0): 0.5,
        ("d/w/0", 2): 0.5,
    }


def test_work_without_a_gpu_has_its_share_of_a_strip_and_no_lane(files):
    workload = [
        job("plain", cpu=2, runs_for=100),
        job("cache", memory="1Gi", runs_for=100),
        job("trainer", gpu=1, cpu=4, runs_for=50),
    ]
    bands = node_of(files, *workload, gpu=2, cpu=16, memory="4Gi")
    assert {subject: band.areas() for subject, band in bands.items()} == {
        "gpu": {("trainer/w/0", 0): 0.5},
        "cpu": {("plain/w/0", 0): 2 / 16, ("several", 0): 4 / 16 / 2},
        "memory": {("cache/w/0", 0): 1 / 4},
    }
    alone = node_of(files, workload[0], cpu=32)
    assert {subject: band.areas() for subject, band in alone.items()} == {
        "cpu": {("plain/w/0", 0): 2 / 32}
    }


def test_a_reservation_is_above_the_lanes(files):
    workload = [job("a", gpu=4, runs_for=60), job("big", gpu=8, runs_for=40, submit_at=8)]
    bands = node_of(files, *workload)
    assert list(bands) == ["reservations", "gpu"]
    [(_, title, [box])] = bands["reservations"].bars
    assert (title, box[:2]) == ("reserved for big/w, from 10s to 1m", (10_000, 60_000))


def test_what_starts_at_the_very_end_can_be_seen(files):
    [(_, title, [box])] = node_of(files, job("a", gpu=1, submit_at=100))["gpu"].bars
    assert title.endswith("running, from 1m40s on")
    assert box[:2] == (round(100_000 * 100 / 103), 100_000)


def test_a_snapshot_shows_what_others_use_and_what_had_started(files):
    world = World(nodes("n", gpu=4, cpu=8))
    assert world.cluster.occupy("n", "theirs", {"gpu": 2000, "cpu": 4000})
    world.submit(app("old", gpu=1, runs_for=160), app("plain", cpu=1, runs_for=130))
    world.wait(100)
    bands = drawn(page_of_snapshot(files, world))["n"]
    assert bands["gpu"].areas() == {("old/w/0", 0): 1, ("others", 2): 1, ("others", 3): 1}
    assert bands["gpu"].bars[0][1].endswith("from -1m40s to 1m")
    assert bands["cpu"].areas() == {("others", 0): 1 / 2, ("plain/w/0", 0): 1 / 16}


def test_listed_gpus_their_parts_and_a_shared_claim(files):
    slices = (("slices", 7),)
    devices = [gpu("gpu-0"), gpu("gpu-1", "one"), gpu("gpu-2", "two")]
    devices += [gpu("gpu-3", counters=slices), Device("mig", ("mig",), 400, counters=slices)]
    parts = [Device(f"part-{n}", ("part",), 250) for n in range(8)]
    world = World(listing("dra", devices, slices), listing("parts", parts))
    quarter = Grant("gpu-1", consumed=(("memory", 20 * GI),))
    assert world.cluster.occupy("dra", "theirs", {}, [Grant("gpu-0"), quarter])
    together = claim(request("two"), name="default/both", shared=True)
    world.cluster.create(
        claiming("half", claim(request("one", memory=40)), runs_for=100),
        claiming("first", together, runs_for=50),
        claiming("second", together, runs_for=100),
        claiming("mig", claim(request("mig")), runs_for=100),
        claiming("part", claim(request("part")), runs_for=100),
    )
    world.wait(0)
    shown = drawn(page_of_snapshot(files, world))
    band = shown["dra"]["gpu"]
    assert {(k.rpartition("/")[2], lane): area for (k, lane), area in band.areas().items()} == {
        ("others", 0): 1,
        ("others", 1): 0.25,
        ("half", 1): 0.5,
        ("first", 2): 0.25,
        ("second", 2): 0.75,
        ("mig", 3): 0.4,
    }
    assert band.overlaps() == []
    loose = shown["parts"]["GPU parts"]
    assert (len(loose.lanes), loose.bars[0][2]) == (2, [(0, 100_000, 3500, 4000)])


def test_resources_that_count_as_parts_of_gpus_get_as_many_lanes(files):
    cluster = files.cluster(**{"gpu": 1, "x.com/mig": 8})
    settings = files.write("s.yaml", [{"gpu_equivalents": {"x.com/mig": 0.25}}])
    workload = files.write("w.yaml", [job("a", resources={"x.com/mig": 3}, runs_for=9)])
    page = page_of(workload, (cluster, settings))
    whole, parts = drawn(page)["n-0"].values()
    assert (whole.bars, len(parts.lanes), parts.bars[0][2]) == ([], 2, [(0, 100_000, 2500, 4000)])
    assert "3 GPUs, mean use 25.0%" in text_of(page)


def test_a_mean_stops_where_a_bar_beside_it_starts():
    brief = [Share(start, start + 1, 10) for start in (0, 2, 4, 6)]
    assert merged(brief, [Share(5, 6, 10)], 4) == [Share(0, 4, 5), Share(4, 5, 10), Share(6, 7, 10)]


@pytest.mark.parametrize("seed", range(4))
def test_bars_never_overlap_and_have_the_area_of_their_use(files, monkeypatch, seed):
    chance, workload = random.Random(seed), []
    for n in range(60):
        size = {"gpu": chance.choice([0, 0.1, 0.25, 0.3, 0.5, 0.7, 1, 2])}
        times = {"runs_for": chance.randint(1, 40), "submit_at": chance.randint(0, 150)}
        workload.append(job(f"j{n}", cpu=chance.randint(1, 3), **size, **times))
    cases = cases_of(files.write("w.yaml", workload), files.cluster(gpu=3, cpu=12))
    result = cases["run 0"].result
    asked = {each["name"]: each["executors"][0] for each in workload}
    on_gpus, on_cpus = {}, Counter()
    for placed in result["placements"]:
        name, own = f"{placed['application']}/w/0", asked[placed["application"]]
        length, amounts = own["runs_for"] / result["summary"]["duration"], own["resources"]
        on_gpus |= {(name, lane): min(amounts["gpu"], 1) * length for lane in placed["gpus"]}
        on_cpus["several" if amounts["gpu"] else name, 0] += amounts["cpu"] / 12 * length
    bands = drawn(html_report("t", cases))["n-0"]
    assert bands["gpu"].areas() == approx(on_gpus, abs=2e-5)
    assert bands["cpu"].areas() == approx(on_cpus, abs=5e-4)
    assert bands["gpu"].overlaps() == bands["cpu"].overlaps() == []

    monkeypatch.setattr(timelines, "MOST_BARS", 25)
    monkeypatch.setattr(timelines, "_MOST_MEANS", 0)
    page = html_report("t", cases)
    band = drawn(page)["n-0"]["gpu"]
    assert "What lasted under 30s is merged" in section(page, "nodes-A")
    expected = Counter()
    for (name, lane), area in on_gpus.items():
        expected["several" if asked[name[:-4]]["runs_for"] < 30 else name, lane] += area
    assert band.areas() == approx(expected, abs=5e-4)
    assert band.overlaps() == []
