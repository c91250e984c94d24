"""Finding an application on a busy cluster, and its page."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.reading import choose, facts, rows, section, settle, visit
from tests.browser.scene import LONG_RUNS, MARKUP, TOKENS

pytestmark = pytest.mark.browser


def names(page):
    return rows(page, "Applications", "name")


def jobs(*numbers):
    return [f"job-{n:03}" for n in range(*numbers)]


def click(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
    settle(page)


def test_every_application_is_on_some_page_and_the_longest_waits_come_first(page, busy):
    visit(page, busy)
    expect(page.locator("#totals")).to_contain_text("203 waiting, 5,001 held back")
    assert rows(page, "Waiting longest", "name") == ["picky", "big", *jobs(100, 106)]
    click(page, "All 202 in line")
    assert names(page) == ["picky", "big", *jobs(100, 148)]
    click(page, "Last")
    assert names(page) == jobs(298, 300)

    choose(page, "State", "")
    seen = names(page)
    for _ in range(6):
        click(page, "Next")
        seen += names(page)
    expect(page.get_by_label("Pages", exact=True)).to_contain_text("301 to 314 of 314")
    assert seen[:202] == ["picky", "big", *jobs(100, 300)]
    assert sorted(seen) == sorted(run["name"] for run in busy.json("status")["applications"])


def test_search_and_filters_add_up_and_survive_reload_and_back(page, busy):
    visit(page, busy, "applications")
    page.get_by_label("Search by name").press_sequentially("JOB-09")
    expect(section(page, "Applications")).to_contain_text("10 runs")
    choose(page, "Owner", "bo")
    choose(page, "Queue", "batch")
    choose(page, "State", "running")
    choose(page, "Sort", "oldest")
    assert names(page) == jobs(91, 100, 2)

    page.reload()
    assert names(page) == jobs(91, 100, 2)
    click(page, "job-093")
    assert facts(page)["owner"] == "bo"
    page.go_back()
    assert names(page) == jobs(91, 100, 2)
    expect(page.get_by_label("Search by name")).to_have_value("JOB-09")
    page.go_back()
    settle(page)
    assert names(page) == jobs(99, 90, -2)

    visit(page, busy, "applications?queue=research")
    expect(page.get_by_label("Search by name")).to_have_value("")
    assert names(page) == ["big", "holder"]
    visit(page, busy, "applications?state=failed")
    assert rows(page, "Applications", "name", "remark") == [
        *((f"doomed-{owner}", "w/0 failed: exit code 1") for owner in ("admin", "bo", "ana")),
        ("broken", "w/0 failed: exit code 3"),
    ]
    visit(page, busy, "applications?search=llama 70b")
    assert names(page) == LONG_RUNS[::-1]


def test_back_and_reload_return_to_the_same_place_in_a_long_page(page, busy):
    visit(page, busy, "applications")
    link = page.get_by_role("link", name="job-265")
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    link.click()
    expect(section(page, "Summary")).to_contain_text("job-265")
    assert (place > 500, page.evaluate("scrollY")) == (True, 0)
    for leave in (page.go_back, page.reload):
        leave()
        expect(link).to_be_in_viewport()
        assert page.evaluate("scrollY") == place


def test_a_failed_one_says_why_and_its_owner_reads_its_logs(page, busy):
    visit(page, busy, "applications/broken", TOKENS["ana"])
    run = busy.status("broken")
    first, second = (attempt["node"] for attempt in run["executors"][0]["attempts"])
    expect(section(page, "Summary")).to_contain_text("broken failedw/0 failed: exit code 3")
    assert rows(page, "Executors", "executor", "attempt", "state", "node", "exit") == [
        ("w/0", "1", "failed", second, "3"),
        ("w/0", "0", "failed", first, "3"),
    ]
    assert rows(page, "Events", "event") == ["ended", "submitted"]
    page.get_by_label("Log of w/0, attempt 0").click()
    page.reload()
    expect(page.get_by_role("log")).to_contain_text(f"{run['id']}.w.0.0 has no output")

    visit(page, busy, "applications/doomed-bo?log=w/0/0")
    expect(section(page, "Executors")).to_contain_text("Only its owner and admins may read")
    assert page.get_by_role("log").count() == page.get_by_role("link", name="Log of").count() == 0


def test_one_that_keeps_crashing_does_not_look_healthy(page, busy):
    visit(page, busy, "applications?state=unhealthy")
    assert rows(page, "Applications", "name", "state") == [("looping", "running, unhealthy")]
    click(page, "looping")
    state = section(page, "Summary").locator(".state").first
    expect(state).to_have_text("running, unhealthy")
    expect(state).to_have_css("color", "rgb(192, 48, 43)")
    assert rows(page, "Executors", "exit").count("7") in (4, 5)  # One may be starting.
    page.get_by_role("link", name=re.compile(r"\d+ earlier")).click()
    settle(page)
    assert rows(page, "Executors", "attempt")[-7:] == list("6543210")


def test_a_waiting_one_says_what_explain_says(page, busy):
    visit(page, busy, "applications/big")
    why = section(page, "Why it waits")
    lines = busy.get("/v1/applications/big/explain")["text"].splitlines()
    told = [line[14:] for line in lines if line.startswith("  ") and "Start " not in line]
    assert {"h100-0, h100-1", "3 GPUs instead of 8: 2 nodes"} <= set(told)
    expect(why.locator("dd")).to_contain_text(told)
    assert facts(page)["groups"] == "w: 2 × 8 GPUs; a gang of at least 2"  # noqa: RUF001

    visit(page, busy, "applications/picky")
    expect(why).to_contain_text(f"without note=not {MARKUP}")
    assert page.locator("body img, body script").count() == 0

    visit(page, busy, "applications/report")
    expect(why).to_contain_text("It waits for holder to finish.")
    assert rows(page, "After", "application", "so far") == [("holder", "it has yet to end")]
    click(page, "holder")
    assert (facts(page)["owner"], why.count()) == ("ana", 0)


def test_a_sweep_is_paged_and_counts_what_it_does_not_list(page, busy):
    visit(page, busy, "applications/sweep")
    assert rows(page, "Executors", "state") == ["running"] * 2 + ["pending"] * 48
    expect(section(page, "Executors")).to_contain_text("of 1,002")
    expect(section(page, "Executors")).to_contain_text("3,998 more executors that never started")
    choose(page, "State", "running")
    assert rows(page, "Executors", "executor") == ["w/0", "w/1"]


@pytest.mark.parametrize("kind", ["applications", "nodes", "queues"])
def test_an_address_that_looks_like_markup_stays_text(page, busy, kind):
    visit(page, busy, f"{kind}/<img src=x onerror=alert(1)>%")
    expect(section(page, "Not found")).to_contain_text("<img src=x onerror=alert(1)>%")
    visit(page, busy, f"applications?owner={MARKUP}&search={MARKUP}&queue=%25")
    expect(section(page, "Applications")).to_contain_text("None matches.")
    assert page.locator("body img, body script").count() == 0
