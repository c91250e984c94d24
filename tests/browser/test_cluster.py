"""The map, and the pages of a node and of a queue."""

import re
import time

import pytest
from playwright.sync_api import expect

from offerkit.model.durations import parse_duration
from tests.browser.looks import broken_words, overflows, poor_contrast
from tests.browser.reading import choose, facts, rows, section, settle, tile, tiles, visit
from tests.browser.scene import LONG, MARKUP

pytestmark = pytest.mark.browser


def test_the_map_is_grouped_by_rack_and_filtered_by_state(page, busy):
    visit(page, busy, "nodes")
    expect(page.locator("#map a")).to_have_count(2000)
    racks = page.locator("#map h3 .name").all_text_contents()
    assert racks == [MARKUP, *(f"r{n}" for n in range(50))]
    expect(page.locator("#map h3").nth(50)).to_have_text("r49 10 of 16 GPUs taken")
    assert tiles(page)[1:41] == [f"a0-{n}" for n in range(40)]
    expect(tile(page, "h100-0")).to_have_accessible_name(
        "h100-0: 5 of 8 GPUs, 0% of CPU, reserved for big"
    )
    for state, nodes in {
        "closed": ["a7-1", "theirs"],
        "tainted": ["private"],
        "set aside": ["flaky"],
        "reserved": ["h100-0", "h100-1"],
    }.items():
        choose(page, "State", state)
        assert tiles(page) == nodes
    choose(page, "Group by", "pool")
    page.reload()
    expect(page.locator("#map h3")).to_have_text(["h100 10 of 16 GPUs taken"])
    visit(page, busy, "nodes?search=R7&state=a free GPU")
    assert tiles(page) == [f"a7-{n}" for n in range(40) if n != 1]


def test_the_map_is_one_stop_for_the_keyboard(page, busy):
    visit(page, busy, "nodes?search=a1")
    page.get_by_role("combobox", name="Group by").focus()
    for key in ("Tab", "End", "ArrowLeft"):
        page.keyboard.press(key)
    expect(tile(page, "a19-38")).to_be_focused()
    above = tile(page, "a19-38").bounding_box()
    page.keyboard.press("ArrowUp")
    box = page.locator(":focus").bounding_box()
    assert (box["x"], box["y"] < above["y"]) == (above["x"], True)
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_title("a19-38 · offerkit")


@pytest.mark.parametrize(
    ("node", "why"),
    [
        ("a7-1", "An admin has closed it"),
        ("theirs", "The cluster itself has cordoned it"),
        ("private", "team=ml:NoSchedule: only work that tolerates it starts here"),
        ("flaky", "Executors kept failing here"),
    ],
)
def test_a_node_says_why_it_takes_no_work(page, busy, node, why):
    visit(page, busy, f"nodes/{node}")
    expect(page.locator(".why dd")).to_contain_text([why])
    if node == "a7-1":
        assert rows(page, "Events", "message") == ["admin cordoned a7-1"]


def test_a_node_shows_whose_work_it_has_and_whom_it_is_reserved_for(page, busy):
    visit(page, busy, "nodes/h100-1")
    columns = ("application", "owner", "queue", "takes", "GPUs")
    assert rows(page, "Executors", *columns) == [
        ("holder", "ana", "research.vision", "5 GPUs", "0-4")
    ]
    assert rows(page, "Resources", "resource", "ours", "free", "total")[0] == ("gpu", "5", "3", "8")
    assert rows(page, "Devices", "ours") == ["100%"] * 5 + ["0%"] * 3
    told = page.locator(".why dd").text_content()
    assert told.startswith("For big (bo, in research.speech)")
    # Its max_runtime and its grace period, less what it has run.
    since = busy.status("holder")["executors"][1]["attempts"][0]["running_since"]
    left = since + 2 * 3600 + 57 * 60 + 30 - time.time()
    assert left <= parse_duration(re.search(r"within (\w+)", told)[1]) < left + 90

    visit(page, busy, "nodes/dra")
    assert rows(page, "Devices", "device", "model", "ours", "used by") == [
        (MARKUP, "NVIDIA A100 (shareable)", "75%", "half w/0 (0.5 GPUs), quarter w/0 (0.25 GPUs)")
    ]
    assert f"note={MARKUP}" in facts(page)["labels"]
    assert page.locator("body img, body script").count() == 0


def test_a_queue_shows_its_bounds_its_line_and_its_hours(page, busy):
    visit(page, busy, "queues")
    printed = [line.split() for line in busy.run("queues").stdout.splitlines()[1:]]
    assert rows(page, "Queues", "queue", "share / fair", "in line") == [
        (cells[0], f"{cells[2]} / {cells[4]}", cells[-1]) for cells in printed
    ]
    page.get_by_role("link", name="batch").click()
    settle(page)
    amounts = rows(page, "Amounts", "resource", "used", "max", "remark")
    assert amounts[0] == ("gpu", "100", "100", "at its max")
    assert amounts[-1] == ("gpu of A100", "100", "120", "20 left under its max")
    page.get_by_role("link", name="Last").click()
    settle(page)
    assert rows(page, "In line", "place", "name", "owner")[-1] == ("200", "job-299", "bo")

    def hours():
        used = busy.get("/v1/usage", since=3600)["usage"]
        return next(row["gpu_hours"] for row in used if row["queue"] == "batch")

    before = hours()
    choose(page, "Last", "1h")
    expect(section(page, "GPU-hours").get_by_role("img")).to_have_count(30)
    shown = float(section(page, "GPU-hours").locator("h2 .soft").text_content().split()[0])
    assert 0 < round(before, 2) <= shown <= round(hours(), 2)
    assert sorted(rows(page, "GPU-hours", "owner")) == ["ana", "bo"]

    visit(page, busy, "queues/research.vision")
    assert rows(page, "Amounts", "used", "guaranteed", "remark")[0] == ("10", "8", "borrows 2")
    expect(section(page, "Amounts")).to_contain_text("54 left under its max")
    visit(page, busy, "queues/research")
    assert rows(page, "In line", "name", "queue", "GPUs") == [("big", "research.speech", "16")]


@pytest.mark.parametrize(
    "address",
    [
        "",
        "applications",
        "applications/big",
        "applications/looping?log=w/0/0",
        "nodes?search=worker",
        "nodes/h100-0",
        f"nodes/{LONG[0]}",
        "queues/research.vision",
    ],
)
def test_a_page_can_be_read_on_a_desk_and_on_a_phone_in_light_and_dark(page, busy, address):
    visit(page, busy, address)
    expect(page.get_by_text("Working it out")).to_have_count(0)
    assert poor_contrast(page) == []
    for width in (1280, 320):
        page.set_viewport_size({"width": width, "height": 700})
        assert (broken_words(page), overflows(page)) == ([], [])
    if address == "nodes?search=worker":
        assert page.locator("#map a").all_inner_texts() == LONG


def test_the_checks_of_looks_find_what_they_look_for(page):
    page.set_content(
        '<p style="color: #777">pale</p><p style="color: #767676">just enough</p>'
        '<p style="width: 3ch; overflow-wrap: anywhere">broken</p><p style="width: 200vw">wide</p>'
    )
    assert "light 4.48: pale" in poor_contrast(page)
    assert "enough" not in str(poor_contrast(page))
    assert (broken_words(page), len(overflows(page))) == (["broken"], 1)
