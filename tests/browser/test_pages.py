import pytest
import yaml
from playwright.sync_api import expect

from tests.support.commands import offerkit
from tests.support.server import TOKEN
from tests.support.world import app_document

pytestmark = pytest.mark.browser
expect.set_options(timeout=20_000)

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"


@pytest.fixture
def cluster(tmp_path):
    def write(count):
        resources = {"cpu": 64, "gpu": 8}
        entry = {"name": "n", "count": count, "resources": resources, "labels": {"note": MARKUP}}
        (tmp_path / "cluster.yaml").write_text(yaml.safe_dump({"nodes": [entry]}))
        return tmp_path / "cluster.yaml"

    return write


@pytest.fixture
def serve(servers, cluster):
    return lambda count: servers("--backend", "fake", "--cluster", cluster(count)).start()


def tile(page, name):
    return page.locator(f"#map [value={name}]")


def test_the_link_signs_in_and_the_page_follows_the_cluster(page, serve):
    server = serve(2)
    page.goto(server.link)
    expect(page.locator("#totals")).to_have_text("2 nodes, 0 executors running, 0 waiting")
    assert "#" not in page.url
    server.submit("small", gpu=5, count=2)
    server.submit("big", gpu=8)
    expect(tile(page, "n-0")).to_have_accessible_name(
        "n-0: 5 of 8 GPUs, 0% of CPU, reserved for big"
    )
    expect(page.locator("#histograms [title='60-70%: 2 nodes']")).to_be_visible()
    expect(page.locator("#queues")).to_contain_text("63% / 100%")
    expect(page.locator("#declines")).to_contain_text("nothing-wanted")
    page.get_by_label("Explain big").click()
    expect(page.get_by_role("dialog")).to_contain_text("3 GPUs instead of 8: 2 nodes")
    page.reload()
    expect(tile(page, "n-1")).to_be_visible()
    server.stop()
    expect(page.get_by_role("status")).to_contain_text("does not answer")


def test_without_a_link_it_asks_for_a_token(page, serve):
    server = serve(1)
    page.goto(f"{server.url}/#stale")
    expect(page.get_by_role("alert")).to_contain_text("expired")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("no longer works")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(tile(page, "n-0")).to_be_visible()


def test_it_works_by_keyboard_and_shows_markup_as_text(page, serve):
    server = serve(3)
    server.submit("picky", cpu=1, node_selector={"note": f"not {MARKUP}"})
    page.goto(server.run("dashboard").stdout.strip())
    expect(tile(page, "n-0")).to_be_visible()
    for key in ("Tab", "Tab", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog", name="n-1")).to_contain_text(f"note={MARKUP}")
    for key in ("Escape", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_contain_text(f"without note=not {MARKUP}")
    assert page.locator("body img, body script").count() == 0


def test_it_draws_5000_nodes_and_filters_them_in_light_and_dark(page, serve):
    page.goto(serve(5000).link)
    expect(page.locator("#map button")).to_have_count(5000)
    page.get_by_placeholder("Filter by name").fill("n-499")
    expect(page.locator("#map button")).to_have_count(11)
    for scheme, colour in (("light", "rgb(245, 246, 248)"), ("dark", "rgb(17, 21, 27)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)


def test_the_report_is_one_page_and_shows_markup_as_text(page, cluster, tmp_path):
    applications = [
        app_document("a", gpu=2, count=3, runs_for=60),
        app_document("picky", cpu=1, node_selector={"note": f"not {MARKUP}"}),
    ]
    (tmp_path / "w.yaml").write_text(yaml.safe_dump_all(applications))
    files = ("--cluster", cluster(2), "--workload", tmp_path / "w.yaml")
    offerkit("simulate", *files, "--report", tmp_path / "out.html")
    page.goto((tmp_path / "out.html").as_uri())
    expect(page.locator("rect title")).to_have_text(
        [f"a/w/{n}: finished, from 0s to 1m" for n in range(3)]
    )
    expect(page.locator("pre")).to_contain_text(MARKUP)
    assert (page.locator("polyline").count(), page.locator("img, script").count()) == (2, 0)


def test_a_node_shows_its_devices(page, servers, tmp_path):
    gpus = {"name": MARKUP, "serves": ["gpu"], "capacity": {"memory": "80Gi"}, "shareable": True}
    node = {"name": "n", "resources": {}, "devices": [gpus | {"model": "NVIDIA A100"}]}
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump({"nodes": [node]}))
    server = servers("--backend", "fake", "--cluster", tmp_path / "cluster.yaml").start()
    server.submit("a", gpu=0.25)
    page.goto(server.link)
    expect(tile(page, "n")).to_have_accessible_name("n: 0.25 of 1 GPUs, 0% of CPU")
    tile(page, "n").click()
    expect(page.get_by_role("row", name=f"a/w/0 {MARKUP} 0.25")).to_be_visible()
    expect(page.get_by_role("row", name=f"{MARKUP} NVIDIA A100 25% - shareable")).to_be_visible()


def test_it_shows_pipelines_sweeps_and_each_run_of_a_name(page, serve):
    server = serve(1)
    first = server.submit("sweep", cpu=1, runs_for=0, retries=0, fake={"exit_code": 3})["id"]
    server.until("sweep", "failed")
    server.submit("sweep", cpu=1, count=5000, parallelism=2)
    server.submit("report", cpu=1, count=3, after=["sweep"])
    page.goto(server.link)
    rows = page.locator("#applications")
    expect(rows).to_contain_text("2 running, 4,998 pending")
    expect(rows).to_contain_text("3 pending, after sweep")
    server.http.delete("/v1/applications/sweep")
    page.locator("#state").select_option("killed")
    expect(rows).to_contain_text("5,000 killed")
    page.locator("#state").select_option("failed")
    page.get_by_label("Explain sweep").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"sweep ({first}) failed")
