"""The page of `simulate --report`, as a browser lays it out."""

import pytest
import yaml
from playwright.sync_api import expect

from offerkit.cli.html_report import html_report
from tests.browser.looks import broken_words, poor_contrast
from tests.support.reports import cases_of
from tests.support.world import app_document

MARKUP = "<img src=x onerror=alert(1)>"
LONG = "ip-10-200-113-47.eu-central-1.compute.internal-training-pool"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")

    def write(name, *documents):
        (folder / name).write_text(yaml.safe_dump_all(documents))
        return folder / name

    workload = write(
        "w.yaml",
        app_document("a", gpu=0.25, count=3, runs_for=60),
        app_document("picky", cpu=1, node_selector={"note": f"not {MARKUP}"}),
    )
    node = {"name": LONG, "gpu_model": MARKUP, "resources": {"gpu": 8, "cpu": 4}}
    clusters = [write(f"{n}.yaml", {"nodes": [node | {"count": n}]}) for n in (1, 2)]
    settings = write("s.yaml", {"gangs": {"timeout": "1h30m30s"}, "gpu_models": {MARKUP: ["x"]}})
    cases = cases_of(workload, *clusters, *((each, settings) for each in clusters))
    titled = {f"{MARKUP} {title}": case for title, case in cases.items()}
    (folder / "out.html").write_text(html_report(MARKUP, titled), "utf-8")
    return (folder / "out.html").as_uri()


def test_the_report_is_one_page_and_shows_markup_as_text(page, report):
    page.goto(report)
    expect(page.locator("#nodes-A g title")).to_have_text(
        [f"a/w/{n}: 0.25 GPUs on GPU 0, finished, from 0s to 1m" for n in range(3)]
    )
    for place in ("h1", "#runs", "#differences", "#nodes-A h3", "#applications-A pre"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.locator("img, script, link").count() == 0


def test_each_share_can_be_pointed_at_and_all_drawings_line_up(page, report):
    page.goto(report + "#nodes-A")
    seen = page.locator("#nodes-A g path").evaluate_all(
        """bars => bars.map((bar) => {
          const { x, y, width, height } = bar.getBoundingClientRect();
          return [height, document.elementFromPoint(x + width / 2, y + height / 2) === bar];
        })"""
    )
    assert seen == [[pytest.approx(5, abs=0.01), True]] * 3
    sides = page.locator(".row > svg, .ticks").evaluate_all(
        "all => all.map((each) => each.getBoundingClientRect()).map((box) => [box.x, box.width])"
    )
    assert len(set(map(tuple, sides))) == 1


def test_on_a_phone_four_runs_stay_side_by_side_and_names_stay_whole(page, report):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(report)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert (broken_words(page), poor_contrast(page)) == ([], [])
    expect(page.locator("#nodes-B h3 .name")).to_have_text([f"{LONG}-0", f"{LONG}-1"])
    tables = page.locator("#figures .wide, .cards .wide")
    assert not tables.evaluate_all("all => all.some((each) => each.scrollWidth > each.clientWidth)")
