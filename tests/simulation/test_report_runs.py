"""What the report holds the same across runs, and what it sets side by side."""

import os
import re
import subprocess
import sys

import pytest

from offerkit.cli.html_report import html_report
from offerkit.cli.report import timelines
from offerkit.cli.report.axis import Axis
from offerkit.cli.report.differences import settings_rows
from offerkit.cli.report.names import natural, without_folders
from offerkit.cli.simulation_report import text_report
from offerkit.files.settings import read_settings
from tests.support.reports import cases_of, drawn, page_of, section, tables, text_of
from tests.support.world import app_document as job


def cluster(files, name, **sizes):
    """A node of so many GPUs for each name, or with none one of CPUs."""
    listed = [{"name": k, "resources": {"gpu": n} if n else {"cpu": 4}} for k, n in sizes.items()]
    return files.write(name, [{"nodes": listed}])


def test_natural_order():
    names = ["n", "N1", "n02", "n2", "n9", "n10", "n10-2", "n10-11", "n" + "9" * 5000, "n²"]
    assert sorted(names[5:] + names[4::-1], key=natural) == names


def test_gpu_nodes_come_first_and_every_run_keeps_the_same(files, monkeypatch):
    monkeypatch.setattr(timelines, "MOST_NODES", 3)
    small = cluster(files, "a.yaml", a=0, b=0, n10=1, n9=1)
    large = cluster(files, "b.yaml", a=0, b=0, n10=1, n9=1, n1=1, n11=4, n2=1)
    page = page_of(files.write("w.yaml", [job("a", gpu=4, runs_for=1)]), small, large)
    assert list(drawn(page, "A")) == ["n9", "n10", "a"]
    assert list(drawn(page, "B")) == ["n1", "n2", "n9", "n10", "a"]
    first, second = (text_of(section(page, f"nodes-{run}")) for run in "AB")
    assert "Not in this cluster: n1 and n2" in first
    assert "Not drawn: 1 more node with no GPU, of which 0 had work." in first
    assert "Not drawn: 2 more nodes with 4 GPUs, of which 1 had work." in second


def test_runs_have_the_same_colours_and_one_time_axis(files):
    """On one GPU `big` never starts and the rest take turns. On four, all run at once."""
    workload = [job("big", gpu=2, runs_for=50), *(job(n, gpu=1, runs_for=50) for n in "ab")]
    clusters = files.cluster(name="1.yaml", gpu=1), files.cluster(name="4.yaml", gpu=4, cpu=1)
    page = page_of(files.write("w.yaml", workload), *clusters)
    one, four = (
        {t.partition("/")[0]: (c, own[0][:2]) for c, t, own in drawn(page, run)["n-0"]["gpu"].bars}
        for run in "AB"
    )
    assert one == {"a": ("c1", (0, 50_000)), "b": ("c2", (50_000, 100_000))}
    assert four == {"big": ("c0", (0, 50_000)), "a": ("c1", (0, 50_000)), "b": ("c2", (0, 50_000))}
    assert re.findall(r'class="curve (\w+) \w+" d="([^"]*)"><title>(\w+)', page) == [
        ("r0", "M0 0V0H100000", "gpu"),
        ("r0", "M0 0V0H50000", "gpu"),
        ("r1", "M0 1000V1000H50000", "cpu"),
    ]
    ticks = re.findall(r'<div class="ticks.*?</div>', page, re.S)
    assert (len(ticks), len(set(ticks))) == (4, 1)


@pytest.mark.parametrize(
    ("longest", "labels"),
    [
        (0, "0s"),
        (100, "0s 15s 30s 45s 1m 1m15s 1m30s"),
        (3 * 86400, "0s 12h 1d 1d12h 2d 2d12h 3d"),
        (2000 * 86400, "0s 500d 1000d 1500d 2000d"),
    ],
)
def test_ticks_are_round_times(longest, labels):
    assert [label for _, label in Axis([0, longest], False).ticks()] == labels.split()


