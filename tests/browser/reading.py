"""Opening the dashboard, and reading it as a user does."""

import re

from playwright.sync_api import expect

from tests.support.server import TOKEN


def visit(page, server, address="", token=TOKEN):
    """Signed in, and once the page is live."""
    if not page.url.startswith(server.url):
        page.goto(f"{server.url}/pages/base.css")
        page.evaluate("(token) => { sessionStorage.token = token }", token)
    page.goto(f"{server.url}/#/{address}")
    settle(page)


def settle(page):
    """Waits until what is shown answers the present address."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    expect(page.get_by_role("status")).not_to_have_text("updating")


def refresh(page):
    """Waits until the page has drawn one more answer."""
    with page.expect_response(re.compile("/v1/overview")) as asked:
        pass
    asked.value.finished()
    settle(page)


def section(page, title):
    return page.locator(f'section[aria-label="{title}"]')


def rows(page, title, *columns):
    """The cells under some headings of a section's first table."""
    table = section(page, title).locator("table").first
    expect(table).to_be_visible()
    read = """(table) => [...table.tBodies[0].rows].map((row) =>
        Object.fromEntries([...row.cells].map((cell) => [cell.dataset.title, cell.textContent])))"""
    found = [tuple(row[column] for column in columns) for row in table.evaluate(read)]
    return found if len(columns) > 1 else [cell for (cell,) in found]


def facts(page):
    read = "(all) => all.map((each) => [...each.children].map((part) => part.textContent))"
    return dict(page.locator(".facts > div").evaluate_all(read))


def tile(page, name):
    return page.locator(f'#map [data-node="{name}"]')


def tiles(page):
    return page.locator("#map a").evaluate_all("(all) => all.map((each) => each.dataset.node)")


def choose(page, title, value):
    page.get_by_role("combobox", name=title).select_option(value)
    settle(page)
