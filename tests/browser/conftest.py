import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser import scene
from tests.labs.common import unavailable
from tests.support.server import Server

expect.set_options(timeout=20_000)

_OFFLINE = ("--disable-background-networking", "--disable-component-update", "--disable-sync")


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if found is None:
        unavailable("there is no chromium on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=_OFFLINE)


@pytest.fixture
def page(browser):
    """No page may raise an error, open a dialog of the browser's, or load from elsewhere."""
    with browser.new_context() as context:
        page, troubles = context.new_page(), []
        page.on("pageerror", troubles.append)
        page.on("console", lambda m: "Content Security" in m.text and troubles.append(m.text))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        local = ("http://127.0.0.1:", "file:", "data:")
        page.on("request", lambda r: r.url.startswith(local) or troubles.append(r.url))
        yield page
    assert troubles == []


@pytest.fixture(scope="session")
def busy(tmp_path_factory):
    """The server of `scene`. Tests leave its state as it is."""
    folder = tmp_path_factory.mktemp("busy")
    cluster = ("--backend", "fake", "--cluster", folder / "cluster.yaml")
    server = Server(folder / "server", *cluster, **scene.settings(folder))
    try:
        scene.fill(server.start())
        yield server
    finally:
        server.crash()
    assert "Traceback" not in server.log, server.log