def test_only_the_settings_that_differ_are_listed_as_a_file_spells_them(files):
    first = """
        scoring: {weights: {cpu: 1}}
        preemption: {delay: 30}
        reservations: {timeout: 1d1h1m}
        queues: [{name: a, max: {memory: 1Ti}}, {name: b, queues: [{name: x}]}]
    """
    second = """
        scoring: {policy: spread, weights: {memory: 0.5}}
        reservations: {timeout: 90061.5, lend: true}
        topology: {levels: [block, rack]}
        gpu_equivalents: {x.com/small: 1/7, x.com/half: 0.5}
        queues:
          - {name: b, queues: [{name: x, max_per_gpu_model: {A100: 1.5}}, {name: y, weight: 2}]}
          - {name: a, max: {memory: 1025Gi, gpu: 8}}
    """
    settings = [read_settings(files.write("s.yaml", text)).core for text in (first, second)]
    assert settings_rows(settings) == [
        ("scoring.policy", ["binpack", "spread"]),
        ("scoring.weights.memory", ["0", "0.5"]),
        ("reservations.timeout", ["1d1h1m", "1d1h1m1.5s"]),
        ("reservations.lend", ["false", "true"]),
        ("topology.levels", ["not set", "[block, rack]"]),
        ("gpu_equivalents.x.com/small", ["not set", "1/7"]),
        ("gpu_equivalents.x.com/half", ["not set", "0.5"]),
        ("queues[a].max.memory", ["1Ti", "1025Gi"]),
        ("queues[a].max.gpu", ["not set", "8"]),
        ("queues[b.x].max_per_gpu_model.A100", ["not set", "1.5"]),
        ("queues[b.y]", ["no such queue", "listed"]),
        ("queues[b.y].weight", ["no such queue", "2"]),
        ("order of queues", ["[a, b, b.x]", "[b, b.x, a]"]),
    ]


def test_clusters_differ_by_their_totals_and_no_secret_is_shown(files):
    secret = files.write("s.yaml", [{"server": {"tls_certificate": "/hush"}}])
    halves = files.cluster(2, "2.yaml", gpu=4, cpu=8), secret
    page = page_of(files.jobs("a,0,60,1,"), files.cluster(gpu=8, cpu=64), halves)
    differences = section(page, "differences")
    assert tables(differences)[0][1:] == [
        ["nodes", "1", "2"],
        ["nodes with 4 GPUs", "0", "2"],
        ["nodes with 8 GPUs", "1", "0"],
        ["cpu", "64", "16"],
    ]
    assert "also differ in server.tls_certificate." in text_of(differences)
    assert "hush" not in page


def test_figures_by_queue_and_size_are_side_by_side_and_the_commands(files):
    """On one node `b` waits for all of `a`, which is 1h30m20s."""
    jobs = files.jobs("a,0,5420,8,all", "b,0,1800,2,ml", columns="queue")
    settings = files.write("s.yaml", [{"queues": [{"name": "all"}, {"name": "ml"}]}])
    cases = cases_of(jobs, (files.cluster(), settings), (files.cluster(2, "2.yaml"), settings))
    page = html_report("t", cases)
    queues, sizes = (tables(section(page, f"by-{kind}")) for kind in ("queue", "size"))
    assert [table[0][0] for table in queues] == ["all", "ml", "all jobs"]
    assert [table[0][0] for table in sizes] == ["up to 4 GPUs", "up to 8 GPUs", "all jobs"]
    assert queues[1][1:] == sizes[0][1:]
    assert queues[1][1:] == [
        ["jobs", "1", "1"],
        ["never started", "0", "0"],
        ["mean wait", "1h30m", "0s"],
        ["median", "1h30m", "0s"],
        ["p99", "1h30m", "0s"],
        ["max", "1h31m", "0s"],
        ["GPU-hours", "1.0", "1.0"],
        ["lost to evictions", "0.0", "0.0"],
    ]
    for column, case in enumerate(cases.values(), 1):
        printed = [re.split("  +", line) for line in text_report(case.result).splitlines()]
        for (name, *_), *rows in (*queues, *sizes):
            assert [name.removesuffix(" jobs"), *(row[column] for row in rows)] in printed
        alone = tables(section(html_report("t", {"x": case}), "by-size"))[0]
        assert [row for row in alone[1:] if row not in printed] == []


def test_titles_lose_only_the_folders_that_do_not_tell_them_apart():
    assert without_folders(["/x/a.yaml with y/s.yaml", "b.yaml"]) == [
        "a.yaml with s.yaml",
        "b.yaml",
    ]
    assert without_folders(["/x/old/s.yaml", "/x/new/s.yaml"]) == ["old/s.yaml", "new/s.yaml"]


def test_the_page_is_written_though_nobody_reads_the_output(files):
    reader, writer = os.pipe()
    os.close(reader)
    flags = ["--cluster", files.cluster(), "--workload", files.jobs("a,0,60,1,"), "--json"]
    command = [sys.executable, "-m", "offerkit", "simulate", *flags, "--report", "out.html"]
    subprocess.run(command, stdout=writer, cwd=files.folder, check=False)
    os.close(writer)
    assert list(drawn((files.folder / "out.html").read_text())) == ["n-0"]
