"""What the page says of its server, and what it keeps through a refresh."""

import re
import resource
import signal
import time
from datetime import datetime

import pytest
from playwright.sync_api import expect

from tests.browser.looks import poor_contrast
from tests.browser.reading import facts, refresh, rows, section, tile, visit
from tests.browser.scene import TOKENS
from tests.support.commands import CONFIG

pytestmark = pytest.mark.browser

FAKE = ("--backend", "fake", "--cluster", CONFIG / "cluster.yaml")


def expect_notice(page, word, text):
    expect(page.get_by_role("status")).to_have_text(word)
    expect(page.locator("#banner")).to_contain_text(text)


def test_a_frozen_server_is_not_live_whatever_the_browsers_clock_says(page, busy):
    page.clock.install(time=time.time() + 400 * 86400)
    visit(page, busy, "applications/job-299")
    assert re.search(r", [\d.ms]+ ago$", facts(page)["submitted"])
    expect(section(page, "Why it waits")).to_contain_text("number 200 of 200")
    page.set_viewport_size({"width": 375, "height": 400})
    frozen = time.time()
    busy.process.send_signal(signal.SIGSTOP)
    try:
        expect_notice(page, "no answer", "The server does not answer. It was last seen at")
        seen = re.search(r"at (\S+ \S+)", page.locator("#banner").text_content())[1]
        assert frozen - 20 < datetime.fromisoformat(seen).timestamp() <= frozen + 1
        page.get_by_role("heading", name="Events").scroll_into_view_if_needed()
        expect(page.locator("#banner p")).to_be_in_viewport(ratio=1)
        assert (page.evaluate("scrollY") > 300, poor_contrast(page)) == (True, [])
        # A request that hangs is given up, and made again.
        with page.expect_request(re.compile("/overview/application")):
            page.clock.run_for(23_000)
        page.get_by_role("combobox", name="State").select_option("pending")
        expect(page.locator("main")).to_be_empty()  # It would not be of that filter.
        expect_notice(page, "no answer", seen)
    finally:
        busy.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("status")).to_have_text("live")
    expect(page.locator("#banner")).to_be_empty()


def test_it_says_when_the_server_is_out_of_disk_gone_or_paused(page, servers):
    server = servers(*FAKE).start()
    visit(page, server)
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    assert server.post("refused", cpu=1).status_code == 507
    expect_notice(page, "out of disk", "free some disk space")
    server.crash()
    expect_notice(page, "no answer", "last seen")
    server.start("--paused").submit("held", cpu=1)
    expect_notice(page, "paused", "Nothing starts until")
    page.get_by_role("link", name="held").first.click()
    expect(section(page, "Why it waits")).to_contain_text("The server is paused.")


@pytest.mark.postgres
def test_a_standby_leads_to_the_same_page_on_the_leader(page, installation):
    leader, standby = installation.pair(*FAKE)
    visit(page, standby, "nodes/cpu")
    expect_notice(page, "standby", f"This server is a standby. The leader is {leader.url}.")
    expect(page.locator("#banner a")).to_have_attribute("href", f"{leader.url}/#/nodes/cpu")
    leader.stop()
    expect(page.get_by_role("status")).to_have_text("live")
    expect(section(page, "Summary")).to_contain_text("cpu ready")


def test_a_refresh_takes_no_selection_focus_or_click(page, servers):
    server = servers(*FAKE).start()
    for name in ("first", "second"):
        server.submit(name, gpu=9)
    visit(page, server, "applications")
    row = page.get_by_role("row", name="first")
    link, age = row.get_by_role("link", name="first"), row.locator("[data-title=age] div")
    link.focus()
    # From its name to within its age, which changes with each answer.
    page.evaluate(
        "([from, to]) => getSelection().setBaseAndExtent(from.firstChild, 0, to.firstChild, 1)",
        [link.locator(".name").element_handle(), age.element_handle()],
    )
    selected, was = page.evaluate("String(getSelection())"), age.text_content()
    server.submit("third", gpu=9)
    expect(page.get_by_role("link", name="third")).to_be_visible()
    assert age.text_content() != was
    assert page.evaluate("String(getSelection())") == selected[:-1] + age.text_content()[0]
    expect(link).to_be_focused()

    # An answer that moves the row arrives while the button is down.
    held = []
    page.route("**/v1/overview/applications", lambda route: held.append(route), times=1)
    while not held:
        page.wait_for_timeout(50)
    server.submit("fourth", gpu=9)
    answer = held[0].fetch()
    link.hover()
    page.mouse.down()
    held[0].fulfill(response=answer)
    page.wait_for_timeout(300)
    page.mouse.up()
    expect(page).to_have_title("first · offerkit")

    # An open page follows its application.
    expect(section(page, "Why it waits")).to_contain_text("never, because")
    server.http.delete("/v1/applications/first")
    expect(section(page, "Summary")).to_contain_text("first killed")
    expect(section(page, "Why it waits")).to_have_count(0)


def test_what_is_being_typed_outlasts_a_refresh(page, busy):
    visit(page, busy, "applications?search=job-2")
    search = page.get_by_label("Search by name")
    search.focus()
    search.evaluate("(input) => input.setSelectionRange(1, 3)")
    refresh(page)
    page.keyboard.type("OB")
    expect(search).to_have_value("jOB-2")


def test_a_link_reads_a_token_adds_logs_and_signing_out_leaves_nothing(page, busy):
    page.goto(f"{busy.url}/#stale")
    expect(page.get_by_role("alert")).to_contain_text("expired")
    page.goto(f"{busy.url}/#{busy.http.post('/v1/sign-in-codes').json()['code']}")
    expect(tile(page, "h100-0")).to_be_attached()
    assert page.url == f"{busy.url}/#/"

    page.goto(f"{busy.url}/#/applications/broken")
    section(page, "Executors").get_by_role("button", name="Use a token").click()
    for token in ("wrong", TOKENS["ana"]):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        if token == "wrong":
            expect(page.get_by_role("alert")).to_contain_text("the token is wrong")
    assert rows(page, "Executors", "see") == ["log", "log"]

    other, away = page.context.new_page(), page.context.new_page()
    for tab in (other, away):
        visit(tab, busy, "queues", TOKENS["bo"])
    away.goto(f"{busy.url}/healthz")
    page.get_by_role("button", name="Sign out").click()
    away.go_back()
    for tab in (other, away):
        expect(tab.get_by_label("Token")).to_be_visible()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("Object.keys({ ...localStorage, ...sessionStorage })") == ["signedOut"]
    assert "exit code" not in page.content()

    # With no dashboard open, since the first that is refused with the pass drops it for all.
    other.close()
    away.close()
    page.goto(f"{busy.url}/healthz")
    page.evaluate("localStorage.pass = 'of a server that has since restarted'")
    page.goto(f"{busy.url}/#/applications/broken")
    expect(page.get_by_role("alert")).to_contain_text("no longer works")
    page.get_by_label("Token").fill(TOKENS["bo"])
    page.keyboard.press("Enter")
    expect(section(page, "Summary")).to_contain_text("broken failed")
